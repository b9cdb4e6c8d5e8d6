// Draws what to quantize to, and values that are worth quantizing.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_BLOCK_FORMATS_H_
#define STRIDEWISE_PROPTEST_GENERATORS_BLOCK_FORMATS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// Valid options for any format, with any of its recipes. MX always comes with 4 bits, and mostly
// with a search, since the rest of it has kernels and properties of its own.
MxOptions DrawBlockOptions(Source& source);

MxScaleLayout DrawScaleLayout(Source& source, const BlockFormat& format);

// The bytes of `count` values. They are rich in ties, and come in runs of different sizes, so that
// blocks get different scales. Some runs are zeros. Unless `tame`, they may lie at either end of
// the type's range, and a few may be NaN or infinite.
std::vector<std::byte> DrawBlockValues(Source& source, DType dtype, int64_t count, bool tame);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_BLOCK_FORMATS_H_
