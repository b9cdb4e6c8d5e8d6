// Draws the arguments of a scenario's calls. Each function returns the valid argument that it is
// asked for, unless CallChecker::DrawInvalid says otherwise. The comments say what it returns then.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_ARGUMENTS_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_ARGUMENTS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/fault_injection/call_checker.h"

namespace stridewise::proptest {

// If invalid, any int64.
int64_t Int(CallChecker& checker, int64_t valid);

// If invalid, a size that is small, negative, or past every limit. Sizes in between are never
// drawn, because a call may rightly take long over them.
int64_t Size(CallChecker& checker, std::initializer_list<int64_t> valid);

// If invalid, it has another length, or an entry such as Size draws.
IntVector Ints(CallChecker& checker, IntSpan valid);

// Draws small sizes, and passes them through Ints.
IntVector Sizes(CallChecker& checker, int64_t min_rank = 0, int64_t max_rank = 3);

// If invalid, it has pieces of JSON or arbitrary bytes in it.
std::string Text(CallChecker& checker, std::string valid);

// If invalid, any type.
DType Type(CallChecker& checker, std::initializer_list<DType> valid);
DType WideFloat(CallChecker& checker);

// Makes `tensor` an invalid argument, if DrawInvalid says so, by releasing or pinning its storage.
void MaybeReleaseOrPin(CallChecker& checker, const Tensor& tensor);

enum class OperandRole : uint8_t { kInput, kOutput };

// A watched tensor of random bits in a drawn layout, or a single expanded element if it would be
// large. If invalid, it has other sizes or another type, is released, read-only or on a device,
// overlaps itself, or overlaps an earlier tensor.
Tensor Argument(CallChecker& checker, OperandRole role, IntSpan sizes, DType dtype);
inline Tensor Input(CallChecker& checker, IntSpan sizes, DType dtype) {
  return Argument(checker, OperandRole::kInput, sizes, dtype);
}
inline Tensor Output(CallChecker& checker, IntSpan sizes, DType dtype) {
  return Argument(checker, OperandRole::kOutput, sizes, dtype);
}

// An input that holds `values`, over and over, in row-major order.
Tensor Holding(CallChecker& checker, IntSpan sizes, DType dtype, IntSpan values);

// A tensor of rank 1, which is contiguous unless it is invalid.
Tensor Flat(CallChecker& checker, OperandRole role, int64_t numel, DType dtype);

// The element format, block direction and scale layout of an MX tensor.
struct MxForm {
  static MxForm Draw(CallChecker& checker);

  MxOptions options;
  MxDirection direction;
  MxScaleLayout scale_layout;
};

// The sizes of a matrix or a stack of matrices that suit every MxForm.
IntVector MxSizes(CallChecker& checker);
MxTensor Mx(CallChecker& checker, OperandRole role, IntSpan sizes, const MxForm& form);

// A group layout of any kind, with column counts that suit every MxForm.
std::optional<GroupLayout> AnyGroupLayout(CallChecker& checker);

// A group layout whose members have the given row counts, and `cols` columns each.
std::optional<GroupLayout> TokenLayout(CallChecker& checker, IntSpan rows, int64_t spare_rows,
                                       int64_t cols);

MxBuffers GroupBuffers(CallChecker& checker, OperandRole role, const GroupLayout& layout,
                       const MxForm& form);

// A group that is not quantized if `form` is null, and otherwise is quantized in the direction of
// `form` or in both. If invalid, it has another layout, is quantized in another form, or is
// quantized when it should not be or the reverse.
std::optional<GroupedTensor> Group(CallChecker& checker, OperandRole role, GroupLayout layout,
                                   DType dtype, std::optional<MxForm> form = {});

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_ARGUMENTS_H_
