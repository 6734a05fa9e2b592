#include "backends/gpu/check/race.h"

#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include "base/os/machine.h"
#include "plan/maker.h"
#include "plan/paths.h"

namespace norma::gpu {
namespace {

constexpr int race_width = 4096;
constexpr int race_layers = 16;
constexpr int race_prompt = 64;
constexpr int race_reply = 16;

/// The better of two runs, as the first also compiles kernels and wakes the device.
double seconds_on(plan::Device& device, const plan::Plan& plan) {
  const plan::BackendOptions options{.threads = os::usable_cores(),
                                     .batch_size = race_prompt,
                                     .context = race_prompt + race_reply,
                                     .pages = 2};
  const auto backend = device.compile(plan, options);
  const std::vector<Token> tokens(options.context);
  double best = HUGE_VAL;
  for (int run = 0; run < 2; ++run) {
    const auto start = std::chrono::steady_clock::now();
    in_chunks(*backend, options, std::span(tokens).first(race_prompt), race_prompt);
    in_chunks(*backend, options, std::span(tokens).first(race_reply), 1);
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

Verdict race(plan::Device& gpu, plan::Device& cpu) {
  plan::Maker maker;
  const plan::Matrix few = maker.random_matrix(gguf::TensorType::Q4_K, race_width, 64);
  std::vector<std::byte> bytes;
  for (int row = 0; row < race_layers * race_width; row += few.outputs)
    bytes.insert(bytes.end(), few.data, few.row(few.outputs));
  plan::Matrix all = few;
  all.data = bytes.data();

  plan::NodeId x = maker.rows(maker.normal(race_width), race_width);
  for (int layer = 0; layer < race_layers; ++layer) {
    x = maker.add(plan::Normalize{RmsNorm{1e-5f}, race_width}, {x}, race_width);
    x = maker.add(plan::MatMul{all.rows(layer * race_width, race_width)}, {x}, race_width);
  }
  try {
    const double ratio = seconds_on(gpu, maker.plan()) / seconds_on(cpu, maker.plan());
    if (ratio < 1) return {Verdict::Outcome::Passed};
    return {Verdict::Outcome::Failed, fmt::format("it takes {:.1f} times as long as the CPU", ratio)};
  } catch (const Error& error) {
    return {Verdict::Outcome::Undecided, error.what()};
  }
}

}  // namespace norma::gpu
