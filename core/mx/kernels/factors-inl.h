// One float for each block of a row, read a vector of elements at a time.

#if defined(STRIDEWISE_CORE_MX_KERNELS_FACTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MX_KERNELS_FACTORS_INL_H_
#undef STRIDEWISE_CORE_MX_KERNELS_FACTORS_INL_H_
#else
#define STRIDEWISE_CORE_MX_KERNELS_FACTORS_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

struct RunFactors {
  // For the elements from `col` on. They must start a block, or all lie within one.
  HWY_INLINE RunFactors From(int64_t col) const { return {each + (col >> shift), shift}; }

  // For the vector at element `i`. kEachColumn says that the shift is 0; any other block holds
  // whole vectors.
  template <bool kEachColumn>
  HWY_INLINE Floats At(int64_t i) const {
    return kEachColumn ? hn::LoadU(FloatTag(), each + i) : hn::Set(FloatTag(), each[i >> shift]);
  }

  const float* each;
  int shift;  // The logarithm of a block's length.
};

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MX_KERNELS_FACTORS_INL_H_
