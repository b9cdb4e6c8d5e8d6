// The operations that take another path on a device, both there and on the host.

#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/grouped/ragged_mx.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/pad.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/generators.h"

namespace stridewise::proptest {
namespace {

// Copies to the context's device. If invalid, the tensor stays where it is.
Tensor Moved(CallChecker& checker, const Tensor& host) {
  if (checker.DrawInvalid()) return host;
  const Tensor moved = SW_TRY(checker, ToDevice(checker.context(), host)).value_or(host);
  checker.WatchOutput(moved);
  MaybeReleaseOrPin(checker, moved);
  return moved;
}

void Transfers(CallChecker& checker) {
  checker.MoveToDevice();
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker, 1, 3);
  const DType dtype = WideFloat(checker);
  const Tensor x = Moved(checker, Input(checker, sizes, dtype));
  SW_TRY(checker, ToHost(context, x));
  switch (checker.source().Int(0, 3)) {
    case 0:
      SW_TRY(checker, Zeros(context, sizes, dtype));
      SW_TRY(checker, FromValues<float>(context, {2}, {1, 2}));
      break;
    case 1:
      SW_TRY(checker, AddInto(context, x, x, *x.Flip({0})));
      SW_TRY(checker, Sum(context, x));
      break;
    case 2:
      SW_TRY(checker, FlattenDenseTensors(context, {x, x}));
      break;
    default:
      SW_TRY(checker, x.storage().Resize(x.storage().nbytes() + 1));
      SW_TRY(checker, x.storage().Release());
      SW_TRY(checker, x.storage().Regrow());
  }
}

void Padding(CallChecker& checker) {
  if (checker.source().Bool()) checker.MoveToDevice();
  const int64_t rows = Size(checker, {2, 1, 0});
  const DType dtype = DrawDType(checker.source());
  const Tensor dst = Moved(checker, Output(checker, {rows, Size(checker, {16, 5})}, dtype));
  const Tensor src = checker.source().OneIn(4)
                         ? dst.Slice(-1, 1, 4).value_or(dst)
                         : Moved(checker, Input(checker, {rows, Size(checker, {5, 1, 0})}, dtype));
  SW_TRY(checker, CopyPadded(checker.context(), dst, src));
}

void Ragged(CallChecker& checker) {
  if (checker.source().Bool()) checker.MoveToDevice();
  const Context& context = checker.context();
  const MxForm form = MxForm::Draw(checker);
  const Tensor values =
      Moved(checker,
            Input(checker, {Size(checker, {3, 34}), Size(checker, {32, 0})}, WideFloat(checker)));
  const Tensor ends = Moved(
      checker, Holding(checker, {Size(checker, {2, 0})}, DType::kInt32, Ints(checker, {1, 3})));
  std::vector<MxDirection> directions = {form.direction};
  if (checker.source().Bool()) directions = {MxDirection::kRowwise, MxDirection::kColumnwise};
  if (checker.DrawInvalid()) directions.clear();
  std::optional<RaggedMx> mx = SW_TRY(checker, QuantizeMxRagged(context, values, ends, form.options,
                                                                directions, form.scale_layout));
  if (!mx) return;
  mx->rows = Size(checker, {mx->rows});
  mx->cols = Size(checker, {mx->cols});
  for (std::optional<MxBuffers>* buffers : {&mx->rowwise, &mx->columnwise}) {
    if (!*buffers) continue;
    for (Tensor* tensor : {&(*buffers)->data, &(*buffers)->scales}) {
      if (checker.DrawInvalid())
        *tensor = Moved(checker, Input(checker, tensor->sizes(), tensor->dtype()));
    }
    if (checker.DrawInvalid()) buffers->reset();
  }
  const DType dtype = WideFloat(checker);
  const auto direction = checker.source().Bool() ? std::optional(form.direction) : std::nullopt;
  SW_TRY(checker, DequantizeMxRagged(context, *mx, dtype, direction));
  if (!mx->columnwise) {
    SW_TRY(checker, RequantizeMxRagged(context, *mx, form.options, form.scale_layout));
  }
  SW_TRY(checker, GroupedMm(context, Transposed(*mx), *mx, ends, dtype));
}

}  // namespace

std::vector<Scenario> DeviceScenarios() {
  return {{"transfers", Transfers}, {"padding", Padding}, {"ragged groups", Ragged}};
}

}  // namespace stridewise::proptest
