#include "convert/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "convert/fp8.h"
#include "convert/ternary.h"
#include "quant/blocks.h"
#include "quant/dequantize.h"

namespace norma::convert {
namespace {

/// The same values in the same order, with axes joined wherever one continues another.
models::View with_longest_runs(const models::View& view) {
  models::View joined{{1}, {1}, view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (joined.strides.back() == view.shape[axis] * view.strides[axis]) {
      joined.shape.back() *= view.shape[axis];
      joined.strides.back() = view.strides[axis];
    } else {
      joined.shape.push_back(view.shape[axis]);
      joined.strides.push_back(view.strides[axis]);
    }
  }
  return joined;
}

template <size_t Bytes>
void gather_strided(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Bytes, from + i * stride * int64_t{Bytes}, Bytes);
}

/// Values of a source that are evenly spaced.
struct Run {
  const SourceTensor& source;
  gguf::TensorType type;
  int64_t offset;
  int64_t stride;
  int64_t count;
  float factor;
};

int64_t offset_in(const models::View& view, int64_t index) {
  int64_t offset = view.offset;
  for (size_t axis = view.shape.size(); axis-- > 0; index /= view.shape[axis]) {
    offset += index % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

/// Gives `use` the runs that make up `count` of a target's values, in order.
void for_each_run(const Target& target, int64_t first, int64_t count, auto use) {
  for (auto part = target.parts.begin(); count > 0; ++part) {
    const int64_t size = part->view.elements();
    if (first < size) {
      const models::View view = with_longest_runs(part->view);
      const gguf::TensorType type = part->source.checked_type();
      while (count > 0 && first < size) {
        const int64_t length = std::min(count, view.shape.back() - first % view.shape.back());
        use(Run{part->source, type, offset_in(view, first), view.strides.back(), length, part->view.factor});
        first += length;
        count -= length;
      }
    }
    first -= size;
  }
}

void read_values(const Target& target, int64_t first, std::span<float> values) {
  std::vector<std::byte> gathered;
  float* out = values.data();
  for_each_run(target, first, std::ssize(values), [&](const Run& run) {
    const std::span<float> part(std::exchange(out, out + run.count), run.count);
    if (run.source.is_packed_ternary()) {
      for (int64_t i = 0; i < run.count; ++i)
        part[i] = packed_ternary(run.source, run.offset + i * run.stride);
      return;
    }
    const size_t value_bytes = gguf::info(run.type).block_bytes;
    const std::byte* stored = run.source.data.data() + run.offset * value_bytes;
    if (run.stride != 1) {
      gathered.resize(run.count * value_bytes);
      (value_bytes == 1   ? gather_strided<1>
       : value_bytes == 2 ? gather_strided<2>
                          : gather_strided<4>)(stored, run.stride, run.count, gathered.data());
      stored = gathered.data();
    }
    quant::dequantize(run.type, stored, part);
    if (run.source.fp8) apply_fp8_scales(run.source, run.offset, run.stride, part);
    if (run.source.ternary) round_to_ternary(part, run.source.ternary->scale);
    if (run.factor != 1) std::ranges::for_each(part, [&](float& value) { value *= run.factor; });
  });
  if (target.adjustment) std::ranges::transform(values, values.begin(), target.adjustment);
}

/// A checkpoint keeps the exponents apart, and has neighbouring codes in one byte.
void read_mxfp4(const Target& target, int64_t first, std::span<std::byte> blocks) {
  using quant::MXFP4;
  std::byte* out = blocks.data();
  for_each_run(target, first, int64_t(blocks.size() / sizeof(MXFP4)) * MXFP4::values, [&](const Run& run) {
    for (int64_t at = run.offset; at < run.offset + run.count; at += MXFP4::values, out += sizeof(MXFP4)) {
      MXFP4 block{std::to_integer<uint8_t>(run.source.exponents->data[at / MXFP4::values])};
      if (block.exponent == 0xFF) fail("the weights of '{}' include nan", target.tensor.name);
      const auto* pairs = reinterpret_cast<const uint8_t*>(&run.source.data[at / 2]);
      for (size_t i = 0; i < 8; ++i) {
        block.nibbles[2 * i] = (pairs[i] & 0x0F) | pairs[i + 8] << 4;
        block.nibbles[2 * i + 1] = pairs[i] >> 4 | (pairs[i + 8] & 0xF0);
      }
      std::memcpy(out, &block, sizeof block);
    }
  });
}

/// Those that become I64 are stored less their own places.
void read_indices(const Target& target, int64_t first, std::span<std::byte> out) {
  const SourceTensor& source = target.parts.front().source;
  const size_t bytes = source.dtype == "I64" ? sizeof(int64_t) : sizeof(int32_t);
  const size_t out_bytes = gguf::info(target.tensor.type).block_bytes;
  for (size_t i = 0; i < out.size() / out_bytes; ++i) {
    uint64_t index = 0;  // Both formats are little-endian.
    std::memcpy(&index, &source.data[(first + i) * bytes], bytes);
    if (target.tensor.type == gguf::TensorType::I64) index += first + i;
    if (index > INT32_MAX) fail("'{}' holds an index that is negative or too large", target.tensor.name);
    std::memcpy(&out[i * out_bytes], &index, out_bytes);
  }
}

}  // namespace

OutputTensor output_for(const Target& target) {
  OutputTensor output{target.tensor,
                      OutputTensor::ReadValues(std::bind_front(read_values, std::cref(target))), [&target] {
                        for (const Target::Part& part : target.parts) part.source.release();
                      }};
  if (target.tensor.type == gguf::TensorType::MXFP4)
    output.read = OutputTensor::ReadBlocks(std::bind_front(read_mxfp4, std::cref(target)));
  if (holds_indices(target.tensor.type))
    output.read = OutputTensor::ReadBlocks(std::bind_front(read_indices, std::cref(target)));
  return output;
}

}  // namespace norma::convert
