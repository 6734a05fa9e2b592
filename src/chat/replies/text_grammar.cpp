#include "chat/replies/text_grammar.h"

#include <map>
#include <set>

#include "chat/markup.h"

namespace norma::chat {
namespace {

/// A byte's value, or `byte_symbols` plus a token's id.
using Letter = int;
constexpr Letter byte_symbols = 256;

std::vector<Letter> bytes_of(std::string_view text) {
  const auto* first = reinterpret_cast<const unsigned char*>(text.data());
  return {first, first + text.size()};
}

std::vector<Letter> letters_of(std::string_view text, const text::Tokenizer& tokenizer) {
  std::vector<Letter> letters;
  for (const Piece& token : markup_tokens_in(tokenizer, text)) {
    std::ranges::copy(bytes_of(before(text, token.text)), std::back_inserter(letters));
    letters.push_back(byte_symbols + token.token);
    text = after(text, token.text);
  }
  std::ranges::copy(bytes_of(text), std::back_inserter(letters));
  return letters;
}

/// Finds several words at once, by Aho and Corasick's method. A letter with no move leads to state 0.
class WordFinder {
 public:
  struct State {
    std::map<Letter, uint32_t> moves;
    bool ends_word = false;
  };

  void add(const std::vector<Letter>& word) {
    uint32_t state = 0;
    for (const Letter letter : word) {
      state = states_[state].moves.try_emplace(letter, states_.size()).first->second;
      if (state == states_.size()) states_.emplace_back();
    }
    states_[state].ends_word = !word.empty();
  }

  /// Gives each state the moves of the longest end of its text that is also a state.
  std::vector<State> finish() && {
    std::vector<std::pair<uint32_t, uint32_t>> queue;  // A state, and that end.
    for (const auto& [letter, next] : states_[0].moves) queue.emplace_back(next, 0);
    for (size_t at = 0; at < queue.size(); ++at) {
      State& state = states_[queue[at].first];
      const State& end = states_[queue[at].second];
      for (const auto& [letter, next] : state.moves)
        queue.emplace_back(next, end.moves.contains(letter) ? end.moves.at(letter) : 0);
      state.moves.insert(end.moves.begin(), end.moves.end());
      state.ends_word |= end.ends_word;
    }
    return std::move(states_);
  }

 private:
  std::vector<State> states_{1};
};

}  // namespace

grammar::Symbol text_before(grammar::Builder& builder, const std::vector<std::string>& marks,
                            const std::vector<std::string>& barred) {
  const text::Tokenizer& tokenizer = builder.tokenizer();
  WordFinder finder;
  for (const std::string& mark : marks) finder.add(letters_of(mark, tokenizer));
  for (const std::string& text : barred) {
    finder.add(letters_of(text, tokenizer));
    finder.add(bytes_of(text));  // A token that is not a control token matches by its bytes too.
  }
  const std::vector<WordFinder::State> states = std::move(finder).finish();

  std::set<Token> named;
  for (const WordFinder::State& state : states) {
    for (auto move = state.moves.lower_bound(byte_symbols); move != state.moves.end(); ++move)
      named.insert(move->first - byte_symbols);
  }
  grammar::TokenSet others;
  for (const Token token : tokenizer.vocabulary().special_tokens()) {
    if (tokenizer.vocabulary().is_markup(token) && !tokenizer.ends_generation(token) &&
        !named.contains(token))
      others.push_back(token);
  }
  const grammar::Symbol other_token = builder.tokens(std::move(others));

  grammar::Network network;
  for (uint32_t from = 0; from < states.size(); ++from) {
    if (states[from].ends_word) continue;
    const auto after = [&](Letter letter) {
      const auto move = states[from].moves.find(letter);
      return move == states[from].moves.end() ? 0 : move->second;
    };
    std::map<uint32_t, grammar::ByteSet> bytes_to;
    for (Letter byte = 0; byte < byte_symbols; ++byte) bytes_to[after(byte)].set(byte);
    for (const auto& [to, bytes] : bytes_to) {
      if (!states[to].ends_word) network.edges.push_back({from, builder.byte(bytes), to});
    }
    for (const Token token : named) {
      const uint32_t to = after(byte_symbols + token);
      if (!states[to].ends_word && !tokenizer.ends_generation(token))
        network.edges.push_back({from, builder.tokens({token}), to});
    }
    network.edges.push_back({from, other_token, 0});
    network.accepting.push_back(from);
  }
  return builder.network(std::move(network));
}

}  // namespace norma::chat
