// Parses PTX, the assembly language that nvcc and Triton compile device code to.
//
// A module may hold hundreds of kernels of which a program launches few, so each body is left as
// text until it is needed. Both functions throw Error, which gives the line.

#ifndef STRIDEWISE_CUDA_PTX_PARSER_H_
#define STRIDEWISE_CUDA_PTX_PARSER_H_

#include <string_view>
#include <vector>

#include "stridewise/cuda/ptx/syntax.h"

namespace stridewise::cuda::ptx {

Module ParseModule(std::string_view text);
Body ParseBody(const Function& function);

// Those in global or constant memory that a body declares, as nvcc's never do. None if it is
// malformed.
std::vector<Variable> StaticVariablesOf(const Function& function);

}  // namespace stridewise::cuda::ptx

#endif  // STRIDEWISE_CUDA_PTX_PARSER_H_
