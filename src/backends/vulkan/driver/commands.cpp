#include "backends/vulkan/driver/commands.h"

#include <utility>

namespace norma::vulkan {
namespace {

constexpr VkPipelineStageFlags working_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags any_write = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags any_access = any_write | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

using Extent = std::array<int, 3>;

/// The largest box of a launch's workgroups that one dispatch may take.
Extent dispatch_extent(const Launch& launch, const Abilities& abilities) {
  double room = abilities.most_work_in_submission / launch.work;
  Extent extent{};
  for (int axis = 0; axis < 3; ++axis) {
    const int most = std::min(launch.workgroups[axis], abilities.most_workgroups);
    extent[axis] = static_cast<int>(std::max(1.0, std::min<double>(most, room)));
    room /= extent[axis];
  }
  return extent;
}

}  // namespace

Commands::Commands(Context& context) : context_(context) {
  const VkCommandPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = context.physical().queue_family().value_or(0)};
  context.check(context.vk.CreateCommandPool(context.device(), &info, nullptr, &pool_), "record commands");
}

Commands::~Commands() { context_.vk.DestroyCommandPool(context_.device(), pool_, nullptr); }

VkCommandBuffer Commands::next(bool may_overlap) {
  if (!is_open_) {
    const VkCommandBufferAllocateInfo one{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = pool_,
                                          .commandBufferCount = 1};
    VkCommandBuffer buffer = VK_NULL_HANDLE;
    context_.check(context_.vk.AllocateCommandBuffers(context_.device(), &one, &buffer), "record commands");
    buffers_.push_back(buffer);
    const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    context_.check(context_.vk.BeginCommandBuffer(buffer, &begin), "record commands");
    is_open_ = true;
  }
  if (!may_overlap) add_barrier(working_stages, any_access);
  return buffers_.back();
}

void Commands::publish() {
  next(true);
  add_barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
}

void Commands::add_barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, any_write, accesses};
  context_.vk.CmdPipelineBarrier(buffers_.back(), working_stages, stages, 0, 1, &barrier, 0, nullptr, 0,
                                 nullptr);
}

VkCommandBuffer Commands::end() {
  if (!std::exchange(is_open_, false)) return VK_NULL_HANDLE;
  context_.check(context_.vk.EndCommandBuffer(buffers_.back()), "record commands");
  return buffers_.back();
}

void Commands::clear() {
  if (!buffers_.empty())
    context_.vk.FreeCommandBuffers(context_.device(), pool_, static_cast<uint32_t>(buffers_.size()),
                                   buffers_.data());
  buffers_.clear();
  is_open_ = false;
}

void record(std::span<const Launch> launches, Context& context, const Abilities& abilities,
            Commands& commands) {
  double work = 0;  // Of the open buffer.
  for (const Launch& launch : launches) {
    const Extent extent = dispatch_extent(launch, abilities);
    Extent boxes{};
    for (int axis = 0; axis < 3; ++axis) boxes[axis] = gpu::parts_in(launch.workgroups[axis], extent[axis]);
    for (int box = 0; box < boxes[0] * boxes[1] * boxes[2]; ++box) {
      shader::Push push = launch.push;
      Extent size{};
      for (int axis = 0, rest = box; axis < 3; rest /= boxes[axis++]) {
        push.first_group[axis] = rest % boxes[axis] * extent[axis];
        size[axis] = std::min(extent[axis], launch.workgroups[axis] - push.first_group[axis]);
      }
      const double more = launch.work * size[0] * size[1] * size[2];
      if (work + more > abilities.most_work_in_submission) {
        commands.end();
        work = 0;
      }
      work += more;
      VkCommandBuffer buffer = commands.next(launch.may_overlap || box > 0);
      context.vk.CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, context.pipeline(launch.variant));
      context.vk.CmdPushConstants(buffer, context.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push,
                                  &push);
      context.vk.CmdDispatch(buffer, size[0], size[1], size[2]);
    }
  }
  commands.end();
}

}  // namespace norma::vulkan
