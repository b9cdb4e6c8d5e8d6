// Gradients must fit their variables, and a write is recorded only where it can be undone.

#include <cstdint>

#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/grouped.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;
using enum DType;

absl::Status GradientsMustFit(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  const Variable leaf = *Variable::Leaf(ZerosOf({6}));
  if (source.OneIn(3))
    return args.Check(leaf.SetGrad(args.Exactly({6}, kFloat32, "grad: must be")));
  if (source.Bool()) {
    const Tensor given = ZerosOf({2, args.Draw({6}, {5, 1}, "does not fit sizes (6)")});
    const auto backward = [&](const autograd::BackwardCall&) { return autograd::Gradients{given}; };
    return args.Check(Backward(context, autograd::Record({"f", {leaf}, backward}, ZerosOf({}))));
  }
  const auto cut_at = [](int64_t rows) { return *GroupLayout::VaryingFirst({rows, 3 - rows}, 2); };
  const GroupedTensor gradient =
      *GroupedTensor::Wrap(cut_at(args.Draw({1}, {2}, "but the root has")), ZerosOf({6}));
  return args.Check(Backward(context, *Wrap(cut_at(1), leaf), {.gradient = gradient}));
}

absl::Status WritesNeedAPlainView(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  constexpr char kCause[] = "cannot record a write";
  const Variable base(*ZerosOf({9}).AsStrided({2, 2}, {args.Draw({2}, {1}, kCause), 1}, 2));
  Variable view = *base.AsStrided({2}, {1}, args.Draw({2, 4}, {1, 5}, kCause));
  if (args.Spoil(kCause)) view = Identity(view);
  return args.Check(Copy(context, view, *Variable::Leaf(ZerosOf({2}))));
}

}  // namespace

SW_PROPERTY(GradientsMustFit, "accepted", "refused");
SW_PROPERTY(WritesNeedAPlainView, "accepted", "refused");

}  // namespace stridewise::proptest
