#include "api/facade/truncation.h"

#include <algorithm>

namespace norma {

Truncation::Truncation(const GenerateOptions& options, int model_context)
    : context_(options.context > 0 ? std::min(options.context, model_context) : model_context),
      most_tokens_(options.max_tokens == 0 || options.prompt_logprobs ? context_ : context_ - 1),
      is_allowed_(options.truncate),
      target_(context_ - std::clamp(options.max_tokens.value_or(context_), 0, context_ / 4)),
      kept_tokens_(options.kept_tokens) {}

PreparedPrompt Truncation::whole(std::vector<Token> tokens, std::optional<chat::Prompt> rendered) const {
  return {std::move(tokens), std::move(rendered), 0, context_, most_tokens_};
}

PreparedPrompt Truncation::of_chat(chat::Request conversation, const Render& render) const {
  chat::Prompt prompt = render(conversation);
  const size_t at_first = prompt.tokens.size();
  if (must_cut(at_first)) {
    const std::vector<chat::Message> all = conversation.messages;
    const auto from_message = [&](size_t first) {
      conversation.messages.clear();
      for (size_t at = 0; at < all.size(); ++at) {
        const bool instructs = all[at].role == "system" || all[at].role == "developer";
        if (instructs || at >= first) conversation.messages.push_back(all[at]);
      }
      return render(conversation);
    };
    std::vector<size_t> turns = {0};
    for (size_t at = 1; at < all.size(); ++at) {
      if (all[at].role == "user") turns.push_back(at);
    }
    const auto loses_under = [&](size_t tokens) {
      return [&, tokens](size_t first) { return from_message(first).tokens.size() + tokens > at_first; };
    };
    const size_t needed = at_first - target_;
    const auto least = std::partition_point(turns.begin(), turns.end() - 1, loses_under(needed));
    // It loses up to a multiple of a step, so that the next few prompts start as this one does.
    const size_t step = std::max(context_ / 4, 1);
    const size_t allowed = (needed + step - 1) / step * step;
    prompt = from_message(*(std::partition_point(least + 1, turns.end(), loses_under(allowed + 1)) - 1));
  }
  PreparedPrompt prepared = whole(prompt.tokens, prompt);
  prepared.truncated_tokens = static_cast<int>(at_first - std::min(at_first, prompt.tokens.size()));
  return prepared;
}

PreparedPrompt Truncation::of_tokens(std::vector<Token> tokens, std::optional<Token> bos) const {
  PreparedPrompt prepared = whole(std::move(tokens));
  std::vector<Token>& all = prepared.tokens;
  if (!must_cut(all.size()) || kept_tokens_ < 0) return prepared;
  const size_t kept = size_t(kept_tokens_) + (bos && all.front() == *bos ? 1 : 0);
  if (kept > target_) return prepared;
  prepared.truncated_tokens = static_cast<int>(all.size() - target_);
  all.erase(all.begin() + kept, all.begin() + kept + prepared.truncated_tokens);
  return prepared;
}

}  // namespace norma
