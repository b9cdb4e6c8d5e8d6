// Enumerates and draws the cases to try. problem.h defines a case and a perturbation.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_CASES_CASES_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_CASES_CASES_H_

#include <cstddef>
#include <vector>

#include "stridewise/proptest/layouts/cases/problem.h"
#include "stridewise/proptest/source.h"

namespace stridewise::layouts {

// The single perturbations that suit one operand, grouped by kind. No two give the same layout.
using OperandChoices = std::vector<std::vector<Perturbation>>;
// The choices of each operand of `problem`.
std::vector<OperandChoices> ChoicesFor(const Problem& problem);

// The cases with one perturbation on one operand. Every kind is tried on every operand before any
// kind is tried a second time, so that a run which is cut short has still been broad.
std::vector<Case> SingleCases(const std::vector<OperandChoices>& choices);

// The cases that fast paths tend to get wrong: two perturbations on one operand, and the same
// perturbation on several. Place may reject some of them.
std::vector<Case> PairedCases(const Problem& problem, const std::vector<OperandChoices>& choices);

// Draws up to three perturbations for each operand. Place always accepts the case.
Case DrawCase(proptest::Source& source, const Problem& problem,
              const std::vector<OperandChoices>& choices);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_CASES_CASES_H_
