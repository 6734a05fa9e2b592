#include "backends/gpu/memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/number.h"
#include "plan/backend.h"

namespace norma::gpu {

std::byte* Arena::allocate_bytes(size_t bytes, std::string_view purpose) {
  bytes_ += bytes;
  sizes_.push_back(bytes);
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
  uint64_t bytes = 0;
  for (const uint64_t size : sizes_) bytes += 2 * size > grain ? (size + grain - 1) / grain * grain : size;
  return bytes;
}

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
