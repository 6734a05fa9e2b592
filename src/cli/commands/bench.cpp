// llama-bench's method: random tokens, a run to warm up, then timed runs that each start from the same cache.

#include <chrono>
#include <cmath>
#include <random>
#include <utility>

#include "backends/cpu/isa.h"
#include "backends/cpu/profile.h"
#include "base/option_names.h"
#include "cli/commands/commands.h"
#include "cli/commands/tools.h"
#include "cli/flags/mpi_flags.h"
#include "cli/io/console.h"
#include "engine/loading/feed.h"
#include "json/field.h"
#include "plan/footprint.h"

namespace norma::cli {
namespace {

/// A prefill of `prompt` tokens in each stream, or else `steps` of decoding in all streams together.
struct Test {
  int prompt;
  int steps;
  int depth;
  int streams;

  int tokens() const { return (prompt + steps) * streams; }

  std::string name() const {
    return fmt::format("{}{}{}{}", prompt > 0 ? "pp" : "tg", prompt + steps,
                       depth > 0 ? fmt::format(" @ d{}", depth) : "",
                       streams > 1 ? fmt::format(" x {}", streams) : "");
  }
};

/// The flags that size the tests. Each may list several values, and every combination is run.
class Sizes {
 public:
  explicit Sizes(Flags& flags) {
    flags.list("-p,--n-prompt", prompts_, "Tokens to prefill; 0 leaves that test out");
    flags.list("-n,--n-gen", steps_, "Steps to decode; 0 leaves that test out");
    flags.list("-d,--n-depth", depths_, "Tokens already in the cache");
    flags.list("-npl,--streams", streams_, "Sequences at once; their tokens count together");
  }

  void check() const {
    if (std::min({std::ranges::min(prompts_), std::ranges::min(steps_), std::ranges::min(depths_)}) < 0)
      fail("-p, -n and -d must be 0 or more");
    if (std::ranges::min(streams_) < 1) fail("-npl must be 1 or more");
  }

  int most_streams() const { return std::ranges::max(streams_); }
  int64_t most_positions() const {
    return int64_t{std::ranges::max(depths_)} +
           std::max({std::ranges::max(prompts_), std::ranges::max(steps_), 1});
  }

  std::vector<Test> tests() const {
    std::vector<Test> all;
    for (const int depth : depths_) {
      for (const int streams : streams_) {
        for (const int prompt : prompts_) all.push_back({prompt, 0, depth, streams});
        for (const int steps : steps_) all.push_back({0, steps, depth, streams});
      }
    }
    std::erase_if(all, [](const Test& test) { return test.prompt + test.steps == 0; });
    return all;
  }

 private:
  std::vector<int> prompts_ = {512};
  std::vector<int> steps_ = {128};
  std::vector<int> depths_ = {0};
  std::vector<int> streams_ = {1};
};

class Stopwatch {
 public:
  Stopwatch(engine::ModelRunner& model, const Test& test)
      : model_(model), test_(test), tokens_(test.depth + test.prompt + test.steps + test.streams) {
    std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): runs should be alike.
    for (Token& token : tokens_) token = static_cast<Token>(random() % model.vocabulary_size());
    for (int stream = 0; stream < test.streams; ++stream) {
      at_depth_.emplace_back(model, stream, model.options().context)
          .append(text(stream).first(test.depth), 0, ignore);
    }
  }

  /// Recurrent state is not wound back between runs, which changes no timing.
  double nanoseconds(int steps) {
    std::vector<engine::Feed> feeds = at_depth_;
    std::vector<plan::Span> batch(feeds.size());
    const auto start = std::chrono::steady_clock::now();
    for (int stream = 0; stream < test_.streams; ++stream)
      feeds[stream].append(text(stream).subspan(test_.depth, test_.prompt), 1, ignore);
    for (int step = 0; step < steps; ++step) {
      for (int stream = 0; stream < test_.streams; ++stream)
        batch[stream] = feeds[stream].next(text(stream).subspan(test_.depth + step, 1), 1);
      model_.run(batch);
    }
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  static void ignore(plan::Outputs) {}
  std::span<const Token> text(int stream) const { return std::span(tokens_).subspan(stream); }

  engine::ModelRunner& model_;
  Test test_;
  std::vector<Token> tokens_;
  std::vector<engine::Feed> at_depth_;
};

struct Summary {
  double mean = 0;
  double deviation = 0;

  explicit Summary(const std::vector<double>& samples) {
    const auto count = static_cast<double>(samples.size());
    for (const double sample : samples) mean += sample / count;
    for (const double sample : samples)
      deviation += (sample - mean) * (sample - mean) / std::max(count - 1, 1.0);
    deviation = std::sqrt(deviation);
  }
};

/// With a line for each member, as llama-bench has.
std::string indented(const Array& results) {
  std::string text = "[";
  for (const Json& result : results) {
    text += &result == results.data() ? "\n  {" : ",\n  {";
    for (const char* lead = "\n"; const auto& [key, value] : *result.object())
      text += fmt::format("{}    \"{}\": {}", std::exchange(lead, ",\n"), key, value.text());
    text += "\n  }";
  }
  return text + "\n]\n";
}

Object measure(engine::ModelRunner& model, const std::string& path, const Test& test, int runs) {
  Stopwatch stopwatch(model, test);
  stopwatch.nanoseconds(std::min(test.steps, 1));
  if (model.options().profile != nullptr) model.options().profile->clear();
  std::vector<double> times;
  std::vector<double> speeds;
  for (int run = 0; run < runs; ++run) {
    times.push_back(stopwatch.nanoseconds(test.steps));
    speeds.push_back(1e9 * test.tokens() / times.back());
  }

  int64_t parameters = 0;
  for (const gguf::Tensor& tensor : model.file().tensors()) parameters += tensor.elements();
  const plan::BackendOptions& options = model.options();
  return {{"build_commit", NORMA_VERSION},
          {"cpu_info", cpu::default_kernels().name},
          {"backends", model.device_name()},
          {"model_filename", path},
          {"model_type", model.file().metadata().get<std::string_view>("general.architecture")},
          {"model_size", plan::footprint(model.plan(), options).weights},
          {"model_n_params", parameters},
          {"n_batch", options.batch_size},
          {"n_ubatch", options.batch_size},
          {"n_threads", options.threads},
          {"type_k", name_in(cache_type_names, options.key_type)},
          {"type_v", name_in(cache_type_names, options.value_type)},
          {"n_prompt", test.prompt},
          {"n_gen", test.steps},
          {"n_depth", test.depth},
          {"n_parallel", test.streams},
          {"avg_ns", std::llround(Summary(times).mean)},
          {"stddev_ns", std::llround(Summary(times).deviation)},
          {"avg_ts", Summary(speeds).mean},
          {"stddev_ts", Summary(speeds).deviation},
          {"samples_ns", std::vector<int64_t>(times.begin(), times.end())},
          {"samples_ts", Array(speeds.begin(), speeds.end())}};
}

std::string profile_table(std::string_view test, const plan::Profile& profile, cpu::Limits limits) {
  plan::Profile::Entry all{"all"};
  std::vector<plan::Profile::Entry> entries = profile.entries();
  for (const auto& entry : entries) all.add(entry.seconds, entry.work);
  std::ranges::sort(entries, std::greater{}, &plan::Profile::Entry::seconds);
  entries.push_back(all);

  std::string table = fmt::format("\n{}, against {:.0f} GMAC/s of bytes and {:.1f} GB/s from memory:\n\n",
                                  test, limits.products / 1e9, limits.bytes / 1e9);
  table += fmt::format("| {:<32} |   time | GMAC/s | of limit |   GB/s | of limit |\n", "op");
  table += fmt::format("|{:-<34}|-------:|-------:|---------:|-------:|---------:|\n", "");
  for (const auto& [name, seconds, work] : entries) {
    table += fmt::format("| {:<32} | {:5.1f}% | {:6.1f} | {:7.0f}% | {:6.1f} | {:7.0f}% |\n", name,
                         100 * seconds / all.seconds, work.products / seconds / 1e9,
                         100 * work.products / seconds / limits.products, work.bytes / seconds / 1e9,
                         100 * work.bytes / seconds / limits.bytes);
  }
  return table;
}

}  // namespace

void bench_command(Flags& flags) {
  const ModelSource source(flags);
  Sizes sizes(flags);
  int runs = 5;
  bool as_json = false;
  bool profiling = false;
  plan::Profile profile;
  engine::LoadOptions options = tool_options();
  flags.option("-r,--repetitions", runs, "Timed runs of each test");
  flags.choice("-o,--output", as_json, {{"md", false}, {"json", true}}, "The format; md by default");
  flags.flag("--profile", profiling, "Show where the time goes, against this machine's limits");
  add_model_options(flags, options);
  MpiFlags mpi(flags);
  flags.parse();
  sizes.check();
  // llama-bench would time each value.
  for (const char* flag : {"-t", "-ub", "-ctk", "-ctv", "-dev", "-ngl"}) {
    if (flags.uses(flag) > 1) fail("{} is repeated, but only -p, -n, -d and -npl take several values", flag);
  }
  if (runs < 1) fail("-r must be 1 or more");
  const int64_t needed = sizes.most_positions();
  const int allowed = options.context > 0 ? options.context : ModelOptions::max_context;
  if (needed > allowed)
    fail("the tests need {} positions, which exceeds the available context size of {}", needed, allowed);

  options.context = static_cast<int>(needed);
  options.sequences = sizes.most_streams();
  options.profile = profiling ? &profile : nullptr;
  options.batch_size = std::max(options.batch_size, sizes.most_streams());
  const auto job = mpi.join(source, options);
  const std::string path = source.path().string();
  engine::ModelRunner model(open_file(source, path), options);
  if (model.options().pages < plan::pages_for(options.context) * sizes.most_streams())
    fail("the streams' caches do not fit in memory");

  Array results;
  std::string profiles;
  if (!as_json)
    write_answer(fmt::format("| {:<20} | threads | {:>20} |\n|{:-<22}|{:-<8}:|{:-<21}:|\n", "test", "t/s", "",
                             "", ""));
  for (const Test& test : sizes.tests()) {
    const Field result(results.emplace_back(measure(model, path, test, runs)));
    if (profiling)
      profiles += profile_table(test.name(), profile, cpu::measure_limits(model.options().threads));
    if (as_json) continue;
    write_answer(fmt::format("| {:<20} | {:>7} | {:>10.2f} ± {:>7.2f} |\n", test.name(),
                             model.options().threads, result["avg_ts"].get<double>(),
                             result["stddev_ts"].get<double>()));
  }
  if (as_json) write_answer(indented(results));
  if (profiling) (as_json ? report : write_answer)(profiles);
}

}  // namespace norma::cli
