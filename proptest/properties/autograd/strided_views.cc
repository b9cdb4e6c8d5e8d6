// The gradient of as_strided goes to the elements of the base that lie at the same addresses.

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/grouped.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;

absl::Status GradientsFollowAddresses(Source& source) {
  const Context& context = ReferenceContext();
  const auto draw_layout = [&](Repeats repeats) {
    const IntVector sizes = DrawSizes(source, {.max_rank = 2, .max_elements = 9});
    const Layout layout =
        source.Bool() ? DrawLayout(source, sizes, repeats) : *Layout::RowMajor(sizes);
    return *Layout::Make(sizes, layout.strides(), layout.offset() + source.Int(0, 3));
  };
  const Layout base = draw_layout(Repeats::kNever);
  std::vector<Layout> views(source.Int(1, 2));
  int64_t end = base.span_end();
  for (Layout& view : views) {
    view = draw_layout(Repeats::kAllowed);
    end = std::max(end, view.span_end());
    SW_LOG(source, "a view of ", view, " of a base of ", base);
  }
  SW_ASSIGN_OR_RETURN(const Tensor memory, Zeros(context, {end + 4}, DType::kFloat32));
  SW_ASSIGN_OR_RETURN(const Variable leaf,
                      Variable::Leaf(*memory.WithLayout(base, DType::kFloat32)));

  std::map<int64_t, float> at_address;
  Variable loss(*Zeros(context, {}, DType::kFloat32));
  for (const Layout& view : views) {
    std::vector<float> weights;
    for (const int64_t offset : ModelOf(view).offsets) {
      at_address[offset] += weights.emplace_back(static_cast<float>(weights.size() + 1));
    }
    SW_ASSIGN_OR_RETURN(Variable x, leaf.AsStrided(view.sizes(), view.strides(), view.offset()));
    SW_ASSIGN_OR_RETURN(
        x, Mul(context, x, Variable(*FromValues<float>(context, view.sizes(), weights))));
    SW_ASSIGN_OR_RETURN(loss, Add(context, loss, *Sum(context, x)));
  }
  SW_RETURN_IF_ERROR(Backward(context, loss));
  std::vector<float> wanted;
  for (const int64_t offset : ModelOf(base).offsets) wanted.push_back(at_address[offset]);
  source.Reached("shared addresses", wanted != std::vector<float>(wanted.size()));
  SW_CLAIM(*ToVector<float>(*leaf.grad()) == wanted);
  return absl::OkStatus();
}

// A part of a group, or of a quantized tensor, passes its gradient to its own rows alone.
absl::Status PartsReachTheirRows(Source& source) {
  const Context& context = ReferenceContext();
  const int64_t index = source.Int(-2, 1);
  const bool quantized = source.Bool();
  const bool grouped = !quantized || source.Bool();
  source.Log("row ", index, quantized ? ", quantized" : "", grouped ? ", of a group" : "");
  SW_ASSIGN_OR_RETURN(const Variable leaf, Variable::Leaf(*Zeros(context, {96}, DType::kFloat32)));
  SW_ASSIGN_OR_RETURN(Variable whole, grouped
                                          ? Wrap(*GroupLayout::VaryingFirst({1, 1}, 32, 3), leaf)
                                          : leaf.View({3, 32}));
  if (quantized) {
    SW_ASSIGN_OR_RETURN(whole, QuantizeMx(context, whole));
  }
  const int64_t row = (index + 2) % 2;
  const bool all = grouped && quantized && source.Bool();
  SW_ASSIGN_OR_RETURN(const Variable part, all       ? whole
                                           : grouped ? Member(whole, index)
                                                     : NarrowMx(whole, 0, row, 1));
  const Tensor one = *FromValues<float>(context, {}, {1});
  SW_RETURN_IF_ERROR(Backward(context, part, {.gradient = *one.Expand({all ? 3 : 1, 32})}));
  std::vector<float> wanted(96);  // The group's last row is spare.
  std::fill_n(wanted.begin() + (all ? 0 : 32 * row), all ? 64 : 32, 1.0F);
  SW_CLAIM(*ToVector<float>(*leaf.grad()) == wanted);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(GradientsFollowAddresses, "shared addresses");
SW_PROPERTY(PartsReachTheirRows);

}  // namespace stridewise::proptest
