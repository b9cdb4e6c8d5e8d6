// Converts packed runs of elements to another type.

#ifndef STRIDEWISE_CORE_CPU_CONVERT_H_
#define STRIDEWISE_CORE_CPU_CONVERT_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"

namespace stridewise::cpu {

// ConvertElement for `count` elements. The types differ, neither holds pairs, and the runs do not
// overlap.
void ConvertRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                int64_t count);

// The part of ConvertRun that the compiler vectorises by itself: both types are built into C++.
void ConvertBuiltinRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                       int64_t count);

// The part in which at least one type is storage-only.
void ConvertStorageOnlyRun(std::byte* dst, DType dst_dtype, const std::byte* src, DType src_dtype,
                           int64_t count);

// ConvertRun to `middle` and then from it, through a buffer in the cache.
void ConvertRunThrough(DType middle, std::byte* dst, DType dst_dtype, const std::byte* src,
                       DType src_dtype, int64_t count);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_CPU_CONVERT_H_
