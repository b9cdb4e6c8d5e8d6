// Draws the autograd variables of a scenario, and differentiates its results.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_VARIABLES_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_VARIABLES_H_

#include <optional>

#include "stridewise/core/autograd/variable.h"
#include "stridewise/proptest/fault_injection/call_checker.h"

namespace stridewise::proptest {

// Watches the value, the record and the gradient.
void WatchVariable(CallChecker& checker, const autograd::Variable& variable);

// A watched leaf, which may have a gradient already, or occasionally a constant. If invalid, it
// holds another kind of value.
autograd::Variable Var(CallChecker& checker, autograd::Value value);

// Runs backward from `root`, if there is one. As an invalid argument, any watched tensor may be
// released or written to first.
void Differentiate(CallChecker& checker, const std::optional<autograd::Variable>& root);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_VARIABLES_H_
