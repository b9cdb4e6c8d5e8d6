// Unpacking MXFP4 elements.

#if defined(STRIDEWISE_CORE_MX_KERNELS_E2M1_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MX_KERNELS_E2M1_INL_H_
#undef STRIDEWISE_CORE_MX_KERNELS_E2M1_INL_H_
#else
#define STRIDEWISE_CORE_MX_KERNELS_E2M1_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/numeric/mx_block.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// Every E2M1 value is an E4M3 one, so 16 bytes of pairs become 32 codes of that format.
HWY_INLINE void WidenE2M1(std::byte* codes, const std::byte* pairs) {
  const hn::CappedTag<uint16_t, kMxBlockSize / 2> d;
  const hn::Repartition<uint8_t, decltype(d)> bytes;
  const auto table = hn::Dup128VecFromValues(bytes, 0x00, 0x30, 0x38, 0x3C, 0x40, 0x44, 0x48, 0x4C,
                                             0x80, 0xB0, 0xB8, 0xBC, 0xC0, 0xC4, 0xC8, 0xCC);
  for (int64_t i = 0; i < kMxBlockSize / 2; i += hn::MaxLanes(d)) {
    const auto pair = hn::PromoteTo(d, LoadBytes(hn::Rebind<uint8_t, decltype(d)>(), pairs + i));
    const auto nibbles = hn::And(hn::Or(pair, hn::ShiftLeft<4>(pair)), hn::Set(d, 0x0F0F));
    StoreBytes(hn::TableLookupBytes(table, hn::BitCast(bytes, nibbles)), codes + 2 * i);
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MX_KERNELS_E2M1_INL_H_
