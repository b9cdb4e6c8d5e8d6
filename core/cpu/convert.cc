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

// Converts elements [first, count). The compiler makes vectors of this for types that C++ has.
template <typename To, typename From>
HWY_INLINE void ConvertEach(std::byte* HWY_RESTRICT dst, const std::byte* HWY_RESTRICT src,
                            int64_t first, int64_t count) {
  for (int64_t i = first; i < count; ++i) {
    StoreUnaligned(dst + i * sizeof(To),
                   ConvertElement<To>(LoadElement<From>(src + i * sizeof(From))));
  }
}

// One of the types is float, and the other a small float.
template <typename To, typename From>
void ConvertFloats(std::byte* dst, const std::byte* src, int64_t count) {
  if constexpr (!std::is_same_v<To, Float8E8M0> && !std::is_same_v<From, Float8E8M0>) {
    const Prefetcher prefetcher(count * sizeof(From));
    const auto convert = [&](int64_t i) HWY_ATTR {
      prefetcher.After(src + i * sizeof(From));
      StoreFloats<To>(LoadFloats<From>(src + i * sizeof(From)), dst + i * sizeof(To));
    };
    if (count >= kFloatLanes) {
      for (int64_t i = 0; i + kFloatLanes < count; i += kFloatLanes) convert(i);
      return convert(count - kFloatLanes);
    }
  }
  ConvertEach<To, From>(dst, src, 0, count);
}

// Compilers make no vectors of the branches of ConvertElement. Before AVX-512 no instruction gives
// 64 bits, so what does not fit 32 goes one at a time.
template <typename To>
void ConvertToInteger(std::byte* dst, const std::byte* src, int64_t count) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    const Floats values = LoadFloats<float>(src + i * sizeof(float));
    std::byte* const to = dst + i * sizeof(To);
    if constexpr (sizeof(To) == sizeof(float)) {
      StoreBytes(hn::ConvertTo(WordTag(), hn::IfThenZeroElse(hn::IsNaN(values), values)), to);
    } else if (hn::AllTrue(FloatTag(), hn::Lt(hn::Abs(values), hn::Set(FloatTag(), 0x1p31F)))) {
      const auto words = hn::ConvertInRangeTo(WordTag(), values);
      StoreBytes(hn::PromoteLowerTo(hn::ScalableTag<To>(), words), to);
      StoreBytes(hn::PromoteUpperTo(hn::ScalableTag<To>(), words), to + kVectorBytes);
    } else {
      ConvertEach<To, float>(dst, src, i, i + kFloatLanes);
    }
  }
  ConvertEach<To, float>(dst, src, i, count);
}

// The casts that ML code makes most often are worth a copy for each target.
void ConvertBuiltins(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                     int64_t count) {
  using enum DType;
  const auto is = [&](DType to, DType from) { return dst_dtype == to && src_dtype == from; };
  if (is(kInt32, kFloat32)) return ConvertToInteger<int32_t>(dst, src, count);
  if (is(kInt64, kFloat32)) return ConvertToInteger<int64_t>(dst, src, count);
  if (is(kFloat32, kFloat64)) return ConvertEach<float, double>(dst, src, 0, count);
  if (is(kFloat64, kFloat32)) return ConvertEach<double, float>(dst, src, 0, count);
  if (is(kFloat32, kInt32)) return ConvertEach<float, int32_t>(dst, src, 0, count);
  if (is(kFloat32, kUInt8)) return ConvertEach<float, uint8_t>(dst, src, 0, count);
  if (is(kFloat32, kInt8)) return ConvertEach<float, int8_t>(dst, src, 0, count);
  if (is(kInt32, kInt64)) return ConvertEach<int32_t, int64_t>(dst, src, 0, count);
  if (is(kInt64, kInt32)) return ConvertEach<int64_t, int32_t>(dst, src, 0, count);
  ConvertBuiltinRun(dst, dst_dtype, src, src_dtype, count);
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

HWY_EXPORT(ConvertBuiltins);
HWY_EXPORT(ConvertSmallFloats);

bool IsSmallFloat(DType dtype) { return IsFloating(dtype) && ElementSize(dtype) < 4; }

}  // namespace

void ConvertRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                int64_t count) {
  if (IsStorageOnly(dst_dtype) || IsStorageOnly(src_dtype)) {
    return ConvertStorageOnlyRun(dst, dst_dtype, src, src_dtype, count);
  }
  if (!IsSmallFloat(dst_dtype) && !IsSmallFloat(src_dtype)) {
    return HWY_DYNAMIC_DISPATCH(ConvertBuiltins)(dst, dst_dtype, src, src_dtype, count);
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
