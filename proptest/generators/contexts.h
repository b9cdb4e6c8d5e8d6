// Draws the context in which Stridewise's operations run.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_CONTEXTS_H_
#define STRIDEWISE_PROPTEST_GENERATORS_CONTEXTS_H_

#include "stridewise/core/ops/context.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// Draws the CPU backend on one of the processor's SIMD targets, tuned so that even small tensors
// may use streaming stores and threads. The target holds for the whole process until the next call.
// Once in 32 times it draws the CUDA kernels on the host executor instead, if there is a toolkit:
// see devices.h and mirror.h.
const Context& DrawContext(Source& source);

// Whether DrawContext drew the CUDA kernels. Their products have a bound of their own.
bool RunsCuda(const Context& context);

// The plain kernels that the vector ones must agree with.
const Context& ReferenceContext();

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_CONTEXTS_H_
