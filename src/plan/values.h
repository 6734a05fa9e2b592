#pragma once

// Arithmetic on values. Each function records an op, and fails if a file's sizes do not fit it.

#include <vector>

#include "plan/builder.h"

namespace norma::plan {

Value embed(Builder builder, const Embed& op);
Value embed_ngrams(Builder builder, EmbedNgrams op);
Value constant(Builder builder, Floats values);

Value matmul(MatMul op, Value x);
Value normalize(Norm norm, Value x, int size);
Value rope(Rope op, Value x);

Value store_kv(Value keys, Value values, int heads);
Value attend(Attention op, Value queries, Value cache);
Value attend(FullAttention op, Value queries, Value keys, Value values);

/// Caches `key`, and chooses up to `count` of the sequence's keys, besides those of an unfinished block.
Value select_keys(Value queries, Value head_weights, Value key, int count, int block = 1);
Value pool_blocks(PoolBlocks op, Value x, Value gates);

Value store_blocks(Value x, int size);

/// Chooses up to `count` groups of the cache's blocks. A choice `among` others is of single blocks.
Value select_blocks(SelectBlocks op, Value queries, Value head_weights, Value blocks, int count,
                    std::optional<Value> among = {});

/// The same attention of one cached head through a window, which sees the blocks too, or those selected.
Value widened_to(Value blocks, std::optional<Value> selection, Value attention);

/// The same attention, seeing only the selected keys.
Value narrowed_to(Value selection, Value attention);

/// Caches `key`, and chooses up to `count` blocks of the sequence's keys for each head of `queries`.
Value rank_blocks(RankBlocks op, Value queries, Value key, int count);

/// The same attention, in which each head of the cache shows only its selected blocks.
Value narrowed_to_ranked(Value selection, Value attention);

/// The same attention, with a bias and sinks that are each token's own.
Value with_query_bias(Value attention, QueryBias bias, Value coefficients, Value sinks);

Value scale_by_position(ScaleByPosition op, Value x);
Value scale_by_power_of_position(ScaleByPowerOfPosition op, Value x);
Value scale_by_log_of_position(ScaleByLogOfPosition op, Value x);

Value causal_conv(CausalConv op, Value x);
Value gated_delta(GatedDelta op, Value qkv, Value alpha, Value beta);
Value selective_scan(SelectiveScan op, Value xbc, Value steps);
Value linear_attention(int head_size, const std::vector<Value>& inputs);

Value activate(Activation function, Value x);
Value glu(Activation function, Value gate, Value up);
Value xielu(Xielu op, Value x);
Value power(Value x, float exponent);
Value pick(Value x, Value places);
Value operator+(Value a, Value b);
Value operator*(Value a, Value b);
Value operator*(Value x, float factor);

/// Each of the equal parts of x times its own one of `factors`.
Value scale_parts(Value x, Value factors);

Value clamp(Value x, float low, float high);
Value soft_cap(Value x, float cap);
Value signed_root(Value x, float floor);
Value sum_parts(Value x, int parts = 1);
Value mix_parts(Value x, Value weights, int parts);
Value sinkhorn(Sinkhorn op, Value logits);
Value softmax(Value x);
Value exponential(Value x);
Value logarithm(Value x);

/// Columns [first, first + size) of each of the `heads` equal parts of a row.
Value slice(Value x, int first, int size, int heads = 1);

/// The first of `heads` equal parts of each value, then the second of each, and so on.
Value concat(const std::vector<Value>& values, int heads = 1);

/// Each of the `heads` equal parts of a row, so many times over.
Value repeat(Value x, int times, int heads = 1);

Value route(Route op, Value logits, std::optional<Value> given_experts = {});
Value expert_matmul(ExpertMatMul op, Value x, Value choices);
Value mix_experts(Value results, Value choices);

/// Multiplies each head by its own matrix.
Value head_matmul(Builder builder, const Matrix& weight, Value x);

}  // namespace norma::plan
