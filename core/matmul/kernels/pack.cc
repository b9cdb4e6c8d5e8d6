#include "stridewise/core/matmul/kernels/pack.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/matmul/kernels/panel.h"
#include "stridewise/core/mx/kernels/scales.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/cpu/transpose-inl.h"
#include "stridewise/core/mx/kernels/decode-inl.h"
#include "stridewise/core/mx/kernels/factors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

using enum MxDirection;

constexpr int64_t kSquareElements = kPackSide * kPackSide;
static_assert(kPackSide == 2 * kMxBlockSize);

// Half the steps of a lookahead come between the stages of a square, and half within the last.
constexpr int64_t kRowsPerStep = kPackSide / (kPackSteps / 2);

// The scales of a square: for each line, those of its two blocks in the low and the high byte.
struct SquareScales {
  static constexpr int kOne = 127;

  int Code(int64_t line, int64_t block) const { return codes[line] >> (8 * block) & 0xFF; }

  MxDirection direction = kColumnwise;
  uint16_t codes[kPackSide];
};

// Lines and blocks outside the shape get a scale of one. Returns the largest code.
int GatherScales(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                 SquareScales& scales) {
  std::fill_n(scales.codes, kPackSide, SquareScales::kOne * 0x101);
  if (!HasMxScales(input)) return SquareScales::kOne;
  scales.direction = input.blocks;
  const bool rowwise = input.blocks == kRowwise;
  const int64_t first_line = rowwise ? row : col;
  const int64_t block = (rowwise ? col : row) / kMxBlockSize;
  const int64_t lines = rowwise ? shape.rows : shape.cols;
  const bool two_blocks = (rowwise ? shape.cols : shape.rows) > kMxBlockSize;

  // In every scale layout, 32 aligned lines are evenly spaced, and so are two aligned blocks.
  const MxScaleMap& map = input.scale_map;
  const int64_t line_step = lines > 1 ? map.LineOffset(1) : 0;
  const int64_t block_step = two_blocks ? map.BlockOffset(1) : 0;
  for (int64_t first = 0; first < lines; first += 32) {
    const std::byte* from = input.scales + map.Offset(first_line + first, block);
    const int64_t count = std::min<int64_t>(32, lines - first);
    if (block_step == 1 && HWY_IS_LITTLE_ENDIAN) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < count; ++i) {
        scales.codes[first + i] = LoadUnaligned<uint16_t>(from + i * line_step);
      }
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      scales.codes[first + i] = LoadUnaligned<uint8_t>(from + i * line_step) |
                                LoadUnaligned<uint8_t>(from + i * line_step + block_step) << 8;
    }
  }
  const hn::ScalableTag<uint8_t> d;
  auto largest = hn::Zero(d);
  for (size_t i = 0; i < sizeof(scales.codes); i += kVectorBytes) {
    largest = hn::Max(largest, LoadBytes(d, reinterpret_cast<const std::byte*>(scales.codes) + i));
  }
  return hn::ReduceMax(d, largest);
}

// Stores the 16-byte blocks of a vector at addresses `step` apart.
template <class V>
HWY_INLINE void StoreBlocks(V v, std::byte* to, int64_t step) {
  constexpr int64_t kBlocks = hn::DFromV<V>().MaxBytes() / 16;
  StoreBytes(hn::ExtractBlock<0>(v), to);
  if constexpr (kBlocks > 1) StoreBytes(hn::ExtractBlock<1>(v), to + step);
  if constexpr (kBlocks > 2) {
    StoreBytes(hn::ExtractBlock<2>(v), to + 2 * step);
    StoreBytes(hn::ExtractBlock<3>(v), to + 3 * step);
  }
}

// Turns kPackSide contiguous columns into rows. MoveTile would read each cache line four times, and
// the columns of a weight matrix, a power of two apart, evict each other in between. This loads
// whole vectors and stores the pieces.
template <class D>
void TransposeColumns(InputTile source, int64_t rows, std::byte* buffer) {
  constexpr int64_t kSize = sizeof(hn::TFromD<D>);
  constexpr int kCols = 16 / kSize;
  constexpr int64_t kRowBytes = kPackSide * kSize;
  const D d;
  for (int64_t col = 0; col < kPackSide; col += kCols) {
    for (int64_t row = 0; row < rows; row += hn::MaxLanes(d)) {
      hn::Vec<D> v[kCols];
      HWY_UNROLL(16)
      for (int i = 0; i < kCols; ++i) v[i] = LoadBytes(d, source.at(row, col + i));
      TransposeBlocks(d, v);
      HWY_UNROLL(16)
      for (int i = 0; i < kCols; ++i) {
        StoreBlocks(v[i], buffer + (row + i) * kRowBytes + col * kSize, kCols * kRowBytes);
      }
    }
  }
}

// `source` with contiguous rows of `width` elements, zero padded. Copies to `buffer` if need be.
// Whole columns of floats are left to TurnWords.
HWY_INLINE InputTile Straighten(InputTile source, TileShape shape, int64_t width, int64_t size,
                                std::byte* buffer) {
  if (source.col_stride == size && shape.cols == width) return source;
  if (source.row_stride == size && shape.cols == kPackSide && shape.rows % kMxBlockSize == 0) {
    auto transpose = &TransposeColumns<hn::ScalableTag<uint8_t>>;
    if (shape.rows < kPackSide) transpose = &TransposeColumns<hn::CappedTag<uint8_t, 32>>;
    if (size == 2) transpose = &TransposeColumns<hn::ScalableTag<uint16_t>>;
    transpose(source, shape.rows, buffer);
  } else {
    if (shape.cols < width) std::memset(buffer, 0, shape.rows * width * size);
    MoveTile({buffer, width * size, size}, source, shape, size, Stores::kCached);
  }
  return {buffer, width * size, size};
}

// Rewrites pairs of E2M1 as E4M3, which has all their values. `buffer` holds two squares of bytes.
InputTile WidenPairs(InputTile source, TileShape shape, MxDirection direction, std::byte* buffer) {
  const hn::CappedTag<uint8_t, kPackSide / 2> d;
  const auto table = hn::Dup128VecFromValues(d, 0x00, 0x30, 0x38, 0x3C, 0x40, 0x44, 0x48, 0x4C,
                                             0x80, 0xB0, 0xB8, 0xBC, 0xC0, 0xC4, 0xC8, 0xCC);
  const bool rowwise = direction == kRowwise;
  const TileShape bytes =
      rowwise ? TileShape{shape.rows, shape.cols / 2} : TileShape{shape.rows / 2, shape.cols};
  const int64_t width = rowwise ? kPackSide / 2 : kPackSide;
  const InputTile pairs = Straighten(source, bytes, width, 1, buffer + kSquareElements);
  auto* codes = reinterpret_cast<uint8_t*>(buffer);
  for (int64_t row = 0; row < bytes.rows; ++row) {
    for (int64_t i = 0; i < width; i += hn::MaxLanes(d)) {
      const auto both = LoadBytes(d, pairs.at(row, i));
      const auto even = hn::TableLookupBytes(table, hn::And(both, hn::Set(d, 0xF)));
      const auto odd = hn::TableLookupBytes(table, hn::ShiftRight<4>(both));
      if (rowwise) {
        hn::StoreInterleaved2(even, odd, d, codes + row * kPackSide + 2 * i);
      } else {
        hn::StoreU(even, d, codes + 2 * row * kPackSide + i);
        hn::StoreU(odd, d, codes + (2 * row + 1) * kPackSide + i);
      }
    }
  }
  return {buffer, kPackSide, 1};
}

template <typename T>
void WidenRows(InputTile source, int64_t rows, float* packed, int64_t stride, Lookahead& ahead) {
  const FloatTag d;
  for (int64_t row = 0; row < rows; ++row) {
    if (row % kRowsPerStep == kRowsPerStep / 2) ahead.Step();
    for (int64_t i = 0; i < kPackSide; i += kFloatLanes) {
      const std::byte* from = source.data + row * source.row_stride + i * sizeof(T);
      if constexpr (std::is_same_v<T, BFloat16>) {
        hn::StoreU(hn::PromoteTo(d, LoadBytes(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from)), d,
                   packed + row * stride + i);
      } else {
        hn::StoreU(LoadFloats<T>(from), d, packed + row * stride + i);
      }
    }
  }
}

// A scale makes up for what DecodeShrunk takes away.
constexpr int kLargestBoostedScale = 254 - (Float16::kBias - Float8E4M3::kBias);

template <typename Element>
HWY_INLINE Floats Multiplier(hn::Vec<WordTag> scale_codes) {
  const auto bits = hn::ShiftLeft<23>(hn::Add(scale_codes, Word(kShrinkage<Element>)));
  return hn::BitCast(FloatTag(), hn::Max(bits, Word(BitsOf(Float8E8M0{0}.ToFloat()))));
}

// Decodes two vectors of elements.
template <typename Element>
HWY_INLINE void Decode(const std::byte* codes, Floats multiplier0, Floats multiplier1, float* to) {
  const FloatTag d;
  Floats values[2];
  DecodeShrunk<Element>(codes, values);
  hn::StoreU(hn::Mul(values[0], multiplier0), d, to);
  hn::StoreU(hn::Mul(values[1], multiplier1), d, to + kFloatLanes);
}

template <typename Element>
void DecodeRows(InputTile codes, int64_t rows, const SquareScales& scales, float* packed,
                int64_t stride, Lookahead& ahead) {
  constexpr int64_t kVectors = kPackSide / kFloatLanes;
  Floats multipliers[kVectors];
  for (int64_t row = 0; row < rows; ++row) {
    if (row % kRowsPerStep == kRowsPerStep / 2) ahead.Step();
    if (scales.direction == kRowwise) {
      HWY_UNROLL(16)
      for (int64_t v = 0; v < kVectors; ++v) {
        multipliers[v] = Multiplier<Element>(Word(scales.Code(row, v / (kVectors / 2))));
      }
    } else if (row % kMxBlockSize == 0) {
      HWY_UNROLL(16)
      for (int64_t v = 0; v < kVectors; ++v) {
        const auto both = hn::PromoteTo(
            WordTag(), hn::LoadU(hn::Rebind<uint16_t, WordTag>(), scales.codes + v * kFloatLanes));
        multipliers[v] =
            Multiplier<Element>(row == 0 ? hn::And(both, Word(0xFF)) : hn::ShiftRight<8>(both));
      }
    }
    HWY_UNROLL(8)
    for (int64_t v = 0; v < kVectors; v += 2) {
      Decode<Element>(codes.data + row * codes.row_stride + v * kFloatLanes, multipliers[v],
                      multipliers[v + 1], packed + row * stride + v * kFloatLanes);
    }
  }
}

void PackOneByOne(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                  float* packed, int64_t stride) {
  for (int64_t r = 0; r < shape.rows; ++r) {
    HWY_UNROLL(1)
    for (int64_t c = 0; c < kPackSide; ++c) {
      packed[r * stride + c] = c < shape.cols ? input.At(row + r, col + c) : 0;
    }
  }
}

template <bool kEachColumn>
void ScaleRows(float* packed, int64_t stride, TileShape shape, const float* multipliers,
               int64_t per_row, BlockShape block) {
  const FloatTag d;
  const int down = std::countr_zero(static_cast<uint64_t>(block.rows));
  const int across = std::countr_zero(static_cast<uint64_t>(block.cols));
  for (int64_t row = 0; row < shape.rows; ++row, packed += stride) {
    const RunFactors factors{multipliers + (row >> down) * per_row, across};
    const auto scale = [&](int64_t col) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, packed + col), factors.At<kEachColumn>(col)), d,
                 packed + col);
    };
    if (shape.cols == kPackSide) {
      HWY_UNROLL(4)
      for (int64_t col = 0; col < kPackSide; col += kFloatLanes) scale(col);
      continue;
    }
    // The padding stays zero, even under a NaN.
    for (int64_t col = 0; col < shape.cols; ++col) packed[col] *= factors.each[col >> across];
  }
}

void ScaleSquareImpl(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                     float* packed, int64_t stride) {
  if (input.scales == nullptr || IsMx(input.format)) return;
  const BlockShape block = input.format.BlockIn(input.blocks);
  const Rectangle blocks = BlocksCovering({row, col, shape}, block);
  alignas(kCacheLine) float multipliers[kSquareElements / kNvFp4.block.cols];
  LoadMultipliers({nullptr, 0, 0, input.scales, input.scale_map, input.tensor_scale}, input.format,
                  input.blocks, blocks, multipliers);
  (block.cols == 1 ? ScaleRows<true> : ScaleRows<false>)(packed, stride, shape, multipliers,
                                                         blocks.shape.cols, block);
}

// For kPackSide packed columns of 32-bit words. kFloatLanes divides `rows`.
void TurnWords(InputTile source, int64_t rows, float* packed, int64_t stride, Lookahead& ahead) {
  for (int64_t col = 0; col < kPackSide; col += kFloatLanes) {
    for (int64_t row = 0; row < rows; row += kFloatLanes) {
      hn::Vec<WordTag> words[kFloatLanes];
      HWY_UNROLL(16)
      for (int i = 0; i < kFloatLanes; ++i)
        words[i] = LoadBytes(WordTag(), source.at(row, col + i));
      TransposeWords(WordTag(), words);
      HWY_UNROLL(16)
      for (int i = 0; i < kFloatLanes; ++i) {
        hn::StoreU(hn::BitCast(FloatTag(), words[i]), FloatTag(),
                   packed + (row + i) * stride + col);
      }
    }
    for (int64_t step = col * kPackSteps / kPackSide;
         step < (col + kFloatLanes) * kPackSteps / kPackSide; ++step)
      ahead.Step();
  }
}

// Returns false, having written nothing, unless the square is bfloat16 that needs only moving.
bool PairDirectly(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, float* panel,
                  Lookahead& ahead) {
  constexpr int64_t kSize = sizeof(BFloat16);
  if (input.dtype != DType::kBFloat16 || shape.cols < kPackSide || !HWY_IS_LITTLE_ENDIAN)
    return false;
  const InputTile source{input.Address(row, col), input.row_stride, input.col_stride};
  if (source.row_stride == kSize && shape.rows % (2 * kFloatLanes) == 0) {
    TurnWords({source.data, 2 * kSize, source.col_stride}, shape.rows / 2, panel, kPackSide, ahead);
    return true;
  }
  if (source.col_stride != kSize) return false;
  const HalfTag d;
  for (int64_t k = 0; k < shape.rows; k += 2, panel += kPackSide) {
    if (k % (kPackSide / kPackSteps) == 0) ahead.Step();
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kPackSide; i += kHalfLanes) {
      const Halves even = LoadBytes(d, source.at(k, i));
      const Halves odd = k + 1 < shape.rows ? LoadBytes(d, source.at(k + 1, i)) : hn::Zero(d);
      auto* const to = reinterpret_cast<std::byte*>(panel + i);
      StoreBytes(hn::InterleaveWholeLower(d, even, odd), to);
      StoreBytes(hn::InterleaveWholeUpper(d, even, odd), to + kVectorBytes);
    }
  }
  return true;
}

void PackSquareImpl(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                    float* packed, int64_t stride, Lookahead& ahead) {
  alignas(kCacheLine) std::byte buffer[kSquareElements * sizeof(float)];
  const int64_t size = ElementSize(input.dtype);
  const InputTile source{input.Address(row, col), input.row_stride, input.col_stride};
  if (size == sizeof(float) && source.row_stride == size && shape.cols == kPackSide &&
      shape.rows % kFloatLanes == 0)
    return TurnWords(source, shape.rows, packed, stride, ahead);
  ahead.Step();
  const InputTile elements = input.paired() ? WidenPairs(source, shape, input.pairs, buffer)
                                            : Straighten(source, shape, kPackSide, size, buffer);
  ahead.Step();
  if (size > 1) {
    const auto widen = input.dtype == DType::kFloat32    ? &WidenRows<float>
                       : input.dtype == DType::kBFloat16 ? &WidenRows<BFloat16>
                                                         : &WidenRows<Float16>;
    ahead.Step();
    widen(elements, shape.rows, packed, stride, ahead);
    return ahead.Step();
  }
  SquareScales scales;
  const int largest_scale = GatherScales(input, row, col, shape, scales);
  ahead.Step();
  if (largest_scale > kLargestBoostedScale) {
    PackOneByOne(input, row, col, shape, packed, stride);  // NaN, or 2^120 and more.
  } else {
    const auto decode =
        input.dtype == DType::kFloat8E5M2 ? &DecodeRows<Float8E5M2> : &DecodeRows<Float8E4M3>;
    decode(elements, shape.rows, scales, packed, stride, ahead);
    ScaleSquareImpl(input, row, col, shape, packed, stride);
  }
  ahead.Step();
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(PackSquareImpl);
HWY_EXPORT(ScaleSquareImpl);
HWY_EXPORT(PairDirectly);

void PackPairedSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                      float* panel, Lookahead& ahead) {
  if (HWY_DYNAMIC_DISPATCH(PairDirectly)(input, row, col, shape, panel, ahead)) return;
  PackSquare(input, row, col, shape, panel, kPanelCols, ahead);
  PairRight(panel, shape.rows);
}

void ScaleSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, float* packed,
                 int64_t stride) {
  HWY_DYNAMIC_DISPATCH(ScaleSquareImpl)(input, row, col, shape, packed, stride);
}

void PackSquare(const MatmulInput& input, int64_t row, int64_t col, TileShape shape, float* packed,
                int64_t stride, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(PackSquareImpl)(input, row, col, shape, packed, stride, ahead);
}

}  // namespace stridewise::cpu
#endif
