#pragma once

#include <string_view>
#include <utility>

#include "plan/values.h"

namespace norma::blocks {

using plan::Builder;
using plan::Value;

/// Whether an architecture reads a tensor. One that it never reads is refused if the file has it.
enum class Presence { Never, Optional, Required };

/// Empty when the tensor is not read.
plan::Floats floats(Builder b, std::string_view tensor, const gguf::Shape& shape, Presence presence);

/// A number that is stored once, or for each layer. The key is given in full.
float real_of_layer(Builder layer, std::string_view full_key);

/// Binds "<name>.weight", "<name>.bias" and "<name>.scale".
plan::MatMul bind_linear(Builder b, std::string_view name, int inputs, int outputs, Presence bias);

/// Outputs [first, first + count) of a projection.
plan::MatMul outputs_of(const plan::MatMul& whole, int first, int count);

struct Projection {
  std::string_view name;
  int outputs;
};

/// Two projections of one input, which a file may hold as the one matrix `fused`.
std::pair<plan::MatMul, plan::MatMul> bind_pair(Builder layer, std::string_view fused, int inputs,
                                                Projection first, Projection second);

Value linear(Builder b, std::string_view name, Value x, int outputs, Presence bias = Presence::Never);

/// The tensor `name` as the same row for every token.
inline Value parameter(Builder b, std::string_view name, int width) {
  return constant(b, b.floats(name, {width}));
}

/// The tokens' rows of "<name>.weight".
Value embed_tokens(Builder b, std::string_view name = "token_embd");

/// The rows of "position_embd". A context longer than that table is an Error.
Value embed_positions(Builder b);

/// Whether it comes after the decoder's layers, and only predicts further tokens.
inline bool is_mtp_layer(Builder layer) {
  return layer.index() >= layer.size("block_count") - layer.count("nextn_predict_layers");
}

/// Logits from "output", or from "token_embd" when that is absent.
Value head(Builder b, Value x, Presence output = Presence::Optional, Presence bias = Presence::Never);

/// x times a scale, of which 0 means that none is set.
inline Value scaled_if_set(Value x, float scale) { return scale == 0 ? x : x * scale; }

/// The logits under "final_logit_softcapping", of which 0 means no cap.
Value cap_logits(Builder b, Value logits, float usual_cap);

}  // namespace norma::blocks
