#ifndef STRIDEWISE_CUDA_EXECUTOR_RUNTIME_H_
#define STRIDEWISE_CUDA_EXECUTOR_RUNTIME_H_

#include <memory>

#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/runtime/runtime.h"

namespace stridewise::cuda {

std::shared_ptr<Runtime> ExecutorRuntime(ExecutorOptions options);

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_EXECUTOR_RUNTIME_H_
