// A group is its members: each is the right run of the buffer, and quantizes as it would alone. Its
// aliases are counted exactly, and go and come back together.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/generators/groups.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum MxDirection;

absl::StatusOr<std::vector<uint8_t>> BytesOf(const Tensor& tensor) {
  if (tensor.empty()) return std::vector<uint8_t>();
  SW_ASSIGN_OR_RETURN(const Tensor packed, Contiguous(ReferenceContext(), tensor));
  SW_ASSIGN_OR_RETURN(const ReadPin pin, packed.PinRead());
  const auto* first = reinterpret_cast<const uint8_t*>(pin.data());
  return std::vector<uint8_t>(first, first + tensor.numel() * ElementSize(tensor.dtype()));
}

absl::Status CheckEqual(const Tensor& got, const Tensor& wanted) {
  SW_ASSIGN_OR_RETURN(const auto got_bytes, BytesOf(got));
  SW_ASSIGN_OR_RETURN(const auto wanted_bytes, BytesOf(wanted));
  SW_CLAIM(got.sizes() == wanted.sizes() && got_bytes == wanted_bytes);
  return absl::OkStatus();
}

absl::Status CheckMembers(const Context& context, const GroupedTensor& plain,
                          const GroupedTensor& packed, MxOptions options, MxDirection direction) {
  SW_ASSIGN_OR_RETURN(const GroupedTensor restored,
                      DequantizeMx(context, packed, DType::kFloat32, direction));
  SW_ASSIGN_OR_RETURN(const std::vector<MxTensor> members, packed.SplitMx(direction));
  int64_t start = 0;
  for (int64_t i = 0; i < plain.members(); ++i) {
    SW_ASSIGN_OR_RETURN(const Tensor member, plain.Member(i));
    SW_CLAIM(member.storage() == plain.values()->storage());
    SW_RETURN_IF_ERROR(CheckEqual(*member.View({member.numel()}),
                                  *plain.values()->Narrow(0, start, member.numel())));
    start += member.numel();

    SW_ASSIGN_OR_RETURN(const MxTensor alone, QuantizeMx(ReferenceContext(), member, options,
                                                         direction, members[i].scale_layout));
    SW_RETURN_IF_ERROR(CheckEqual(members[i].data, alone.data), "data");
    SW_RETURN_IF_ERROR(CheckEqual(members[i].scales, alone.scales), "scales");
    SW_RETURN_IF_ERROR(CheckEqual(*restored.Member(i), *DequantizeMx(ReferenceContext(), alone)));
  }
  return absl::OkStatus();
}

// Quantizes into a caller's buffers, whose spare bytes must stay.
absl::Status CheckQuantize(Source& source, const GroupedTensor& plain) {
  const Context& context = DrawContext(source);
  const GroupLayout& layout = plain.layout();
  const MxOptions options{source.PickFrom(kMxElements)};
  const int64_t directions = source.Int(1, 3);
  std::optional<MxBuffers> buffers[2];
  std::vector<Tensor> spares;
  for (const int d : {0, 1}) {
    if ((directions >> d) % 2 == 0) continue;
    const auto scale_layout = source.PickFrom(kMxScaleLayouts);
    source.Log("element=", options.element, ", direction=", d, ", layout=", scale_layout);
    SW_ASSIGN_OR_RETURN(const auto offsets, MxScaleOffsets(layout, kMxDirections[d], scale_layout));
    const int64_t per_byte = MxElementsPerByte(options.element);
    const Tensor data = DrawOperand(source, "data", {layout.capacity() / per_byte},
                                    MxDataType(options.element), Repeats::kNever)
                            .tensor;
    const Tensor scales =
        DrawOperand(source, "scales", {offsets.back() + 3}, DType::kUInt8, Repeats::kNever).tensor;
    buffers[d] = {data, scales, scale_layout};
    spares.push_back(*data.Slice(0, layout.numel() / per_byte, data.numel()));
    spares.push_back(*scales.Narrow(0, offsets.back(), 3));
  }
  std::vector<Tensor> before;
  before.reserve(spares.size());
  for (const Tensor& spare : spares) before.push_back(*Clone(context, spare));

  SW_ASSIGN_OR_RETURN(const GroupedTensor packed,
                      GroupedTensor::WrapMx(layout, buffers[0], buffers[1]));
  SW_RETURN_IF_ERROR(QuantizeMxInto(context, packed, plain, options));
  for (size_t i = 0; i < spares.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckEqual(spares[i], before[i]), "spare");
  }
  for (const MxDirection direction : {kRowwise, kColumnwise}) {
    if (!packed.mx(direction)) continue;
    SW_RETURN_IF_ERROR(CheckMembers(context, plain, packed, options, direction));
  }
  return absl::OkStatus();
}

// Runs a program of aliasing, dropping, releasing and restoring.
absl::Status CheckAliases(Source& source, const GroupedTensor& plain) {
  const auto allocator = std::make_shared<testing::CountingAllocator>();
  const Context context({.threads = 1, .allocator = allocator});
  SW_ASSIGN_OR_RETURN(const GroupedTensor backup, QuantizeMx(ReferenceContext(), plain));
  std::vector<GroupedTensor> aliases = {*QuantizeMx(context, plain)};
  const int64_t nbytes = allocator->live_bytes();
  bool released = false;
  for (int step = 0; step < 24 && source.More(); ++step) {
    const int64_t index = source.Int(0, std::ssize(aliases) - 1);
    const GroupedTensor chosen = aliases[index];
    const int64_t action = source.Int(0, 4);
    source.Log("action ", action, " on alias ", index);
    if (action == 0) {
      aliases.push_back(source.Bool() ? chosen.Detach() : *chosen.View(plain.layout().sizes()));
    } else if (action == 1 && aliases.size() > 1) {
      aliases.erase(aliases.begin() + index);
      continue;  // `chosen` keeps the alias alive until here.
    } else if (action == 2) {
      SW_RETURN_IF_ERROR(chosen.Release());
      released = true;
    } else if (action == 3) {
      const Storage data = chosen.mx(kRowwise)->data.storage();
      const uint64_t version = data.version();
      SW_CLAIM(chosen.Restore(context, backup).ok() == released);
      // The same bytes have come back, so a tensor that was saved for backward is still good.
      SW_CLAIM(data.version() == version);
      source.Reached("restored", released);
      released = false;
    } else if (!chosen.mx(kColumnwise) && !released) {
      SW_ASSIGN_OR_RETURN(GroupedTensor both, RequantizeMxColumnwise(ReferenceContext(), chosen));
      aliases.push_back(both);
    }

    SW_CLAIM(allocator->live_bytes() == (released ? 0 : nbytes));
    for (const GroupedTensor& alias : aliases) {
      SW_CLAIM(alias.alias_count() == std::ssize(aliases) && alias.released() == released);
      SW_CLAIM(alias.layout() == plain.layout());
      if (const auto& copy = alias.mx(kColumnwise)) {
        source.Reached("copy outlives release", released);
        SW_CLAIM(copy->data.PinRead().ok() && copy->scales.PinRead().ok());
      }
    }
    if (released) continue;
    SW_RETURN_IF_ERROR(CheckEqual(aliases.back().mx(kRowwise)->data, backup.mx(kRowwise)->data));
    SW_RETURN_IF_ERROR(
        CheckEqual(aliases.back().mx(kRowwise)->scales, backup.mx(kRowwise)->scales));
  }
  return absl::OkStatus();
}

absl::Status GroupsFollowMembers(Source& source) {
  const bool aliases = source.OneIn(3);
  const GroupLayout layout = DrawGroupLayout(source);
  SW_LOG(source, layout);
  source.Reached("spare", layout.numel() < layout.capacity());
  if (layout.has_common_cols()) {
    SW_ASSIGN_OR_RETURN(const std::vector<int32_t> ends, layout.RowEnds());
    SW_ASSIGN_OR_RETURN(
        const GroupLayout again,
        GroupLayout::FromRowEnds(ends, layout.members(), layout.sizes()[0], layout.sizes()[1]));
    SW_CLAIM(again.offsets() == layout.offsets() && again.rows() == layout.rows());
  }
  const Operand values = DrawOperand(source, "values", {layout.capacity()}, DType::kBFloat16);
  SW_ASSIGN_OR_RETURN(const GroupedTensor plain, GroupedTensor::Wrap(layout, values.tensor));
  return aliases ? CheckAliases(source, plain) : CheckQuantize(source, plain);
}

}  // namespace

SW_PROPERTY(GroupsFollowMembers, "spare", "restored", "copy outlives release", "empty", "gaps",
            "negative stride", "misaligned");

}  // namespace stridewise::proptest
