#pragma once

#include "backends/vulkan/driver/context.h"

namespace norma::vulkan {

/// Command buffers, which last as long as it does. The device must then be done with them.
class Commands {
 public:
  explicit Commands(Context& context);
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  /// The buffer that is being recorded, or else a new one. Unless `may_overlap`, its next command follows all
  /// that went to the queue before it, and sees what those wrote.
  VkCommandBuffer next(bool may_overlap = false);

  /// Ends that buffer, and returns it. Null if there is none.
  VkCommandBuffer end();

  /// Lets the host read what the commands so far have written, once they are done.
  void publish();

  const std::vector<VkCommandBuffer>& buffers() const { return buffers_; }
  void clear();

 private:
  void add_barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);

  Context& context_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::vector<VkCommandBuffer> buffers_;
  bool is_open_ = false;
};

/// Records launches for replay, in buffers that are each short enough for one submission.
void record(std::span<const Launch> launches, Context& context, const Abilities& abilities,
            Commands& commands);

}  // namespace norma::vulkan
