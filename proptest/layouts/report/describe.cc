#include "stridewise/proptest/layouts/report/describe.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "stridewise/proptest/layouts/cases/perturbation_text.h"
#include "stridewise/proptest/layouts/report/picture.h"

namespace stridewise::layouts {
namespace {

Ints IndexOf(int64_t element, const Ints& sizes) {
  Ints index(sizes.size());
  for (int64_t dim = std::ssize(sizes) - 1; dim >= 0; element /= sizes[dim--]) {
    index[dim] = element % sizes[dim];
  }
  return index;
}

}  // namespace

std::string DescribeCase(const Problem& problem, const Case& layouts) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < layouts.size(); ++i) {
    const OperandSpec& operand = problem.operands[i];
    if (IsDense(layouts)) {
      parts.push_back(operand.name + " dense " + FormatInts(operand.array.sizes));
    } else if (!layouts[i].empty()) {
      parts.push_back(operand.name + " " + FormatPerturbations(layouts[i]));
    }
  }
  return absl::StrJoin(parts, ", ");
}

Failure DescribeFailure(const FailingCase& failing, std::vector<LayoutKind> seen_with,
                        std::string reproducer) {
  const auto& [problem, layouts, symptom] = failing;
  const Footprint& footprint = symptom.footprint;
  Failure failure = {.fault = symptom.fault,
                     .layouts = std::move(seen_with),
                     .tensor = footprint.name,
                     .got = symptom.got,
                     .wanted = symptom.wanted,
                     .message = symptom.message,
                     .reproducer = std::move(reproducer)};
  if (!footprint.wrong.empty()) failure.index = IndexOf(footprint.wrong[0], footprint.sizes);
  const std::vector<Placement> placements = *Place(problem, layouts);
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i].empty() && !IsDense(layouts)) continue;
    const std::string& name = problem.operands[i].name;
    const Array& array = problem.operands[i].array;
    const Placement& placement = placements[i];
    failure.operands.push_back({name, Describe(problem, layouts[i]), std::string(array.type.name()),
                                array.sizes, placement.strides, placement.offset});
    if (!layouts[i].empty() && name != footprint.name) {
      failure.picture +=
          DrawPicture({name, array.type.size(), array.sizes, placement.strides, placement.offset});
    }
  }
  if (!footprint.name.empty()) failure.picture += DrawPicture(footprint);
  return failure;
}

}  // namespace stridewise::layouts
