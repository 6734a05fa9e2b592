#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "norma/basics.h"
#include "plan/kernel_terms.h"
#include "plan/matrix.h"

namespace norma::plan {

struct OutOfMemory : Error {
  using Error::Error;
};

constexpr int pages_for(int positions) { return (positions + page_size - 1) / page_size; }

/// A span's rows for one of a plan's inputs, end to end.
struct InputRows {
  const float* first;
  int count;
};

/// Where a token stands, if its position does not say it all: a patch of an image, or text that follows one.
struct Coordinates {
  std::array<int, 3> axes;  // For a Rope that has axes.

  // The positions of the tokens that it belongs with: an image that is seen whole, or a window of one.
  int first;
  int last;
};

/// Consecutive tokens of one sequence. Prefill, decode and mixed batches differ only in their spans' lengths.
struct Span {
  int sequence;                // Below BackendOptions::sequences, and once in a batch.
  std::span<const int> pages;  // The sequence's pages, up to the last of these tokens.
  int position;                // Of the first token. At 0 the sequence starts afresh.
  std::span<const Token> tokens;
  int wanted;  // How many of the last tokens need their outputs.

  // Only for a plan that is_encoder(). Its spans are whole texts, at position 0 and with no pages.
  bool wants_first = false;   // The wanted tokens are the first, not the last.
  int second_text = INT_MAX;  // The position at which the second text of a pair starts.

  /// If not 0, only so many of the largest values in a row of port::result matter. A back end may give the
  /// lowest float for the others, as long as a row that is not finite stays so.
  int best = 0;

  /// All the tokens that the sequence has, computed or not. It chooses LongRoPE's rotation, so the keys
  /// before the span must come from a length on the same side of the original context.
  int length = 0;

  /// Only for a Plan that `is_prefix_lm`: so many of the sequence's first tokens see one another. They are
  /// one span.
  int prompt = 0;

  /// One for each of the plan's inputs. A plan that looks no token up needs no `tokens`.
  std::span<const InputRows> inputs = {};

  /// Empty, or one for each token.
  std::span<const Coordinates> coordinates = {};

  /// Only for a back end with switchable adapters, which takes their own scales if this is empty.
  std::span<const float> adapter_scales = {};

  /// Empty, or for a back end that takes_trees(): the tokens after the first are guesses, and each has here
  /// the index of the earlier token that it follows. All are wanted. The sequence goes on from the first
  /// token and those that Backend::keep() is given.
  std::span<const int> parents = {};

  int size() const { return inputs.empty() ? static_cast<int>(tokens.size()) : inputs.front().count; }
  int end() const { return position + size(); }

  int position_of(int index) const {
    if (parents.empty()) return position + index;
    int depth = 0;
    for (; index > 0; index = parents[index - 1]) ++depth;
    return position + depth;
  }
};

/// The most tokens in a batch that has a tree.
constexpr int max_tree_batch = 32;

/// For each of a plan's outputs, its rows in the batch's order.
using Outputs = std::span<const std::span<const float>>;

struct Profile;

/// How many bytes of the host's memory a plan's matrices may take. Those that are not packed at load are read
/// from the file whenever they are used, with the same results.
struct WeightMemory {
  uint64_t packed = UINT64_MAX;
  uint64_t in_all = UINT64_MAX;  // With the pages of the file that the system caches.
  bool packs_gradually = false;  // A part before each batch but the first, in place of all at load.

  void take(uint64_t bytes) {
    packed -= std::min(packed, bytes);
    in_all -= std::min(in_all, bytes);
  }
};

/// What a back end needs in the host's memory for its products.
struct HostWeights {
  std::set<Matrix> in_file;
  std::vector<std::span<const std::byte>> packed;

  void add(HostWeights more) {
    in_file.merge(more.in_file);
    packed.insert(packed.end(), more.packed.begin(), more.packed.end());
  }
};

/// The matrices that back ends have packed in the host's memory, each in the form that the CPU gives it.
using PackedWeights = std::map<Matrix, std::weak_ptr<const void>>;

struct BackendOptions {
  int threads = 1;
  int batch_size = 512;  // The most tokens in a batch.
  int context = 4096;    // The most positions in a sequence.
  int sequences = 1;
  int pages = 64;
  CacheType key_type = CacheType::F16;
  CacheType value_type = CacheType::F16;
  WeightMemory weight_memory = {};
  Profile* profile = nullptr;  // If given, a back end that can adds up its time there.
  bool round_halves = false;   // F16, BF16 and Q8_0 weights may be rounded to 16-bit integers, with scales.

  /// Told on the compiling thread of each further part of the file's weights that is ready. It may throw.
  std::function<void(uint64_t bytes)> on_loaded = {};

  /// If given, a batch holds a device that it shares only for short turns, and calls this before each. It may
  /// throw.
  std::function<void()> between_turns = {};

  /// If given, a matrix is packed once for all the back ends that have this. One thread runs them all.
  std::shared_ptr<PackedWeights> packed_weights = {};
};

/// The windowed part of a page is that of the caches for which window_of() is not 0.
enum class PagePart { Whole, Windowed };

/// The bytes of a page. Either part may be empty.
struct HostPage {
  std::span<std::byte> lasting;
  std::span<std::byte> windowed;
};

/// A plan made ready to run, with the state of its sequences.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The outputs are valid until the next call. The caller has checked the batch against the options and the
  /// vocabulary.
  virtual Outputs run(std::span<const Span> batch) = 0;

  /// Whether a span may have `parents`.
  virtual bool takes_trees() const { return false; }

  /// Follows a run() that had trees, whose spans still live. For each span, `last` has the index of the token
  /// that ends the sequence's path through its tree. For a span with no tree it is 0.
  virtual void keep(std::span<const int> /*last*/) {}

  virtual void copy_page(int from, int to) = 0;

  /// Gives back the memory of entries that will not be read before they are written again.
  virtual void release_page(int page, PagePart part) = 0;

  /// Nothing unless pages lie in the host's memory. Any thread may read a page that no batch writes, and
  /// write one that no batch uses.
  virtual std::optional<HostPage> host_page(int /*page*/) { return std::nullopt; }

  /// A sequence's recurrent state, in the back end's own layout. Any sequence can carry on from it.
  virtual void save_state(int sequence, std::vector<float>& state) const = 0;
  virtual void restore_state(int sequence, std::span<const float> state) = 0;

  virtual HostWeights host_weights() const { return {}; }
};

}  // namespace norma::plan
