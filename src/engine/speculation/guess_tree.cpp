#include "engine/speculation/guess_tree.h"

namespace norma::engine {

void GuessTree::plant(Token last) {
  nodes_.assign(1, {last, -1, 0, 1});
  offers_.clear();
}

void GuessTree::offer(Ballot ballot, std::span<const Hint> chances, double least) {
  Node& parent = nodes_.back();
  parent.ballot = std::move(ballot);
  for (const auto [token, chance] : chances) {
    if (parent.reach * chance < least) break;
    offers_.push_back({token, guesses(), parent.depth + 1, parent.reach * chance});
    std::ranges::push_heap(offers_, {}, &Node::reach);
  }
}

bool GuessTree::grow(double least) {
  if (offers_.empty() || offers_.front().reach < least) return false;
  std::ranges::pop_heap(offers_, {}, &Node::reach);
  nodes_.push_back(std::move(offers_.back()));
  offers_.pop_back();
  return true;
}

void GuessTree::append_path(int node, std::vector<Token>& text) const {
  text.resize(text.size() + nodes_[node].depth);
  for (auto place = text.rbegin(); node > 0; node = nodes_[node].parent) *place++ = nodes_[node].token;
}

int GuessTree::child(int parent, Token token) const {
  for (int node = parent + 1; node <= guesses(); ++node) {
    if (nodes_[node].parent == parent && nodes_[node].token == token) return node;
  }
  return 0;
}

int GuessTree::Rows::child(int parent, Token token) const {
  for (int row = parent + 1; row < std::ssize(tokens); ++row) {
    if (parents[row - 1] == parent && tokens[row] == token) return row;
  }
  return 0;
}

GuessTree::Rows GuessTree::rows(int guesses) const {
  Rows rows;
  add_rows(0, guesses, rows);
  return rows;
}

void GuessTree::add_rows(int node, int guesses, Rows& rows) const {
  const auto row = static_cast<int>(rows.tokens.size());
  rows.tokens.push_back(nodes_[node].token);
  for (int next = node + 1; next <= guesses; ++next) {
    if (nodes_[next].parent != node) continue;
    rows.parents.push_back(row);
    add_rows(next, guesses, rows);
  }
}

}  // namespace norma::engine
