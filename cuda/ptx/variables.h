// Parses the declarations of registers, variables and parameters. All of these throw Error.

#ifndef STRIDEWISE_CUDA_PTX_VARIABLES_H_
#define STRIDEWISE_CUDA_PTX_VARIABLES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "stridewise/cuda/ptx/syntax.h"
#include "stridewise/cuda/ptx/tokens.h"

namespace stridewise::cuda::ptx {

// That of a directive such as ".shared".
std::optional<Space> FindSpace(std::string_view directive);

// What follows .attribute. Says whether it is .managed, and not .unified, which means nothing
// where there is one device.
bool ParseAttribute(Tokens& tokens);

// From the state space to the semicolon: ".reg .b32 a, b<4>;"
void ParseVariables(Tokens& tokens, bool external, std::vector<Variable>& variables);

// "(.param .u64 a, .param .align 8 .b8 b[16])", or nothing.
std::vector<Variable> ParseParameters(Tokens& tokens);

}  // namespace stridewise::cuda::ptx

#endif  // STRIDEWISE_CUDA_PTX_VARIABLES_H_
