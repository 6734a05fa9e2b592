#include "base/environment.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "vulkan/rig.h"

namespace norma::testing {
namespace {

using ::testing::ElementsAre;
using vulkan::Adapter;
using vulkan::Asked;
using enum gpu::Verdict::Outcome;
using enum Adapter::Kind;

TEST(VulkanSelfCheck, PassesThisDevice) {
  const bool is_software =
      shared_context()->adapter().kind == Software;  // Then it reuses the other tests' pipelines.
  vulkan::Device device =
      device_with(is_software ? plain_abilities() : shared_context()->adapter().abilities);
  EXPECT_EQ(vulkan::self_check(device).to_line(), "passed\n");
}

TEST(VulkanSelfCheck, FailsADeviceThatLeavesOutWork) {
  shared_context()->vk.CmdDispatch = [](VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    vulkan::api().CmdDispatch(commands, x, y - 1, z);
  };
  vulkan::Device device = device_with(plain_abilities());
  EXPECT_EQ(vulkan::self_check(device).outcome, Failed);
  shared_context()->vk = vulkan::api();
}

/// An adapter's name says how it does.
class VulkanChoice : public ::testing::Test {
 protected:
  VulkanChoice() {
    ::setenv("NORMA_CACHE", (scratch / "cache").c_str(), 1);
    ::unsetenv("NORMA_VULKAN_DEVICES");
  }

  ~VulkanChoice() override {
    listed_.empty() ? ::unsetenv("NORMA_VULKAN_DEVICES")
                    : ::setenv("NORMA_VULKAN_DEVICES", listed_.c_str(), 1);
  }

  std::vector<int> chosen(const std::vector<std::pair<std::string, Adapter::Kind>>& kinds, Asked asked) {
    std::vector<Adapter> all;
    all.reserve(kinds.size());
    for (const auto& [name, kind] : kinds)
      all.push_back(
          {static_cast<int>(all.size()), gpu::Identity{name}, kind, name == "old" ? "Vulkan 1.2" : ""});
    const auto is_right = [&](const Adapter& adapter) {
      ++checks;
      const std::string& name = adapter.identity.name;
      if (name == "crashing" && checks <= 2) throw std::bad_alloc();
      return gpu::Verdict{name == "wrong" ? Failed : name == "full" ? Undecided : Passed, "why"};
    };
    const auto is_faster = [](const Adapter& adapter) {
      return gpu::Verdict{adapter.identity.name == "slow" ? Failed : Passed};
    };
    std::vector<int> indices;
    for (const Adapter& adapter : choose_among(all, asked, {is_right, is_faster}))
      indices.push_back(adapter.index);
    return indices;
  }

  Scratch scratch;
  int checks = 0;

 private:
  std::string listed_ = environment_value("NORMA_VULKAN_DEVICES");
};

TEST_F(VulkanChoice, TheDefaultTakesOnlyHardwareThatIsFasterThanTheCpu) {
  EXPECT_THAT(chosen({{"lavapipe", Software}, {"slow", Integrated}, {"old", Discrete}}, Asked::ByDefault),
              ElementsAre());
  EXPECT_THAT(chosen({{"lavapipe", Software}, {"slow", Integrated}}, Asked::ByName), ElementsAre(1));
  EXPECT_THAT(chosen({{"lavapipe", Software}}, Asked::ByName), ElementsAre(0));
  EXPECT_THAT(chosen({{"a", Integrated}, {"b", Discrete}, {"c", Discrete}}, Asked::ByDefault),
              ElementsAre(1, 2));
  EXPECT_THAT([&] { chosen({{"old", Discrete}}, Asked::ByName); },
              FailsWith("the old cannot be used: it lacks Vulkan 1.2"));
}

TEST_F(VulkanChoice, AGpuThatFailsIsNeverUsedNorQuietlyReplacedBySoftware) {
  for (const Asked asked : {Asked::ByName, Asked::ByDefault}) {
    EXPECT_THAT([&] { chosen({{"wrong", Discrete}, {"lavapipe", Software}}, asked); },
                FailsWith("the wrong failed its self-check (why"));
    EXPECT_THAT(chosen({{"wrong", Discrete}, {"a", Integrated}}, asked), ElementsAre(1));
  }
  EXPECT_EQ(checks, 2);
  vulkan::forget_verdicts_on({0, gpu::Identity{"a"}});
  chosen({{"wrong", Discrete}, {"a", Integrated}}, Asked::ByName);
  EXPECT_EQ(checks, 3);
}

TEST_F(VulkanChoice, AShortageOfMemoryIsNotRemembered) {
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT([&] { chosen({{"full", Discrete}}, Asked::ByDefault); },
                FailsWith("could not take its self-check"));
  EXPECT_EQ(checks, 2);
}

TEST_F(VulkanChoice, ACheckThatTwiceNeverEndedIsRepeatedOnlyIfTheDeviceIsNamed) {
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THROW(chosen({{"crashing", Discrete}}, Asked::ByDefault), std::bad_alloc);
  EXPECT_THAT([&] { chosen({{"crashing", Discrete}}, Asked::ByDefault); },
              FailsWith("an earlier one did not finish"));
  EXPECT_THAT(chosen({{"crashing", Discrete}}, Asked::ByName), ElementsAre(0));
  EXPECT_THAT(chosen({{"crashing", Discrete}}, Asked::ByDefault), ElementsAre(0));
}

TEST_F(VulkanChoice, TheEnvironmentMayListTheDevices) {
  const auto choose = [&] {
    return chosen({{"a", Discrete}, {"b", Discrete}, {"c", Integrated}}, Asked::ByName);
  };
  ::setenv("NORMA_VULKAN_DEVICES", "2,0", 1);
  EXPECT_THAT(choose(), ElementsAre(2, 0));
  ::setenv("NORMA_VULKAN_DEVICES", "none", 1);
  EXPECT_THAT(chosen({{"a", Discrete}}, Asked::ByDefault), ElementsAre());
  for (const char* wrong : {"3", "0,0", "0,", "-1", "first"}) {
    ::setenv("NORMA_VULKAN_DEVICES", wrong, 1);
    EXPECT_THAT(choose, FailsWith("list different numbers below 3")) << wrong;
  }
}

}  // namespace
}  // namespace norma::testing
