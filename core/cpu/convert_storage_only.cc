// The conversions of the storage-only types, to and from their hubs. These are plain loops, which
// the compiler vectorises for each SIMD target.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/numeric/storage_only.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

struct Run {
  std::byte* dst;
  const std::byte* src;
  int64_t count;
};

template <typename From, typename Convert>
HWY_NOINLINE void Each(std::byte* __restrict dst, const std::byte* __restrict src, int64_t count,
                       Convert convert) {
  for (int64_t i = 0; i < count; ++i) {
    const auto value = convert(LoadUnaligned<From>(src + i * sizeof(From)));
    StoreUnaligned(dst + i * sizeof(value), value);
  }
}

// Converts floats through int32, for which every target has a vector instruction. Returns false,
// and leaves the results wrong, if one does not fit that.
template <typename Unsigned, typename Float>
HWY_NOINLINE bool TruncateSmall(std::byte* __restrict dst, const std::byte* __restrict src,
                                int64_t count) {
  uint32_t too_large = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto value = LoadUnaligned<Float>(src + i * sizeof(Float));
    const bool fits = std::abs(value) < Float{0x1p31};
    too_large |= !fits;
    StoreUnaligned(dst + i * sizeof(Unsigned),
                   static_cast<Unsigned>(static_cast<int32_t>(fits ? value : 0)));
  }
  return too_large == 0;
}

template <typename Unsigned, typename Hub>
void ConvertUnsigned(Run run, bool to_hub) {
  if constexpr (std::is_floating_point_v<Hub>) {
    if (!to_hub && TruncateSmall<Unsigned, Hub>(run.dst, run.src, run.count)) return;
  }
  if (to_hub) {
    Each<Unsigned>(run.dst, run.src, run.count,
                   [](Unsigned value) HWY_ATTR { return static_cast<Hub>(value); });
  } else {
    Each<Hub>(run.dst, run.src, run.count,
              [](Hub value) HWY_ATTR { return internal::ToUnsigned<Unsigned>(value); });
  }
}

template <typename Hub>
void ConvertUnsigned(Run run, DType dtype, bool to_hub) {
  if (dtype == DType::kUInt16) return ConvertUnsigned<uint16_t, Hub>(run, to_hub);
  if (dtype == DType::kUInt32) return ConvertUnsigned<uint32_t, Hub>(run, to_hub);
  ConvertUnsigned<uint64_t, Hub>(run, to_hub);
}

// Converts between the storage-only `dtype` and `hub`, which for uint16 may also be int32.
void ConvertWithHub(std::byte* dst, const std::byte* src, int64_t count, DType dtype, DType hub,
                    bool to_hub) {
  if (internal::IsWideUnsigned(dtype)) {
    if (hub == DType::kInt32) return ConvertUnsigned<uint16_t, int32_t>({dst, src, count}, to_hub);
    if (hub == DType::kInt64) return ConvertUnsigned<int64_t>({dst, src, count}, dtype, to_hub);
    if (hub == DType::kFloat32) return ConvertUnsigned<float>({dst, src, count}, dtype, to_hub);
    return ConvertUnsigned<double>({dst, src, count}, dtype, to_hub);
  }
  const internal::Float8Format format = internal::Float8FormatOf(dtype);
  if (to_hub) {
    Each<uint8_t>(dst, src, count, [format](uint8_t bits) HWY_ATTR { return format.Decode(bits); });
  } else {
    Each<float>(dst, src, count, [format](float value) HWY_ATTR { return format.Encode(value); });
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(ConvertWithHub);

DType SignedLike(DType dtype) {
  if (dtype == DType::kUInt16) return DType::kInt16;
  if (dtype == DType::kUInt32) return DType::kInt32;
  return dtype == DType::kUInt64 ? DType::kInt64 : dtype;
}

}  // namespace

void ConvertStorageOnlyRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                           int64_t count) {
  DType hub = internal::HubOf(dst_dtype, src_dtype);
  if (hub == DType::kInt64) {
    // Integers wrap, so a sign matters only to a source that is widened.
    dst_dtype = SignedLike(dst_dtype);
    if (ElementSize(dst_dtype) <= ElementSize(src_dtype)) src_dtype = SignedLike(src_dtype);
    if (dst_dtype == src_dtype) {
      std::memcpy(dst, src, count * ElementSize(dst_dtype));
      return;
    }
    if (!IsStorageOnly(src_dtype)) return ConvertBuiltinRun(dst, dst_dtype, src, src_dtype, count);
    hub = dst_dtype;
  }
  if (const bool to_hub = dst_dtype == hub; to_hub || src_dtype == hub) {
    HWY_DYNAMIC_DISPATCH(ConvertWithHub)
    (dst, src, count, to_hub ? src_dtype : dst_dtype, hub, to_hub);
    return;
  }
  ConvertRunThrough(hub, dst, dst_dtype, src, src_dtype, count);
}

}  // namespace stridewise::cpu
#endif
