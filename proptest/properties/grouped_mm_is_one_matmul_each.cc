// Each pass of a grouped product has the bits of one Matmul for each expert. Idle experts get
// zeros, spare rows keep what they held, and PyTorch's form agrees.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using enum MxDirection;

absl::StatusOr<Tensor> DrawValues(Source& source, const Context& context, const char* name,
                                  IntSpan sizes) {
  const Operand drawn =
      DrawOperand(source, name, sizes, source.Pick({kFloat32, kBFloat16}), Repeats::kNever);
  const Operand integers = DenseOperand(sizes, kInt16);
  Random(source).Fill(integers.memory);
  // CUDA's order of summing depends on sizes and layouts, so there the sums must be exact.
  for (size_t i = 0; i < integers.memory.size() && RunsCuda(context); i += sizeof(int16_t)) {
    std::byte* const at = &integers.memory[i];
    StoreUnaligned(at, static_cast<int16_t>(LoadUnaligned<int16_t>(at) % 64));
  }
  SW_RETURN_IF_ERROR(Copy(context, drawn.tensor, integers.tensor));
  return drawn.tensor;
}

MxOptions DrawOptions(Source& source) {
  return {source.Pick({MxElement::kE4M3, MxElement::kE5M2, MxElement::kE2M1})};
}

MxScaleLayout DrawScaleLayout(Source& source) {
  return source.Pick({MxScaleLayout::kCompact, MxScaleLayout::kSwizzled, MxScaleLayout::kPadded});
}

struct Tokens {
  Tensor matrix;        // In any layout.
  GroupedTensor group;  // The same values, perhaps quantized.
};

absl::StatusOr<Tokens> DrawTokens(Source& source, const Context& context, const char* name,
                                  IntSpan rows, int64_t capacity, int64_t cols) {
  SW_ASSIGN_OR_RETURN(const GroupLayout layout, GroupLayout::VaryingFirst(rows, cols, capacity));
  SW_ASSIGN_OR_RETURN(const Tensor matrix, DrawValues(source, context, name, layout.sizes()));
  SW_ASSIGN_OR_RETURN(const Tensor dense, Contiguous(context, matrix));
  SW_ASSIGN_OR_RETURN(GroupedTensor group, GroupedTensor::Wrap(layout, dense));
  if (cols % kMxBlockSize != 0 || !source.Bool()) return Tokens{matrix, group};
  const MxOptions options = DrawOptions(source);
  const MxScaleLayout scales = DrawScaleLayout(source);
  const int64_t form = source.Int(0, 2);
  source.Log(name, " is MX: form ", form, ", element ", options.element, ", scales ", scales);
  source.Reached(form == 2 ? "both ways" : "one way");
  SW_ASSIGN_OR_RETURN(group, form == 2 ? QuantizeMxBothWays(context, group, options, scales)
                                       : QuantizeMx(context, group, options,
                                                    form == 0 ? kRowwise : kColumnwise, scales));
  return Tokens{matrix, group};
}

absl::StatusOr<MatmulOperand> Member(const GroupedTensor& group, int64_t index, MxDirection best) {
  if (!group.quantized()) return group.Member(index);
  if (group.mx(best).has_value()) return group.MxMember(index, best);
  return group.MxMember(index, best == kRowwise ? kColumnwise : kRowwise);
}

absl::Status CheckEqual(const absl::StatusOr<Tensor>& got, const absl::StatusOr<Tensor>& wanted) {
  SW_RETURN_IF_ERROR(got.status());
  SW_RETURN_IF_ERROR(wanted.status());
  SW_CLAIM(got->sizes() == wanted->sizes());
  SW_CLAIM(*ToVector<float>(*got) == *ToVector<float>(*wanted));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Offs(const Context& context, const GroupedTensor& group) {
  SW_ASSIGN_OR_RETURN(const std::vector<int32_t> ends, group.layout().RowEnds());
  return FromValues<int32_t>(context, {group.members()}, ends);
}

absl::Status CheckForward(Source& source, const Context& context, const Tokens& x, int64_t cols) {
  const GroupLayout& layout = x.group.layout();
  const int64_t depth = layout.sizes()[1];
  const bool transposed = source.Bool();
  source.Log("grouped_mm(x, ", transposed ? "w.mT)" : "w)");
  SW_ASSIGN_OR_RETURN(const Tensor values, DrawValues(source, context, "w",
                                                      {layout.members(), transposed ? cols : depth,
                                                       transposed ? depth : cols}));
  const bool quantized = values.sizes()[2] % kMxBlockSize == 0 && source.Bool();
  const MxOptions options = DrawOptions(source);
  const MxDirection direction = source.Pick({kRowwise, kColumnwise});
  const MxScaleLayout scales = DrawScaleLayout(source);
  const auto weights = [&](const Tensor& plain) {
    MatmulOperand operand = plain;
    if (quantized) operand = QuantizeMx(context, plain, options, direction, scales).value();
    return transposed ? Transposed(operand) : operand;
  };

  SW_ASSIGN_OR_RETURN(const GroupedTensor y,
                      GroupedMm(context, x.group, weights(values), kFloat32));
  SW_ASSIGN_OR_RETURN(const GroupedTensor dirty,
                      GroupedTensor::Empty(context, y.layout(), kFloat32));
  SW_RETURN_IF_ERROR(Fill(context, *dirty.values(), 7.0));
  SW_RETURN_IF_ERROR(GroupedMmInto(context, dirty, x.group, weights(values)));
  for (int64_t g = 0; g < layout.members(); ++g) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand tokens, Member(x.group, g, kRowwise));
    const auto wanted = Matmul(context, tokens, weights(*values.Select(0, g)), kFloat32);
    SW_RETURN_IF_ERROR(CheckEqual(y.Member(g), wanted), absl::StrCat("member ", g));
    SW_RETURN_IF_ERROR(CheckEqual(dirty.Member(g), wanted), absl::StrCat("member ", g, " of out"));
  }
  for (int64_t i = y.layout().numel(); i < y.layout().capacity(); ++i) {
    SW_CLAIM(*Get<float>(*y.values(), {i}) == 0 && *Get<float>(*dirty.values(), {i}) == 7);
  }
  if (x.group.quantized()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Tensor offs, Offs(context, x.group));
  return CheckEqual(GroupedMm(context, x.matrix, weights(values), offs, kFloat32),
                    y.values()->View(y.layout().sizes()));
}

absl::Status CheckWeightGrad(Source& source, const Context& context, const Tokens& x,
                             int64_t cols) {
  const GroupLayout& layout = x.group.layout();
  SW_ASSIGN_OR_RETURN(const Tokens dy,
                      DrawTokens(source, context, "dy", layout.rows(), layout.sizes()[0], cols));
  const Operand out = DrawOperand(source, "out", {layout.members(), cols, layout.sizes()[1]},
                                  kFloat32, Repeats::kNever);
  const std::vector<std::byte> before = out.Snapshot();
  source.Log("grouped_mm_weight_grad(dy, x, out=out)");
  SW_RETURN_IF_ERROR(GroupedMmWeightGradInto(context, out.tensor, dy.group, x.group));
  SW_CLAIM(out.GapsMatch(before));
  for (int64_t g = 0; g < layout.members(); ++g) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand left, Member(dy.group, g, kColumnwise));
    SW_ASSIGN_OR_RETURN(const MatmulOperand right, Member(x.group, g, kColumnwise));
    SW_RETURN_IF_ERROR(
        CheckEqual(out.tensor.Select(0, g),
                   layout.rows()[g] == 0 ? Zeros(context, out.tensor.sizes().subspan(1), kFloat32)
                                         : Matmul(context, Transposed(left), right, kFloat32)),
        absl::StrCat("member ", g));
  }
  if (x.group.quantized() || dy.group.quantized()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Tensor offs, Offs(context, x.group));
  return CheckEqual(GroupedMm(context, Transposed(dy.matrix), x.matrix, offs, kFloat32),
                    out.tensor);
}

absl::Status GroupedMmIsOneMatmulEach(Source& source) {
  const Context& context = DrawContext(source);
  const bool forward = !source.Bool();
  const int64_t depth = source.Pick({32, 3, 64, 0, 32});
  const int64_t cols = source.Pick({32, 5, 96, 0, 32});
  int64_t capacity = source.Pick({0, 3});
  source.Reached(forward ? "forward" : "weight gradient");
  source.Reached("spare rows", capacity > 0);
  IntVector rows(source.Int(0, 4));
  for (int64_t& count : rows) {
    count = source.Pick({1, 0, 5, 32, 33, 70});
    capacity += count;
    source.Reached("idle expert", count == 0);
  }
  source.Log("rows = ", FormatInts(rows));
  SW_ASSIGN_OR_RETURN(const Tokens x, DrawTokens(source, context, "x", rows, capacity, depth));
  return forward ? CheckForward(source, context, x, cols)
                 : CheckWeightGrad(source, context, x, cols);
}

}  // namespace

SW_PROPERTY(GroupedMmIsOneMatmulEach, "forward", "weight gradient", "idle expert", "spare rows",
            "one way", "both ways", "empty", "permuted", "negative stride", "misaligned");

}  // namespace stridewise::proptest
