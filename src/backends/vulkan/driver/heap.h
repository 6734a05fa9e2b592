#pragma once

#include <map>
#include <memory>

#include "backends/vulkan/driver/context.h"

namespace norma::vulkan {

/// One kind of memory. A driver may allow only 4,096 allocations, so small ones share blocks.
class Heap {
 public:
  static constexpr size_t alignment = 256;
  static constexpr size_t largest_block = 32 << 20;
  static constexpr size_t largest_in_block = largest_block / 16;

  struct Location {
    VkBuffer buffer;
    VkDeviceSize offset;
    std::byte* on_host;  // Null if it is not mapped.
  };

  Heap(Context& context, gpu::Memory kind, const Abilities& abilities)
      : context_(context), kind_(kind), abilities_(abilities) {}

  /// The device's address or, of pinned memory, the host's. Null if there is no room.
  void* allocate(size_t bytes);

  /// The device must be done with it.
  void release(void* data);

  /// Nothing if the pointer is not into this heap.
  std::optional<Location> find(const void* data) const;

 private:
  struct Block {
    explicit Block(Context& its_context) : context(its_context) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    Context& context;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    std::byte* on_host = nullptr;
    uintptr_t start = 0;
    size_t size = 0;
    size_t used = 0;
    int allocations = 0;
  };

  Block* new_block(size_t bytes);

  Context& context_;
  gpu::Memory kind_;
  Abilities abilities_;
  std::map<uintptr_t, std::unique_ptr<Block>> blocks_;  // By their ends.
  Block* open_ = nullptr;                               // The next small allocation goes there, if it fits.
  size_t next_block_ = 1 << 20;
};

}  // namespace norma::vulkan
