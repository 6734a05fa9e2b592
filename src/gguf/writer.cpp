#include "gguf/writer.h"

#include <algorithm>

#include "gguf/shard.h"

namespace norma::gguf {

Writer::Writer(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors)
    : file_(path), alignment_(alignment(metadata)) {
  std::string header(magic);
  append_number<uint32_t>(header, 3);
  append_number<uint64_t>(header, tensors.size());
  append_number<uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    append_string(header, key);
    header += value.encoded();
  }

  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    append_string(header, tensor.name);
    append_number<uint32_t>(header, tensor.shape.size());
    for (const int64_t size : tensor.shape) append_number(header, size);
    append_number(header, tensor.type);
    append_number(header, offset);
    sizes_.push_back(tensor_bytes(tensor.type, tensor.shape));
    offset += sizes_.back() + padding_after(sizes_.back(), alignment_);
  }
  file_.write(header);
  pad(header.size());
}

void Writer::pad(size_t size) { file_.write(std::string(padding_after(size, alignment_), '\0')); }

void Writer::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (current_ == sizes_.size()) fail("more data was written than the tensors hold");
    const size_t size = std::min(bytes.size(), sizes_[current_] - written_);
    file_.write(bytes.first(size));
    bytes = bytes.subspan(size);
    written_ += size;
    if (written_ == sizes_[current_]) {
      pad(written_);
      written_ = 0;
      ++current_;
    }
  }
}

void Writer::commit() {
  if (current_ != sizes_.size()) fail("only {} of {} tensors were written", current_, sizes_.size());
  file_.commit();
}

void write_file(const std::filesystem::path& path, const Metadata& metadata,
                std::span<const Tensor> tensors) {
  Writer writer(path, metadata, tensors);
  for (const Tensor& tensor : tensors) writer.write(tensor.data);
  writer.commit();
}

}  // namespace norma::gguf
