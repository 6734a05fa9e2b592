#include "engine/kv_cache/prefix.h"

#include <algorithm>
#include <utility>

namespace norma::engine {

using plan::page_size;
using plan::pages_for;

PagePool::PagePool(plan::Backend& backend, const plan::Footprint& footprint, int pages, HeadCache head)
    : backend_(backend), footprint_(footprint), head_(head), holders_(pages) {
  for (int page = 0; page < pages; ++page) free_.push(page);
}

int PagePool::take() {
  const int page = free_.top();
  free_.pop();
  hold(page, true);
  return page;
}

int PagePool::take_copy_of(int page) {
  const int copy = take();
  backend_.copy_page(page, copy);
  if (head_.backend != nullptr) head_.backend->copy_page(page, copy);
  return copy;
}

void PagePool::hold(int page, bool with_window) {
  ++holders_[page].page;
  if (with_window) ++holders_[page].window;
}

void PagePool::let_go(int page, bool with_window) {
  if (--holders_[page].page == 0) {
    holders_[page].window = 0;
    backend_.release_page(page, plan::PagePart::Whole);
    if (head_.backend != nullptr) head_.backend->release_page(page, plan::PagePart::Whole);
    free_.push(page);
  } else if (with_window) {
    let_go_of_window(page);
  }
}

void PagePool::let_go_of_window(int page) {
  if (--holders_[page].window > 0) return;
  backend_.release_page(page, plan::PagePart::Windowed);
  // Gemma's assistant sees one key more than its model, which the spare page covers.
  if (head_.backend != nullptr && head_.window <= footprint_.window + 1)
    head_.backend->release_page(page, plan::PagePart::Windowed);
}

Prefix& Prefix::operator=(Prefix&& other) noexcept {
  Prefix taken(std::move(other));
  swap(taken);
  return *this;
}

void Prefix::swap(Prefix& other) noexcept {
  std::swap(scope_, other.scope_);
  std::swap(keys_, other.keys_);
  tokens_.swap(other.tokens_);
  pages_.swap(other.pages_);
  std::swap(first_whole_, other.first_whole_);
  state_.swap(other.state_);
}

int Prefix::common(const Scope& scope, std::span<const Token> tokens) const {
  if (scope != scope_) return 0;
  return static_cast<int>(std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin());
}

int Prefix::likely_common(const Scope& scope, std::span<const Token> tokens, const PageKeys& keys) const {
  if (scope != scope_) return 0;
  const size_t known = keys_.common_pages(keys) * page_size;
  const std::span<const Token> rest = tokens.subspan(known);
  const auto differs = std::ranges::mismatch(rest, std::span(tokens_).subspan(known)).in1;
  return static_cast<int>(known + (differs - rest.begin()));
}

int Prefix::first_page_seen(int length) const {
  const int window = pool_->footprint().window;
  return window == 0 ? 0 : std::max(0, length + 1 - window) / page_size;
}

bool Prefix::resumes_at(int length) const {
  return first_page_seen(length) >= first_whole_ && (!is_recurrent() || (length == size() && state_));
}

bool Prefix::covers(const Prefix& other) const {
  return first_whole_ <= other.first_whole_ && resumes_at(other.size()) &&
         likely_common(other.scope_, other.tokens_, other.keys_) == other.size();
}

Prefix Prefix::share(int length) const {
  Prefix part(*pool_, scope_);
  part.tokens_.assign(tokens_.begin(), tokens_.begin() + length);
  part.keys_ = keys_;
  part.keys_.update(part.tokens_);
  part.pages_.assign(pages_.begin(), pages_.begin() + pages_for(length));
  part.first_whole_ = first_whole_;
  if (length == size()) part.state_ = state_;
  for (int i = 0; i < pages_for(length); ++i) pool_->hold(pages_[i], i >= first_whole_);
  part.slide_window();
  return part;
}

bool Prefix::must_copy_last_page() const {
  return size() % page_size != 0 && pool_->is_shared(pages_[size() / page_size]);
}

int Prefix::pages_missing(int end) const {
  return std::max(0, pages_for(end) - static_cast<int>(pages_.size())) + (must_copy_last_page() ? 1 : 0);
}

void Prefix::reserve(int end) {
  if (must_copy_last_page()) {
    int& page = pages_[size() / page_size];
    const int copy = pool_->take_copy_of(page);
    pool_->let_go(std::exchange(page, copy), true);
  }
  while (std::ssize(pages_) < pages_for(end)) pages_.push_back(pool_->take());
}

void Prefix::append(std::span<const Token> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  keys_.update(tokens_);
  state_.reset();
}

void Prefix::slide_window() {
  // One page more is kept, for a next turn that spells the last few tokens otherwise.
  drop_windows_before(first_page_seen(size() - page_size));
}

void Prefix::drop_windows_before(int page) {
  while (first_whole_ < page) pool_->let_go_of_window(pages_[first_whole_++]);
}

void Prefix::round_down() {
  tokens_.resize(size() - size() % page_size);
  state_.reset();
}

void Prefix::adopt(std::span<const Token> tokens) {
  append(tokens);
  drop_windows_before(first_page_seen(size()));
}

void Prefix::keep_pages(int count) {
  for (; std::ssize(pages_) > count; pages_.pop_back())
    pool_->let_go(pages_.back(), std::ssize(pages_) > first_whole_);
}

void Prefix::shed() {
  const int pages_left = static_cast<int>(pages_.size()) - 1;
  const int length = std::min(size(), pages_left * page_size);
  if (length > 0 && resumes_at(length)) {
    keep_pages(pages_left);
    tokens_.resize(length);
    keys_.update(tokens_);
  } else {
    clear();
  }
}

void Prefix::clear() { *this = Prefix(*pool_, std::move(scope_)); }

void Prefix::save_state(int sequence) {
  if (!is_recurrent() || size() == 0) return;
  std::vector<float> state;
  pool_->backend().save_state(sequence, state);
  state_ = std::make_shared<const std::vector<float>>(std::move(state));
}

void Prefix::restore_state(int sequence) {
  if (state_) pool_->backend().restore_state(sequence, *std::exchange(state_, nullptr));
}

void PageUsage::add(const Prefix& prefix) {
  for (int i = 0; i < std::ssize(prefix.pages_); ++i) {
    Seen& seen = seen_[prefix.pages_[i]];
    if (seen == Seen::No) {
      seen = Seen::WithoutWindow;
      ++pages_;
      bytes_ += footprint_.page - footprint_.windowed;
    }
    if (seen == Seen::WithoutWindow && i >= prefix.first_whole_) {
      seen = Seen::Whole;
      bytes_ += footprint_.windowed;
    }
  }
  if (prefix.state_) bytes_ += footprint_.sequence;
}

}  // namespace norma::engine
