// Compiled once and not for each SIMD target: there are 56 loops. convert.cc has the few that
// matter to ML code.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/numeric/element.h"

namespace stridewise::cpu {
namespace {

template <typename To, typename From>
void ConvertEach(std::byte* __restrict dst, const std::byte* __restrict src, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    StoreUnaligned(dst + i * sizeof(To),
                   ConvertElement<To>(LoadElement<From>(src + i * sizeof(From))));
  }
}

}  // namespace

void ConvertBuiltinRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                       int64_t count) {
  VisitDType(src_dtype, [&]<typename From>() {
    VisitDType(dst_dtype, [&]<typename To>() {
      if constexpr (std::is_arithmetic_v<From> && std::is_arithmetic_v<To> &&
                    !std::is_same_v<From, To>) {
        ConvertEach<To, From>(dst, src, count);
      }
    });
  });
}

}  // namespace stridewise::cpu
