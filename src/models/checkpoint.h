#pragma once

// How an architecture's Hugging Face checkpoint maps to GGUF. The conversion itself is in convert/.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gguf/metadata.h"
#include "json/field.h"
#include "models/checkpoint/view.h"

namespace norma::models {

/// Reads a checkpoint's config.json, and records the GGUF keys and tensors that it stands for. A setting that
/// the architecture's graph would not follow is refused.
class Mapping {
 public:
  using Adjustment = std::function<float(float)>;

  /// Makes the GGUF tensor `to` from the checkpoint's tensor `from`.
  ///
  /// Names leave out the prefixes of the model and the layer: "mlp.up_proj", "ffn_up". Without ".weight" or
  /// ".bias" they stand for both. A "*" stands for a number, and stacks the tensors that match it.
  struct Rule {
    std::string from;
    std::string to;
    Transform transform = {};
    bool holds_indices = false;
    std::optional<int> place = {};  // In the stack `to`, if no "*" gives it.
    bool holds_offsets = false;     // Then each index is stored less its own place.
  };

  /// A tensor that is computed from the configuration.
  struct Table {
    std::string name;
    std::vector<float> values;
  };

  /// How a stack's members become one tensor.
  enum class Merge {
    Rows,           // Of each matrix in turn.
    SumOfProducts,  // Of the first two vectors, the next two, and so on.
  };

  Mapping(std::string_view architecture, Field config);

  /// For a class of transformers that stands for several architectures. It must come before any key is set.
  void choose_architecture(std::string_view name) { architecture_ = name; }

  // The configuration.

  /// A setting of the language model.
  Field operator[](std::string_view setting) const;

  /// The whole of config.json, where a model with a tower has more than its language model's settings.
  const Field& whole_config() const { return config_; }

  /// Names the part of it that has those settings, if it is there.
  void find_settings_in(std::string_view part) { settings_part_ = part; }

  /// Gives, as a JSON object, what transformers assumes for settings that a file leaves out.
  void assume(std::string_view defaults);

  /// This model spells the usual `setting` as `spelling`, which may be a path such as "attention.heads".
  void alias(std::string_view setting, std::string_view spelling);

  /// Refuses a setting that is there and has another value.
  template <class T>
  void expect(std::string_view setting, T value) const {
    if ((*this)[setting].get(value) != value) (*this)[setting].refuse();
  }
  void expect_activation(std::string_view name) const;

  int layers() const;
  int width() const { return (*this)["hidden_size"].positive(); }
  int heads() const { return (*this)["num_attention_heads"].positive(); }
  int head_size() const;

  /// For each layer, whether it is other than "full_attention". Where "layer_types" does not say, the last
  /// layer of each `period` is full.
  std::vector<bool> local_layers(int period) const;

  /// The number of layers before the first that has experts.
  int dense_layers() const;

  Field rope_setting(std::string_view setting) const;
  Field local_rope_setting(std::string_view setting) const;

  /// The base of the layers with a window, if they state their own. They may not state any scaling.
  Field local_rope_base() const;

  // Keys, which are given without the architecture's prefix.

  void set(std::string_view key, gguf::Value value);
  void set_count(std::string_view key, int count) { set(key, static_cast<uint32_t>(count)); }
  void set_count(std::string_view key, const Field& count) { set_count(key, count.positive()); }
  void set_real(std::string_view key, double real) { set(key, static_cast<float>(real)); }
  void set_real(std::string_view key, const Field& real) { set_real(key, real.get<double>()); }

  void set_mask_token(int token) {
    metadata_.set("tokenizer.ggml.mask_token_id", static_cast<uint32_t>(token));
  }

  /// The layers, context, widths and heads.
  void map_sizes();
  void map_rms_epsilon() { set_real("attention.layer_norm_rms_epsilon", (*this)["rms_norm_eps"]); }
  void map_layer_norm_epsilon(std::string_view setting) {
    set_real("attention.layer_norm_epsilon", (*this)[setting]);
  }
  void map_experts();
  void map_windows(int period);

  /// The name of transformers' class for the model.
  std::string_view model_class() const;

  /// Marks the model as an encoder.
  void attend_both_ways() { set("attention.causal", false); }

  /// Returns whether the class is for sequence classification, and if so records its labels.
  bool map_labels();

  /// A learned table, less the rows that come before the first position's.
  void map_positions(int skipped);

  /// RoPE's base, its share of each head, and its scaling.
  void map_rope() { map_rope(head_size()); }
  void map_rope(int head_size);
  void map_rope(int head_size, int rotated, double base);

  /// The base and the share of each head in the layers with a window.
  void map_local_rope();

  /// M-RoPE's sections, which are even unless the model states them. It follows map_rope().
  void map_rope_axes();

  /// The layers that "no_rope_layers" marks with a 1, which are those with RoPE. Without that list, the last
  /// layer of each period has none.
  std::vector<bool> rotated_layers() const;

  /// A window that may be null, and that every layer has unless "layer_types" lists them.
  void map_optional_window();

  /// Qwen's window, which "use_sliding_window" turns on from `first_layer` on.
  void map_switched_window(int first_layer);

  // Tensors. The names that transformers' Llama and its relatives use need no rule.

  /// Takes the place of the usual rules for `from`. Several rules may read one tensor.
  void tensor(std::string_view from, std::string_view to, Transform transform = {});

  /// For a table of integers, which becomes I32.
  void index_table(std::string_view from, std::string_view to) {
    rules_.push_back({std::string(from), std::string(to), {}, true});
  }
  /// A draft head's list of the tokens that it guesses among, which becomes I64.
  void map_draft_tokens() {
    rules_.push_back({.from = "d2t", .to = "d2t", .holds_indices = true, .holds_offsets = true});
    drop("t2d");
  }

  /// Makes one member of the stack `to`, whose members may come from tensors of different names.
  void stack_member(std::string_view from, std::string to, int place, Transform transform);

  /// For a GGUF tensor that is made of several. Its name is whole, but for the layer's prefix.
  void merge_stack(std::string to, Merge how) { merges_.emplace(std::move(to), how); }

  /// For a name whose numbers say more than a layer's. Both names are whole.
  void rename(std::string from, std::string to) { renames_.emplace(std::move(from), std::move(to)); }

  /// Leaves out the tensors that have this name, or lie under it.
  void drop(std::string_view from) { tensor(from, ""); }

  /// Lists under a key, which is given in full, the one value that each layer has in the tensor `from`.
  void key_from_layers(std::string_view from, std::string_view full_key) {
    tensor(from, full_key);
    keys_from_layers_.push_back(full_key);
  }

  /// Lists under a key the 64-bit integers of the tensor `from`, which only one layer may have.
  void key_from_integers(std::string_view from, std::string_view key) {
    drop(from);
    keys_from_integers_.emplace_back(from, key);
  }

  /// A table that one layer holds as "<from>.weight", or whose rows are those of each "<from>.shard_N.weight"
  /// in turn. In GGUF it belongs to no layer.
  void sharded_table(std::string_view from, std::string_view to) {
    sharded_table_ = Rule{std::string(from), std::string(to)};
  }

  /// Leaves out the layers after the decoder's, which predict further tokens.
  void drop_extra_layers() { layer_limit_ = layers(); }

  /// What a key that lists the layers says of an MTP layer.
  void set_for_mtp(std::string_view key, double entry) { mtp_entries_.emplace_back(key, entry); }

  /// The conversion calls these two, if the architecture runs MTP layers and the checkpoint has `count`.
  void map_mtp_tensors();
  void map_mtp_keys(int count);

  /// Names the only layer of a model that does not number it.
  void lone_layer(std::string_view name) { lone_layer_ = name; }

  /// Names a part that may start any tensor's name, besides the usual ones such as "model".
  void model_prefix(std::string_view name) { model_prefixes_.push_back(name); }

  /// Names a list of layers other than the usual, and the number that its first has in the GGUF file.
  void layer_list(std::string_view name, int first) { layer_lists_.emplace_back(name, first); }

  std::vector<Table>& tables() { return tables_; }
  void add_table(Table table) { tables_.push_back(std::move(table)); }

  /// Changes each value of the GGUF tensors whose names end in `ending`. The first that fits applies.
  void adjust(std::string_view ending, Adjustment adjustment) {
    adjustments_.emplace_back(ending, std::move(adjustment));
  }

  /// For norms whose gain is 1 + w.
  void add_one_to_norms();

  /// Reorders the rows of Q and K for a graph that rotates adjacent pairs, where transformers rotates halves.
  void pair_adjacent(std::string_view module = "self_attn");

  /// Qwen's shared expert, and the one row that weighs it.
  void map_gated_shared_expert();

  /// For blocks with a norm on both sides of each branch, or only after it.
  void map_post_norms();

  /// Special tokens that a reply shows as text.
  std::vector<std::string_view> visible_tokens;

  /// The checkpoint may name code of its own, from before transformers had the model.
  bool may_name_own_code = false;

  // What was recorded.

  std::string_view architecture() const { return architecture_; }
  const gguf::Metadata& metadata() const { return metadata_; }
  const std::vector<Table>& tables() const { return tables_; }

  const std::vector<std::string_view>& keys_from_layers() const { return keys_from_layers_; }

  const std::vector<std::pair<std::string_view, std::string_view>>& keys_from_integers() const {
    return keys_from_integers_;
  }
  const std::optional<Rule>& sharded_table() const { return sharded_table_; }

  const std::map<std::string, std::string>& renames() const { return renames_; }
  const std::map<std::string, Merge>& merges() const { return merges_; }

  bool is_model_prefix(std::string_view name) const;
  bool is_lone_layer(std::string_view name) const { return name == lone_layer_; }

  /// The GGUF number of an element of `list`, if that is a list of layers.
  std::optional<int> layer_number(std::string_view list, int index) const;
  bool drops_layer(int layer) const { return layer_limit_ && layer >= *layer_limit_; }

  /// The rules for a name in a rule's form. A rule whose `to` is empty drops the tensor.
  std::vector<Rule> rules_for(std::string_view name) const;

  /// Null if the GGUF tensor's values are the checkpoint's.
  Adjustment adjustment_for(std::string_view name) const;

 private:
  static constexpr int largest_head = 1 << 16;

  Field rope_settings() const;
  void map_yarn();
  void map_llama3_rope(int rotated, double base);
  void map_long_rope();
  void map_proportional_rope(int head_size, int rotated);

  std::string_view architecture_;
  Field config_;
  std::string_view settings_part_ = "text_config";
  Field defaults_;
  std::vector<std::pair<std::string_view, std::string_view>> aliases_;
  gguf::Metadata metadata_;
  std::vector<Table> tables_;
  std::vector<Rule> rules_;
  std::map<std::string, std::string> renames_;
  std::map<std::string, Merge> merges_;
  std::vector<std::string_view> keys_from_layers_;
  std::vector<std::pair<std::string_view, std::string_view>> keys_from_integers_;
  std::optional<Rule> sharded_table_;
  std::vector<std::string_view> model_prefixes_{"model", "transformer", "language_model"};
  std::vector<std::pair<std::string_view, int>> layer_lists_{{"layers", 0}};
  std::optional<std::string_view> lone_layer_;
  std::optional<int> layer_limit_;
  std::vector<std::pair<std::string_view, double>> mtp_entries_;
  std::vector<std::pair<std::string, Adjustment>> adjustments_;
};

struct Checkpoint {
  void (*map)(Mapping&) = nullptr;

  /// As under "architectures" in config.json. One that wraps any of several language models is followed by a
  /// slash and the "model_type" of that.
  std::array<std::string_view, 16> classes = {};
};

}  // namespace norma::models
