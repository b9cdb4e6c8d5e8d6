// The StoredWeight of a BlockFormat.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/small_float.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/checkpoint/stored_weight.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

using internal::QuantizedEntry;

// Read between two evictions, so that memory does not grow with a tensor.
constexpr int64_t kMxElementsAtOnce = int64_t{2} << 20;

StoredWeight::Facts FactsOf(const SafetensorsCheckpoint& checkpoint, const QuantizedEntry& entry) {
  // A block that spans a dimension may be cut anywhere in it.
  const auto unit = [](int64_t extent) { return extent == kWholeExtent ? 1 : extent; };
  const BlockShape block = entry.format.BlockIn(entry.direction);
  StoredWeight::Facts facts = {
      entry.name,
      entry.sizes,
      entry.transposed,
      absl::StrCat(entry.format),
      {unit(block.rows), std::max(unit(block.cols), entry.format.elements_per_byte())},
      {}};
  for (const SafetensorsEntry& part : entry.parts)
    facts.parts.push_back(checkpoint.Find(part.name));
  return facts;
}

class Blocks final : public StoredWeight {
 public:
  Blocks(const SafetensorsCheckpoint& checkpoint, QuantizedEntry entry)
      : StoredWeight(FactsOf(checkpoint, entry)),
        checkpoint_(checkpoint),
        entry_(std::move(entry)) {}

  absl::Status Decode(const Context& context, const Box& box, const Tensor& out,
                      Scratch& /*scratch*/) const override {
    SW_ASSIGN_OR_RETURN(MxTensor mx, Read(box));
    SW_ASSIGN_OR_RETURN(mx, internal::WidenScales(context, std::move(mx)));
    if (!IsRowwiseMx()) return DequantizeMxInto(context, out, mx);
    SW_ASSIGN_OR_RETURN(mx.data, Contiguous(context, mx.data));
    SW_ASSIGN_OR_RETURN(mx.scales, Contiguous(context, mx.scales));
    SW_RETURN_IF_ERROR(DequantizeMxInto(context, out, mx));
    SW_ASSIGN_OR_RETURN(const WritePin values, out.PinWrite());
    return WithMxBlocks(mx, [&](const MxBlocks& blocks) {
      SaturateValuesAtEdge(blocks, out.dtype(), values.data());
    });
  }

  absl::Status Evict(const Box& box) const override {
    SW_ASSIGN_OR_RETURN(const MxTensor mx, Read(box));
    ShardOf(0).Evict(mx.data);
    ShardOf(1).Evict(mx.scales);
    return absl::OkStatus();
  }

  absl::StatusOr<Misfit> FindMisfit(DType dtype) const override {
    if (!IsRowwiseMx()) return StoredWeight::FindMisfit(dtype);
    Misfit total;
    for (const Box& box : CutIntoBoxes(AsStack(entry_.sizes), facts().unit, kMxElementsAtOnce)) {
      SW_RETURN_IF_ERROR(support::CheckInterrupt());
      SW_ASSIGN_OR_RETURN(const MxTensor mx, Read(box));
      SW_RETURN_IF_ERROR(WithMxBlocks(mx, [&](const MxBlocks& blocks) {
        const Misfit misfit = cli::FindMisfit(blocks, dtype);
        total.too_large |= misfit.too_large;
        total.too_small |= misfit.too_small;
      }));
      SW_RETURN_IF_ERROR(Evict(box));
    }
    return total;
  }

 private:
  absl::StatusOr<double> Bound() const override {
    const BlockFormat& format = entry_.format;
    const double element = VisitMxElement(
        format.element, []<typename Element>() { return Element{Element::kMaxCode}.ToFloat(); });
    SW_ASSIGN_OR_RETURN(const MxTensor mx, Whole());
    if (!mx.tensor_scale) {
      return LargestOf(ShardOf(1), mx.scales,
                       [&](double scale) { return element * std::abs(scale); });
    }
    const double scale = Float8E4M3{Float8E4M3::kMaxCode}.ToFloat();
    return LargestOf(ShardOf(2), *mx.tensor_scale, [&](double of_tensor) {
      return element * format.WithTensorScale(scale, std::abs(of_tensor));
    });
  }

  bool IsRowwiseMx() const {
    return IsMx(entry_.format) && entry_.direction == MxDirection::kRowwise;
  }

  const SafetensorsFile& ShardOf(size_t part) const {
    return *checkpoint_.FindShard(entry_.parts[part].name);
  }

  absl::StatusOr<MxTensor> Whole() const {
    std::vector<Tensor> parts;
    for (const SafetensorsEntry& part : entry_.parts) {
      SW_ASSIGN_OR_RETURN(Tensor tensor, checkpoint_.Read(part.name));
      parts.push_back(std::move(tensor));
    }
    return internal::ViewParts(entry_, parts);
  }

  absl::StatusOr<MxTensor> Read(const Box& box) const {
    SW_ASSIGN_OR_RETURN(MxTensor mx, Whole());
    SW_ASSIGN_OR_RETURN(mx.data, mx.data.View(AsStack(mx.data.sizes())));
    SW_ASSIGN_OR_RETURN(mx.scales, mx.scales.View(AsStack(mx.scales.sizes())));
    if (mx.tensor_scale) {
      SW_ASSIGN_OR_RETURN(mx.tensor_scale, mx.tensor_scale->View({-1}));
    }
    return Crop(mx, box);
  }

  const SafetensorsCheckpoint& checkpoint_;
  const QuantizedEntry entry_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const StoredWeight>> BlockWeight(
    const SafetensorsCheckpoint& checkpoint, QuantizedEntry entry) {
  if (entry.scale_layout != MxScaleLayout::kCompact) {
    return InvalidArgument(internal::MentionTensor(entry.name),
                           " has padded or swizzled scales, which only load_safetensors and "
                           "MapWeights read; save it with compact scales");
  }
  return std::make_shared<const Blocks>(checkpoint, std::move(entry));
}

}  // namespace stridewise::cli
