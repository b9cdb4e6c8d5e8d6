#include "stridewise/tools/cli/checkpoint/stored_weight.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

constexpr int64_t kElementsAtOnce = int64_t{256} << 10;

// `floats` is contiguous float32.
absl::StatusOr<double> Largest(const Tensor& floats, absl::FunctionRef<double(double)> function) {
  SW_RETURN_IF_ERROR(support::CheckInterrupt());
  SW_ASSIGN_OR_RETURN(const ReadPin pin, floats.PinRead());
  double largest = 0;
  for (int64_t i = 0; i < floats.numel(); ++i) {
    largest = std::max(largest, function(LoadUnaligned<float>(pin.data() + i * sizeof(float))));
  }
  return largest;
}

}  // namespace

absl::StatusOr<double> StoredWeight::LargestOf(const SafetensorsFile& shard, const Tensor& part,
                                               absl::FunctionRef<double(double)> function) {
  const Context context({.threads = 1});
  Scratch scratch;
  double largest = 0;
  const Triple sizes = AsStack(part.sizes());
  for (const Box& box : CutIntoBoxes(sizes, {1, 1}, kElementsAtOnce)) {
    SW_ASSIGN_OR_RETURN(const Tensor stack, part.View(sizes));
    SW_ASSIGN_OR_RETURN(const Tensor some, Crop(stack, box));
    SW_ASSIGN_OR_RETURN(const Tensor floats, scratch.Get(box.sizes, DType::kFloat32));
    SW_RETURN_IF_ERROR(Copy(context, floats, some));
    SW_ASSIGN_OR_RETURN(const double here, Largest(floats, function));
    largest = std::max(largest, here);
    shard.Evict(some);
  }
  return largest;
}

absl::StatusOr<Misfit> StoredWeight::FindMisfit(DType dtype) const {
  SW_ASSIGN_OR_RETURN(const double bound, Bound());
  if (bound < OverflowFrom(dtype)) {
    return Misfit{.too_small = bound > 0 && bound < SmallestNormal(dtype)};
  }
  const Context context({.threads = 1});
  Scratch values;
  Scratch scratch;
  for (const Box& box : CutIntoBoxes(AsStack(facts_.sizes), facts_.unit, kElementsAtOnce)) {
    SW_ASSIGN_OR_RETURN(const Tensor floats, values.Get(box.sizes, DType::kFloat32));
    SW_RETURN_IF_ERROR(Decode(context, box, floats, scratch));
    SW_RETURN_IF_ERROR(Evict(box));
    SW_ASSIGN_OR_RETURN(const double largest, Largest(floats, [](double value) {
                          return std::isfinite(value) ? std::abs(value) : 0;
                        }));
    if (largest >= OverflowFrom(dtype)) return Misfit{.too_large = true};
  }
  return Misfit{};
}

}  // namespace stridewise::cli
