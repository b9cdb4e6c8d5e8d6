// Promise 1. A chain of views addresses exactly what the model says, and a tensor made in the image
// of the last one keeps its dimension order.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/view_step.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

absl::Status CheckKeepsOrder(const Tensor& result, const ModelledTensor& original) {
  const model::View& before = original.view;
  const model::View after = ModelOf(result.layout());
  SW_CLAIM(after.sizes == before.sizes);
  SW_CLAIM(result.storage() != original.tensor.storage());
  model::Ints sorted = after.offsets;
  std::ranges::sort(sorted);
  SW_CLAIM(sorted == model::View::Consecutive(after.sizes).offsets, result.layout(),
           " is not packed");
  if (after.offsets.empty()) return absl::OkStatus();
  for (int64_t a = 0; a < before.rank(); ++a) {
    for (int64_t b = 0; b < before.rank(); ++b) {
      if (before.sizes[a] == 1 || before.sizes[b] == 1) continue;
      if (before.Step(a) == 0 || std::abs(before.Step(a)) >= std::abs(before.Step(b))) continue;
      SW_CLAIM(after.Step(a) < after.Step(b), original.tensor.layout(), " became ",
               result.layout());
    }
  }
  return absl::OkStatus();
}

// The element at each position of `result` is the number of the storage slot that `view` names.
template <typename T>
absl::Status CheckHoldsOffsets(const Tensor& result, const model::View& view) {
  SW_ASSIGN_OR_RETURN(const ReadPin pin, result.storage().PinRead());
  const model::Ints slots = ModelOf(result.layout()).offsets;
  SW_CLAIM(slots.size() == view.offsets.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    SW_CLAIM(reinterpret_cast<const T*>(pin.data())[slots[i]] == static_cast<T>(view.offsets[i]),
             "at position ", i, " of ", result.layout());
  }
  return absl::OkStatus();
}

absl::Status StridesSurvive(Source& source) {
  const Context& context = DrawContext(source);
  const Layout layout = DrawLayout(source, DrawSizes(source));
  const model::Ints slots = model::View::Consecutive({layout.span_end()}).offsets;
  SW_ASSIGN_OR_RETURN(const Tensor base, FromValues<int64_t>(context, {layout.span_end()}, slots));
  SW_LOG(source, "x = arange(", layout.span_end(), ").as_strided(", layout, ")");
  SW_ASSIGN_OR_RETURN(Tensor start,
                      base.AsStrided(layout.sizes(), layout.strides(), layout.offset()));

  ModelledTensor x{std::move(start), ModelOf(layout)};
  for (int64_t steps = source.Int(0, 6); steps > 0; --steps) {
    SW_ASSIGN_OR_RETURN(auto next, DrawViewStep(source, "x", "x", x));
    if (next) x = *std::move(next);
  }

  source.Log("empty_like(x)");
  SW_ASSIGN_OR_RETURN(const Tensor like, EmptyLike(context, x.tensor));
  SW_RETURN_IF_ERROR(CheckKeepsOrder(like, x));

  source.Log("clone(x)");
  SW_ASSIGN_OR_RETURN(const Tensor clone, Clone(context, x.tensor));
  SW_CLAIM(clone.layout() == like.layout());
  SW_RETURN_IF_ERROR(CheckHoldsOffsets<int64_t>(clone, x.view));

  source.Log("cast(x, float32)");
  SW_ASSIGN_OR_RETURN(const Tensor cast, Cast(context, x.tensor, DType::kFloat32));
  SW_CLAIM(cast.layout() == like.layout());
  SW_RETURN_IF_ERROR(CheckHoldsOffsets<float>(cast, x.view));

  source.Log("reshape(x, -1)");
  SW_ASSIGN_OR_RETURN(const Tensor flat, Reshape(context, x.tensor, {-1}));
  const bool can_view = x.view.Regroup({x.tensor.numel()}).has_value();
  SW_CLAIM((flat.storage() == base.storage()) == can_view, "it must copy only when it has to");
  SW_RETURN_IF_ERROR(CheckHoldsOffsets<int64_t>(flat, x.view));
  if (!source.OneIn(8)) return absl::OkStatus();

  source.Log("view x at the highest rank, and past it");
  IntVector padded(kMaxRank - x.tensor.rank(), 1);
  padded.insert(padded.end(), x.tensor.sizes().begin(), x.tensor.sizes().end());
  SW_ASSIGN_OR_RETURN(const Tensor deep, x.tensor.View(padded));
  SW_ASSIGN_OR_RETURN(const Tensor deep_clone, Clone(context, deep));
  SW_RETURN_IF_ERROR(CheckHoldsOffsets<int64_t>(deep_clone, {ToInts(padded), x.view.offsets}));
  padded.push_back(1);
  SW_CLAIM(!x.tensor.View(padded).ok() && !deep.Unsqueeze(0).ok());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(StridesSurvive, "empty", "permuted", "gaps", "negative stride", "stride 0",
            "overlapping", "view refused", "view", "permute", "transpose", "narrow", "slice",
            "select", "expand", "squeeze", "unsqueeze", "diagonal", "unfold", "flip", "split",
            "detach");

}  // namespace stridewise::proptest
