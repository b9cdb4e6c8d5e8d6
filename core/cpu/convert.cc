#include "stridewise/core/cpu/convert.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/numeric/element.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

// One of the types is float.
template <typename To, typename From>
void ConvertFloats(std::byte* dst, const std::byte* src, int64_t count) {
  int64_t i = 0;
  if constexpr (!std::is_same_v<To, Float8E8M0> && !std::is_same_v<From, Float8E8M0>) {
    const Prefetcher prefetcher(count * sizeof(From));
    for (; i + kFloatLanes <= count; i += kFloatLanes) {
      prefetcher.After(src + i * sizeof(From));
      StoreFloats<To>(LoadFloats<From>(src + i * sizeof(From)), dst + i * sizeof(To));
    }
  }
  for (; i < count; ++i) {
    StoreUnaligned(dst + i * sizeof(To),
                   ConvertElement<To>(LoadElement<From>(src + i * sizeof(From))));
  }
}

// Compilers do not make vectors of the branches of ConvertElement.
void ConvertToInt32(std::byte* dst, const std::byte* src, int64_t count) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    const Floats values = LoadFloats<float>(src + i * sizeof(float));
    StoreBytes(hn::ConvertTo(WordTag(), hn::IfThenZeroElse(hn::IsNaN(values), values)),
               dst + i * sizeof(int32_t));
  }
  ConvertBuiltinRun(dst + i * sizeof(int32_t), DType::kInt32, src + i * sizeof(float),
                    DType::kFloat32, count - i);
}

// Converts between float and the small float `dtype`.
void ConvertSmallFloats(std::byte* dst, const std::byte* src, int64_t count, DType dtype,
                        bool to_float) {
  using Function = void (*)(std::byte*, const std::byte*, int64_t);
  VisitDType(dtype, [&]<typename T>() -> Function {
    if constexpr (std::is_class_v<T>) {
      return to_float ? &ConvertFloats<float, T> : &ConvertFloats<T, float>;
    } else {
      return nullptr;
    }
  })(dst, src, count);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(ConvertToInt32);
HWY_EXPORT(ConvertSmallFloats);

bool IsSmallFloat(DType dtype) { return IsFloating(dtype) && ElementSize(dtype) < 4; }

}  // namespace

void ConvertRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                int64_t count) {
  if (IsStorageOnly(dst_dtype) || IsStorageOnly(src_dtype)) {
    return ConvertStorageOnlyRun(dst, dst_dtype, src, src_dtype, count);
  }
  if (dst_dtype == DType::kInt32 && src_dtype == DType::kFloat32) {
    return HWY_DYNAMIC_DISPATCH(ConvertToInt32)(dst, src, count);
  }
  if (!IsSmallFloat(dst_dtype) && !IsSmallFloat(src_dtype)) {
    return ConvertBuiltinRun(dst, dst_dtype, src, src_dtype, count);
  }
  if (const bool to_float = dst_dtype == DType::kFloat32;
      to_float || src_dtype == DType::kFloat32) {
    HWY_DYNAMIC_DISPATCH(ConvertSmallFloats)
    (dst, src, count, to_float ? src_dtype : dst_dtype, to_float);
    return;
  }
  ConvertRunThrough(DType::kFloat32, dst, dst_dtype, src, src_dtype, count);
}

void ConvertRunThrough(DType middle, std::byte* dst, DType dst_dtype, const std::byte* src,
                       DType src_dtype, int64_t count) {
  constexpr int64_t kChunk = 1024;
  alignas(64) std::byte buffer[kChunk * sizeof(double)];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t chunk = std::min(kChunk, count - done);
    ConvertRun(buffer, middle, src + done * ElementSize(src_dtype), src_dtype, chunk);
    ConvertRun(dst + done * ElementSize(dst_dtype), dst_dtype, buffer, middle, chunk);
  }
}

}  // namespace stridewise::cpu
#endif
