// Builds a problem from example arguments, as the Python front end has them, when little is
// declared about the function.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_EXAMPLES_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_EXAMPLES_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/proptest/layouts/cases/problem.h"
#include "stridewise/proptest/layouts/checker.h"

namespace stridewise::layouts {

// Completes `problem` from dense calls, and returns the names of the function's results. Returns
// null if the dense call does not return, after recording that in `checker`.
//
//  - An operand that is not `declared` is an input unless the function stores to it. It is then an
//    output if nothing depends on what it held.
//  - Each differentiable result gets an operand, "grad(NAME)", with the contract that
//    `gradient_contract` gives for that name. A front end that sees those runs backward too.
//  - The dims are the sizes above 1 that occur.
std::optional<std::vector<std::string>> Learn(
    Checker& checker, Problem& problem, const std::vector<bool>& declared,
    const std::function<Contract(const std::string&)>& gradient_contract);

// Crops every operand to its leading elements: each size in `problem.dims` becomes the
// corresponding one in `dims`.
Problem Crop(const Problem& problem, const Ints& dims);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_EXAMPLES_H_
