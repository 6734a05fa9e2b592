#include "backends/gpu/check/trials.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/gpu/compact_packing.h"
#include "quant/blocks.h"

namespace norma::gpu {
namespace {

using gguf::TensorType;
using plan::Maker;
using plan::NodeId;
using Shown = std::vector<NodeId>;

// Several times the largest errors of a sound GPU, and far below those of a wrong code, scale or key.
constexpr double in_halves = 0x1p-6;
constexpr double in_floats = 0x1p-12;

/// More than a page of the cache, a slab of a product, and the rows of a graph.
constexpr int prompt_tokens = 70;

NodeId random_rows(Maker& maker, int tokens, int width) {
  return maker.rows(maker.normal(static_cast<size_t>(tokens) * width), width);
}

/// In an indexer they leave no rounding that could change what it selects.
NodeId small_integers(Maker& maker, int tokens, int width) {
  plan::Floats values = maker.normal(static_cast<size_t>(tokens) * width);
  for (float& value : values) value = std::round(value);
  return maker.rows(values, width);
}

/// Its outputs are about as large as its inputs.
NodeId product(Maker& maker, NodeId x, TensorType type, int outputs) {
  const int inputs = maker.plan().nodes[x].width;
  const plan::Matrix weight = maker.random_matrix(type, inputs, outputs);
  const float scale = 1 / std::sqrt(static_cast<float>(inputs));
  return maker.add(plan::MatMul{weight, scale, maker.normal(outputs, 0.1f)}, {x}, outputs);
}

/// A bias as large as the last one's is added in doubles.
std::vector<Norm> every_norm(Maker& maker, int size) {
  constexpr float epsilon = 1e-5f;
  const plan::Floats weight = maker.normal(size);
  const plan::Floats bias = maker.normal(size, 0.1f);
  const plan::Floats large_bias = maker.normal(size, 2);
  return {NoNorm{},
          RmsNorm{epsilon},
          WeightedRmsNorm{epsilon, weight},
          BiasedRmsNorm{epsilon, weight, bias},
          LayerNorm{epsilon},
          WeightedLayerNorm{epsilon, weight},
          BiasedLayerNorm{epsilon, weight, bias},
          BiasedLayerNorm{epsilon, weight, large_bias}};
}

// Products

void add_a_trial_for_each_format(std::vector<Trial>& all, Reads reads) {
  std::vector<Format> formats;
  for (const TensorType type : gguf::all_types()) {
    // One function unpacks a compact format for both its kernels, whatever their blocks.
    const bool is_compact = reads == Reads::CompactFormatsToo && compact_format_for(type);
    if (!is_compact && std::ranges::count(formats, format_for(type)) > 0) continue;
    if (!is_compact) formats.push_back(format_for(type));
    const auto make = [=](Maker& maker, int tokens) -> Shown {
      return {product(maker, random_rows(maker, tokens, 256), type, (is_compact ? 2 : 8) * tile_outputs)};
    };
    all.push_back({.name = std::string(gguf::info(type).name) + " products",
                   .make = make,
                   .tokens = is_compact ? 17 : prompt_tokens,
                   .tolerance = type == TensorType::F32 ? in_floats : in_halves,
                   .warms_up = type == TensorType::Q4_0 || (is_compact && type == TensorType::MXFP4)});
  }
}

/// Rings and buffers go round several times, and a block may take one slice.
Shown long_product(Maker& maker, int tokens) {
  return {product(maker, random_rows(maker, tokens, 43 * chunk_inputs), TensorType::Q4_0, 60)};
}

Shown feed_forward(Maker& maker, int tokens) {
  constexpr int width = 5 * chunk_inputs;
  const NodeId x = random_rows(maker, tokens, width);
  const NodeId gate = product(maker, x, TensorType::Q4_0, 32);
  const NodeId up = product(maker, x, TensorType::Q4_0, 32);
  const NodeId gated = maker.add(plan::Glu{plan::Activation::Silu}, {gate, up}, 32);
  const NodeId residual = random_rows(maker, tokens, 21);
  return {maker.add(plan::Add{}, {residual, product(maker, gated, TensorType::F16, 21)}, 21)};
}

Shown norms_in_products(Maker& maker, int tokens) {
  constexpr int width = 1120;
  const NodeId x = random_rows(maker, tokens, width);
  Shown shown;
  for (const Norm& norm : every_norm(maker, width))
    shown.push_back(product(maker, maker.add(plan::Normalize{norm, width}, {x}, width), TensorType::Q8_0, 8));
  return shown;
}

Shown experts(Maker& maker, int tokens) {
  constexpr int count = 3;
  constexpr int used = 2;
  const NodeId choices = maker.add(plan::Route{.used = used}, {random_rows(maker, tokens, count)}, 2 * used);
  const auto layer = [&](NodeId x, TensorType type, int inputs, int outputs) {
    const plan::Matrix weight = maker.random_matrix(type, inputs, outputs, count);
    const plan::ExpertMatMul op{weight, {0.1f, 0.12f, 0.08f}, maker.normal(size_t{count} * outputs)};
    return maker.add(op, {x, choices}, used * outputs);
  };
  const NodeId hidden = layer(random_rows(maker, tokens, 160), TensorType::Q4_0, 160, 32);
  return {maker.add(plan::MixExperts{}, {layer(hidden, TensorType::F16, 32, 24), choices}, 24)};
}

// Rows

/// Rows that are not aligned, and longer than a block takes at once.
constexpr int odd_width = 4202;

Shown norms(Maker& maker, int tokens) {
  Shown shown;
  for (const auto& [width, size] : {std::pair{odd_width, odd_width}, {1024, 1024}, {256, 64}}) {
    const NodeId x = random_rows(maker, tokens, width);
    for (const Norm& norm : every_norm(maker, size))
      shown.push_back(maker.add(plan::Normalize{norm, size}, {x}, width));
  }
  return shown;
}

Shown arithmetic(Maker& maker, int tokens) {
  constexpr int width = 301;
  const NodeId a = random_rows(maker, tokens, width);
  const NodeId b = random_rows(maker, tokens, width);
  Shown shown{
      maker.add(plan::Add{}, {a, b}, width),    maker.add(plan::Multiply{}, {a, b}, width),
      maker.add(plan::Scale{0.3f}, {a}, width), maker.add(plan::Clamp{-1, 2}, {a}, width),
      maker.add(plan::SoftCap{3}, {a}, width),  maker.add(plan::ScaleByPosition{0.5f, 2}, {a}, width)};
  shown.push_back(maker.add(plan::Multiply{}, {a, random_rows(maker, tokens, 7)}, width));
  using enum plan::Activation;
  for (const plan::Activation function : {Silu, Gelu, Sigmoid, ReluSquared, GeluErf, Softplus}) {
    shown.push_back(maker.add(plan::Activate{function}, {a}, width));
    shown.push_back(maker.add(plan::Glu{function}, {a, b}, width));
  }
  return shown;
}

Shown routes(Maker& maker, int tokens) {
  constexpr int count = 64;
  const plan::Route grouped{.used = 4,
                            .score = plan::Route::Score::Sigmoid,
                            .renormalise = true,
                            .selection_bias = maker.normal(count),
                            .groups = 8,
                            .used_groups = 3};
  const NodeId logits = random_rows(maker, tokens, count);
  const plan::Route given{
      .used = 2, .score = plan::Route::Score::RootOfSoftplus, .renormalise = true, .experts_are_given = true};
  const NodeId pair = maker.add(plan::Constant{{40, 3}}, {}, 2);
  return {maker.add(plan::Route{.used = 4}, {logits}, 8), maker.add(grouped, {logits}, 8),
          maker.add(given, {logits, pair}, 4), maker.add(plan::Pick{}, {logits, pair}, 2)};
}

Shown streams(Maker& maker, int tokens) {
  constexpr int count = 4;
  constexpr int size = 300;
  const NodeId x = random_rows(maker, tokens, count * size);
  const NodeId square = maker.add(plan::Sinkhorn{count, 5, 1e-3f}, {random_rows(maker, tokens, 16)}, 16);
  const NodeId roots = maker.add(plan::SignedRoot{0.1f}, {maker.add(plan::SumParts{}, {x}, count)}, count);
  return {maker.add(plan::MixParts{size}, {x, square}, count * size), roots,
          maker.add(plan::Power{-0.5f}, {maker.add(plan::Softmax{}, {square}, 16)}, 16)};
}

/// The least vocabulary whose best logits are chosen on the device.
Shown logits(Maker& maker, int tokens) {
  constexpr int width = 7 * best_part_size + 5;
  return {maker.add(plan::Scale{2}, {random_rows(maker, tokens, width)}, width)};
}

// Sequences

/// Two heads that share a cached one, with QK-norms and RoPE.
Trial::Make attention(int size, plan::Rope::Layout layout, plan::Attention op) {
  op.heads = 2;
  op.scale = 1 / std::sqrt(static_cast<float>(size));
  return [=](Maker& maker, int tokens) -> Shown {
    plan::Rope rope{.layout = layout, .head_size = size};
    for (int pair = 0; pair < size / 2; ++pair) rope.rotation.frequencies.push_back(std::pow(0.8, pair));
    const auto turned = [&](int width) {
      const NodeId x = random_rows(maker, tokens, width);
      return maker.add(rope, {maker.add(plan::Normalize{RmsNorm{1e-6f}, size}, {x}, width)}, width);
    };
    const NodeId queries = turned(op.heads * size);
    const NodeId cache =
        maker.add(plan::StoreKv{1, size, size}, {turned(size), random_rows(maker, tokens, size)}, 0);
    return {maker.add(op, {queries, cache}, op.heads * size)};
  };
}

/// Its keys and values are what such a cache holds exactly: in each band of 32, bytes that reach 127, or the
/// Hadamard transform of IQ4_NL's levels.
Trial::Make attention_without_rounding(plan::CacheType cache) {
  return [cache](Maker& maker, int tokens) -> Shown {
    constexpr int size = 64;
    constexpr unsigned band = 32;
    const auto entries = [&] {
      plan::Floats codes = maker.normal(static_cast<size_t>(tokens) * size);
      for (size_t i = 0; i < codes.size(); ++i) {
        const float level = cache == plan::CacheType::Q8_0
                                ? std::clamp(std::round(40 * codes[i]), -126.0f, 126.0f)
                                : quant::iq4_levels[std::clamp(static_cast<int>(8 + 3 * codes[i]), 1, 15)];
        codes[i] = (i % band == i / band % band ? -127 : level) / 64;
      }
      plan::Floats values = codes;
      for (size_t i = 0; cache == plan::CacheType::Q4_0 && i < values.size(); ++i) {
        values[i] = 0;
        for (unsigned j = 0; j < band; ++j)
          values[i] += codes[i / band * band + j] * (std::popcount(i & j) % 2 == 0 ? 0.25f : -0.25f);
      }
      return maker.rows(values, size);
    };
    const NodeId stored = maker.add(plan::StoreKv{1, size, size}, {entries(), entries()}, 0);
    return {maker.add(plan::Attention{2, 0.2f}, {random_rows(maker, tokens, 2 * size), stored}, 2 * size)};
  };
}

Shown encoder_attention(Maker& maker, int tokens) {
  const auto heads = [&](int count) { return random_rows(maker, tokens, count * 32); };
  const plan::FullAttention local{.heads = 2, .scale = 0.2f, .sharing = 2, .radius = 9};
  return {maker.add(plan::FullAttention{.heads = 1, .scale = 0.2f}, {heads(1), heads(1), heads(1)}, 32),
          maker.add(local, {heads(2), heads(1), heads(1)}, 64)};
}

Shown sparse_attention(Maker& maker, int tokens) {
  const auto integers = [&](int width) { return small_integers(maker, tokens, width); };
  const NodeId keys = integers(4);
  const NodeId selection =
      maker.add(plan::SelectKeys{4},
                {integers(8), integers(2), maker.add(plan::StoreKv{1, 4, 0}, {keys, keys}, 0)}, 23);
  const NodeId x = random_rows(maker, tokens, 16);
  const NodeId cache = maker.add(plan::StoreKv{1, 16, 16}, {random_rows(maker, tokens, 16), x}, 0);
  const plan::Attention op{.heads = 1, .scale = 0.25f, .mask = plan::Selected{true}};
  return {maker.add(op, {x, cache, selection}, 16)};
}

/// Its head is wide enough for two warps.
Shown compressed_attention(Maker& maker, int tokens) {
  constexpr int block = 4;
  constexpr int size = 36;
  const auto integers = [&](int width) { return small_integers(maker, tokens, width); };
  const NodeId keys = maker.add(plan::StoreBlocks{block, 4}, {integers(4)}, 0);
  const NodeId selection = maker.add(plan::SelectBlocks{2, true}, {integers(8), integers(2), keys}, 6);

  const NodeId wide = random_rows(maker, tokens, 2 * size);
  const NodeId pooled = maker.add(plan::PoolBlocks{block, maker.normal(size_t{block} * 2 * size), true},
                                  {wide, random_rows(maker, tokens, 2 * size)}, size);
  const NodeId blocks = maker.add(plan::StoreBlocks{block, size}, {pooled}, 0);
  const NodeId kv = random_rows(maker, tokens, size);
  const NodeId cache = maker.add(plan::StoreKv{1, size, size}, {kv, kv}, 0);
  return {maker.add(plan::CompressedAttention{1, 0.2f, {5}, {0.5f}},
                    {random_rows(maker, tokens, size), cache, blocks, selection}, size)};
}

Shown recurrences(Maker& maker, int tokens) {
  constexpr int size = 37;
  const plan::CausalConv convolution{4, maker.normal(size_t{4} * 4 * size)};
  const NodeId mixed = maker.add(convolution, {random_rows(maker, tokens, 4 * size)}, 4 * size);
  const NodeId gates = random_rows(maker, tokens, 2);
  return {maker.add(plan::GatedDelta{1, 2, size, 1e-6f, {-0.02f, -1}},
                    {mixed, random_rows(maker, tokens, 2), gates}, 2 * size),
          maker.add(plan::SelectiveScan{2, size, size, 1, {-0.02f, -1}, {1, -2}}, {mixed, gates}, 2 * size)};
}

}  // namespace

std::vector<Trial> trials(Reads reads) {
  using enum Trial::Path;
  using enum plan::CacheType;
  using enum plan::Rope::Layout;
  constexpr bool warms_up = true;
  const plan::Attention windowed{.mask = plan::Window{21}, .score_cap = 2, .sinks = {1, -1}};
  std::vector<Trial> all{
      {"arithmetic", arithmetic, 3, in_floats},
      {"norms", norms, 2, in_floats},
      {"routing", routes, 3, in_floats},
      {"residual streams", streams, 3, in_floats},
      {"top-k", logits, 1, in_floats, BestOnly, F16, warms_up},
      {"recurrences", recurrences, 6, in_floats, AmongOthers, F16, warms_up},
      {"attention", attention(128, Halves, {}), prompt_tokens, in_halves, InSteps, F16, warms_up},
      {"attention in a window", attention(40, Adjacent, windowed), prompt_tokens, in_halves, AmongOthers},
      {"attention with a q8_0 cache", attention_without_rounding(Q8_0), 12, in_halves, InSteps, Q8_0},
      {"attention with an f32 cache", attention(16, Adjacent, windowed), prompt_tokens, in_floats, InSteps,
       F32},
      {"an encoder's attention", encoder_attention, prompt_tokens, in_halves, AmongOtherTexts},
      {"sparse attention", sparse_attention, prompt_tokens, in_halves, InSteps, F16, warms_up},
      {"compressed attention", compressed_attention, prompt_tokens, in_halves, InSteps, F16, warms_up},
      {"norms in products", norms_in_products, 6, in_halves},
      {"feed-forward blocks", feed_forward, prompt_tokens, in_halves},
      {"experts", experts, prompt_tokens, in_halves, InSteps, F16, warms_up},
      {"long products", long_product, 17, in_halves, InSteps, F16, warms_up}};
  if (reads == Reads::CompactFormatsToo)
    all.push_back(
        {"attention with a q4_0 cache", attention_without_rounding(Q4_0), 12, in_halves, InSteps, Q4_0});
  add_a_trial_for_each_format(all, reads);
  return all;
}

}  // namespace norma::gpu
