#include "stridewise/core/matmul/kernels/float16_square.h"

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/matmul/kernels/pack.h"
#include "stridewise/core/matmul/kernels/panel.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/transpose-inl.h"
#include "stridewise/core/mx/kernels/decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

// Writes the two or four rows whose codes share the 16-bit lanes of `codes`.
template <MxElement kElement>
HWY_INLINE void StoreRows(Halves codes, uint16_t* rows) {
  const auto store = [&](Halves float16, int64_t row) HWY_ATTR {
    StoreBytes(float16, reinterpret_cast<std::byte*>(rows + row * kPanelCols));
  };
  const auto store_e5m2 = [&](Halves pairs, int64_t row, int64_t next_row) HWY_ATTR {
    store(hn::ShiftLeft<8>(pairs), row);
    store(hn::And(pairs, Half(0xFF00)), next_row);
  };
  if constexpr (kElement == MxElement::kE5M2) {
    store_e5m2(codes, 0, 1);
  } else if constexpr (kElement == MxElement::kE4M3) {  // Too small by 2^kShrinkage.
    store(hn::And(hn::ShiftRight<1>(hn::ShiftLeft<8>(codes)), Half(0xBF80)), 0);
    store(hn::And(hn::ShiftRight<1>(codes), Half(0xBF80)), 1);
  } else {
    const Halves as_e5m2 = hn::BitCast(
        HalfTag(), hn::Dup128VecFromValues(ByteTag(), 0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44,
                                           0x46, 0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6));
    store_e5m2(hn::TableLookupBytes(as_e5m2, hn::And(codes, Half(0x0F0F))), 0, 2);
    store_e5m2(hn::TableLookupBytes(as_e5m2, hn::And(hn::ShiftRight<4>(codes), Half(0x0F0F))), 1,
               3);
  }
}

// Returns false if an E4M3 code is NaN, which would become a number.
template <MxElement kElement>
bool WidenSquare(const std::byte* codes, int64_t stride, uint16_t* panel, Lookahead& ahead) {
  constexpr int64_t kCols = 2 * kFloatLanes;
  constexpr int64_t kRowsOfLane = 2 * MxElementsPerByte(kElement);
  constexpr int64_t kRows = 8 * kRowsOfLane;
  constexpr int64_t kBytes = kPackSide / MxElementsPerByte(kElement);
  // Columns that are a power of two apart evict each other, so each line is read once, whole.
  alignas(kCacheLine) std::byte square[kPackSide * kBytes];
  HWY_UNROLL(4)
  for (int64_t col = 0; col < kPackSide; ++col)
    std::memcpy(square + col * kBytes, codes + col * stride, kBytes);
  Bytes largest = Byte(0);
  HWY_UNROLL(1)
  for (int64_t col = 0; col < kPackSide; col += kCols) {
    HWY_UNROLL(1)
    for (int64_t row = 0; row < kPackSide; row += kRows) {
      const std::byte* from = square + col * kBytes + row / MxElementsPerByte(kElement);
      Halves lanes[8];
      HWY_UNROLL(8)
      for (int i = 0; i < 8; ++i) lanes[i] = LoadBlocks(HalfTag(), from + i * kBytes, 8 * kBytes);
      TransposeBlocks(HalfTag(), lanes);
      HWY_UNROLL(8)
      for (int i = 0; i < 8; ++i) {
        largest = hn::Max(largest, hn::Or(hn::BitCast(ByteTag(), lanes[i]), Byte(0x80)));
        StoreRows<kElement>(lanes[i], panel + (row + i * kRowsOfLane) * kPanelCols + col);
      }
    }
    for (int64_t step = 0; step < kPackSteps * kCols / kPackSide; ++step) ahead.Step();
  }
  return kElement != MxElement::kE4M3 || hn::AllFalse(ByteTag(), hn::Eq(largest, Byte(0xFF)));
}

bool WidenCodes(const std::byte* codes, int64_t stride, MxElement element, uint16_t* panel,
                Lookahead& ahead) {
  using enum MxElement;
  if constexpr (!kConvertsInHardware<Float16>) {
    return false;
  } else {
    return (element == kE4M3   ? WidenSquare<kE4M3>
            : element == kE5M2 ? WidenSquare<kE5M2>
                               : WidenSquare<kE2M1>)(codes, stride, panel, ahead);
  }
}

// Makes up for the shrinkage of E4M3. Returns whether all stay finite.
bool BoostFactors(float* factors, int64_t count) {
  const FloatTag d;
  auto finite = hn::IsFinite(hn::Zero(d));
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats boosted =
        hn::Mul(hn::Load(d, factors + i), hn::Set(d, 1 << kShrinkage<Float8E4M3>));
    finite = hn::And(finite, hn::IsFinite(boosted));
    hn::Store(boosted, d, factors + i);
  }
  return hn::AllTrue(d, finite);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(WidenCodes);
HWY_EXPORT(BoostFactors);

}  // namespace

bool WidenToFloat16(const std::byte* codes, int64_t stride, MxElement element, uint16_t* panel,
                    Lookahead& ahead) {
  return HWY_DYNAMIC_DISPATCH(WidenCodes)(codes, stride, element, panel, ahead);
}

bool PrepareFloat16Factors(MxElement element, float* factors, int64_t count) {
  return element != MxElement::kE4M3 || HWY_DYNAMIC_DISPATCH(BoostFactors)(factors, count);
}

}  // namespace stridewise::cpu
#endif
