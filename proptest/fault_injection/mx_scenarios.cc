// Quantized tensors and groups.

#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/enums.h"

namespace stridewise::proptest {
namespace {

using enum MxDirection;
using enum OperandRole;

// NVFP4, FP8 and the scale search, which measure before they write, and the views of their results.
void QuantizeToAnyFormat(CallChecker& checker) {
  const Context& context = checker.context();
  Source& source = checker.source();
  const MxOptions options = DrawBlockOptions(source);
  const MxDirection direction = source.PickFrom(kMxDirections);
  const MxScaleLayout layout = DrawScaleLayout(source, options.format());
  const Tensor values = Input(checker, MxSizes(checker), WideFloat(checker));
  SW_TRY(checker, LargestMagnitudes(context, values));
  const std::optional<MxTensor> mx =
      SW_TRY(checker, QuantizeMx(context, values, options, direction, layout));
  if (!mx) return;
  checker.Watch(*mx);
  MxOptions again = options;
  if (checker.DrawInvalid()) {
    again.recipe =
        source.Pick({MxRecipe::kTorchao, MxRecipe::kDeepSeek, MxRecipe::kCompressedTensors});
    again.rounding = source.Pick({MxRounding::kRceil, MxRounding::kSearch, MxRounding::kEven});
    again.amax = source.Pick({0.0F, 1.0F, -1.0F});
  }
  SW_TRY(checker, RequantizeMx(context, *mx, again, direction, layout));
  const int64_t dim = Int(checker, 0);
  const int64_t start = Int(checker, 0);
  // Only a stack can be cut anywhere, and swizzled scales cannot be cut along their blocks at all.
  const bool cuts_matrix = mx->data.rank() < 3 && !checker.DrawInvalid();
  if (cuts_matrix && layout == MxScaleLayout::kSwizzled) return;
  SW_TRY(checker, mx->Narrow(dim, start, 0));
  if (cuts_matrix) return;
  const int64_t length = Int(checker, 1);
  SW_TRY(checker, mx->Split(length, dim));
  if (mx->data.sizes()[0] > 0) SW_TRY(checker, mx->Select(dim, start));
}

void Quantize(CallChecker& checker) {
  const Context& context = checker.context();
  const MxForm form = MxForm::Draw(checker);
  const IntVector sizes = MxSizes(checker);
  const Tensor values = Input(checker, sizes, WideFloat(checker));
  if (checker.source().Bool()) {
    SW_TRY(checker, QuantizeMxBothWays(context, values, form.options, form.scale_layout));
    const MxPair out{Mx(checker, kOutput, sizes, {form.options, kRowwise, form.scale_layout}),
                     Mx(checker, kOutput, sizes, {form.options, kColumnwise, form.scale_layout})};
    SW_TRY(checker, QuantizeMxBothWaysInto(context, out, values, form.options));
  } else {
    SW_TRY(checker, QuantizeMx(context, values, form.options, form.direction, form.scale_layout));
    const MxTensor out = Mx(checker, kOutput, sizes, form);
    SW_TRY(checker, QuantizeMxInto(context, out, values, form.options));
  }
  if (checker.source().Bool()) QuantizeToAnyFormat(checker);
}

void Dequantize(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = MxSizes(checker);
  const MxTensor mx = Mx(checker, kInput, sizes, MxForm::Draw(checker));
  const DType dtype = WideFloat(checker);
  SW_TRY(checker, DequantizeMx(context, mx, dtype));
  const Tensor out = Output(checker, sizes, dtype);
  SW_TRY(checker, DequantizeMxInto(context, out, mx));
  const MxForm to = MxForm::Draw(checker);
  SW_TRY(checker, ConvertMxScales(context, mx, to.scale_layout));
  SW_TRY(checker, RequantizeMx(context, mx, to.options, to.direction, to.scale_layout));
}

// One long row, which only compact rowwise scales allow.
void MxVector(CallChecker& checker) {
  const Context& context = checker.context();
  const Tensor values = Input(checker, {Size(checker, {32, 96, 0})}, DType::kFloat32);
  const MxOptions options = MxForm::Draw(checker).options;
  const std::optional<MxTensor> mx = SW_TRY(checker, QuantizeMx(context, values, options));
  if (!mx) return;
  SW_TRY(checker, DequantizeMx(context, *mx));
  const MxScaleLayout layout =
      checker.DrawInvalid() ? MxScaleLayout::kSwizzled : MxScaleLayout::kCompact;
  SW_TRY(checker, ConvertMxScales(context, *mx, layout));
}

void RowEnds(CallChecker& checker) {
  const IntVector valid = {1, 1, 4};
  std::vector<int32_t> ends;
  for (const int64_t end : valid) ends.push_back(static_cast<int32_t>(Int(checker, end)));
  const int64_t members = Int(checker, 3);
  const int64_t rows = Int(checker, 5);
  const int64_t cols = Int(checker, 2);
  std::optional<GroupLayout> layout =
      SW_TRY(checker, GroupLayout::FromRowEnds(ends, members, rows, cols));
  if (checker.DrawInvalid()) layout = AnyGroupLayout(checker);
  if (layout) SW_TRY(checker, layout->RowEnds());
}

void Members(CallChecker& checker) {
  const Context& context = checker.context();
  const bool rows_vary = checker.source().Bool();
  const bool cols_vary = checker.source().Bool();
  std::vector<Tensor> members;
  for (int64_t count = checker.DrawInvalid() ? 0 : checker.source().Int(1, 3); count > 0; --count) {
    members.push_back(Input(
        checker, {rows_vary ? Size(checker, {1, 0, 3}) : 2, cols_vary ? Size(checker, {1, 4}) : 2},
        DType::kInt16));
  }
  SW_TRY(checker, GroupedTensor::FromTensors(context, members));

  const std::optional<GroupLayout> layout = AnyGroupLayout(checker);
  if (!layout) return;
  SW_TRY(checker, GroupedTensor::Empty(context, *layout, DType::kInt8));
  const std::optional<GroupedTensor> group = Group(checker, kInput, *layout, DType::kInt8);
  if (!group) return;
  SW_TRY(checker, group->Split());
  const int64_t index = Int(checker, -1);
  if (group->members() > 0) SW_TRY(checker, group->Member(index));
  IntVector sizes = Ints(checker, layout->sizes());
  if (layout->capacity() > 0 && !sizes.empty() && checker.source().Bool()) sizes[0] = -1;
  SW_TRY(checker, group->View(sizes));
}

void QuantizeGroup(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<GroupLayout> layout = AnyGroupLayout(checker);
  if (!layout) return;
  const MxForm form = MxForm::Draw(checker);
  const std::optional<GroupedTensor> values = Group(checker, kInput, *layout, WideFloat(checker));
  if (!values) return;
  if (checker.source().Bool()) {
    SW_TRY(checker, QuantizeMx(context, *values, form.options, form.direction, form.scale_layout));
    SW_TRY(checker, QuantizeMxBothWays(context, *values, form.options, form.scale_layout));
  } else if (const auto out = Group(checker, kOutput, *layout, DType::kFloat32, form)) {
    SW_TRY(checker, QuantizeMxInto(context, *out, *values, form.options));
  }
}

void DequantizeGroup(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<GroupLayout> layout = AnyGroupLayout(checker);
  if (!layout) return;
  const MxForm form = MxForm::Draw(checker);
  const std::optional<GroupedTensor> mx = Group(checker, kInput, *layout, DType::kFloat32, form);
  if (!mx) return;
  const DType dtype = WideFloat(checker);
  SW_TRY(checker, DequantizeMx(context, *mx, dtype));
  if (const auto out = Group(checker, kOutput, *layout, dtype)) {
    SW_TRY(checker, DequantizeMxInto(context, *out, *mx, form.direction));
  }
  SW_TRY(checker, mx->SplitMx(form.direction));
  const int64_t index = Int(checker, 0);
  if (mx->members() > 0) SW_TRY(checker, mx->MxMember(index, form.direction));
  if (mx->mx(kColumnwise) && !checker.DrawInvalid()) return;
  SW_TRY(checker, RequantizeMxColumnwise(context, *mx, form.options, form.scale_layout));
  const MxBuffers copy =
      GroupBuffers(checker, kInput, *layout, {form.options, kColumnwise, form.scale_layout});
  SW_TRY(checker, mx->WithColumnwise(copy));
}

void ReleaseGroup(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<GroupLayout> layout = AnyGroupLayout(checker);
  if (!layout) return;
  std::optional<MxForm> form;
  if (checker.source().Bool()) form = MxForm::Draw(checker);
  const std::optional<GroupedTensor> plain = Group(checker, kInput, *layout, DType::kFloat32);
  if (!plain) return;
  // The storage comes from the checker's allocator, so that restoring it can fail.
  const auto make = [&] {
    return form ? QuantizeMxBothWays(context, *plain, form->options, form->scale_layout)
                : GroupedTensor::Empty(context, *layout, DType::kFloat32);
  };
  const std::optional<GroupedTensor> group = SW_TRY(checker, make());
  const std::optional<GroupedTensor> backup =
      checker.DrawInvalid() ? Group(checker, kInput, *layout, WideFloat(checker), form)
                            : SW_TRY(checker, make());
  if (!group || !backup) return;
  MaybeReleaseOrPin(checker,
                    checker.tensors()[checker.source().Int(0, std::ssize(checker.tensors()) - 1)]);
  SW_TRY(checker, group->Release());
  SW_TRY(checker, group->Restore(context, *backup));
  if (!checker.DrawInvalid()) SW_TRY(checker, group->Release());
  SW_TRY(checker, group->Regrow(context));
}

}  // namespace

std::vector<Scenario> MxScenarios() {
  return {{"quantize", Quantize},
          {"dequantize", Dequantize},
          {"mx vector", MxVector},
          {"row ends", RowEnds},
          {"members", Members},
          {"quantize a group", QuantizeGroup},
          {"dequantize a group", DequantizeGroup},
          {"release a group", ReleaseGroup}};
}

}  // namespace stridewise::proptest
