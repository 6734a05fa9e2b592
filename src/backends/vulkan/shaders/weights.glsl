// Reads the formats of backends/gpu/formats.h, and multiplies by them. A lane has a block of two outputs.

layout(constant_id = 0) const int bits = 4;
layout(constant_id = 1) const int scaling = plain;

const bool in_floats = scaling == unscaled;
const bool has_offsets = scaling == affine || scaling == general;
const int parts = scaling == fine || scaling == general ? 2 : 1;  // Of a block, with scales of their own.
const int code_bits = in_floats ? 4 : bits;
const int lane_words = 2 * bits + (in_floats ? 0 : scaling == general ? 4 : 1);
const int shared_words = scaling == affine ? 2 : scaling == fine ? 1 : 0;
const int chunk_bytes = 4 * (32 * lane_words + 8 * shared_words);
const int block_bytes = in_floats ? float_block_bytes : integer_block_bytes;

/// Inputs 4 quad to 4 quad + 3 of both outputs.
void read_floats(Address chunk, int lane, int quad, out vec4 first, out vec4 second) {
  first = second = vec4(0);
  [[unroll]] for (int plane = 0; plane < bits / 16; ++plane) {
    const uvec4 words = Quads(chunk).at[(8 * plane + quad) * 32 + lane];
    first += vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.z));
    second += vec4(unpackHalf2x16(words.y), unpackHalf2x16(words.w));
  }
}

float with_floats(float sum, vec4 weights, vec4 x) {
  precise float next =
      fma(weights.w, x.w, fma(weights.z, x.z, fma(weights.y, x.y, fma(weights.x, x.x, sum))));
  return next;
}

struct Lane {
  uint words[20];
  uint of_chunk[2];
};

Lane read_lane(Address chunk, int lane) {
  const int count = in_floats ? 0 : lane_words;
  Lane read;
  [[unroll]] for (int quad = 0; quad < count / 4; ++quad) {
    const uvec4 words = Quads(chunk).at[32 * quad + lane];
    [[unroll]] for (int i = 0; i < 4; ++i)
      read.words[4 * quad + i] = words[i];
  }
  [[unroll]] for (int i = count / 4 * 4; i < count; ++i)
    read.words[i] = Words(chunk).at[32 * i + lane];
  [[unroll]] for (int i = 0; i < shared_words; ++i)
    read.of_chunk[i] = Words(chunk).at[32 * count + lane / 4 * shared_words + i];
  return read;
}

uint rotated(uint word, int by) { return word >> by | word << 32 - by; }

/// Of inputs 8 eighth to 8 eighth + 7, as signed bytes in the order 0 4 1 5, 2 6 3 7.
uvec2 codes_of(Lane lane, int output_, int eighth) {
  const int first = output_ * code_bits;
  if (code_bits == 8) {
    const uvec2 words =
        uvec2(rotated(lane.words[first + 2 * eighth], 3), rotated(lane.words[first + 2 * eighth + 1], 3));
    return (uvec2(words.x, words.x >> 8) & 0x00FF00FF | uvec2(words.y << 8, words.y) & 0xFF00FF00u) ^
           0x80808080u;
  }
  const uint nibbles = rotated(lane.words[first + eighth], 3);
  uvec2 codes = uvec2(nibbles, nibbles >> 4) & 0x0F0F0F0F;
  if (code_bits > 4) {
    const int extra = code_bits - 4;
    const uint mask = ((1u << extra) - 1) * 0x00010001;
    const uint word =
        rotated(lane.words[first + 4 + eighth * extra / 4], 7 - extra) >> 4 * eighth * extra % 16;
    const uvec2 both = uvec2(word >> extra, word);
    const uvec2 spread = both & mask | (both >> 2 * extra & mask) << 8;
    codes = uvec2(codes.x | spread.x << 4, codes.y << extra | spread.y);
  }
  return has_offsets ? codes : (codes | 0x80808080u) - (0x01010101u << code_bits - 1) ^ 0x80808080u;
}

/// The scale of each half of the block, and then the offsets.
vec4 scales_of(Lane lane, int output_) {
  const vec2 factors = vec2(1.0 / (1 << 21), 1.0 / (1 << 14));  // gpu::scale_factor and min_scale_factor.
  const uint word = lane.words[2 * code_bits];
  const vec2 bytes = vec2(uvec2(word, word >> 16) >> 8 * output_ & 255);
  precise vec4 scales = vec4(0);
  if (scaling == plain) scales.xy = vec2(unpackHalf2x16(word)[output_] * factors.x);
  if (scaling == affine) scales = (unpackHalf2x16(lane.of_chunk[output_]) * factors * bytes).xxyy;
  if (scaling == fine) scales.xy = unpackHalf2x16(lane.of_chunk[0])[output_] * factors.x * (bytes - 128);
  if (scaling == general) {
    const int first = 2 * code_bits + 2 * output_;
    scales = vec4(unpackHalf2x16(lane.words[first]), unpackHalf2x16(lane.words[first + 1])).xzyw *
             vec4(factors.xx, 1, 1);
  }
  return scales;
}

#ifdef INTEGER_DOTS
// OpSDot of packed bytes, which compilers from before 2025 have no name for.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int dot_of_bytes(uint a, uint b, spirv_literal int format);

int product_of(uint codes, uint high, uint low) {
  return 256 * dot_of_bytes(codes, high, 0) + dot_of_bytes(codes, low, 0);
}
#else
ivec4 bytes_of(uint word) { return ivec4(word << 24, word << 16, word << 8, word) >> 24; }

int product_of(uint codes, uint high, uint low) {
  const ivec4 products = bytes_of(codes) * (256 * bytes_of(high) + bytes_of(low));
  return products.x + products.y + products.z + products.w;
}
#endif

/// `of_x` is the staged block's scale and sums.
float with_integers(float sum, int products, int part, vec4 scales, vec4 of_x) {
  precise float term = (part == 0 ? scales.x : scales.y) * float(products);
  if (has_offsets)
    term += parts == 1 ? scales.z * (of_x.y + of_x.z) : part == 0 ? scales.z * of_x.y : scales.w * of_x.z;
  precise float next = sum + term * of_x.x;
  return next;
}
