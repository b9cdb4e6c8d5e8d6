// One step of the sums of a matrix product.

#if defined(STRIDEWISE_CORE_MATMUL_KERNELS_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MATMUL_KERNELS_DOT_INL_H_
#undef STRIDEWISE_CORE_MATMUL_KERNELS_DOT_INL_H_
#else
#define STRIDEWISE_CORE_MATMUL_KERNELS_DOT_INL_H_
#endif

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// With kPaired, each lane of `a` and `b` holds two bfloat16.
template <bool kPaired>
HWY_INLINE Floats AddProduct(Floats a, Floats b, Floats sum) {
  if constexpr (kPaired) {
    using PairTag = hn::Repartition<hwy::bfloat16_t, FloatTag>;
    Floats rest = hn::Zero(FloatTag());  // Only an emulation uses it.
    sum = hn::ReorderWidenMulAccumulate(FloatTag(), hn::BitCast(PairTag(), a),
                                        hn::BitCast(PairTag(), b), sum, rest);
    return hn::RearrangeToOddPlusEven(sum, rest);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_DOT_INL_H_
