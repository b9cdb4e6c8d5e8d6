#include "stridewise/core/kernel/reference.h"

#include <cstring>

#include "stridewise/core/numeric/element.h"

namespace stridewise::reference {

void Convert(void* dst, DType dst_dtype, const void* src, DType src_dtype) {
  if (dst_dtype == src_dtype) {
    std::memcpy(dst, src, ElementSize(dst_dtype));
    return;
  }
  VisitDType(src_dtype, [&]<typename From>() {
    VisitDType(dst_dtype, [&]<typename To>() {
      StoreUnaligned(dst, ConvertElement<To>(LoadElement<From>(src)));
    });
  });
}

}  // namespace stridewise::reference
