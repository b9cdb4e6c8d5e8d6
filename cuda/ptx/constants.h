// Parses and evaluates constant expressions. All of these throw Error.

#ifndef STRIDEWISE_CUDA_PTX_CONSTANTS_H_
#define STRIDEWISE_CUDA_PTX_CONSTANTS_H_

#include <cstdint>

#include "stridewise/cuda/ptx/syntax.h"
#include "stridewise/cuda/ptx/tokens.h"

namespace stridewise::cuda::ptx {

// An integer without sign or operator, of at most `most`.
int64_t ParseCount(Tokens& tokens, int64_t most);

// A number, or an expression of numbers with the operators of C.
Operand ParseConstant(Tokens& tokens);

// What follows a name: the sum of each "+ N" or "- N".
int64_t ParseOffset(Tokens& tokens);

// The bits of a constant as a value of `type`.
uint64_t BitsOf(const Operand& constant, Type type);

}  // namespace stridewise::cuda::ptx

#endif  // STRIDEWISE_CUDA_PTX_CONSTANTS_H_
