// benchmark_norms KIND WIDTH VALUES SECONDS prints the shortest time of a call on that many values, in
// nanoseconds. tools/bench/norms.py runs it beside the peers, which it times in the same way.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>

#include "norma/norm.h"

namespace {

using Clock = std::chrono::steady_clock;

/// Values from -`reach` to `reach`. What they are does not change the speed.
void fill_ramps(std::span<float> values, float reach) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = reach * (static_cast<float>(i * 37 % 101) / 50 - 1);
}

std::vector<float> ramps(size_t count, float reach) {
  std::vector<float> values(count);
  fill_ramps(values, reach);
  return values;
}

double shortest_nanoseconds(const std::function<void()>& call, std::chrono::duration<double> duration) {
  auto shortest = Clock::duration::max();
  for (const auto end = Clock::now() + duration; Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    shortest = std::min(shortest, Clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(shortest).count();
}

double measure(const std::string& kind, size_t width, size_t count, double seconds) {
  // Tensors start on a cache line in the peers too.
  constexpr size_t line = 64;
  std::vector<float> memory(2 * count + line);
  void* start = memory.data();
  size_t room = memory.size() * sizeof(float);
  const std::span x(static_cast<float*>(std::align(line, 2 * count * sizeof(float), start, room)), count);
  const std::span out(x.data() + count, count);
  fill_ramps(x, 3);

  using namespace norma;
  const Normalizer rms(WeightedRmsNorm{1e-5f, ramps(width, 2)}, width);
  const Normalizer layer(BiasedLayerNorm{1e-5f, ramps(width, 2), ramps(width, 1)}, width);
  const Normalizer large_bias(BiasedLayerNorm{1e-5f, ramps(width, 2), ramps(width, 8)}, width);
  const std::map<std::string, std::function<void()>> calls{
      {"rms", [&] { rms.apply(x, out); }},
      {"layer", [&] { layer.apply(x, out); }},
      {"layer-large-bias", [&] { large_bias.apply(x, out); }},
      {"copy", [&] { std::memcpy(out.data(), x.data(), x.size_bytes()); }},
      {"copy-rows", [&] {
         for (size_t at = 0; at < count; at += width) std::memcpy(&out[at], &x[at], width * sizeof(float));
       }}};
  return shortest_nanoseconds(calls.at(kind), std::chrono::duration<double>(seconds));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 5) throw std::invalid_argument("expected four arguments");
  std::printf("%.0f\n", measure(arguments[1], std::stoul(arguments[2]), std::stoul(arguments[3]),
                                std::stod(arguments[4])));
} catch (const std::exception& error) {
  std::fprintf(stderr,
               "%s\nusage: benchmark_norms rms|layer|layer-large-bias|copy|copy-rows WIDTH VALUES SECONDS\n",
               error.what());
  return 1;
}
