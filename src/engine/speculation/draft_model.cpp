#include "engine/speculation/draft_model.h"

#include <algorithm>

#include "base/printable.h"

namespace norma::engine {

void check_same_vocabulary(const ModelRunner& model, const ModelRunner& draft) {
  const auto names_in = [](const ModelRunner& which) {
    constexpr std::string_view key = "tokenizer.ggml.tokens";
    const gguf::Metadata& metadata = which.file().metadata();
    return metadata.contains(key) ? metadata.get<std::vector<std::string_view>>(key)
                                  : std::vector<std::string_view>(which.vocabulary_size());
  };
  const std::vector<std::string_view> names = names_in(model);
  const std::vector<std::string_view> draft_names = names_in(draft);
  // Models of one family pad their vocabularies to different sizes.
  const auto is_padding = [](std::string_view name) { return name.starts_with("[PAD"); };
  const auto [name, draft_name] = std::ranges::mismatch(names, draft_names);
  if (name != names.end() && draft_name != draft_names.end()) {
    fail("the draft model's vocabulary differs: its token {} is '{}', not '{}'", name - names.begin(),
         printable(*draft_name), printable(*name));
  }
  if (!std::all_of(name, names.end(), is_padding) || !std::all_of(draft_name, draft_names.end(), is_padding))
    fail("the draft model's vocabulary differs: it has {} tokens, not {}", draft_names.size(), names.size());
}

DraftModel::DraftModel(plan::Backend& backend, const plan::BackendOptions& sizes,
                       const plan::Footprint& footprint, int vocabulary_size, Stopwatch now)
    : sizes_(sizes),
      vocabulary_size_(vocabulary_size),
      now_(std::move(now)),
      pool_(backend, footprint, sizes.pages) {
  for (int slot = 0; slot < sizes.sequences; ++slot) known_.emplace_back(pool_, Scope());
}

std::span<const float> DraftModel::follow(const Text& text, int ahead) {
  const auto& [slot, computed, tokens] = text;
  const Scope& scope = computed.scope();
  Prefix& known = known_[slot];
  if (known.scope() != scope) known = Prefix(pool_, scope);
  const int size = static_cast<int>(tokens.size());
  if (const int alike = known.common(scope, tokens.first(size - 1)); alike < known.size())
    known = known.resumes_at(alike) ? known.share(alike) : Prefix(pool_, scope);
  if (size + ahead > sizes_.context || known.pages_missing(size + ahead) > pool_.free()) return {};

  const auto next = tokens.subspan(known.size(), std::min(size - known.size(), sizes_.batch_size));
  if (std::ranges::max(next) >= vocabulary_size_) return {};
  known.reserve(size + ahead);
  known.restore_state(slot);
  slot_ = slot;
  length_ = size;
  position_ = known.size();
  const std::span<const float> logits = run(next, next.end() == tokens.end() ? 1 : 0);
  known.append(next);
  known.slide_window();
  known.save_state(slot);
  return logits;
}

std::span<const float> DraftModel::look_ahead(Token token) {
  return token < vocabulary_size_ ? run({&token, 1}, 1) : std::span<const float>();
}

std::span<const float> DraftModel::run(std::span<const Token> tokens, int wanted) {
  plan::Span span{slot_, known_[slot_].pages(), position_, tokens, wanted};
  span.length = length_;  // Keys from the other side of LongRoPE's limit only make for worse guesses.
  position_ = span.end();
  const Seconds start = now_();
  const std::span<const float> logits = pool_.backend().run({&span, 1}).front();
  if (tokens.size() == 1) step_time_ = with_sample(step_time_, now_() - start);
  return logits.first(std::min<size_t>(logits.size(), vocabulary_size_));
}

}  // namespace norma::engine
