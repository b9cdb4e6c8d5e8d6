// The loops of MX quantization, along rows and down columns. encode-inl.h has the arithmetic.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/runs.h"
#include "stridewise/core/numeric/element.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/mx/kernels/encode-inl.h"
#include "stridewise/core/mx/kernels/maxima-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

// A group has one block for each lane, so its scales fill one vector.
constexpr int64_t kGroupElements = kHalfLanes * kMxBlockSize;
static_assert(kHalfLanes <= kMxBlocksPerGroup);

// Returns the values as bfloat16: in place if that is their type, or else converted to fill
// `buffer`.
template <typename Value, size_t kBytes>
HWY_INLINE const std::byte* AsBf16(const std::byte* values, std::byte (&buffer)[kBytes]) {
  if constexpr (std::is_same_v<Value, BFloat16>) return values;
  for (size_t i = 0; i < kBytes / kBf16Bytes; i += kHalfLanes) {
    StoreBytes(LoadRoundedToOdd<Value>(values + i * sizeof(Value)), buffer + i * kBf16Bytes);
  }
  return buffer;
}

// Quantizes the `shape` elements from (0, col) on, which make one block: a row or a column.
template <typename Value, typename Element>
HWY_NOINLINE void QuantizeRareBlock(OutputTile codes, std::byte* scale, InputTile values,
                                    int64_t col, TileShape shape, MxOptions options) {
  const int64_t count = shape.rows * shape.cols;
  const int64_t down = shape.cols == 1 ? 1 : 0;
  const int64_t right = 1 - down;
  float floats[kMxBlockSize] = {};
  for (int64_t i = 0; i < count; ++i) {
    floats[i] = ConvertElement<float>(LoadElement<Value>(values.at(i * down, col + i * right)));
  }
  Element block[kMxBlockSize];
  StoreUnaligned(scale, QuantizeMxBlock(floats, options, block));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = col + i * right;
    std::byte& to = *codes.at(i * down, at / MxEncoder<Element>::kPerByte);
    const std::byte code{block[i].bits};
    if constexpr (MxEncoder<Element>::kPerByte == 1) {
      to = code;
    } else {
      to = at % 2 == 0 ? (to & std::byte{0xF0}) | code : (to & std::byte{0x0F}) | code << 4;
    }
  }
}

// Each block's entry of MxEncoder::Floors, stored twice because loading a 32-bit lane broadcasts
// for free and a 16-bit one does not.
struct BlockFloors {
  HWY_INLINE Halves operator()(int64_t i) const {
    return hn::BitCast(HalfTag(), Word(LoadUnaligned<uint32_t>(floors + i / kMxBlockSize * 2)));
  }
  const int16_t* floors;
};

struct ColumnFloors {
  HWY_INLINE Halves operator()(int64_t i) const { return hn::Load(HalfTag(), floors + i); }
  const int16_t* floors;
};

template <typename Value, typename Element>
void QuantizeGroups(std::byte* codes, std::byte* scales, const std::byte* values, int64_t groups,
                    MxOptions options, bool stream) {
  using F = MxEncoder<Element>;
  constexpr int64_t kSize = sizeof(Value);
  const HalfTag d;
  const Halves carry = F::Carry(options.rounding);
  alignas(64) std::byte narrowed[kGroupElements * kBf16Bytes];
  alignas(64) int16_t floors[2 * kHalfLanes];
  const Prefetcher prefetcher(groups * kGroupElements * kSize);

  for (; groups > 0; --groups) {
    const std::byte* bf16 = AsBf16<Value>(values, narrowed);
    const Halves maxima = BlockMaxima<kMxBlockSize, kHalfLanes>(d, bf16);
    const Halves scale = F::Scales(maxima, carry);
    StoreBytes(hn::DemoteTo(hn::Rebind<uint8_t, HalfTag>(), scale), scales);
    const Halves floor = F::Floors(scale);
    hn::StoreInterleaved2(floor, floor, d, floors);

    for (int64_t first = 0; first < kGroupElements; first += F::kStep) {
      // This loop reads only cached values, so prefetch later ones meanwhile.
      for (int64_t byte = 0; byte < F::kStep * kSize; byte += 4 * kCacheLine) {
        prefetcher.AfterFour(values + first * kSize + byte);
      }
      F::Encode(codes + first / F::kPerByte, bf16 + first * kBf16Bytes,
                BlockFloors{floors + first / kMxBlockSize * 2}, stream);
    }

    for (uint64_t bits = F::Rare(maxima, scale); bits != 0; bits &= bits - 1) {
      const auto block = static_cast<int64_t>(hwy::Num0BitsBelowLS1Bit_Nonzero64(bits));
      QuantizeRareBlock<Value, Element>({codes, 0, 1}, scales + block, {values, 0, kSize},
                                        block * kMxBlockSize, {1, kMxBlockSize}, options);
    }
    values += kGroupElements * kSize;
    codes += kGroupElements / F::kPerByte;
    scales += kHalfLanes;
  }
}

void QuantizeMxRunImpl(std::byte* codes, std::byte* scales, const std::byte* values,
                       DType value_dtype, int64_t blocks, MxOptions options, Stores stores) {
  const auto quantize = VisitMxValueType(value_dtype, [&]<typename Value>() {
    return VisitMxElement(options.element,
                          []<typename Element>() { return &QuantizeGroups<Value, Element>; });
  });
  quantize(codes, scales, values, blocks / kHalfLanes, options, MayStream(stores, codes));

  const int64_t rest = blocks % kHalfLanes;
  if (rest == 0) return;
  const int64_t done = blocks - rest;
  const int64_t block_bytes = kMxBlockSize * ElementSize(value_dtype);
  alignas(64) std::byte padded[kGroupElements * sizeof(float)];
  alignas(64) std::byte padded_codes[kGroupElements];
  std::byte padded_scales[kHalfLanes];
  std::memcpy(padded, values + done * block_bytes, rest * block_bytes);
  std::memset(padded + rest * block_bytes, 0, (kHalfLanes - rest) * block_bytes);
  quantize(padded_codes, padded_scales, padded, 1, options, false);
  const int64_t code_bytes = kMxBlockSize / MxElementsPerByte(options.element);
  std::memcpy(codes + done * code_bytes, padded_codes, rest * code_bytes);
  std::memcpy(scales + done, padded_scales, rest);
}

// Columns are taken a slab at a time, which is read twice: for its maxima, then from the cache.
constexpr int64_t kSlabRowBytes = 8192;
// How many rows are read side by side. Prefetchers follow no more than about 16 streams.
constexpr int64_t kBandRows = 8;
constexpr int64_t kStepCols = MxEncoder<Float8E4M3>::kStep;

// Each lane is a column, so no shuffle is needed. `shape.cols` is a multiple of kStepCols.
template <typename Value, typename Element>
void QuantizeSlabs(OutputTile codes, std::byte* scales, InputTile values, TileShape shape,
                   MxOptions options, bool stream) {
  using F = MxEncoder<Element>;
  constexpr int64_t kSize = sizeof(Value);
  const HalfTag d;
  const Halves carry = F::Carry(options.rounding);
  constexpr int64_t kSlabCols = kSlabRowBytes / kSize;
  alignas(64) std::byte narrowed[F::kStep * kBf16Bytes];
  alignas(64) int16_t maxima[kSlabCols];
  alignas(64) int16_t floors[kSlabCols];

  for (int64_t col = 0; col < shape.cols; col += kSlabCols) {
    const int64_t cols = std::min(kSlabCols, shape.cols - col);
    std::fill_n(maxima, cols, 0);
    for (int64_t band = 0; band < shape.rows; band += kBandRows) {
      for (int64_t i = 0; i < cols; i += kHalfLanes) {
        Halves largest = hn::Load(d, maxima + i);
        HWY_UNROLL(8)
        for (int64_t r = band; r < band + kBandRows; ++r) {
          const std::byte* row = values.data + std::min(r, shape.rows - 1) * values.row_stride;
          largest = hn::Max(largest, Magnitude(LoadRoundedToOdd<Value>(row + (col + i) * kSize)));
        }
        hn::Store(largest, d, maxima + i);
      }
    }

    uint64_t rare[kSlabCols / kHalfLanes];
    for (int64_t i = 0; i < cols; i += kHalfLanes) {
      const Halves scale = F::Scales(hn::Load(d, maxima + i), carry);
      StoreBytes(hn::DemoteTo(hn::Rebind<uint8_t, HalfTag>(), scale), scales + col + i);
      hn::Store(F::Floors(scale), d, floors + i);
      rare[i / kHalfLanes] = F::Rare(hn::Load(d, maxima + i), scale);
    }

    // The next slab lies to the right, or else probably starts the strip below.
    const int64_t ahead =
        col + cols < shape.cols ? (col + cols) * kSize : shape.rows * values.row_stride;
    for (int64_t row = 0; row < shape.rows; ++row) {
      const std::byte* from = values.data + row * values.row_stride;
      std::byte* to = codes.data + row * codes.row_stride + col / F::kPerByte;
      for (int64_t i = 0; i < cols; i += F::kStep) {
        for (int64_t byte = 0; byte < F::kStep * kSize; byte += kCacheLine) {
          PrefetchBeyond(from, ahead + i * kSize + byte);
        }
        F::Encode(to + i / F::kPerByte, AsBf16<Value>(from + (col + i) * kSize, narrowed),
                  ColumnFloors{floors + i}, stream);
      }
    }

    for (int64_t i = 0; i < cols; i += kHalfLanes) {
      for (uint64_t bits = rare[i / kHalfLanes]; bits != 0; bits &= bits - 1) {
        const int64_t at = col + i + static_cast<int64_t>(hwy::Num0BitsBelowLS1Bit_Nonzero64(bits));
        QuantizeRareBlock<Value, Element>(codes, scales + at, values, at, {shape.rows, 1}, options);
      }
    }
  }
}

void QuantizeMxColumnsImpl(OutputTile codes, std::byte* scales, InputTile values, DType value_dtype,
                           TileShape shape, MxOptions options, Stores stores) {
  const auto quantize = VisitMxValueType(value_dtype, [&]<typename Value>() {
    return VisitMxElement(options.element,
                          []<typename Element>() { return &QuantizeSlabs<Value, Element>; });
  });
  const int64_t per_byte = MxElementsPerByte(options.element);
  const int64_t rest = shape.cols % kStepCols;
  const int64_t done = shape.cols - rest;
  // Non-temporal stores help only for whole cache lines.
  const bool stream = stores == Stores::kStreaming && BytesToLine(codes.data) == 0 &&
                      codes.row_stride % kCacheLine == 0;
  quantize(codes, scales, values, {shape.rows, done}, options, stream);

  if (rest == 0) return;
  const int64_t size = ElementSize(value_dtype);
  alignas(64) std::byte padded[kMxBlockSize][kStepCols * sizeof(float)] = {};
  alignas(64) std::byte padded_codes[kMxBlockSize][kStepCols];
  std::byte padded_scales[kStepCols];
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::memcpy(padded[row], values.at(row, done), rest * size);
  }
  quantize({reinterpret_cast<std::byte*>(padded_codes), kStepCols, 1}, padded_scales,
           {reinterpret_cast<std::byte*>(padded), sizeof(padded[0]), size}, {shape.rows, kStepCols},
           options, false);
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::memcpy(codes.at(row, done / per_byte), padded_codes[row], rest / per_byte);
  }
  std::memcpy(scales + done, padded_scales, rest);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(QuantizeMxRunImpl);
HWY_EXPORT(QuantizeMxColumnsImpl);

void QuantizeMxRun(std::byte* codes, std::byte* scales, const std::byte* values, DType value_dtype,
                   int64_t blocks, MxOptions options, Stores stores) {
  const auto run = HWY_DYNAMIC_DISPATCH(QuantizeMxRunImpl);
  run(codes, scales, values, value_dtype, blocks, options, stores);
}

void QuantizeMxColumns(OutputTile codes, std::byte* scales, InputTile values, DType value_dtype,
                       TileShape shape, MxOptions options, Stores stores) {
  const auto run = HWY_DYNAMIC_DISPATCH(QuantizeMxColumnsImpl);
  run(codes, scales, values, value_dtype, shape, options, stores);
}

}  // namespace stridewise::cpu
#endif
