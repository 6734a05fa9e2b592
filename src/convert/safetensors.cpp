#include "convert/safetensors.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/cursor.h"
#include "json/document.h"

namespace norma::convert {
namespace {

/// A file is the size of its header, the header in JSON, and then the data.
void append_safetensors(std::vector<SourceTensor>& tensors, const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view text = file->text();
  if (text.starts_with("version https://git-lfs")) {
    fail("{}: this is a Git LFS pointer, not the weights: run 'git lfs pull'", path.string());
  }
  constexpr size_t header_start = sizeof(uint64_t);
  if (text.size() <= header_start || text[header_start] != '{') {
    fail("{}: not a safetensors file", path.string());
  }
  const auto header_size = gguf::Cursor(text).number<uint64_t>();
  if (header_size > text.size() - header_start) fail("{}: the file is cut off in its header", path.string());
  const Field header = parse_document(text.substr(header_start, header_size), path.string());
  const auto data = file->bytes().subspan(header_start + header_size);

  // By name, so that the result does not depend on how the file was saved.
  std::vector<std::pair<std::string_view, Field>> entries = header.members();
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [name, entry] : entries) {
    if (name == "__metadata__") continue;
    const std::vector<Field> offsets = entry["data_offsets"].elements();
    if (offsets.size() != 2) entry["data_offsets"].refuse("it should be a start and an end");
    const auto start = offsets[0].get<int64_t>();
    const auto end = offsets[1].get<int64_t>();
    if (start < 0 || start > end || end > std::ssize(data)) {
      fail("{}: the file is cut off or damaged: tensor '{}' lies outside it", path.string(), printable(name));
    }
    SourceTensor tensor{.name = std::string(name),
                        .dtype = std::string(entry["dtype"].get<std::string_view>()),
                        .data = data.subspan(start, end - start),
                        .file = file};
    for (const Field& size : entry["shape"].elements()) tensor.shape.push_back(size.get<int64_t>());
    tensors.push_back(std::move(tensor));
  }
}

std::set<std::string> safetensors_names(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (exists(folder / "model.safetensors", ignored)) return {"model.safetensors"};

  if (std::set<std::string> names = indexed_shards(folder); !names.empty()) return names;

  for (const char* pickle : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (exists(folder / pickle, ignored)) {
      fail("'{}' has its weights only as pickle files, which are not read: save them as safetensors",
           folder.string());
    }
  }
  fail("'{}' has neither model.safetensors nor model.safetensors.index.json", folder.string());
}

SourceTensor joined_mxfp4(SourceTensor blocks, const SourceTensor& scales) {
  std::vector<int64_t> expected = scales.shape;
  expected.push_back(16);
  if (blocks.dtype != "U8" || scales.dtype != "U8" || scales.shape.size() != 3 || blocks.shape != expected ||
      gguf::tensor_bytes(gguf::TensorType::F8_E4M3, scales.shape) != scales.data.size() ||
      blocks.data.size() != scales.data.size() * 16) {
    fail("tensors '{}' and '{}' are not a stack of matrices in MXFP4", printable(blocks.name),
         printable(scales.name));
  }
  blocks.shape = {scales.shape[0], scales.shape[1], scales.shape[2] * 32};
  blocks.exponents = std::make_shared<SourceTensor>(scales);
  return blocks;
}

/// Only gpt-oss has such pairs, and only for its experts.
void join_mxfp4_pairs(std::vector<SourceTensor>& tensors) {
  const auto stem = [](const SourceTensor& tensor) { return tensor.name.substr(0, tensor.name.rfind('_')); };
  std::map<std::string, SourceTensor> scales;
  std::erase_if(tensors, [&](const SourceTensor& tensor) {
    return tensor.name.ends_with("_proj_scales") && scales.emplace(stem(tensor), tensor).second;
  });
  for (SourceTensor& tensor : tensors) {
    if (!tensor.name.ends_with("_proj_blocks")) continue;
    const auto pair = scales.extract(stem(tensor));
    if (!pair) fail("the checkpoint has no '{}_scales'", printable(stem(tensor)));
    tensor = joined_mxfp4(tensor, pair.mapped());
  }
  if (!scales.empty()) fail("the checkpoint has no '{}_blocks'", printable(scales.begin()->first));
}

}  // namespace

gguf::TensorType SourceTensor::checked_type() const {
  if (exponents) return gguf::TensorType::MXFP4;
  if (is_packed_ternary()) return gguf::TensorType::F32;
  const auto type = gguf::type_named(dtype);
  if (!type || gguf::info(*type).block_values != 1 || (type == gguf::TensorType::F8_E4M3 && !fp8)) {
    fail("its type is {}, but only F32, F16, BF16 and scaled F8_E4M3 can be converted", printable(dtype));
  }
  if (gguf::tensor_bytes(*type, shape) != data.size()) {
    fail("its {} bytes do not fit its shape, {}", data.size(), gguf::to_string(shape));
  }
  return *type;
}

void SourceTensor::check_holds_indices() const {
  if (dtype != "I32" && dtype != "I64") fail("its type is {}, but it should be I32 or I64", printable(dtype));
  if (gguf::tensor_bytes(gguf::TensorType::I32, shape) * (dtype == "I64" ? 2 : 1) != data.size())
    fail("its {} bytes do not fit its shape, {}", data.size(), gguf::to_string(shape));
}

void SourceTensor::release() const {
  if (file) file->release(data);
  if (exponents) exponents->release();
  if (fp8) fp8->scales->release();
}

std::set<std::string> indexed_shards(const std::filesystem::path& folder) {
  std::set<std::string> names;
  const Field index = read_document_if_present(folder / "model.safetensors.index.json");
  for (const auto& [tensor, shard] : index["weight_map"].members()) {
    const auto name = shard.get<std::string_view>();
    if (!name.ends_with(".safetensors") || name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
      shard.refuse("it should name a safetensors file in the same folder");
    }
    names.emplace(name);
  }
  return names;
}

std::vector<SourceTensor> read_safetensors(const std::filesystem::path& folder) {
  std::vector<SourceTensor> tensors;
  for (const std::string& name : safetensors_names(folder)) append_safetensors(tensors, folder / name);
  join_mxfp4_pairs(tensors);
  return tensors;
}

}  // namespace norma::convert
