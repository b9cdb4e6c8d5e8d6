// Copies and fills, as the nodes of a graph. Each checks its arguments now. For inside a Call.

#ifndef STRIDEWISE_CUDA_CUDART_COPIES_H_
#define STRIDEWISE_CUDA_CUDART_COPIES_H_

#include <driver_types.h>

#include "stridewise/cuda/cudart/runtime.h"

namespace stridewise::cuda::cudart {

Step CopyStep(const cudaMemcpy3DParms& copy);
Step FillStep(const cudaMemsetParams& fill);

// Fails if rows of the extent would overlap. `role` is such as "the source".
void CheckPitches(const cudaPitchedPtr& rows, cudaExtent extent, const char* role);

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_COPIES_H_
