// The codes stay bytes until they are in place: a quad is four consecutive codes of one column, in
// one 32-bit lane. Each then becomes two pairs of bfloat16.

#include "stridewise/core/matmul/kernels/weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>

#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/matmul/kernels/pack.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/transpose-inl.h"
#include "stridewise/core/mx/kernels/decode-inl.h"
#include "stridewise/core/mx/kernels/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

using Quads = hn::Vec<WordTag>;

// A piece is kFloatLanes columns of kVectorBytes rows. `stride` lies between those that are not
// contiguous.
template <bool kColumnMajor>
HWY_INLINE void LoadPiece(const std::byte* codes, int64_t stride, Quads (&quads)[kFloatLanes]) {
  const WordTag d;
  const hn::Rebind<uint8_t, WordTag> row;
  HWY_UNROLL(16)
  for (Quads& quad : quads) {
    if constexpr (kColumnMajor) {
      quad = LoadBytes(d, codes);
    } else {
      quad = hn::PromoteTo(d, LoadBytes(row, codes));
      quad = hn::Or(quad, hn::ShiftLeft<8>(hn::PromoteTo(d, LoadBytes(row, codes += stride))));
      quad = hn::Or(quad, hn::ShiftLeft<16>(hn::PromoteTo(d, LoadBytes(row, codes += stride))));
      quad = hn::Or(quad, hn::ShiftLeft<24>(hn::PromoteTo(d, LoadBytes(row, codes += stride))));
    }
    if (&quad != std::end(quads) - 1) codes += stride;
  }
  if constexpr (kColumnMajor) TransposeWords(d, quads);
}

// Two rows of a panel.
template <bool kPaired>
HWY_INLINE void StorePairs(Halves pairs, float* rows) {
  const FloatTag d;
  const auto both = hn::BitCast(WordTag(), pairs);
  if constexpr (kPaired) {
    hn::StoreU(hn::BitCast(d, both), d, rows);
  } else {
    hn::StoreU(hn::BitCast(d, hn::ShiftLeft<16>(both)), d, rows);
    hn::StoreU(hn::BitCast(d, hn::And(both, Word(0xFFFF0000))), d, rows + kPanelCols);
  }
}

// Four rows of a panel.
template <typename Element, bool kPaired, bool kPlain>
HWY_INLINE void DecodeQuads(Quads quads, Halves exponents, float* rows) {
  using Decoder = MxDecoder<Element>;
  const Bytes middles_swapped = hn::TableLookupBytes(
      hn::BitCast(ByteTag(), quads),
      hn::Dup128VecFromValues(ByteTag(), 0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
  HWY_UNROLL(2)
  for (int pair = 0; pair < 2; ++pair) {
    const Halves placed = Decoder::Alternate(middles_swapped, pair);
    StorePairs<kPaired>(
        kPlain ? Decoder::Plain(placed, exponents) : Decoder::Any(placed, exponents),
        rows + pair * (kPaired ? 1 : 2) * kPanelCols);
  }
}

// `upper` is for the rows of a second block, if the piece has one.
template <typename Element, bool kPaired, bool kColumnMajor>
SW_LARGE_INLINE void DecodePiece(const std::byte* codes, int64_t stride, Halves lower, Halves upper,
                                 float* panel, int64_t next_piece) {
  constexpr int64_t kQuadFloats = (kPaired ? 2 : 4) * kPanelCols;
  Quads quads[kFloatLanes];
  LoadPiece<kColumnMajor>(codes, stride, quads);
  if constexpr (kColumnMajor) {
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kFloatLanes; ++i) PrefetchBeyond<3>(codes, next_piece + i * stride);
  }
  HWY_UNROLL(4)
  for (int64_t first = 0; first < kFloatLanes; first += 4) {
    const Halves exponents = 4 * first < kMxBlockSize ? lower : upper;
    typename MxDecoder<Element>::Screen screen;
    HWY_UNROLL(4)
    for (int64_t i = first; i < first + 4; ++i) {
      screen.Add(hn::BitCast(ByteTag(), quads[i]));
      DecodeQuads<Element, kPaired, true>(quads[i], exponents, panel + i * kQuadFloats);
    }
    if (HWY_LIKELY(screen.AllPlain())) continue;
    const Quads four[] = {quads[first], quads[first + 1], quads[first + 2], quads[first + 3]};
    HWY_UNROLL(1)
    for (int64_t i = 0; i < 4; ++i) {
      DecodeQuads<Element, kPaired, false>(four[i], exponents, panel + (first + i) * kQuadFloats);
    }
  }
}

template <typename Element, bool kPaired, bool kColumnMajor>
bool DecodeSquare(InputTile codes, const std::byte* scales, float* panel, Lookahead& ahead) {
  if (!MxDecoder<Element>::StaysNormal(scales, 2 * kPanelCols)) return false;
  constexpr int64_t kPieces = kPackSide / kFloatLanes * (kPackSide / kVectorBytes);
  const int64_t stride = kColumnMajor ? codes.col_stride : codes.row_stride;
  int64_t pieces = 0;
  int64_t steps = 0;
  for (int64_t col = 0; col < kPackSide; col += kFloatLanes) {
    const auto exponents = [&](int64_t row) HWY_ATTR {
      const std::byte* from = scales + row / kMxBlockSize * kPanelCols + col;
      const auto scale = hn::PromoteTo(WordTag(), LoadBytes(hn::Rebind<uint8_t, WordTag>(), from));
      const auto twice = hn::BitCast(HalfTag(), hn::Or(scale, hn::ShiftLeft<16>(scale)));
      return MxDecoder<Element>::Exponents(twice);
    };
    // The columns to the right, or else the start of the square below.
    const int64_t next_piece =
        col + kFloatLanes < kPackSide ? kFloatLanes * stride : kPackSide - col * stride;
    HWY_UNROLL(1)
    for (int64_t row = 0; row < kPackSide; row += kVectorBytes) {
      DecodePiece<Element, kPaired, kColumnMajor>(
          codes.at(row, col), stride, exponents(row), exponents(kMxBlockSize),
          panel + (kPaired ? row / 2 : row) * kPanelCols + col, next_piece - row);
      for (++pieces; steps * kPieces < pieces * kPackSteps; ++steps) ahead.Step();
    }
  }
  return true;
}

template <typename Element>
auto ChooseDecodeSquare(bool paired, bool column_major) {
  if (paired) {
    return column_major ? &DecodeSquare<Element, true, true> : &DecodeSquare<Element, true, false>;
  }
  return column_major ? &DecodeSquare<Element, false, true> : &DecodeSquare<Element, false, false>;
}

// `scales` has a row for each of the two blocks. Returns false, having written nothing, if one of
// them is extreme.
bool PackWeights(InputTile codes, MxElement element, const std::byte* scales, float* panel,
                 bool paired, Lookahead& ahead) {
  alignas(kCacheLine) std::byte widened[kPackSide * kPackSide];
  auto choose = &ChooseDecodeSquare<Float8E4M3>;
  switch (element) {
    case MxElement::kE4M3:
      break;
    case MxElement::kE5M2:
      choose = &ChooseDecodeSquare<Float8E5M2>;
      break;
    case MxElement::kE2M1:  // Widened to E4M3.
      for (int64_t col = 0; col < kPackSide; ++col) {
        WidenE2M1(widened + col * kPackSide, codes.at(0, col));
        WidenE2M1(widened + col * kPackSide + kMxBlockSize, codes.at(kMxBlockSize / 2, col));
      }
      codes = {widened, 1, kPackSide};
      break;
  }
  return choose(paired, codes.row_stride == 1)(codes, scales, panel, ahead);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(PackWeights);

bool HasShortPath(const MatmulInput& input) {
  const bool contiguous = input.paired()
                              ? input.pairs == MxDirection::kColumnwise && input.row_stride == 1
                              : input.row_stride == 1 || input.col_stride == 1;
  return HWY_IS_LITTLE_ENDIAN && ElementSize(input.dtype) == 1 && contiguous &&
         (!HasMxScales(input) || input.blocks == MxDirection::kColumnwise);
}

}  // namespace

RightStrip::RightStrip(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                       bool paired)
    : input_(input),
      row_(row),
      col_(col),
      shape_(shape),
      paired_(paired),
      has_short_path_(shape.cols == kPackSide && HasShortPath(input)) {}

float* RightStrip::PackNext(float* panel, Lookahead& ahead) {
  const int64_t row = row_ + done_;
  const int64_t rows = std::min(kPackSide, shape_.rows - done_);
  const TileShape shape{rows, shape_.cols};
  bool packed = false;
  if (has_short_path_ && rows == kPackSide) {
    const int64_t block = done_ / kMxBlockSize % kGatheredBlocks;
    if (block == 0) GatherScales();
    const bool scales_later = input_.scales != nullptr && !HasMxScales(input_);
    packed = HWY_DYNAMIC_DISPATCH(PackWeights)(
        {input_.Address(row, col_), input_.row_stride, input_.col_stride}, ElementOf(input_),
        scales_ + block * kPanelCols, panel, paired_ && !scales_later, ahead);
    if (packed && scales_later) {
      ScaleSquare(input_, row, col_, shape, panel, kPanelCols);
      if (paired_) PairRight(panel, rows);
    }
  }
  if (!packed && paired_) PackPairedSquare(input_, row, col_, shape, panel, ahead);
  if (!packed && !paired_) PackSquare(input_, row, col_, shape, panel, kPanelCols, ahead);
  done_ += rows;
  return panel + (paired_ ? kPackSide / 2 : kPackSide) * kPanelCols;
}

void RightStrip::GatherScales() {
  const int64_t blocks = std::min(kGatheredBlocks, (shape_.rows - done_) / kMxBlockSize);
  if (!HasMxScales(input_)) {
    std::memset(scales_, 127, blocks * kPanelCols);  // A scale of one.
    return;
  }
  // Even swizzled, 32 aligned lines are evenly spaced, and so are two aligned blocks.
  const MxScaleMap& map = input_.scale_map;
  const TileShape even = map.swizzled() ? TileShape{2, 32} : TileShape{blocks, kPanelCols};
  for (int64_t block = 0; block + even.rows <= blocks; block += even.rows) {
    for (int64_t col = 0; col < kPanelCols; col += even.cols) {
      const int64_t offset = map.Offset(col_ + col, (row_ + done_) / kMxBlockSize + block);
      MoveTile({scales_ + block * kPanelCols + col, kPanelCols, 1},
               {input_.scales + offset, map.BlockOffset(1), map.LineOffset(1)}, even, 1,
               Stores::kCached);
    }
  }
}

}  // namespace stridewise::cpu
#endif
