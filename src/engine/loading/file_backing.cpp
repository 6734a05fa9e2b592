#include "engine/loading/file_backing.h"

#include <system_error>

#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "base/os/memory.h"
#include "engine/loading/backend_wrapper.h"

namespace norma::engine {
namespace {

/// The matrices `in_place`, the embedding tables, and for a whole model the tensors of which it has no
/// matrix.
std::vector<Bytes> parts_still_read(const plan::Plan& plan, std::set<plan::Matrix> in_place, bool is_whole) {
  std::set<const std::byte*> starts;
  for (const plan::Node& node : plan.nodes) {
    if (const auto* ngrams = std::get_if<plan::EmbedNgrams>(&node.op); ngrams != nullptr && !is_whole)
      in_place.insert(ngrams->table);
    const auto* embed = std::get_if<plan::Embed>(&node.op);
    const plan::Matrix* matrix = embed != nullptr ? &embed->table : node.traits().weights;
    if (matrix == nullptr) continue;
    starts.insert(matrix->data);
    if (embed != nullptr) in_place.insert(*matrix);
  }

  std::vector<Bytes> parts;
  for (const plan::Matrix& matrix : in_place) {
    for (int i = 0; i < matrix.count; ++i)
      parts.emplace_back(matrix.row(0, i), matrix.row(matrix.outputs, i));
  }
  if (!is_whole) return parts;
  for (const gguf::Tensor& tensor : plan.file->tensors()) {
    if (starts.lower_bound(tensor.data.data()) == starts.lower_bound(std::to_address(tensor.data.end())))
      parts.push_back(tensor.data);
  }
  return parts;
}

void leave_out_ngram_tables(const plan::Plan& plan, std::vector<Bytes>& parts) {
  for (const plan::Node& node : plan.nodes) {
    if (const auto* ngrams = std::get_if<plan::EmbedNgrams>(&node.op))
      std::erase_if(parts, [&](Bytes part) { return part.data() == ngrams->table.data; });
  }
}

uint64_t bytes_in(std::span<const Bytes> parts) {
  uint64_t bytes = 0;
  for (const Bytes part : parts) bytes += part.size();
  return bytes;
}

void check_room(uint64_t bytes, std::string_view advice) {
  if (const uint64_t room = os::usable_memory(); bytes > room) {
    fail("{} MiB more of the weights would have to be in memory, but {} MiB are free; {}", mebibytes(bytes),
         room >> 20, advice);
  }
}

void lock_in_memory(std::span<const Bytes> parts, const LoadOptions& options) {
  for (const Bytes part : parts) {
    const std::error_code error = part.empty() ? std::error_code() : os::lock_pages(part);
    if (!error) continue;
    return options.notify(fmt::format(
        "mlock failed ({}), so the weights may be paged out; locking them needs a 'ulimit -l' of {} MiB",
        error.message(), mebibytes(bytes_in(parts))));
  }
}

class WatchingBackend final : public BackendWrapper {
 public:
  WatchingBackend(std::shared_ptr<const gguf::File> file, std::unique_ptr<Backend> backend)
      : BackendWrapper(std::move(backend)), file_(std::move(file)) {}

  plan::Outputs run(std::span<const plan::Span> batch) override {
    return while_unchanged(*file_, [&] { return BackendWrapper::run(batch); });
  }

 private:
  std::shared_ptr<const gguf::File> file_;
};

}  // namespace

void hold_in_memory(std::span<const LoadedPlan> loaded, const LoadOptions& options) {
  if (options.mmap && !options.mlock) return;
  std::vector<Bytes> parts;
  for (const auto& [plan, host, is_whole] : loaded) {
    for (const Bytes part : parts_still_read(plan, host.in_file, is_whole)) {
      const auto is_same = [=](Bytes other) {
        return other.data() == part.data() && other.size() == part.size();
      };
      if (&plan == &loaded.front().plan || std::ranges::none_of(parts, is_same)) parts.push_back(part);
    }
    if (options.mmap) leave_out_ngram_tables(plan, parts);
  }
  check_room(bytes_in(parts), options.mmap ? "do without mlock" : "leave mmap on");
  for (const auto& [plan, host, is_whole] : loaded) {
    if (!options.mmap) plan.file->detach(parts);
  }
  if (!options.mlock) return;
  for (const auto& [plan, host, is_whole] : loaded)
    parts.insert(parts.end(), host.packed.begin(), host.packed.end());
  lock_in_memory(parts, options);
}

std::unique_ptr<plan::Backend> watching(std::shared_ptr<const gguf::File> file,
                                        std::unique_ptr<plan::Backend> backend) {
  return std::make_unique<WatchingBackend>(std::move(file), std::move(backend));
}

}  // namespace norma::engine
