#include "backends/vulkan/trust.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>

#include "backends/gpu/check/check.h"
#include "backends/gpu/check/race.h"
#include "backends/gpu/check/record.h"
#include "backends/vulkan/device.h"
#include "backends/vulkan/launch.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/number.h"
#include "base/os/machine.h"
#include "base/printable.h"

namespace norma::vulkan {
namespace {

using gpu::Verdict;
using Outcome = Verdict::Outcome;

/// The bias cancels all but a thousandth, which shows a driver that reorders or fuses what it must not.
std::vector<plan::NodeId> cancelling_norm(plan::Maker& maker, int tokens) {
  constexpr int width = 64;
  plan::Floats x = maker.normal(static_cast<size_t>(tokens) * width, 100);
  for (size_t i = 0; i < x.size(); ++i) x[i] = x[i / width * width];
  for (float& value : x) value = std::abs(value) + 1;
  const BiasedRmsNorm norm{1e-5f, plan::Floats(width, 1000), plan::Floats(width, -999)};
  return {maker.add(plan::Normalize{norm, width}, {maker.rows(x, width)}, width)};
}

bool can_run(const plan::Device& device, const gpu::Trial& trial) {
  plan::Maker maker;
  trial.make(maker, 1);
  return std::ranges::all_of(maker.plan().nodes,
                             [&](const plan::Node& node) { return device.supports(node.op); });
}

enum class Question { IsRight, IsFaster };

gpu::Record record_of(const Adapter& adapter, Question question) {
  std::string shaders;
  for (int i = 0; i <= static_cast<int>(Shader::WideWithMatrices); ++i) {
    const std::span<const uint32_t> code = spirv_of(static_cast<Shader>(i));
    shaders.append(reinterpret_cast<const char*>(code.data()), code.size_bytes());
  }
  gpu::Identity identity = adapter.identity;
  if (question == Question::IsFaster)
    identity.details += fmt::format(", against {} cores", os::usable_cores());
  return {identity, shaders};
}

std::mutex verdicts_mutex;

/// What this process knows, even if the record cannot be written.
std::optional<Verdict>& known_verdict(const gpu::Record& record) {
  static std::map<std::pair<std::filesystem::path, std::string>, std::optional<Verdict>> all;
  return all[{record.path(), record.key()}];
}

void erase(const gpu::Record& record) {
  std::error_code ignored;
  remove(record.path(), ignored);
}

/// A driver's crash ends the process, and so does Ctrl-C. After two such ends, the default device gives up.
Verdict verdict_on(const Adapter& adapter, Question question, Asked asked, const Examiner& examiner) {
  const Verdict interrupted{Outcome::Failed, "the first did not finish"};
  const Verdict unfinished{Outcome::Failed, "an earlier one did not finish"};
  const gpu::Record record = record_of(adapter, question);
  const std::scoped_lock lock(verdicts_mutex);
  std::optional<Verdict>& known = known_verdict(record);
  if (!known || known == unfinished || known == interrupted) known = record.read();
  if (known && known != interrupted && (known != unfinished || asked == Asked::ByDefault)) return *known;

  record.write(known ? unfinished : interrupted);
  const Verdict verdict = (question == Question::IsRight ? examiner.is_right : examiner.is_faster)(adapter);
  if (verdict.outcome == Outcome::Undecided) {
    erase(record);
    fail("the {} could not take its self-check ({})", adapter.identity.name, verdict.reason);
  }
  record.write(verdict);
  return known.emplace(verdict);
}

/// Nothing unless the user has listed them.
std::optional<std::vector<Adapter>> listed_among(const std::vector<Adapter>& all) {
  const std::string list = environment_value("NORMA_VULKAN_DEVICES");
  if (list.empty()) return std::nullopt;
  std::vector<Adapter> listed;
  if (list == "none") return listed;
  for (const auto item : std::views::split(list, ',')) {
    const auto index = number_in<size_t>({item.begin(), item.end()});
    if (!index || *index >= all.size() ||
        std::ranges::count(listed, all[*index].index, &Adapter::index) > 0) {
      fail(
          "NORMA_VULKAN_DEVICES is '{}', but must be none or list different numbers below {}, as "
          "--list-devices shows "
          "them",
          printable(list), all.size());
    }
    listed.push_back(all[*index]);
  }
  return listed;
}

}  // namespace

Verdict self_check(plan::Device& device) {
  std::vector<gpu::Trial> trials = gpu::trials();
  std::erase_if(trials, [&](const gpu::Trial& trial) { return !can_run(device, trial); });
  trials.push_back({"a norm's digits", cancelling_norm, 8, 1e-6});
  const auto compile = [&](plan::Plan plan, const plan::BackendOptions& options) {
    return device.compile(std::move(plan), options);
  };
  return gpu::check({compile}, trials);
}

Examiner examiner_against(plan::Device& cpu) {
  return {[](const Adapter& adapter) {
            Device device(adapter);
            return self_check(device);
          },
          [&cpu](const Adapter& adapter) {
            Device device(adapter);
            return gpu::race(device, cpu);
          }};
}

std::optional<std::string> objection_to(const Adapter& adapter, Asked asked, const Examiner& examiner) {
  if (!adapter.lack.empty()) return "it lacks " + adapter.lack;
  if (adapter.kind == Adapter::Kind::Software)
    return asked == Asked::ByName ? std::nullopt
                                  : std::optional("it is software, so only --device vulkan takes it");
  const Verdict check = verdict_on(adapter, Question::IsRight, asked, examiner);
  if (check.outcome != Outcome::Passed) {
    const bool is_plain = !adapter.abilities.has_integer_dots && !adapter.abilities.matrices;
    fail("the {} failed its self-check ({}; 'norma --recheck-devices' repeats it{})", adapter.identity.name,
         check.reason, is_plain ? "" : ", and NORMA_VULKAN_PLAIN=1 tries simpler shaders");
  }
  if (asked == Asked::ByName) return std::nullopt;
  const Verdict race = verdict_on(adapter, Question::IsFaster, asked, examiner);
  if (race.outcome == Outcome::Passed) return std::nullopt;
  return fmt::format("{}, so only --device vulkan takes it", race.reason);
}

std::vector<Adapter> choose_among(std::vector<Adapter> all, Asked asked, const Examiner& examiner) {
  const std::optional<std::vector<Adapter>> listed = listed_among(all);
  std::ranges::stable_sort(all, {}, &Adapter::kind);
  std::vector<Adapter> chosen;
  std::exception_ptr failure;
  std::string objection;
  for (const Adapter& adapter : listed.value_or(all)) {
    const bool is_worse =
        chosen.empty() ? failure && adapter.kind == Adapter::Kind::Software : adapter.kind != chosen[0].kind;
    if (!listed && is_worse) break;
    try {
      const std::optional<std::string> why = objection_to(adapter, asked, examiner);
      if (!why) chosen.push_back(adapter);
      if (why && objection.empty())
        objection = fmt::format("the {} cannot be used: {}", adapter.identity.name, *why);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (chosen.empty() && failure) std::rethrow_exception(failure);
  if (chosen.empty() && asked == Asked::ByName)
    throw Error(objection.empty() ? "Vulkan has no device to use" : objection);
  return chosen;
}

void forget_verdicts_on(const Adapter& adapter) {
  const std::scoped_lock lock(verdicts_mutex);
  for (const Question question : {Question::IsRight, Question::IsFaster}) {
    const gpu::Record record = record_of(adapter, question);
    known_verdict(record).reset();
    erase(record);
  }
}

}  // namespace norma::vulkan
