// The reference kernels of copies and arithmetic, which define the results.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_REFERENCE_H_
#define STRIDEWISE_CORE_OPS_KERNELS_REFERENCE_H_

#include "stridewise/core/ops/kernels/args.h"

namespace stridewise::reference {

void Copy(const CopyArgs& args);
void Binary(const BinaryArgs& args);
void Sum(const SumArgs& args);

}  // namespace stridewise::reference

#endif  // STRIDEWISE_CORE_OPS_KERNELS_REFERENCE_H_
