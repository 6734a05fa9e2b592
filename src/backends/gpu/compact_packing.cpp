#include "backends/gpu/compact_packing.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>

#include "quant/codebooks.h"
#include "quant/groups.h"
#include "quant/halves.h"
#include "quant/indexed.h"

namespace norma::gpu {
namespace {

using gguf::TensorType;
using Flags = CompactFormat::Flags;
using Scales = CompactFormat::Scales;

/// In the order of compact_format_at().
constexpr TensorType compact_types[compact_format_count] = {
    TensorType::IQ4_XS, TensorType::MXFP4,  TensorType::IQ4_NL,  TensorType::NVFP4, TensorType::Q4_1,
    TensorType::Q5_1,   TensorType::Q3_K,   TensorType::Q2_K,    TensorType::IQ3_S, TensorType::IQ3_XXS,
    TensorType::IQ2_S,  TensorType::IQ2_XS, TensorType::IQ2_XXS, TensorType::IQ1_M, TensorType::IQ1_S,
    TensorType::TQ2_0,  TensorType::TQ1_0,  TensorType::Q2_0,    TensorType::Q1_0,  TensorType::F8_E4M3};

/// What quant::unpack() gives for each code.
std::vector<int8_t> levels_of(TensorType type) {
  const auto listed = [](const int8_t(&levels)[16]) {
    return std::vector(std::begin(levels), std::end(levels));
  };
  switch (type) {
    using enum gguf::TensorType;
    case IQ4_XS:
    case IQ4_NL:
      return listed(quant::iq4_levels);
    case MXFP4:
    case NVFP4:
      return listed(quant::fp4_levels);
    case Q3_K:
      return listed(quant::q3_levels.values);
    case IQ3_S:
      return listed(quant::iq3_s_levels.values);
    case IQ3_XXS:
      return listed(quant::iq3_xxs_levels.values);
    case IQ2_S:
    case IQ2_XS:
    case IQ2_XXS:
      return listed(quant::iq2_levels.values);
    case IQ1_M:
    case IQ1_S:
      return listed(quant::iq1_levels.values);
    case TQ2_0:
    case TQ1_0:
    case Q2_0:
      return listed(quant::ternary_levels.values);
    case Q1_0:
      return {-1, 1};
    default: {
      std::vector<int8_t> counting(type == Q5_1 ? 32 : type == Q2_K ? 4 : 16);
      std::iota(counting.begin(), counting.end(), 0);
      return counting;
    }
  }
}

std::vector<uint32_t> codebook_of(TensorType type) {
  std::vector<uint32_t> points;
  const auto take = [&](const auto& by_bytes) {
    for (const auto point : by_bytes) {
      uint32_t& nibbles = points.emplace_back();
      for (size_t i = 0; i < sizeof point; ++i)
        nibbles |= static_cast<uint32_t>(point >> 8 * i & 15) << 4 * i;
    }
  };
  if (type == TensorType::IQ3_S) take(quant::iq3_s_codebook);
  if (type == TensorType::IQ3_XXS) take(quant::iq3_xxs_codebook);
  if (type == TensorType::IQ2_S) take(quant::iq2_s_codebook);
  if (type == TensorType::IQ2_XS) take(quant::iq2_xs_codebook);
  if (type == TensorType::IQ2_XXS) take(quant::iq2_xxs_codebook);
  if (type == TensorType::IQ1_M || type == TensorType::IQ1_S) take(quant::iq1_codebook);
  for (uint32_t number = 0; type == TensorType::TQ1_0 && number < 81 * 81; ++number) {
    uint32_t& nibbles = points.emplace_back();
    for (uint32_t i = 0, rest = number; i < 8; ++i, rest /= 3) nibbles |= rest % 3 << 4 * i;
  }
  return points;
}

/// Points of 8 have 2 bits in each nibble, so theirs fit 16 bits too.
uint16_t key_of(uint32_t point) { return static_cast<uint16_t>(point | point >> 16 << 2); }

void add_bits(std::byte* string, int first, uint64_t bits) {
  bits <<= first % 8;
  for (std::byte* next = string + first / 8; bits != 0; bits >>= 8, ++next)
    *next |= static_cast<std::byte>(bits);
}

}  // namespace

struct CompactPacker::Record {
  uint32_t words[8] = {};
  uint64_t extras = 0;
  uint16_t shared[2] = {};  // Those that it has a say in.
};

/// One row of a matrix whose type has blocks.
class CompactPacker::Row {
 public:
  Row(const CompactPacker& packer, const std::byte* row, int inputs)
      : packer_(packer), format_(packer.format_), groups_(inputs / quant::Group::values) {
    quant::unpack(packer.type_, row, groups_);
    const auto [lowest, highest] = std::ranges::minmax(packer.levels_);
    double largest = 0;
    for (const quant::Group& group : groups_) {  // Whatever the codes, so that the scales fit too.
      const double reach = std::abs(double{group.scale}) * std::max(1, std::abs(group.factor)) *
                               std::max<int>(-lowest, highest) +
                           std::abs(double{group.min_scale}) * std::max(1, group.min_factor);
      if (std::isfinite(reach)) largest = std::max(largest, reach);
    }
    // E4M3 scales have no more range than halves.
    if (format_.scales == Scales::E4M3) largest = 0x1p14;
    largest_bits_ = std::bit_cast<uint32_t>(static_cast<float>(std::min<double>(largest, FLT_MAX)));
  }

  float unit() const { return std::bit_cast<float>(unit_bits(largest_bits_)); }

  Record record_at(int first) const {
    const quant::Group* groups = &groups_[first / quant::Group::values];
    Record record;
    put_scales(groups, first / lane_inputs, record);
    uint32_t nibbles[4] = {};
    uint32_t flags = 0;
    const uint32_t flag = format_.flags == Flags::None ? 0 : 1U << format_.flag_bit;
    for (int i = 0; i < lane_inputs; ++i) {
      const uint32_t code = packer_.code_of_level_[static_cast<uint8_t>(groups[i / 16].codes[i % 16])];
      nibbles[i / 8] |= (code & ~flag) << i % 8 * 4;
      if ((code & flag) != 0) flags |= 1U << (format_.flag_bit == 4 ? i % 4 * 8 + i / 4 : i % 8 * 4 + i / 8);
    }
    put_codes(nibbles, record);
    put_flags(flags, record);
    return record;
  }

 private:
  uint16_t in_units(float value) const {
    return quant::float_to_half_bits(value * std::bit_cast<float>(inverse_unit_bits(largest_bits_)));
  }

  uint64_t factor_of(const quant::Group& group) const {
    switch (format_.scales) {
      case Scales::None:
      case Scales::Shared:
      case Scales::SharedByPairs:
        return 0;
      case Scales::Odd:
        return group.factor / 2;
      case Scales::Centred:
        return group.factor + 32;
      case Scales::WithOffsets:
        return group.factor | group.min_factor << 4;
      case Scales::Half:
        return in_units(group.scale);
      case Scales::TwoHalves:
        return in_units(group.scale) | uint64_t{in_units(-group.min_scale)} << 16;
      case Scales::TopOfHalf:
        return in_units(group.scale) >> 8;
      case Scales::E4M3:
        return in_units(group.scale / 128) >> 7;
    }
    __builtin_unreachable();
  }

  void put_scales(const quant::Group* groups, int lane, Record& record) const {
    for (int i = 0; i < format_.factors; ++i)
      record.extras |= factor_of(groups[i]) << i * format_.factor_bits;
    record.shared[format_.scales == Scales::SharedByPairs ? lane % 4 / 2 : 0] = in_units(groups->scale);
    if (format_.scales == Scales::WithOffsets) record.shared[1] = in_units(-groups->min_scale);
  }

  void put_codes(const uint32_t (&nibbles)[4], Record& record) const {
    const int bits = format_.code_bits;
    for (int i = 0; i < 4 && bits > 0; ++i) record.words[i * bits / 4] |= nibbles[i] << i * bits % 4;
    for (int i = 0; i < format_.points(); ++i) {
      const uint32_t point = format_.point_size == 8 ? nibbles[i] : nibbles[i / 2] >> i % 2 * 16 & 0xFFFF;
      const uint32_t number = packer_.number_of_point_[key_of(point)];
      record.words[i / 4] |= (number & 0xFF) << i % 4 * 8;
      record.extras |= uint64_t{number >> 8} << (format_.first_high_bit() + i * format_.high_bits);
    }
  }

  void put_flags(uint32_t flags, Record& record) const {
    switch (format_.flags) {
      case Flags::None:
        return;
      case Flags::ByWeight:
        record.words[format_.code_words()] = flags;
        return;
      case Flags::Even:
        record.words[format_.code_words()] =
            (flags & 0x0FFFFFFF) | static_cast<uint32_t>(record.extras << 28);
        record.extras >>= 4;
        return;
      case Flags::ByPoint:
      case Flags::ByRecord:
        record.extras |= uint64_t{flags & (format_.flags == Flags::ByPoint ? 15 : 1)} << format_.first_flag();
    }
  }

  const CompactPacker& packer_;
  const CompactFormat& format_;
  std::vector<quant::Group> groups_;
  uint32_t largest_bits_;
};

std::optional<int> compact_format_for(TensorType type) {
  const auto* found = std::ranges::find(compact_types, type);
  return found == std::end(compact_types) ? std::nullopt
                                          : std::optional(static_cast<int>(found - compact_types));
}

const CompactPacker* CompactPacker::of(TensorType type) {
  static const std::vector<CompactPacker> all(std::begin(compact_types), std::end(compact_types));
  const std::optional<int> index = compact_format_for(type);
  return index ? &all[*index] : nullptr;
}

CompactPacker::CompactPacker(TensorType type)
    : type_(type),
      index_(compact_format_for(type).value()),
      format_(compact_format_at(index_)),
      levels_(levels_of(type)),
      code_of_level_(256),
      codebook_(codebook_of(type)),
      number_of_point_(codebook_.empty() ? 0 : 1 << 16) {
  // Where levels repeat, the first code is the one in use.
  for (size_t code = levels_.size(); code-- > 0;)
    code_of_level_[static_cast<uint8_t>(levels_[code])] = static_cast<uint8_t>(code);
  for (size_t number = 0; number < codebook_.size(); ++number)
    number_of_point_[key_of(codebook_[number])] = static_cast<uint16_t>(number);
}

CompactCodes CompactPacker::codes() const {
  CompactCodes made{index_};
  for (size_t code = 0; code < std::min<size_t>(levels_.size(), 16); ++code)
    made.levels[code / 4] |= static_cast<uint32_t>(levels_[code] + 128) << code % 4 * 8;
  return made;
}

float CompactPacker::put_row(const std::byte* row, int inputs, int g, int half, std::byte* chunks) const {
  const std::optional<Row> coded =
      format_.scales == Scales::None ? std::nullopt : std::optional<Row>(std::in_place, *this, row, inputs);
  for (int first = 0; first < inputs; first += lane_inputs) {
    Record record = coded ? coded->record_at(first) : Record{};
    if (!coded) std::memcpy(record.words, row + first, std::min(lane_inputs, inputs - first));
    std::byte* chunk = chunks + static_cast<size_t>(format_.chunk_bytes()) * (first / chunk_inputs);
    const int lane = 4 * g + first / lane_inputs % 4;
    for (int i = 0; i < format_.words(); ++i)
      std::memcpy(chunk + format_.offset_of_word(half, lane, i), record.words + i, 4);
    add_bits(chunk + format_.offset_of_string(), (half * warp_size + lane) * format_.string_bits(),
             record.extras);
    for (int i = 0; i < format_.shared_halves(); ++i)
      add_bits(chunk + format_.offset_of_shared(half, lane), 16 * i, record.shared[i]);
  }
  if (coded) return coded->unit();
  // An E4M3 float's bits are those of a half that is 256 times smaller, but its NaN would be a number there.
  const bool has_nan = std::any_of(
      row, row + inputs, [](std::byte bits) { return (bits & std::byte{0x7F}) == std::byte{0x7F}; });
  return has_nan ? INFINITY : 256;
}

}  // namespace norma::gpu
