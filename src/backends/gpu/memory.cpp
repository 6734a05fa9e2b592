#include "backends/gpu/memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/number.h"
#include "plan/backend.h"

namespace norma::gpu {
namespace {

uint64_t in_grains(std::span<const uint64_t> sizes, uint64_t grain) {
  uint64_t bytes = 0;
  for (const uint64_t size : sizes) bytes += 2 * size > grain ? (size + grain - 1) / grain * grain : size;
  return bytes;
}

}  // namespace

std::byte* Arena::allocate_bytes(size_t bytes, std::string_view purpose) {
  sizes_.push_back(bytes);
  return on_device(bytes, purpose);
}

std::byte* Arena::allocate_buffer(size_t bytes) {
  constexpr size_t alignment = 256;
  buffer_sizes_.push_back(bytes);
  const uint64_t offset = buffer_bytes_;
  buffer_bytes_ += (bytes + alignment - 1) / alignment * alignment;
  return shared_ != nullptr && bytes > 0 ? shared_ + offset : on_device(bytes, "buffers");
}

std::byte* Arena::on_device(size_t bytes, std::string_view purpose) {
  bytes_ += bytes;
  if (stream_ == nullptr || bytes == 0) return nullptr;
  Allocation memory(static_cast<std::byte*>(stream_->allocate(Memory::Device, bytes)),
                    {stream_, Memory::Device});
  if (!memory) {
    throw plan::OutOfMemory(fmt::format(
        "the GPU is out of memory: with its {} the model needs at least {} MiB, and {} MiB were free",
        purpose, mebibytes(bytes_), mebibytes(stream_->free_memory())));
  }
  return allocations_.emplace_back(std::move(memory)).get();
}

uint64_t Arena::bytes_on(uint64_t grain) const {
  return lasting_bytes_on(grain) + in_grains(buffer_sizes_, grain);
}
uint64_t Arena::lasting_bytes_on(uint64_t grain) const { return in_grains(sizes_, grain); }

void Arena::upload(void* to, std::span<const std::byte> bytes) const {
  stream_->copy(Direction::ToDevice, to, bytes.data(), bytes.size());
  stream_->wait();
}

void PinnedBuffer::reserve(Stream& stream, size_t bytes) {
  if (bytes <= capacity_) return;
  bytes = std::max(bytes, capacity_ + capacity_ / 2);
  memory_.reset();
  capacity_ = 0;
  memory_ = {static_cast<std::byte*>(stream.allocate(Memory::Pinned, bytes)), {&stream, Memory::Pinned}};
  if (!memory_) {
    throw plan::OutOfMemory(
        fmt::format("the host has no room for {} MiB of memory to share with the GPU", mebibytes(bytes)));
  }
  capacity_ = bytes;
}

}  // namespace norma::gpu
