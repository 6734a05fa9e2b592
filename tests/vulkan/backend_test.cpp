// The host's side. A test sees the calls to the driver, or makes one fail, by changing the context's
// functions.

#include "backends/vulkan/driver/stream.h"
#include "support/errors.h"
#include "support/fixtures.h"
#include "vulkan/rig.h"

namespace norma::testing {
namespace {

class VulkanHost : public OnVulkan {
 protected:
  ~VulkanHost() override { vk = vulkan::api(); }

  static void count_calls() {
    dispatches = submissions = 0;
    shared_context()->vk.CmdDispatch = [](VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
      ++dispatches;
      vulkan::api().CmdDispatch(commands, x, y, z);
    };
    shared_context()->vk.QueueSubmit = [](VkQueue queue, uint32_t count, const VkSubmitInfo* info,
                                          VkFence fence) {
      ++submissions;
      return vulkan::api().QueueSubmit(queue, count, info, fence);
    };
  }

  static inline int dispatches = 0;
  static inline int submissions = 0;
  vulkan::Api& vk = shared_context()->vk;
  const std::string& name = shared_context()->adapter().identity.name;
  plan::Plan llama = Fixture("llama").plan();
};

TEST_F(VulkanHost, AStepIsRecordedOnceAndReplayed) {
  count_calls();
  const auto backend = on_vulkan(llama, options);
  in_chunks(*backend, options, counting(1), 1);
  EXPECT_GT(std::exchange(dispatches, 0), 0);
  const plan::Floats replayed = in_chunks(*backend, options, counting(10), 1);
  EXPECT_EQ(dispatches, 0);
  EXPECT_EQ(replayed, fast(llama, 10));
}

TEST_F(VulkanHost, LongWorkIsCutIntoSubmissionsEvenWithinALaunch) {
  maker.add(plan::MatMul{maker.random_matrix(gguf::TensorType::F32, 256, 640)}, {random_rows(32, 256)}, 640);
  vulkan::Abilities abilities = plain_abilities();
  abilities.most_work_in_submission = 256 * 64 * 32;
  const auto backend = device_with(abilities).compile(maker.plan(), options);
  count_calls();
  const plan::Floats found = in_chunks(*backend, options, counting(32), 32);
  EXPECT_GE(submissions, 10);
  EXPECT_EQ(found, fast(maker.plan(), 32));
}

TEST_F(VulkanHost, AnotherSequenceCarriesOnFromCopiedPagesAndState) {
  const plan::Plan plan = Fixture("qwen3next").plan();
  const std::vector<Token> tokens = counting(6);
  const plan::Floats whole = fast(plan, 6);
  for (const vulkan::Abilities& abilities : {plain_abilities(), cramped_abilities()}) {
    const auto backend = device_with(abilities).compile(plan, options);
    const int pages[]{0, 2};
    const plan::Span first{0, std::span(pages).first(1), 0, std::span(tokens).first(5), 0};
    backend->run({&first, 1});
    plan::Floats state;
    backend->save_state(0, state);
    backend->copy_page(0, 2);
    backend->restore_state(1, state);
    const plan::Span next{1, std::span(pages).last(1), 5, std::span(tokens).last(1), 1};
    EXPECT_EQ(
        largest_difference(backend->run({&next, 1}).front(), std::span(whole).last(plan.vocabulary_size)), 0);
  }
}

TEST_F(VulkanHost, TakesNoMoreMemoryThanItsFootprintAndGivesItBack) {
  static std::map<VkDeviceMemory, uint64_t> taken;
  vk.AllocateMemory = [](VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks*,
                         VkDeviceMemory* memory) {
    const VkResult result = vulkan::api().AllocateMemory(device, info, nullptr, memory);
    taken[*memory] = info->allocationSize;
    return result;
  };
  vk.FreeMemory = [](VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks*) {
    taken.erase(memory);
    vulkan::api().FreeMemory(device, memory, nullptr);
  };
  options = {.batch_size = 2048, .context = 4096, .pages = 1000};
  auto backend = on_vulkan(llama, options);
  uint64_t bytes = 0;
  for (const auto& [memory, size] : taken) bytes += size;
  const plan::Footprint counted = device_with(plain_abilities()).footprint(llama, options);
  EXPECT_LE(bytes, counted.weights + options.pages * counted.page);
  EXPECT_GE(bytes, options.pages * counted.page);
  EXPECT_LT(taken.size(), 20) << "small allocations share blocks";
  backend.reset();
  EXPECT_THAT(taken, ::testing::IsEmpty());
}

TEST_F(VulkanHost, AShortageOfMemoryNamesTheDevice) {
  const auto compile = [&] { on_vulkan(llama, options); };
  vk.AllocateMemory = [](VkDevice, const VkMemoryAllocateInfo*, const VkAllocationCallbacks*,
                         VkDeviceMemory*) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; };
  EXPECT_THROW(compile(), plan::OutOfMemory);
  EXPECT_THAT(compile, FailsWith(name + ": the GPU is out of memory"));
  options.pages = INT_MAX;
  EXPECT_THAT(compile, FailsWith("but the " + name + " has"));
}

TEST_F(VulkanHost, RowsThatNoBufferHoldsAreRefused) {
  options.batch_size = 4096;
  EXPECT_THAT([&] { device_with(cramped_abilities()).compile(llama, options); },
              FailsWith("allows 1 MiB; lower -b"));
}

TEST_F(VulkanHost, ALostDeviceIsAnErrorThatNamesItAndTheNextLoadStartsAfresh) {
  maker.add(plan::Embed{maker.matrix_of({1, 2}, 2)}, {}, 2);
  const auto context = std::make_shared<vulkan::Context>(shared_context()->adapter());
  vulkan::Device device(context->adapter(), context);
  const auto backend = device.compile(maker.plan(), options);
  context->vk.QueueSubmit = [](VkQueue, uint32_t, const VkSubmitInfo*, VkFence) {
    return VK_ERROR_DEVICE_LOST;
  };
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { in_chunks(*backend, options, counting(1), 1); },
                FailsWith("the " + name + " could not run the model: the device was lost"));
  }
  EXPECT_EQ(in_chunks(*device.compile(maker.plan(), options), options, counting(1), 1), (plan::Floats{1, 2}));
}

/// Their silence in the other tests would otherwise prove nothing.
TEST_F(VulkanHost, TheValidationLayersSeeAMissingBarrier) {
  if (*std::getenv("NORMA_VULKAN_VALIDATE") == 0) GTEST_SKIP() << "they are switched off";
  vulkan::Stream stream(shared_context(), plain_abilities());
  void* data = stream.allocate(gpu::Memory::Device, 64);
  vk.CmdPipelineBarrier = [](auto...) {};
  stream.zero(data, 64);
  stream.zero(data, 64);
  EXPECT_THAT([&] { stream.wait(); }, FailsWith("WRITE_AFTER_WRITE"));
}

}  // namespace
}  // namespace norma::testing
