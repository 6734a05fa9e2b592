#include "backends/vulkan/driver/heap.h"

#include "base/error.h"
#include "base/number.h"
#include "plan/backend.h"

namespace norma::vulkan {

Heap::Block::~Block() {
  context.vk.DestroyBuffer(context.device(), buffer, nullptr);
  context.vk.FreeMemory(context.device(), memory, nullptr);
}

void* Heap::allocate(size_t bytes) {
  bytes = (bytes + alignment - 1) / alignment * alignment;
  if (bytes > abilities_.largest_buffer) {
    fail("the model needs a buffer of {} MiB, but the {} allows {} MiB; lower -b", mebibytes(bytes),
         context_.adapter().identity.name, mebibytes(abilities_.largest_buffer));
  }
  Block* block = open_;
  try {
    if (bytes > largest_in_block) {
      block = new_block(bytes);
    } else if (block == nullptr || block->used + bytes > block->size) {
      block = open_ = new_block(std::clamp<size_t>(next_block_, bytes, abilities_.largest_buffer));
      next_block_ = std::min(2 * next_block_, largest_block);
    }
  } catch (const plan::OutOfMemory&) {
    return nullptr;
  }
  ++block->allocations;
  block->used += bytes;
  return reinterpret_cast<void*>(block->start + block->used - bytes);  // NOLINT(performance-no-int-to-ptr)
}

Heap::Block* Heap::new_block(size_t bytes) {
  const Api& vk = context_.vk;
  VkDevice device = context_.device();
  const bool is_pinned = kind_ == gpu::Memory::Pinned;
  auto block = std::make_unique<Block>(context_);
  VkBufferCreateInfo buffer{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = bytes,
                            .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (!is_pinned)
    buffer.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  context_.check(vk.CreateBuffer(device, &buffer, nullptr, &block->buffer), "make a buffer");

  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(device, block->buffer, &needs);
  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo memory{
      VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, is_pinned ? nullptr : &addressed, needs.size,
      context_.physical().memory_type(kind_, abilities_.shares_memory, needs.memoryTypeBits)};
  VkDeviceMemory allocated = VK_NULL_HANDLE;  // A call that fails may leave anything there.
  context_.check(vk.AllocateMemory(device, &memory, nullptr, &allocated), "allocate memory");
  block->memory = allocated;
  context_.check(vk.BindBufferMemory(device, block->buffer, block->memory, 0), "make a buffer");
  if (is_pinned || abilities_.shares_memory) {
    void* mapped = nullptr;
    context_.check(vk.MapMemory(device, block->memory, 0, VK_WHOLE_SIZE, 0, &mapped), "map memory");
    block->on_host = static_cast<std::byte*>(mapped);
  }
  const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = block->buffer};
  block->start =
      is_pinned ? reinterpret_cast<uintptr_t>(block->on_host) : vk.GetBufferDeviceAddress(device, &which);
  block->size = bytes;
  const uintptr_t end = block->start + bytes;
  return blocks_.emplace(end, std::move(block)).first->second.get();
}

void Heap::release(void* data) {
  const auto block = blocks_.upper_bound(reinterpret_cast<uintptr_t>(data));
  if (--block->second->allocations > 0) return;
  if (block->second.get() == open_) open_ = nullptr;
  blocks_.erase(block);
}

std::optional<Heap::Location> Heap::find(const void* data) const {
  const auto address = reinterpret_cast<uintptr_t>(data);
  const auto found = blocks_.upper_bound(address);
  if (found == blocks_.end() || address < found->second->start) return std::nullopt;
  const Block& block = *found->second;
  const size_t offset = address - block.start;
  return Location{block.buffer, offset, block.on_host != nullptr ? block.on_host + offset : nullptr};
}

}  // namespace norma::vulkan
