#include "stridewise/core/matmul/kernels/kernels.h"

#include "stridewise/core/matmul/kernels/blocked.h"
#include "stridewise/core/matmul/kernels/reference.h"

namespace stridewise {

constinit const Kernel<MatmulArgs> kMatmulKernel = {"matmul", reference::Matmul,
                                                    cpu::BlockedMatmul};

}  // namespace stridewise
