#pragma once

#include <functional>
#include <list>

#include "engine/kv_cache/prefix.h"

namespace norma::engine {

/// A search for the prefix that saves the most work on some tokens.
struct PrefixSearch {
  const Scope& scope;
  std::span<const Token> tokens;
  PageKeys keys{scope, tokens};
  const Prefix* best = nullptr;
  int length = 0;  ///< At which `best` resumes.
  int common = 0;  ///< The most tokens that any prefix has in common, whether or not it resumes there.

  /// The greatest length, up to the one given, at which the tokens can be taken up.
  std::function<int(int)> resumable = std::identity();

  void consider(const Prefix& prefix);
};

/// Prefixes that nothing is running on. The one that was used longest ago goes first.
class PrefixCache {
 public:
  /// Drops any that the new one makes redundant. One whose scope is private is not kept. An anchor is where
  /// a later prompt is likely to come back to, even after others have gone on from it.
  void insert(Prefix prefix, bool is_anchor = false);

  /// If the best so far is then one of these, it counts as used. So do the shortest of those that it
  /// extends, and the longest anchor among them.
  void search(PrefixSearch& search);

  /// Lets go of a page or more. False if there was nothing to let go of.
  bool shed();

  /// Keeps at most `count` prefixes, which hold at most `bytes` more than is in use anyway.
  void trim(const PageUsage& in_use, int count, uint64_t bytes);

 private:
  struct Entry {
    Prefix prefix;
    bool is_anchor;
  };

  std::list<Entry> entries_;  // The latest first.
};

}  // namespace norma::engine
