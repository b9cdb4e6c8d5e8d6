// Counts the sectors and the bank conflicts of one request of a warp.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_REQUESTS_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_REQUESTS_H_

#include "stridewise/cuda/counts.h"
#include "stridewise/cuda/interpreter/checks/access.h"
#include "stridewise/cuda/interpreter/machine/program.h"
#include "stridewise/cuda/interpreter/machine/row.h"

namespace stridewise::cuda::interpreter {

// The addresses are aligned. Parameters, constants and local memory are not counted.
void CountRequest(const Site& site, const Addresses& addresses, Mask lanes, Counts& counts);

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_REQUESTS_H_
