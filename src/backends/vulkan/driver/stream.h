#pragma once

#include "backends/vulkan/driver/commands.h"
#include "backends/vulkan/driver/heap.h"

namespace norma::vulkan {

/// One back end's memory and work. A pointer to the device's memory is a buffer device address.
class Stream final : public gpu::Stream {
 public:
  /// The abilities are some of those that the context has enabled.
  Stream(std::shared_ptr<Context> context, const Abilities& abilities);
  ~Stream() override;

  uint64_t free_memory() const override { return free_memory_; }
  void* allocate(gpu::Memory kind, size_t bytes) override { return heap(kind).allocate(bytes); }
  void release(gpu::Memory kind, void* data) noexcept override;
  void zero(void* data, size_t bytes) override;
  void copy(gpu::Direction direction, void* to, const void* from, size_t bytes) override;
  void wait() override;

  std::unique_ptr<Commands> record(std::span<const Launch> launches);

  /// Once between waits. The recording must last until the next.
  void replay(const Commands& recording);

  /// As wait(), for a caller that is about to free what the device may be using. A lost device uses nothing.
  void settle() noexcept;

 private:
  void finish();

  Heap& heap(gpu::Memory kind) { return kind == gpu::Memory::Device ? on_device_ : pinned_; }
  Heap::Location on_device(const void* data) const;
  void add_copy(const Heap::Location& to, const Heap::Location& from, size_t bytes);
  void copy_unpinned(gpu::Direction direction, std::byte* to, const std::byte* from, size_t bytes);

  std::shared_ptr<Context> context_;
  Abilities abilities_;
  uint64_t free_memory_;
  Heap on_device_;
  Heap pinned_;
  Commands copies_;
  VkFence fence_ = VK_NULL_HANDLE;
  void* staging_ = nullptr;
  bool is_busy_ = false;
};

}  // namespace norma::vulkan
