// Perturbations as text: in words for a report, and in a short form that a reproducer passes back.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_CASES_PERTURBATION_TEXT_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_CASES_PERTURBATION_TEXT_H_

#include <optional>
#include <string>
#include <string_view>

#include "stridewise/proptest/layouts/cases/problem.h"

namespace stridewise::layouts {

// Such as "dimension 0 padded by 1 and a misaligned start", or "dense". Place must accept the
// perturbations.
std::string Describe(const Problem& problem, const Perturbations& perturbations);

// The short form, such as "padded(0,1)+misaligned(1)". Parsing checks only the syntax, and leaves
// the arguments for Place to check.
std::string FormatPerturbations(const Perturbations& perturbations);
std::optional<Perturbations> ParsePerturbations(std::string_view text);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_CASES_PERTURBATION_TEXT_H_
