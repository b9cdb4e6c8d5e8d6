// Runs a device's kernels on host tensors, so that a property need not know of devices.
//
// For each kernel, the span of every operand is copied to a device buffer that ends where the span
// does and has the same alignment, and what was written is copied back. Changing an input is an
// error. The kernels that CUDA lacks run on the CPU: the quantizer of embedding tables, and the
// gradient of attention.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_MIRROR_H_
#define STRIDEWISE_PROPTEST_GENERATORS_MIRROR_H_

#include "stridewise/core/ops/context.h"

namespace stridewise::proptest {

Context Mirrored(const Context& device);
bool IsMirrored(const Context& context);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_MIRROR_H_
