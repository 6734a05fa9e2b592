#include "backends/gpu/packing.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "backends/gpu/compact_packing.h"
#include "base/ordered_work.h"
#include "quant/dequantize.h"
#include "quant/groups.h"
#include "quant/halves.h"

namespace norma::gpu {
namespace {

using quant::float_to_half_bits;

uint32_t half_pair(float low, float high) {
  return float_to_half_bits(low) | uint32_t{float_to_half_bits(high)} << 16;
}

void put_half(uint32_t& word, int which, uint32_t half) { word |= half << 16 * which; }

/// `value` is a half, of which the field takes its own bits.
void put_field(uint32_t* words, Field field, int which, uint32_t value) {
  const uint32_t mask = ((1U << field.count) - 1) << field.first;
  words[field.word] |= std::rotl(value & mask, 16 * which + field.rotation);
}

/// One row of a matrix, padded with zeros to whole chunks.
template <Format format>
class RowPacker {
 public:
  explicit RowPacker(const plan::Matrix& matrix) : matrix_(matrix) {
    const int padded = parts_in(matrix.inputs, chunk_inputs) * chunk_inputs;
    format.scaling == Scaling::None ? values_.resize(padded) : groups_.resize(padded / quant::Group::values);
  }

  /// Returns the row's unit.
  float read(const std::byte* row) {
    float largest = 0;
    const auto cover = [&](double value) {
      if (std::isfinite(value))
        largest = std::max(largest, static_cast<float>(std::min<double>(value, FLT_MAX)));
    };
    if constexpr (format.scaling == Scaling::None) {
      quant::dequantize(matrix_.type, row, std::span(values_).first(matrix_.inputs));
      for (const float value : values_) cover(std::abs(value));
    } else {
      quant::unpack(matrix_.type, row, std::span(groups_).first(matrix_.inputs / quant::Group::values));
      for (const quant::Group& group : groups_) {  // Whatever the codes, so that the scales fit too.
        cover(std::abs(double{group.scale}) * std::max(1, std::abs(group.factor)) * scale_factor);
        cover(std::abs(double{group.min_scale}) * std::max(1, group.min_factor) * 2 * min_scale_factor);
      }
    }
    inverse_ = std::bit_cast<float>(inverse_unit_bits(std::bit_cast<uint32_t>(largest)));
    return std::bit_cast<float>(unit_bits(std::bit_cast<uint32_t>(largest)));
  }

  /// Adds the 32 inputs at `first` to a lane's words, as its row 0 or 1.
  void put(int first, int row, uint32_t* words, uint32_t* shared) const {
    if constexpr (format.scaling == Scaling::None) {
      for (int i = 0; i < lane_inputs; ++i) {
        float rest = values_[first + i] * inverse_;
        for (int plane = 0; plane < format.planes(); ++plane) {
          const uint16_t half = float_to_half_bits(rest);
          put_half(words[Format::word_of_halves(plane, row, i / 2)], i % 2, half);
          rest -= quant::half_bits_to_float(half);
        }
      }
    } else {
      uint32_t* own = words + row * format.bits;
      for (int half = 0; half < 2; ++half) {
        const quant::Group& group = groups_[first / quant::Group::values + half];
        const int zero = put_scales(group, row, half, words + 2 * format.bits, shared);
#pragma GCC unroll 16
        for (int i = 0; i < quant::Group::values; ++i) put_code(own, 16 * half + i, group.codes[i] + zero);
      }
    }
  }

 private:
  static void put_code(uint32_t* words, int index, uint32_t code) {
    const uint32_t half = code << first_bit(format.bits, index / 2);
    put_field(words, main_field(format.bits, index / 2), index % 2, half);
    if constexpr (format.extra_bits() > 0)
      put_field(words, extra_field(format.bits, index / 2), index % 2, half);
  }

  /// Returns what is added to the codes. Scales that groups share are put again by each.
  int put_scales(const quant::Group& group, int row, int half, uint32_t* words, uint32_t* shared) const {
    const float scale = group.scale * inverse_ * scale_factor;
    const float offset = -group.min_scale * inverse_;
    if constexpr (format.scaling == Scaling::Plain) {
      put_half(words[0], row, float_to_half_bits(scale * group.factor));
    } else if constexpr (format.scaling == Scaling::Affine) {
      put_half(words[0], 0, group.factor << 8 * row);
      put_half(words[0], 1, group.min_factor << 8 * row);
      shared[row] = half_pair(scale, offset * min_scale_factor);
    } else if constexpr (format.scaling == Scaling::Fine) {
      put_half(words[0], half, (group.factor + 128) << 8 * row);
      put_half(shared[0], row, float_to_half_bits(scale));
    } else {
      const int zero = std::ranges::min(group.codes) < 0 ? 1 << (format.bits - 1) : 0;
      words[2 * row + half] = half_pair(
          scale * group.factor, offset * group.min_factor - scale / scale_factor * group.factor * zero);
      return zero;
    }
    return format.zero();
  }

  const plan::Matrix& matrix_;
  std::vector<float> values_;
  std::vector<quant::Group> groups_;
  float inverse_ = 1;
};

/// `tile` counts through all the matrices. The last row also fills the rows that are left over.
const std::byte* row_of_tile(const plan::Matrix& matrix, int64_t tile, int row) {
  const int tiles = tiles_for(matrix.outputs);
  return matrix.row(std::min<int>(tile % tiles * tile_outputs + row, matrix.outputs - 1),
                    static_cast<int>(tile / tiles));
}

template <Format format>
void pack_tile(const plan::Matrix& matrix, int64_t tile, std::byte* out, float* units) {
  RowPacker<format> rows[2] = {RowPacker<format>(matrix), RowPacker<format>(matrix)};
  for (int g = 0; g < 8; ++g) {
    for (int r = 0; r < 2; ++r) units[8 * r + g] = rows[r].read(row_of_tile(matrix, tile, 8 * r + g));
    for (int first = 0; first < parts_in(matrix.inputs, chunk_inputs) * chunk_inputs; first += lane_inputs) {
      uint32_t words[format.words()] = {};
      uint32_t shared[2] = {};
      for (int r = 0; r < 2; ++r) rows[r].put(first, r, words, shared);
      std::byte* chunk = out + size_t{format.chunk_bytes()} * (first / chunk_inputs);
      const int lane = 4 * g + first / lane_inputs % 4;
      for (int i = 0; i < format.words(); ++i) std::memcpy(chunk + format.offset_of(lane, i), words + i, 4);
      std::memcpy(chunk + format.offset_of_shared(lane, 0), shared, size_t{4} * format.shared_words());
    }
  }
}

template <int index = 0>
auto tile_packer(Format format) {
  if constexpr (index + 1 < format_count) {
    if (format != format_at(index)) return tile_packer<index + 1>(format);
  }
  return &pack_tile<format_at(index)>;
}

}  // namespace

Format format_for(gguf::TensorType type) {
  using enum gguf::TensorType;
  switch (type) {
    case F32:
      return {32, Scaling::None};
    case F16:
    case BF16:
    case F8_E4M3:
      return {16, Scaling::None};
    case Q4_0:
    case Q1_0:
    case Q2_0:
    case TQ1_0:
    case TQ2_0:
      return {4, Scaling::Plain};
    case Q5_0:
    case MXFP4:
      return {5, Scaling::Plain};
    case Q8_0:
    case IQ4_NL:
    case IQ4_XS:
      return {8, Scaling::Plain};
    case Q4_K:
      return {4, Scaling::Affine};
    case Q5_K:
      return {5, Scaling::Affine};
    case Q3_K:
      return {4, Scaling::Fine};
    case Q6_K:
    case IQ1_S:
    case IQ1_M:
    case IQ3_XXS:
    case IQ3_S:
      return {6, Scaling::Fine};
    case IQ2_XXS:
    case IQ2_XS:
    case IQ2_S:
      return {8, Scaling::Fine};
    case Q4_1:
    case Q5_1:
    case Q2_K:
    case NVFP4:
      return {5, Scaling::General};
    case I32:  // No matrix has these.
    case I64:
      break;
  }
  __builtin_unreachable();
}

std::optional<std::string> widening_of(const plan::Node& node) {
  const plan::Matrix* weights = node.traits().weights;
  if (weights == nullptr) return std::nullopt;
  const gguf::TypeInfo& info = gguf::info(weights->type);
  const double own = 8.0 * info.block_bytes / info.block_values;
  const double packed = 8.0 * format_for(weights->type).chunk_bytes() / (tile_outputs * chunk_inputs);
  if (packed <= 1.1 * own) return std::nullopt;
  return fmt::format("{}; it runs on the GPU widened from {:.2f} to {:.2f} bits a weight", info.name, own,
                     packed);
}

PackedMatrix pack(const plan::Matrix& matrix, Arena& arena, int threads, Reads reads) {
  PackedMatrix packed{.format = format_for(matrix.type),
                      .chunk_bytes = format_for(matrix.type).chunk_bytes()};
  const CompactPacker* compact = reads == Reads::CompactFormatsToo ? CompactPacker::of(matrix.type) : nullptr;
  if (compact != nullptr) {
    packed.chunk_bytes = compact->format().chunk_bytes();
    packed.compact = compact->codes();
    packed.compact.codebook = arena.copy_of<uint32_t>(compact->codebook());
  }
  const int64_t tiles = int64_t{tiles_for(matrix.outputs)} * matrix.count;
  const int64_t tile_bytes = int64_t{parts_in(matrix.inputs, chunk_inputs)} * packed.chunk_bytes;
  auto* chunks = arena.allocate<std::byte>(tiles * tile_bytes, "weights");
  auto* units_on_device = arena.allocate<float>(tiles * tile_outputs, "weights");
  packed.chunks = chunks;
  packed.units = units_on_device;
  if (chunks == nullptr) return packed;
  std::vector<float> units(tiles * tile_outputs);

  constexpr int64_t piece_bytes = 1 << 19;
  const int in_piece = static_cast<int>(std::max<int64_t>(1, piece_bytes / tile_bytes));
  const int pieces = parts_in(tiles, in_piece);
  std::vector<std::vector<std::byte>> buffers(threads);
  const auto make = [&](int64_t piece, int thread) {
    const int64_t first = piece * in_piece;
    const int64_t count = std::min<int64_t>(in_piece, tiles - first);
    buffers[thread].assign(count * tile_bytes, {});
    for (int64_t tile = first; tile < first + count; ++tile) {
      std::byte* out = &buffers[thread][(tile - first) * tile_bytes];
      float* own_units = &units[tile * tile_outputs];
      if (compact == nullptr) {
        tile_packer(packed.format)(matrix, tile, out, own_units);
        continue;
      }
      for (int row = 0; row < tile_outputs; ++row)
        own_units[row] =
            compact->put_row(row_of_tile(matrix, tile, row), matrix.inputs, row % 8, row / 8, out);
    }
  };
  const auto upload = [&](int64_t piece, int thread) {
    arena.upload(chunks + piece * in_piece * tile_bytes, buffers[thread]);
  };
  work_in_order(pieces, threads, make, upload);
  arena.upload(units_on_device, std::as_bytes(std::span(units)));
  return packed;
}

}  // namespace norma::gpu
