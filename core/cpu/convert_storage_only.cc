// The conversions of the storage-only types, to and from their hubs. These are plain loops, which
// the compiler vectorises for each SIMD target.

#include <cstddef>
#include <cstdint>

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

template <typename Unsigned, typename Hub>
void ConvertUnsigned(Run run, bool to_hub) {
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

// Converts between the storage-only `dtype` and `hub`.
void ConvertWithHub(std::byte* dst, const std::byte* src, int64_t count, DType dtype, DType hub,
                    bool to_hub) {
  if (internal::IsWideUnsigned(dtype)) {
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

HWY_EXPORT(ConvertWithHub);

void ConvertStorageOnlyRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                           int64_t count) {
  const DType hub = internal::HubOf(dst_dtype, src_dtype);
  if (const bool to_hub = dst_dtype == hub; to_hub || src_dtype == hub) {
    HWY_DYNAMIC_DISPATCH(ConvertWithHub)
    (dst, src, count, to_hub ? src_dtype : dst_dtype, hub, to_hub);
    return;
  }
  ConvertRunThrough(hub, dst, dst_dtype, src, src_dtype, count);
}

}  // namespace stridewise::cpu
#endif
