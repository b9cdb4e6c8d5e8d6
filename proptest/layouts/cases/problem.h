// A problem is what a kernel is asked to compute: its operands and their values. A case says how
// each operand is laid out.
//
// A case holds no strides, but perturbations: steps away from the dense layout, such as padding one
// dimension. It therefore shrinks by losing perturbations, and stays meaningful when the sizes
// shrink.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_CASES_PROBLEM_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_CASES_PROBLEM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "stridewise/proptest/layouts/cases/array.h"
#include "stridewise/proptest/layouts/options.h"

namespace stridewise::layouts {

enum class OperandRole : uint8_t {
  kInput,
  kOutput,  // Every element is written, and none is read.
  kInOut,
};

// "input", "output" or "in-out".
std::string_view RoleName(OperandRole role);
std::optional<OperandRole> ParseRole(std::string_view name);

// The values of one operand, and the constraints on its layout.
struct OperandSpec {
  std::string name = {};
  Array array = {};
  OperandRole role = OperandRole::kInput;
  // Whether the function may change its sizes or strides, as transposing in place does.
  bool may_restride = false;
  // Whether it is the incoming gradient of a result, whose values the checker generates.
  bool is_gradient = false;
  Contract contract = {};
  // Its dimensions in the dense run, from the outermost. Row-major if empty.
  Ints order = {};
  // The inputs that it may coincide with, and those that it may overlap in any way.
  Ints may_equal = {};
  Ints may_overlap = {};
};

struct Problem {
  std::vector<OperandSpec> operands = {};
  // The numbers from which the front end made the sizes and the values.
  Ints dims = {};
  uint64_t seed = 0;
  // Each promise, with the name of the result that it is about.
  std::vector<std::pair<std::string, Promise>> promises = {};
  bool has_reference = false;
};

// The index of the operand of that name, or -1.
int64_t FindOperand(const Problem& problem, std::string_view name);

// One step away from the dense layout. Its arguments, by kind:
//
//   offset, misaligned    (elements)         unit_stride, huge     (dim, stride)
//   padded                (dim, elements)    broadcast, reversed   (dim, ...)
//   stepped               (dim, factor)      overlapping           (dim)
//   permuted              (outermost, ...)   aliased               (operand, shift, transposed)
//   channels_last         ()
struct Perturbation {
  LayoutKind kind = LayoutKind::kOffset;
  Ints args = {};

  friend bool operator==(const Perturbation&, const Perturbation&) = default;
};

// The layout of one operand. It is dense if there are none.
using Perturbations = std::vector<Perturbation>;
using Case = std::vector<Perturbations>;  // One for each operand.

// The strides and the offset, in elements, that an operand's perturbations lead to.
struct Placement {
  Ints strides = {};
  int64_t offset = 0;
  // For an aliased operand, the operand in whose buffer it lies. Otherwise -1.
  int64_t host = -1;
  // The dimension whose slices are too far apart to map what lies between them, if any.
  int64_t far_dim = -1;
  // Whether several indices share an element.
  bool repeats = false;

  friend bool operator==(const Placement&, const Placement&) = default;
};

// The offsets of the lowest element and of the highest. Both are the offset if there are none.
struct Extent {
  int64_t low;
  int64_t high;
};
Extent ExtentOf(const Ints& sizes, const Placement& placement);

// Works out where each operand lies. Returns null if a perturbation is malformed or does not suit
// its operand, or if the layout breaks a contract.
std::optional<std::vector<Placement>> Place(const Problem& problem, const Case& layouts);
// The same for an operand by itself, which cannot be aliased.
std::optional<Placement> Place(const OperandSpec& operand, const Perturbations& perturbations);

// Each returns InvalidArgument for a member that is out of range.
absl::Status Validate(const Contract& contract);
absl::Status Validate(const Options& options);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_CASES_PROBLEM_H_
