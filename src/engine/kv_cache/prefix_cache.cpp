#include "engine/kv_cache/prefix_cache.h"

#include <algorithm>

namespace norma::engine {

void PrefixSearch::consider(const Prefix& prefix) {
  const int alike = resumable(prefix.likely_common(scope, tokens, keys));
  common = std::max(common, alike);
  // The tokens have the last word, so that no choice of prompts can make two pages pass for one.
  if (alike > length && prefix.resumes_at(alike) && prefix.common(scope, tokens) >= alike) {
    best = &prefix;
    length = alike;
  }
}

void PrefixCache::insert(Prefix prefix, bool is_anchor) {
  if (prefix.size() == 0 || !prefix.scope().is_shared()) return;
  const auto wider =
      std::ranges::find_if(entries_, [&](const Entry& old) { return old.prefix.covers(prefix); });
  if (wider != entries_.end()) return entries_.splice(entries_.begin(), entries_, wider);
  entries_.remove_if([&](const Entry& old) { return prefix.covers(old.prefix); });
  entries_.push_front({std::move(prefix), is_anchor});
}

void PrefixCache::search(PrefixSearch& search) {
  for (const Entry& entry : entries_) search.consider(entry.prefix);
  const auto none = entries_.end();
  auto best = none;
  auto opening = none;
  auto anchor = none;
  for (auto entry = entries_.begin(); entry != none; ++entry) {
    const Prefix& prefix = entry->prefix;
    if (&prefix == search.best) best = entry;
    if (prefix.size() >= search.length ||
        prefix.likely_common(search.scope, search.tokens, search.keys) < prefix.size())
      continue;
    if (opening == none || prefix.size() < opening->prefix.size()) opening = entry;
    if (entry->is_anchor && (anchor == none || prefix.size() > anchor->prefix.size())) anchor = entry;
  }
  for (const auto used : {opening, anchor, best}) {
    if (used != none) entries_.splice(entries_.begin(), entries_, used);
  }
}

bool PrefixCache::shed() {
  if (entries_.empty()) return false;
  entries_.back().prefix.shed();
  if (entries_.back().prefix.size() == 0) entries_.pop_back();
  return true;
}

void PrefixCache::trim(const PageUsage& in_use, int count, uint64_t bytes) {
  PageUsage all = in_use;
  auto end = entries_.begin();
  for (int kept = 0; end != entries_.end() && kept < count && all.bytes() - in_use.bytes() <= bytes;
       ++kept, ++end)
    all.add(end->prefix);
  entries_.erase(end, entries_.end());

  // Only the last can be over the limit, and its first pages may fit.
  while (all.bytes() - in_use.bytes() > bytes) {
    shed();
    all = in_use;
    for (const Entry& entry : entries_) all.add(entry.prefix);
  }
}

}  // namespace norma::engine
