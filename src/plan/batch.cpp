#include "plan/batch.h"

namespace norma::plan {

int Row::looked_up(const Embed& op) const {
  switch (op.index) {
    case Embed::Index::Token:
      return span->tokens[among_span];
    case Embed::Index::Position:
      return position;
    case Embed::Index::Text:
      return position < span->second_text ? 0 : 1;
    case Embed::Index::Reply:
      return position < prompt_end() ? op.start : span->tokens[among_span];
  }
  __builtin_unreachable();
}

Batch::Batch(const Plan& plan, int capacity) : is_encoder_(is_encoder(plan)) {
  all_.reserve(capacity);
  wanted_.reserve(capacity);
}

void Batch::assign(std::span<const Span> spans) {
  all_.clear();
  wanted_.clear();
  for (const Span& span : spans) {
    const int first_wanted = span.wants_first ? 0 : span.size() - span.wanted;
    const int mutual = is_encoder_ ? span.end() : span.prompt;
    for (int index = 0; index < span.size(); ++index) {
      Row row{.span = &span,
              .position = span.position_of(index),
              .among_all = count(Rows::All),
              .is_wanted = index >= first_wanted && index < first_wanted + span.wanted,
              .among_span = index};
      row.last_key = std::max({row.position, mutual - 1, row.coordinates().last});
      all_.push_back(row);
      if (row.is_wanted) wanted_.push_back(row);
    }
  }
}

}  // namespace norma::plan
