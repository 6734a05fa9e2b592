#pragma once

#include <span>

#include "engine/speculation/ballot.h"

namespace norma::engine {

/// Guesses at how a text goes on. Each is added as the likeliest of those on offer, so the first few are the
/// best tree of their number.
class GuessTree {
 public:
  struct Node {
    Token token;
    int parent;
    int depth;
    double reach;        ///< The chance that it and all before it are right.
    Ballot ballot = {};  ///< On what follows it.
  };

  /// The rows of a span: the text's last token, and then some guesses, the likeliest path first.
  struct Rows {
    std::vector<Token> tokens;
    std::vector<int> parents;  ///< As in plan::Span.

    /// The row that follows `parent` with this token, or 0.
    int child(int parent, Token token) const;
  };

  /// Starts again with only a root, which is node 0.
  void plant(Token last);

  std::span<const Node> nodes() const { return nodes_; }
  int guesses() const { return std::max(0, static_cast<int>(nodes_.size()) - 1); }

  /// Offers children for the newest node. Those less likely than `least` are not worth a row.
  void offer(Ballot ballot, std::span<const Hint> chances, double least);

  /// Adds the likeliest offer, if it reaches `least`.
  bool grow(double least);
  void drop_newest() { nodes_.pop_back(); }

  /// Appends the guesses from the root to a node.
  void append_path(int node, std::vector<Token>& text) const;

  /// The node that follows `parent` with this token, or 0.
  int child(int parent, Token token) const;

  Rows rows(int guesses) const;

 private:
  void add_rows(int node, int guesses, Rows& rows) const;

  std::vector<Node> nodes_;
  std::vector<Node> offers_;  // A heap.
};

}  // namespace norma::engine
