#pragma once

// Who holds which page of the KV cache. Nothing here touches a tensor.

#include <memory>
#include <queue>
#include <span>
#include <vector>

#include "engine/kv_cache/page_keys.h"
#include "plan/backend.h"
#include "plan/footprint.h"

namespace norma::engine {

/// A draft head's back end, whose cache has the model's page numbers.
struct HeadCache {
  plan::Backend* backend = nullptr;
  int window = 0;  ///< As in plan::Footprint.
};

/// Counts the holders of each page, and of its windowed part. What nobody holds goes back to the system.
class PagePool {
 public:
  PagePool(plan::Backend& backend, const plan::Footprint& footprint, int pages, HeadCache head = {});

  plan::Backend& backend() const { return backend_; }
  const plan::Footprint& footprint() const { return footprint_; }
  int size() const { return static_cast<int>(holders_.size()); }
  int free() const { return static_cast<int>(free_.size()); }
  bool is_shared(int page) const { return holders_[page].page > 1; }

  /// A free page, held once with its windowed part.
  int take();
  int take_copy_of(int page);
  void hold(int page, bool with_window);
  void let_go(int page, bool with_window);
  void let_go_of_window(int page);

 private:
  struct Holders {
    int page = 0;
    int window = 0;
  };

  plan::Backend& backend_;
  plan::Footprint footprint_;
  HeadCache head_;
  std::vector<Holders> holders_;
  /// The lowest is taken first, which keeps the resident ones together. It starts full, so destructors that
  /// let go of pages never allocate.
  std::priority_queue<int, std::vector<int>, std::greater<>> free_;
};

/// Tokens that have been computed, with the pages and state needed to carry on after them. Prefixes share
/// pages, and one that is about to write to a shared page takes a copy.
class Prefix {
 public:
  Prefix(PagePool& pool, Scope scope) : pool_(&pool), scope_(std::move(scope)), keys_(scope_) {}
  Prefix(Prefix&& other) noexcept : pool_(other.pool_) { swap(other); }
  Prefix& operator=(Prefix&& other) noexcept;
  ~Prefix() { keep_pages(0); }

  const Scope& scope() const { return scope_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const int> pages() const { return pages_; }

  /// Empty unless it has been saved.
  std::span<const float> state() const { return state_ ? std::span(*state_) : std::span<const float>(); }

  /// The first page that the token after the first `length` sees through a window.
  int first_page_seen(int length) const;

  /// How many tokens this and `tokens` start with alike, which is none if the scopes differ.
  int common(const Scope& scope, std::span<const Token> tokens) const;

  /// The same, but it trusts the keys of those tokens' pages, so it need read only one page of them.
  int likely_common(const Scope& scope, std::span<const Token> tokens, const PageKeys& keys) const;

  /// Whether a sequence can carry on from the first `length` tokens. Its window must still be held, and
  /// recurrent state must have been saved just there.
  bool resumes_at(int length) const;

  /// Whether this resumes wherever `other` does.
  bool covers(const Prefix& other) const;

  /// The first `length` tokens, on the same pages.
  Prefix share(int length) const;

  /// The free pages that reserve() would take.
  int pages_missing(int end) const;
  /// Makes the positions from size() up to `end` writable.
  void reserve(int end);

  /// Records tokens that have been computed.
  void append(std::span<const Token> tokens);
  /// Lets go of the windowed parts that later tokens cannot see.
  void slide_window();

  /// Forgets the tokens of a page that is not full, and keeps the page.
  void round_down();
  /// Records tokens whose pages were filled from elsewhere, with only the windows that the next token sees.
  void adopt(std::span<const Token> tokens);

  /// Lets go of the last page, or of everything if the rest would then be of no use.
  void shed();
  void clear();

  // Between here and a sequence of the back end. They do nothing for a model with no recurrent state.
  void save_state(int sequence);
  void restore_state(int sequence);

 private:
  friend class PageUsage;

  bool is_recurrent() const { return pool_->footprint().sequence > 0; }
  void drop_windows_before(int page);
  bool must_copy_last_page() const;
  void keep_pages(int count);
  void swap(Prefix& other) noexcept;

  PagePool* pool_;
  Scope scope_;
  PageKeys keys_;
  std::vector<Token> tokens_;
  std::vector<int> pages_;
  int first_whole_ = 0;                              // Earlier pages are held without their windowed part.
  std::shared_ptr<const std::vector<float>> state_;  // After the last token, if it has been saved.
};

/// Adds up what several prefixes hold, counting what they share once.
class PageUsage {
 public:
  explicit PageUsage(const PagePool& pool) : footprint_(pool.footprint()), seen_(pool.size()) {}

  void add(const Prefix& prefix);

  int pages() const { return pages_; }
  uint64_t bytes() const { return bytes_; }

 private:
  enum class Seen : uint8_t { No, WithoutWindow, Whole };

  plan::Footprint footprint_;
  std::vector<Seen> seen_;
  int pages_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace norma::engine
