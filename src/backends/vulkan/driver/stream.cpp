#include "backends/vulkan/driver/stream.h"

#include <cstring>
#include <stdexcept>

#include "base/error.h"

namespace norma::vulkan {

Stream::Stream(std::shared_ptr<Context> context, const Abilities& abilities)
    : context_(std::move(context)),
      abilities_(abilities),
      free_memory_(context_->physical().free_memory(abilities.shares_memory)),
      on_device_(*context_, gpu::Memory::Device, abilities),
      pinned_(*context_, gpu::Memory::Pinned, abilities),
      copies_(*context_) {
  const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  context_->check(context_->vk.CreateFence(context_->device(), &info, nullptr, &fence_), "start");
}

Stream::~Stream() {
  settle();
  context_->vk.DestroyFence(context_->device(), fence_, nullptr);
}

void Stream::release(gpu::Memory kind, void* data) noexcept {
  settle();
  heap(kind).release(data);
}

Heap::Location Stream::on_device(const void* data) const {
  if (const auto location = on_device_.find(data)) return *location;
  throw std::logic_error("an address is not in the GPU's memory");
}

void Stream::zero(void* data, size_t bytes) {
  const Heap::Location to = on_device(data);
  is_busy_ = true;
  context_->vk.CmdFillBuffer(copies_.next(), to.buffer, to.offset, bytes, 0);
}

void Stream::copy(gpu::Direction direction, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const bool is_upload = direction == gpu::Direction::ToDevice;
  if (is_upload && abilities_.shares_memory && !is_busy_) {
    std::memcpy(on_device(to).on_host, from, bytes);
  } else if (direction == gpu::Direction::WithinDevice) {
    add_copy(on_device(to), on_device(from), bytes);
  } else if (const auto pinned = pinned_.find(is_upload ? from : to)) {
    is_upload ? add_copy(on_device(to), *pinned, bytes) : add_copy(*pinned, on_device(from), bytes);
  } else {
    copy_unpinned(direction, static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
  }
}

void Stream::add_copy(const Heap::Location& to, const Heap::Location& from, size_t bytes) {
  const VkBufferCopy region{from.offset, to.offset, bytes};
  is_busy_ = true;
  context_->vk.CmdCopyBuffer(copies_.next(), from.buffer, to.buffer, 1, &region);
}

void Stream::copy_unpinned(gpu::Direction direction, std::byte* to, const std::byte* from, size_t bytes) {
  const size_t room = std::min<uint64_t>(Heap::largest_in_block, abilities_.largest_buffer);
  if (staging_ == nullptr) staging_ = pinned_.allocate(room);
  if (staging_ == nullptr) context_->check(VK_ERROR_OUT_OF_HOST_MEMORY, "copy memory");
  const bool is_upload = direction == gpu::Direction::ToDevice;
  for (size_t done = 0; done < bytes; done += room) {
    const size_t count = std::min(room, bytes - done);
    if (is_upload) std::memcpy(staging_, from + done, count);
    copy(direction, is_upload ? to + done : staging_, is_upload ? staging_ : from + done, count);
    wait();
    if (!is_upload) std::memcpy(to + done, staging_, count);
  }
}

std::unique_ptr<Commands> Stream::record(std::span<const Launch> launches) {
  auto recording = std::make_unique<Commands>(*context_);
  vulkan::record(launches, *context_, abilities_, *recording);
  return recording;
}

void Stream::replay(const Commands& recording) {
  is_busy_ = true;
  if (VkCommandBuffer copies = copies_.end()) context_->submit(copies, VK_NULL_HANDLE);
  for (VkCommandBuffer buffer : recording.buffers()) context_->submit(buffer, VK_NULL_HANDLE);
}

void Stream::finish() {
  if (!is_busy_) return;
  copies_.publish();
  context_->submit(copies_.end(), fence_);
  context_->check(context_->vk.WaitForFences(context_->device(), 1, &fence_, VK_TRUE, UINT64_MAX),
                  "run the model");
  context_->check(context_->vk.ResetFences(context_->device(), 1, &fence_), "run the model");
  copies_.clear();
  is_busy_ = false;
}

void Stream::wait() {
  finish();
  if (const auto complaint = take_complaint()) fail("Vulkan's validation layers say: {}", *complaint);
}

void Stream::settle() noexcept {
  try {
    finish();
  } catch (const std::exception&) {
    is_busy_ = false;
  }
}

}  // namespace norma::vulkan
