#include "text/candidates.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace norma::text {
namespace {

// Vectors of 16 bytes need no more than any 64-bit processor has, and keep up with the cache.
using Floats = float __attribute__((vector_size(16)));
using Flags = int32_t __attribute__((vector_size(16)));

constexpr size_t kBlock = 64;

/// Whether `test`, which takes a float or a vector of them, holds for some logit of a block.
template <class Test>
bool any_in_block(std::span<const float> block, Test test) {
  if (block.size() < kBlock) return std::ranges::any_of(block, test);
  Flags found{};
#pragma GCC unroll 16
  for (size_t i = 0; i < kBlock; i += 4) {
    Floats logits;
    std::memcpy(&logits, block.data() + i, sizeof logits);
    found |= test(logits);
  }
  return (found[0] | found[1] | found[2] | found[3]) != 0;
}

std::span<const float> block_at(std::span<const float> logits, size_t start) {
  return logits.subspan(start, std::min(kBlock, logits.size() - start));
}

constexpr auto kLikelier = [](const Candidates::Entry& a, const Candidates::Entry& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

}  // namespace

void check_finite(std::span<const float> logits) {
  const auto is_not_finite = [](auto logit) { return logit * 0.0f != 0.0f; };
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    if (!any_in_block(block_at(logits, start), is_not_finite)) continue;
    const auto bad = std::ranges::find_if(logits, is_not_finite);
    fail("{}: token {} has the logit {}", kNotFinite, bad - logits.begin(), *bad);
  }
}

void Candidates::select(std::span<const float> logits, size_t count, const TokenMask* allowed) {
  if (count == 0) count = logits.size();
  entries_.clear();
  // `count` tokens are known to reach this logit, so few blocks have anything to add.
  float floor = -INFINITY;
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    const auto block = block_at(logits, start);
    uint64_t bits =
        (allowed ? allowed->word(start / kBlock) : UINT64_MAX) & UINT64_MAX >> (kBlock - block.size());
    if (bits == 0 || !any_in_block(block, [&](auto logit) { return logit > floor; })) continue;
    for (; bits != 0; bits &= bits - 1) {
      const int i = std::countr_zero(bits);
      if (block[i] > floor) entries_.push_back({static_cast<Token>(start + i), block[i]});
    }
    if (entries_.size() >= 2 * count) {
      keep_best(count);
      floor = entries_.back().logit;
    }
  }
  if (entries_.empty())
    throw FieldError("no token can be sampled: the logit bias and the grammar rule out every one",
                     "logit_bias");
  if (count < logits.size()) keep_top_k(count);
}

void Candidates::keep_top_k(size_t count) {
  keep_best(count);
  sort();  // The order that nth_element leaves differs between libraries, and the draw depends on it.
}

void Candidates::keep_best(size_t count) {
  if (count > entries_.size()) return;
  std::ranges::nth_element(entries_, entries_.begin() + count - 1, kLikelier);
  entries_.resize(count);
}

void Candidates::sort() { std::ranges::sort(entries_, kLikelier); }

const Candidates::Entry& Candidates::best() const { return *std::ranges::min_element(entries_, kLikelier); }

void Candidates::divide_logits(float temperature) {
  const Entry top = best();
  if (temperature <= 0 || !std::isfinite(top.logit / temperature)) return entries_.assign(1, top);
  for (Entry& entry : entries_) entry.logit = std::max(entry.logit / temperature, -FLT_MAX);
}

void Candidates::store_logits(std::span<float> logits) const {
  for (const Entry& entry : entries_) logits[entry.token] = entry.logit;
}

void Candidates::load_logits(std::span<const float> logits) {
  for (Entry& entry : entries_) entry.logit = logits[entry.token];
}

void Candidates::normalize() {
  const float highest = best().logit;
  double total = 0;
  for (Entry& entry : entries_) {
    entry.probability = std::exp(entry.logit - highest);
    total += entry.probability;
  }
  for (Entry& entry : entries_) entry.probability = static_cast<float>(entry.probability / total);
}

void Candidates::keep_typical(float mass) {
  normalize();
  // Surprise is a constant less the logit, so the typical logit is the expected one.
  double expected = 0;
  for (const Entry& entry : entries_) expected += double{entry.probability} * entry.logit;
  std::ranges::sort(entries_, {}, [&](const Entry& entry) {
    return std::pair(std::abs(entry.logit - expected), entry.token);
  });
  size_t kept = 0;
  for (double held = 0; kept < entries_.size() && held <= mass;) held += entries_[kept++].probability;
  entries_.resize(kept);
}

void Candidates::keep_likeliest(float mass, float ratio) {
  const auto count = static_cast<float>(entries_.size());
  if (mass < 1) normalize();
  if (ratio > 0) {
    const float least = best().logit + std::log(ratio);
    std::erase_if(entries_, [&](const Entry& entry) { return entry.logit < least; });
  }
  if (mass >= 1) return;
  // Tokens below this hold less than 1 - mass together, so they need not be sorted.
  const float negligible = std::min((1 - mass) / count, best().probability);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.probability < negligible; });
  sort();
  size_t kept = 1;
  for (double held = entries_[0].probability; kept < entries_.size() && held < mass;)
    held += entries_[kept++].probability;
  entries_.resize(kept);
}

void Candidates::exclude_top_choices(float threshold) {
  normalize();
  sort();
  const auto likely =
      std::ranges::count_if(entries_, [&](const Entry& entry) { return entry.probability >= threshold; });
  if (likely > 1) entries_.erase(entries_.begin(), entries_.begin() + likely - 1);
}

Token Candidates::pick(double uniform) const {
  for (const Entry& entry : entries_) {
    uniform -= entry.probability;
    if (uniform < 0) return entry.token;
  }
  return best().token;  // Rounding left the sum just short of 1.
}

}  // namespace norma::text
