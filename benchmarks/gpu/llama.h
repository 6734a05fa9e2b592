#pragma once

// Times Llama 2 7B's shape in Q4_0, with random weights, on any GPU.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "base/error.h"
#include "plan/backend.h"
#include "plan/plan.h"
#include "quant/quantize.h"

namespace norma {

constexpr int head_size = 128;
constexpr int prompt_tokens = 512;
constexpr int decoded_tokens = 128;

inline plan::Floats normal(size_t count, float spread) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): runs should be alike.
  std::normal_distribution<float> distribution(0, spread);
  plan::Floats values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

/// The median of 5 runs, after one to warm up.
inline double seconds_of(const std::function<void()>& work) {
  std::vector<double> times;
  for (int run = 0; run < 6; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin() + 1, times.end());
  return times[3];
}

/// Random blocks. Each matrix starts one block after the last, so that the device has its own copy of each.
class BlockPool {
 public:
  BlockPool(gguf::TensorType type, size_t most_values) : type_(type) {
    constexpr size_t distinct_values = size_t{256} * 1021;
    const size_t distinct_bytes = gguf::row_bytes(type, distinct_values);
    bytes_.resize((most_values / distinct_values + 2) * distinct_bytes);
    quant::quantize(type, normal(distinct_values, 0.02f), bytes_.data());
    for (size_t i = distinct_bytes; i < bytes_.size(); ++i) bytes_[i] = bytes_[i - distinct_bytes];
  }

  plan::Matrix next(int inputs, int outputs) {
    return {type_, inputs, outputs, 1, 0, &bytes_[made_++ * gguf::info(type_).block_bytes]};
  }

 private:
  gguf::TensorType type_;
  std::vector<std::byte> bytes_;
  size_t made_ = 0;
};

struct Llama {
  explicit Llama(int divisor)
      : width(4096 / divisor), hidden(11008 / divisor / 32 * 32), vocabulary(32000 / divisor) {
    plan::NodeId x = add(plan::Embed{blocks.next(width, vocabulary)}, {}, width);
    for (int layer = 0; layer < 32 / divisor; ++layer) {
      x = add(plan::Add{}, {x, attention(norm(x))}, width);
      x = add(plan::Add{}, {x, feed_forward(norm(x))}, width);
    }
    plan.outputs = {{std::string(plan::port::result), linear(head_blocks, norm(x), vocabulary)}};
  }

  plan::NodeId add(plan::Op op, std::vector<plan::NodeId> inputs, int its_width) {
    return plan.add({"", std::move(op), std::move(inputs), its_width});
  }

  plan::NodeId norm(plan::NodeId x) {
    return add(plan::Normalize{WeightedRmsNorm{1e-5f, plan::Floats(width, 1)}, width}, {x}, width);
  }

  plan::NodeId linear(BlockPool& pool, plan::NodeId x, int outputs) {
    const plan::Matrix weight = pool.next(plan.nodes[x].width, outputs);
    weight_bytes += weight.row_bytes() * outputs;
    return add(plan::MatMul{weight}, {x}, outputs);
  }

  plan::NodeId attention(plan::NodeId x) {
    plan::Rope rope{plan::Rope::Layout::Adjacent, {}, head_size};
    for (int i = 0; i < head_size; i += 2)
      rope.rotation.frequencies.push_back(std::pow(1e4, -1.0 * i / head_size));
    const int heads = width / head_size;
    const plan::NodeId q = add(rope, {linear(blocks, x, width)}, width);
    const plan::NodeId k = add(rope, {linear(blocks, x, width)}, width);
    const plan::NodeId cache =
        add(plan::StoreKv{heads, head_size, head_size}, {k, linear(blocks, x, width)}, 0);
    return linear(blocks, add(plan::Attention{heads, 1 / std::sqrt(float{head_size})}, {q, cache}, width),
                  width);
  }

  plan::NodeId feed_forward(plan::NodeId x) {
    const std::vector halves{linear(blocks, x, hidden), linear(blocks, x, hidden)};
    return linear(blocks, add(plan::Glu{plan::Activation::Silu}, halves, hidden), width);
  }

  int width;
  int hidden;
  int vocabulary;
  BlockPool blocks{gguf::TensorType::Q4_0, static_cast<size_t>(width) * vocabulary};
  BlockPool head_blocks{gguf::TensorType::Q6_K, static_cast<size_t>(width) * vocabulary};
  plan::Plan plan{};
  size_t weight_bytes = 0;  // That a token reads, as a file stores them.
};

using Compile = std::function<std::unique_ptr<plan::Backend>(plan::Plan, const plan::BackendOptions&)>;

/// Prints a name, a result and a goal on each line, between tabs. A `bandwidth` of 0 is unknown.
inline void time_model(const Compile& compile, int divisor, double bandwidth, std::string_view prompt_goal) {
  const Llama llama(divisor);
  const plan::BackendOptions options{.threads = std::max<int>(1, std::thread::hardware_concurrency()),
                                     .context = prompt_tokens,
                                     .pages = plan::pages_for(prompt_tokens)};
  const auto backend = compile(llama.plan, options);
  std::vector<int> counting(prompt_tokens);
  std::iota(counting.begin(), counting.end(), 0);
  const auto run = [&](int position, int count) {
    const plan::Span span{0, counting, position, std::span(counting).subspan(position, count), 1};
    const std::span<const float> logits = backend->run({&span, 1}).front();
    if (!std::isfinite(logits[0])) fail("the logits are not finite");
    return logits;
  };

  const int steps = decoded_tokens / divisor;
  const double decoding = steps / seconds_of([&] {
                            for (int position = 0; position < steps; ++position) run(position, 1);
                          });
  const std::string share =
      bandwidth > 0 ? fmt::format(", {:.0f}% of bandwidth", 100 * decoding * llama.weight_bytes / bandwidth)
                    : "";
  fmt::print("norma tg{}, Q4_0\t{:.0f} t/s{}\t65% of bandwidth\n", steps, decoding, share);
  const int prompt = prompt_tokens / divisor;
  fmt::print("norma pp{}, Q4_0\t{:.0f} t/s\t{}\n", prompt, prompt / seconds_of([&] { run(0, prompt); }),
             prompt_goal);

  // Some races show only when the whole device is busy, as no test's small model makes it.
  const std::span<const float> logits = run(0, prompt);
  const plan::Floats whole(logits.begin(), logits.end());
  for (const int step : {1, 2, 5, 16, 24, 64, 100, 256}) {
    std::span<const float> last;
    for (int position = 0; position < prompt; position += step)
      last = run(position, std::min(step, prompt - position));
    if (!std::ranges::equal(last, whole)) fail("steps of {} tokens give other bits than one prompt", step);
  }
  fmt::print("steps of 1 to 256 tokens\tthe same bits as one prompt\t\n");
}

/// A program's argument, which shrinks every size.
inline int divisor_in(int argc, char** argv) {
  const int divisor = argc > 1 ? std::stoi(argv[1]) : 1;
  if (divisor < 1 || 16 % divisor != 0) fail("the divisor must be 1, 2, 4, 8 or 16");
  return divisor;
}

}  // namespace norma
