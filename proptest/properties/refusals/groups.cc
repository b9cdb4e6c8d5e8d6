// Groups and quantized tensors take exactly the buffers and views that their headers allow.

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/grouped/ragged_mx.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using enum MxDirection;

GroupedTensor GroupOf(int64_t rows, DType dtype = kFloat32) {
  const GroupLayout layout = GroupLayout::VaryingFirst({rows, 3 - rows}, 32).value();
  return GroupedTensor::Wrap(layout, ZerosOf(layout.sizes(), dtype)).value();
}

absl::Status GroupsHaveTheirMembers(Source& source) {
  Arguments args(source);
  const Tensor second = args.OfRank({3, 2}, kFloat32, "member 1 is");
  const auto group = GroupedTensor::FromTensors(ReferenceContext(), {ZerosOf({1, 2}), second});
  if (!group.ok()) return args.Check(group);
  if (source.Bool()) return args.Check(group->View({args.Draw({4, -1}, {2}, ""), 2}));
  return args.Check(group->Member(args.Draw({1, -2}, {2, -3}, "$")));
}

absl::Status RowEndsFitInt32(Source& source) {
  Arguments args(source);
  const int64_t last = args.Draw({1, INT32_MAX - 1}, {INT32_MAX}, "");
  return args.Check(GroupLayout::VaryingFirst({1, last}, 0)->RowEnds());
}

absl::Status GroupsPrintWhatVaries(Source& source) {
  const auto [layout, text] = source.Pick<std::pair<GroupLayout, const char*>>(
      {{*GroupLayout::VaryingFirst({1, 2}, 3), "2 members of (1, 2) x 3 in (3, 3)"},
       {*GroupLayout::VaryingLast(3, {1, 2}), "2 members of 3 x (1, 2) in (3, 3)"},
       {*GroupLayout::VaryingBoth({1, 2}, {3, 4}), "2 members of (1, 2) x (3, 4) in (1, 11)"}});
  SW_CLAIM(layout.ToString() == text, layout);
  return absl::OkStatus();
}

absl::Status PairsFillTheirBytes(Source& source) {
  Arguments args(source);
  const int64_t cols = args.Draw({2}, {1}, "even columns");
  const GroupLayout layout =
      *GroupLayout::VaryingBoth({2}, {cols}, args.Draw({4, 6}, {5}, "even columns"));
  const MxBuffers buffers{ZerosOf({layout.capacity() / 2}, kUInt8), ZerosOf({2}, kUInt8)};
  return args.Check(GroupedTensor::WrapMx(layout, std::nullopt, buffers));
}

absl::Status RestoringNeedsTheSameForm(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  GroupedTensor group = GroupOf(1);
  GroupedTensor from = GroupOf(args.Draw({1}, {2}, "the source has"));
  if (source.Bool()) {
    if (args.Spoil("a plain group"))
      from = source.Bool() ? GroupOf(1, kFloat16) : *QuantizeMx(context, from);
  } else {
    constexpr char kCause[] = "format, directions and scale layout";
    group = *QuantizeMx(context, group);
    const MxOptions options{args.Spoil(kCause) ? MxElement::kE5M2 : MxElement::kE4M3};
    const MxDirection direction = args.Spoil(kCause) ? kColumnwise : kRowwise;
    from = *QuantizeMx(context, from, options, direction,
                       args.Spoil(kCause) ? MxScaleLayout::kPadded : MxScaleLayout::kCompact);
  }
  SW_RETURN_IF_ERROR(group.Release());
  return args.Check(group.Restore(context, from));
}

absl::Status RequantizingNeedsRowsAlone(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  const bool both = args.Spoil("a rowwise form and no other");
  if (source.Bool()) {
    const auto mx =
        both ? QuantizeMxBothWays(context, GroupOf(1)) : QuantizeMx(context, GroupOf(1));
    return args.Check(RequantizeMxColumnwise(context, *mx));
  }
  std::vector<MxDirection> directions = {kRowwise};
  if (both) directions.push_back(kColumnwise);
  auto mx = QuantizeMxRagged(context, ZerosOf({3, 32}), args.OfRank({2}, kInt32, "ends are int32"),
                             {}, directions);
  if (!mx.ok()) return args.Check(mx);
  for (Tensor* buffer : {&mx->rowwise->data, &mx->rowwise->scales}) {
    if (args.Spoil("each contiguous"))
      *buffer = source.Bool() ? *buffer->Flip({0}) : *buffer->Narrow(0, 0, 1);
  }
  return args.Check(RequantizeMxRagged(context, *mx));
}

absl::Status TensorScalesAreChecked(Source& source) {
  Arguments args(source);
  MxOptions options = MxOptions::For(kNvFp4);
  if (args.Spoil("amax must be finite")) options.amax = source.Pick({-1.0F, INFINITY, NAN});
  auto mx = QuantizeMx(ReferenceContext(), ZerosOf({2, 3, 16}), options);
  if (!mx.ok()) return args.Check(mx);
  mx->tensor_scale = args.Exactly({2}, kFloat32, "the tensor scale must be");
  return args.Check(mx->Check());
}

absl::Status RowsAreViewsOfPlainBlocks(Source& source) {
  Arguments args(source);
  constexpr char kCause[] = "rowwise blocks and compact scales";
  const bool stack = source.Bool();
  const bool whole = stack ? args.Spoil("select a matrix first") : source.Bool();
  const MxDirection direction = args.Spoil(kCause) ? kColumnwise : kRowwise;
  const MxScaleLayout layout =
      args.Spoil(kCause) ? MxScaleLayout::kPadded : MxScaleLayout::kCompact;
  const Tensor values = ZerosOf(stack ? IntVector{2, 3, 32} : IntVector{3, 32});
  SW_ASSIGN_OR_RETURN(const MxTensor mx,
                      QuantizeMx(ReferenceContext(), values,
                                 MxOptions::For(whole ? kNvFp4 : kMxFp8), direction, layout));
  return args.Check(mx.Select(-2, 1));
}

// A view may be written only if no element outside it has the same scale.
absl::Status SharedScalesAreKnown(Source& source) {
  const Context& context = ReferenceContext();
  const int64_t count = source.Int(1, 2);
  const bool expanded = source.Bool();
  const int64_t kind = source.Int(0, 2);
  const int64_t length = source.Int(1, count);
  source.Log("kind ", kind, ": ", length, " of ", count, expanded ? ", expanded" : "");
  const auto repeated = [&](const Tensor& scales, int64_t dim) {
    return expanded ? *scales.Narrow(dim, 0, 1)->Expand(scales.sizes()) : scales;
  };
  absl::StatusOr<MxTensor> view;
  if (kind == 2) {
    const GroupLayout layout = *GroupLayout::Uniform(count, 1, 16);
    SW_ASSIGN_OR_RETURN(const auto group,
                        QuantizeMx(context, *GroupedTensor::Wrap(layout, ZerosOf({count, 16})),
                                   MxOptions::For(kNvFp4)));
    MxBuffers buffers = *group.mx(kRowwise);
    buffers.tensor_scale = repeated(ZerosOf({count}), 0);
    view = GroupedTensor::WrapMx(layout, buffers)->MxMember(0);
  } else {
    MxTensor mx = *QuantizeMx(context, ZerosOf({count, count, 32}));
    mx.scales = repeated(mx.scales, kind);
    view = mx.Narrow(kind, 0, length);
  }
  SW_RETURN_IF_ERROR(view.status());
  SW_CLAIM(view->shares_scales == (expanded && (kind == 2 ? 1 : length) < count));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(GroupsHaveTheirMembers, "accepted", "refused");
SW_PROPERTY(RowEndsFitInt32, "accepted", "refused");
SW_PROPERTY(PairsFillTheirBytes, "accepted", "refused");
SW_PROPERTY(RestoringNeedsTheSameForm, "accepted", "refused");
SW_PROPERTY(RequantizingNeedsRowsAlone, "accepted", "refused");
SW_PROPERTY(TensorScalesAreChecked, "accepted", "refused");
SW_PROPERTY(RowsAreViewsOfPlainBlocks, "accepted", "refused");
SW_PROPERTY(GroupsPrintWhatVaries);
SW_PROPERTY(SharedScalesAreKnown);

}  // namespace stridewise::proptest
