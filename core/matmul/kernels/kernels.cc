#include "stridewise/core/matmul/kernels/kernels.h"

#include "stridewise/core/matmul/kernels/blocked.h"
#include "stridewise/core/matmul/kernels/reference.h"

namespace stridewise {

constinit const Kernel<MatmulArgs> kMatmulKernel = {
    .name = "matmul", .reference = reference::Matmul, .vector = cpu::BlockedMatmul};

}  // namespace stridewise
