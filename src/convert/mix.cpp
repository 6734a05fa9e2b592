#include "convert/mix.h"

#include <algorithm>
#include <charconv>
#include <memory>

#include "base/ascii.h"
#include "base/printable.h"
#include "quant/quantize.h"
#include "text/name_pattern.h"

namespace norma::convert {
namespace {

using Type = gguf::TensorType;

struct MixEntry {
  Mix mix;
  const char* name;
  Type type;
};

constexpr MixEntry mix_entries[] = {
    {Mix::F32, "F32", Type::F32},          {Mix::F16, "F16", Type::F16},
    {Mix::BF16, "BF16", Type::BF16},       {Mix::Q8_0, "Q8_0", Type::Q8_0},
    {Mix::Q6_K, "Q6_K", Type::Q6_K},       {Mix::Q5_K_M, "Q5_K_M", Type::Q5_K},
    {Mix::Q5_K_S, "Q5_K_S", Type::Q5_K},   {Mix::Q5_1, "Q5_1", Type::Q5_1},
    {Mix::Q5_0, "Q5_0", Type::Q5_0},       {Mix::Q4_K_M, "Q4_K_M", Type::Q4_K},
    {Mix::Q4_K_S, "Q4_K_S", Type::Q4_K},   {Mix::Q4_1, "Q4_1", Type::Q4_1},
    {Mix::Q4_0, "Q4_0", Type::Q4_0},       {Mix::IQ4_NL, "IQ4_NL", Type::IQ4_NL},
    {Mix::IQ4_XS, "IQ4_XS", Type::IQ4_XS}, {Mix::Q3_K_M, "Q3_K_M", Type::Q3_K},
    {Mix::Q3_K_L, "Q3_K_L", Type::Q3_K},   {Mix::Q3_K_S, "Q3_K_S", Type::Q3_K},
    {Mix::Q2_K, "Q2_K", Type::Q2_K},       {Mix::Q2_K_S, "Q2_K_S", Type::Q2_K},
};

const MixEntry& entry_of(Mix mix) { return *std::ranges::find(mix_entries, mix, &MixEntry::mix); }

/// The most that a sensitive matrix is rounded. Only To16Bits gives way to a type that the user asks for.
enum class Rounding { None, To16Bits, Any };

/// These go by GGUF's names for the roles of tensors, and not by architecture, as files of architectures that
/// norma cannot run are quantized too.
constexpr std::pair<std::string_view, Rounding> sensitive_endings[] = {
    {"norm.weight", Rounding::None},
    {"ffn_gate_inp.weight", Rounding::None},
    {"position_embd.weight", Rounding::None},
    {"token_types.weight", Rounding::None},
    {"ssm_conv1d.weight", Rounding::None},
    {"ssm_conv1d_q.weight", Rounding::None},
    {"ssm_conv1d_k.weight", Rounding::None},
    {"ssm_conv1d_v.weight", Rounding::None},
    {"shortconv.conv.weight", Rounding::None},
    {"time_mix_first.weight", Rounding::None},
    {"time_mix_lerp_fused.weight", Rounding::None},
    {"cca_conv_grp.weight", Rounding::None},
    {"ffn_router_fc1.weight", Rounding::None},
    {"ffn_router_fc2.weight", Rounding::None},
    {"ffn_router_out.weight", Rounding::None},
    {"indexer.proj.weight", Rounding::None},
    {"indexer.q_proj.weight", Rounding::None},
    {"indexer.k_proj.weight", Rounding::None},
    {"ple_conv1d.weight", Rounding::None},
    {"compressor_ape.weight", Rounding::None},
    {"hc_attn_fn.weight", Rounding::None},
    {"hc_ffn_fn.weight", Rounding::None},
    {"output_hc_fn.weight", Rounding::None},
    {"engram_gate.weight", Rounding::None},
    {"_conv.weight", Rounding::None},
    {"_clip.weight", Rounding::None},
    {"_res_query.weight", Rounding::None},
    {"attn_rel_bias.weight", Rounding::None},
    {"loop_msg_query.weight", Rounding::None},
    {"_ctrl_down.weight", Rounding::None},
    {"_ctrl_gain.weight", Rounding::None},
    {"_ctrl_forget.weight", Rounding::None},
    {"altup_predict_coef.weight", Rounding::None},
    {"altup_correct_coef.weight", Rounding::None},
    {"altup_router.weight", Rounding::To16Bits},
    {"altup_proj.weight", Rounding::To16Bits},
    {"altup_unembd_proj.weight", Rounding::To16Bits},
    {"laurel_l.weight", Rounding::To16Bits},
    {"laurel_r.weight", Rounding::To16Bits},
    {"per_layer_model_proj.weight", Rounding::To16Bits},
    {"attn_rel_b.weight", Rounding::None},
};

Rounding most_rounding(const gguf::Tensor& tensor) {
  if (holds_indices(tensor.type)) return Rounding::None;
  for (const auto& [ending, rounding] : sensitive_endings) {
    if (tensor.name.ends_with(ending)) return rounding;
  }
  return Rounding::Any;
}

bool mentions(const gguf::Tensor& tensor, std::string_view part) {
  return tensor.name.find(part) != std::string::npos;
}

bool projects_values(const gguf::Tensor& tensor) {
  return mentions(tensor, "attn_v.weight") || mentions(tensor, "attn_qkv.weight") ||
         mentions(tensor, "attn_kv_b.weight");
}

bool is_embedding(const gguf::Tensor& tensor) { return tensor.name.ends_with("token_embd.weight"); }

bool fits_rows(Type type, const gguf::Tensor& tensor) {
  return tensor.shape[0] % gguf::info(type).block_values == 0;
}

/// For rows that are not whole blocks, a type with smaller blocks and no fewer bits.
Type fitted_to_rows(Type type, const gguf::Tensor& tensor) {
  constexpr std::pair<Type, Type> stand_ins[] = {{Type::Q2_K, Type::Q4_0}, {Type::Q3_K, Type::Q4_0},
                                                 {Type::Q4_K, Type::Q5_0}, {Type::Q5_K, Type::Q5_1},
                                                 {Type::Q6_K, Type::Q8_0}, {Type::IQ4_XS, Type::IQ4_NL}};
  if (fits_rows(type, tensor)) return type;
  for (const auto& [wanted, stand_in] : stand_ins) {
    if (wanted == type && fits_rows(stand_in, tensor)) return stand_in;
  }
  return Type::F16;
}

int layer_of(const gguf::Tensor& tensor) {
  int layer = 0;
  const std::string_view name = tensor.name;
  if (name.starts_with("blk.")) std::from_chars(name.begin() + 4, name.end(), layer);
  return layer;
}

/// The first and last eighths, and every third one between.
bool is_favoured(int index, int count) {
  return index < count / 8 || index >= int64_t{7} * count / 8 || (index - count / 8) % 3 == 2;
}

/// The matrices to which each mix gives more bits.
class MixRules {
 public:
  MixRules(std::span<const gguf::Tensor> tensors, const gguf::Metadata& model, const Recipe& recipe)
      : mix_(recipe.mix), main_(main_type(mix_)), has_importance_(recipe.has_importance) {
    const auto first_count = [&](std::string_view name, int fallback) {
      const auto key = fmt::format("{}.{}", model.get<std::string_view>("general.architecture"), name);
      if (!model.is_array(key)) return model.get(key, fallback);
      const auto counts = model.get<std::vector<int>>(key);
      return counts.empty() ? fallback : counts[0];
    };
    const int heads = first_count("attention.head_count", 0);
    const int kv_heads = first_count("attention.head_count_kv", heads);
    heads_per_value_ = kv_heads > 0 ? heads / kv_heads : 0;
    layers_ = first_count("block_count", 0);
    has_eight_experts_ = first_count("expert_count", 0) == 8;
    for (const gguf::Tensor& tensor : tensors) {
      if (projects_values(tensor)) value_layers_.push_back(layer_of(tensor));
      if (tensor.name == "output.weight") is_tied_ = false;
    }
    std::ranges::sort(value_layers_);
  }

  Type type_for(const gguf::Tensor& tensor, std::optional<Type> head_type) const {
    if (!is_quantized(main_)) return main_;
    if (tensor.name == "output.weight" || (is_tied_ && is_embedding(tensor))) {
      return head_type.value_or(main_ == Type::Q8_0 ? main_ : Type::Q6_K);
    }
    if (has_eight_experts_ && (projects_values(tensor) || mentions(tensor, "attn_k.weight")))
      return Type::Q8_0;
    if (projects_values(tensor)) {
      const Type type = for_values(layer_of(tensor));
      // In a model this deep whose heads share their values, those are so small a part that more bits cost
      // little.
      const bool is_cheap = layers_ == 80 && heads_per_value_ > 1;
      return is_cheap && (type == Type::Q3_K || type == Type::Q4_K) ? Type::Q5_K : type;
    }
    if (mentions(tensor, "attn_output.weight")) return for_attention_output();
    return mentions(tensor, "ffn_down") ? for_down(layer_of(tensor)) : main_;
  }

 private:
  Type for_values(int layer) const {
    const auto index =
        static_cast<int>(std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin());
    const bool is_shared = heads_per_value_ >= 4;
    switch (mix_) {
      case Mix::Q2_K:
        return is_shared ? Type::Q4_K : Type::Q3_K;
      case Mix::Q2_K_S:
        return is_shared ? Type::Q4_K : main_;
      case Mix::Q3_K_M:
        return index < 2 ? Type::Q5_K : Type::Q4_K;
      case Mix::Q3_K_L:
        return Type::Q5_K;
      case Mix::IQ4_NL:
      case Mix::IQ4_XS:
        return is_shared ? Type::Q5_K : main_;
      case Mix::Q4_K_S:
        return index < 4 ? Type::Q5_K : main_;
      case Mix::Q4_K_M:
      case Mix::Q5_K_M:
        return is_favoured(index, static_cast<int>(value_layers_.size())) ? Type::Q6_K : main_;
      default:
        return main_;
    }
  }

  Type for_attention_output() const {
    if (has_eight_experts_) {
      constexpr Mix raised[] = {Mix::Q2_K,   Mix::Q3_K_S, Mix::Q3_K_M, Mix::Q4_K_S,
                                Mix::Q4_K_M, Mix::IQ4_NL, Mix::IQ4_XS};
      return std::ranges::count(raised, mix_) > 0 ? Type::Q5_K : main_;
    }
    if (mix_ == Mix::Q2_K) return Type::Q3_K;
    if (mix_ == Mix::Q3_K_M) return Type::Q4_K;
    return mix_ == Mix::Q3_K_L ? Type::Q5_K : main_;
  }

  Type for_down(int layer) const {
    const bool is_early = layer < layers_ / 8;
    switch (mix_) {
      case Mix::Q2_K:
        return Type::Q3_K;
      case Mix::Q2_K_S:
        return is_early ? Type::Q4_K : main_;
      case Mix::Q3_K_M:
        return layer < layers_ / 16 ? Type::Q5_K : Type::Q4_K;
      case Mix::Q3_K_L:
        return Type::Q5_K;
      case Mix::IQ4_NL:
      case Mix::IQ4_XS:
        return is_early && !has_importance_ ? Type::Q5_K : main_;
      case Mix::Q4_0:
        return is_early && has_importance_ ? Type::Q4_1 : main_;
      case Mix::Q5_0:
        return is_early && has_importance_ ? Type::Q5_1 : main_;
      case Mix::Q4_K_S:
        return is_early ? Type::Q5_K : main_;
      case Mix::Q4_K_M:
      case Mix::Q5_K_M:
        return is_favoured(layer, layers_) ? Type::Q6_K : main_;
      default:
        return main_;
    }
  }

  Mix mix_;
  Type main_;
  bool has_importance_;
  int heads_per_value_;
  int layers_;
  bool has_eight_experts_;
  bool is_tied_ = true;
  std::vector<int> value_layers_;
};

/// Calls `use` with the place of each matrix whose name has a match.
void for_each_match(const std::string& pattern, std::span<const gguf::Tensor> tensors, auto use) {
  const text::NamePattern wanted(pattern, text::NamePattern::Case::Ignored);
  bool has_match = false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (is_quantizable(tensors[i]) && wanted.is_in(tensors[i].name)) {
      has_match = true;
      use(i);
    }
  }
  if (!has_match) fail("no matrix has a name that matches '{}'", printable(pattern));
}

}  // namespace

Mix mix_named(std::string_view name) {
  std::string choices;
  for (const MixEntry& entry : mix_entries) {
    if (in_lower_case(name) == in_lower_case(entry.name) || gguf::type_named(name) == entry.type)
      return entry.mix;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", entry.name);
  }
  fail("cannot convert to '{}': the choices are {}", printable(name), choices);
}

std::string_view name_of(Mix mix) { return entry_of(mix).name; }

Type main_type(Mix mix) { return entry_of(mix).type; }

Type encodable_type_named(std::string_view name) {
  std::string choices;
  for (const Type type : gguf::all_types()) {
    if (!quant::can_quantize(type)) continue;
    if (gguf::type_named(name) == type) return type;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", gguf::info(type).name);
  }
  fail("cannot store a tensor as '{}': the choices are {}", printable(name), choices);
}

bool is_quantizable(const gguf::Tensor& tensor) {
  return tensor.elements() > tensor.shape[0] && tensor.name.ends_with(".weight") &&
         most_rounding(tensor) != Rounding::None;
}

void choose_types(std::span<gguf::Tensor> tensors, const gguf::Metadata& model, const Recipe& recipe) {
  std::vector<std::optional<Type>> asked(tensors.size());
  for (const Recipe::Override& override : recipe.overrides) {
    for_each_match(override.pattern, tensors, [&](size_t i) { asked[i] = asked[i].value_or(override.type); });
  }
  const MixRules rules(tensors, model, recipe);
  for (size_t i = 0; i < tensors.size(); ++i) {
    gguf::Tensor& tensor = tensors[i];
    const bool is_output = tensor.name == "output.weight";
    if (is_output && recipe.output_type) asked[i] = recipe.output_type;
    if (is_embedding(tensor) && recipe.embedding_type) asked[i] = recipe.embedding_type;
    if (!is_quantizable(tensor) || (is_output && recipe.keeps_output)) continue;
    if (most_rounding(tensor) == Rounding::To16Bits && !asked[i] && is_quantized(main_type(recipe.mix))) {
      if (tensor.type != Type::F32) continue;
      asked[i] = Type::F16;
    }
    const Type usual = recipe.pure ? main_type(recipe.mix) : rules.type_for(tensor, recipe.output_type);
    tensor.type = fitted_to_rows(asked[i].value_or(usual), tensor);
  }
}

void label_with(gguf::Metadata& metadata, Mix mix) {
  metadata.set("general.file_type", static_cast<uint32_t>(mix));
  metadata.set("general.quantization_version", uint32_t{2});
}

}  // namespace norma::convert
