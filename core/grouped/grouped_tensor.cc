#include "stridewise/core/grouped/grouped_tensor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/payload.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/mx/batch.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using internal::GroupForm;
using internal::GroupHandle;
using internal::GroupPayload;

absl::string_view Name(MxDirection direction) {
  return direction == MxDirection::kRowwise ? "rowwise" : "columnwise";
}

absl::StatusOr<Tensor> Flat(const Tensor& buffer, int64_t numel, const GroupLayout& layout) {
  if (buffer.numel() == numel) return buffer.View({numel});
  return InvalidArgument(layout, " need a buffer of ", numel, " ", buffer.dtype(), ", not sizes ",
                         FormatInts(buffer.sizes()));
}

// The row-major view of `sizes` that starts at element `start` of a flat buffer.
absl::StatusOr<Tensor> Cut(const Tensor& flat, int64_t start, int64_t end, IntSpan sizes) {
  SW_ASSIGN_OR_RETURN(const Tensor run, flat.Narrow(0, start, end - start));
  return run.View(sizes);
}

absl::StatusOr<int64_t> WrapIndex(int64_t index, int64_t members) {
  if (index >= -members && index < members) return index < 0 ? index + members : index;
  return OutOfRange("member: index ", index, " is outside a group of ", members);
}

absl::Status CheckForm(const GroupedTensor& group, MxDirection direction) {
  if (group.mx(direction)) return absl::OkStatus();
  return InvalidArgument("the group has no ", Name(direction), " MX form");
}

absl::StatusOr<GroupForm> MakeForm(const GroupLayout& layout, const MxBuffers& buffers,
                                   MxDirection direction) {
  const BlockFormat& format = buffers.format;
  const Tensor& scales = buffers.scales;
  SW_RETURN_IF_ERROR(internal::CheckBlockTypes(format, buffers.data.dtype(), scales.dtype()));
  const int64_t per_byte = format.elements_per_byte();
  const auto odd = [&](int64_t count) { return count % per_byte != 0; };
  if (odd(layout.capacity()) || std::ranges::any_of(layout.cols(), odd)) {
    return InvalidArgument("E2M1 needs even columns and capacity, not ", layout);
  }
  SW_ASSIGN_OR_RETURN(std::vector<int64_t> offsets,
                      MxScaleOffsets(layout, direction, buffers.scale_layout, format));
  if (scales.numel() < offsets.back()) {
    return InvalidArgument(layout, " need ", offsets.back(), " scales, not ", scales.numel());
  }
  SW_RETURN_IF_ERROR(internal::CheckTensorScale(format, buffers.tensor_scale, {layout.members()}));
  MxBuffers flat = buffers;
  SW_ASSIGN_OR_RETURN(flat.data, Flat(buffers.data, layout.capacity() / per_byte, layout));
  SW_ASSIGN_OR_RETURN(flat.scales, scales.View({scales.numel()}));
  const auto all = flat.buffers();
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (MemoryOverlap(all[i], all[j]) != Overlap::kNo) {
        return InvalidArgument("data and scales overlap");
      }
    }
  }
  return GroupForm{std::move(flat), std::move(offsets)};
}

absl::Status CheckPair(const MxBuffers& rowwise, const MxBuffers& columnwise) {
  if (rowwise.format != columnwise.format) {
    return InvalidArgument("rowwise data is ", rowwise.data.dtype(), " (", rowwise.format,
                           ") but columnwise data is ", columnwise.data.dtype(), " (",
                           columnwise.format, ")");
  }
  for (const Tensor& a : rowwise.buffers()) {
    for (const Tensor& b : columnwise.buffers()) {
      if (MemoryOverlap(a, b) != Overlap::kNo) return InvalidArgument("the directions overlap");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<GroupLayout> LayoutOf(absl::Span<const Tensor> members) {
  if (members.empty()) return InvalidArgument("there are no members to take a type from");
  std::vector<int64_t> rows;
  std::vector<int64_t> cols;
  for (const Tensor& member : members) {
    if (member.rank() != 2 || member.dtype() != members[0].dtype()) {
      return InvalidArgument("members must be matrices of ", members[0].dtype(), ", but member ",
                             rows.size(), " is ", member.dtype(), " of sizes ",
                             FormatInts(member.sizes()));
    }
    rows.push_back(member.sizes()[0]);
    cols.push_back(member.sizes()[1]);
  }
  const auto varies = [](const std::vector<int64_t>& dims) {
    return std::ranges::adjacent_find(dims, std::not_equal_to()) != dims.end();
  };
  if (varies(cols)) {
    return varies(rows) ? GroupLayout::VaryingBoth(rows, cols)
                        : GroupLayout::VaryingLast(rows[0], cols);
  }
  return varies(rows) ? GroupLayout::VaryingFirst(rows, cols[0])
                      : GroupLayout::Uniform(std::ssize(members), rows[0], cols[0]);
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> MxScaleOffsets(const GroupLayout& layout,
                                                    MxDirection direction,
                                                    MxScaleLayout scale_layout,
                                                    const BlockFormat& format) {
  std::vector<int64_t> offsets = {0};
  for (int64_t i = 0; i < layout.members(); ++i) {
    SW_ASSIGN_OR_RETURN(
        const IntVector sizes,
        MxScaleSizes({layout.rows()[i], layout.cols()[i]}, direction, scale_layout, format),
        absl::StrCat("member ", i));
    CheckedInt count = 1;
    for (const int64_t size : sizes) count *= size;
    const CheckedInt end = count + offsets.back();
    if (!end.ok()) return InvalidArgument("the number of scales overflows int64");
    offsets.push_back(end.value());
  }
  return offsets;
}

GroupedTensor::GroupedTensor(GroupHandle handle)
    : handle_(std::make_shared<const GroupHandle>(std::move(handle))) {}

absl::StatusOr<GroupedTensor> GroupedTensor::Empty(const Context& context,
                                                   const GroupLayout& layout, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Tensor values, stridewise::Empty(context, {layout.capacity()}, dtype));
  return Wrap(layout, values);
}

absl::StatusOr<GroupedTensor> GroupedTensor::FromTensors(const Context& context,
                                                         absl::Span<const Tensor> members) {
  SW_ASSIGN_OR_RETURN(const GroupLayout layout, LayoutOf(members), "from_tensors");
  SW_ASSIGN_OR_RETURN(GroupedTensor group, Empty(context, layout, members[0].dtype()));
  for (int64_t i = 0; i < layout.members(); ++i) {
    SW_RETURN_IF_ERROR(Copy(context, *group.Member(i), members[i]),
                       absl::StrCat("from_tensors: member ", i));
  }
  return group;
}

absl::StatusOr<GroupedTensor> GroupedTensor::Wrap(const GroupLayout& layout, const Tensor& values) {
  SW_ASSIGN_OR_RETURN(Tensor flat, Flat(values, layout.capacity(), layout), "wrap");
  return GroupedTensor({std::make_shared<GroupPayload>(GroupPayload{layout, std::move(flat)})});
}

absl::StatusOr<GroupedTensor> GroupedTensor::WrapMx(const GroupLayout& layout,
                                                    const std::optional<MxBuffers>& rowwise,
                                                    const std::optional<MxBuffers>& columnwise) {
  if (!rowwise && !columnwise) return InvalidArgument("wrap_mx: neither direction is given");
  auto payload = std::make_shared<GroupPayload>(GroupPayload{layout});
  if (rowwise) {
    SW_ASSIGN_OR_RETURN(payload->rowwise, MakeForm(layout, *rowwise, MxDirection::kRowwise),
                        "wrap_mx: rowwise");
  }
  if (columnwise) {
    SW_ASSIGN_OR_RETURN(payload->columnwise,
                        MakeForm(layout, *columnwise, MxDirection::kColumnwise),
                        "wrap_mx: columnwise");
  }
  if (rowwise && columnwise) SW_RETURN_IF_ERROR(CheckPair(*rowwise, *columnwise), "wrap_mx");
  return GroupedTensor({std::move(payload)});
}

const GroupLayout& GroupedTensor::layout() const { return handle_->payload->layout; }
const std::optional<Tensor>& GroupedTensor::values() const { return handle_->payload->values; }

const std::optional<MxBuffers>& GroupedTensor::mx(MxDirection direction) const {
  return handle_->form(direction).buffers;
}

DType GroupedTensor::dtype() const { return values() ? values()->dtype() : format()->data_type(); }

std::optional<BlockFormat> GroupedTensor::format() const {
  if (values()) return std::nullopt;
  const std::optional<MxBuffers>& rowwise = mx(MxDirection::kRowwise);
  return (rowwise ? rowwise : mx(MxDirection::kColumnwise))->format;
}

absl::StatusOr<Tensor> GroupedTensor::Member(int64_t index) const {
  if (quantized()) return InvalidArgument("member: the group is quantized, not plain");
  SW_ASSIGN_OR_RETURN(const int64_t i, WrapIndex(index, members()));
  const GroupLayout& dims = layout();
  return Cut(*values(), dims.offsets()[i], dims.offsets()[i + 1], {dims.rows()[i], dims.cols()[i]});
}

absl::StatusOr<MxTensor> GroupedTensor::MxMember(int64_t index, MxDirection direction) const {
  SW_RETURN_IF_ERROR(CheckForm(*this, direction), "member");
  SW_ASSIGN_OR_RETURN(const int64_t i, WrapIndex(index, members()));
  const auto& [buffers, scale_offsets] = handle_->form(direction);
  const int64_t per_byte = buffers->format.elements_per_byte();
  const IntSpan offsets = layout().offsets();
  const int64_t rows = layout().rows()[i];
  const int64_t cols = layout().cols()[i];
  SW_ASSIGN_OR_RETURN(Tensor data, Cut(buffers->data, offsets[i] / per_byte,
                                       offsets[i + 1] / per_byte, {rows, cols / per_byte}));
  SW_ASSIGN_OR_RETURN(Tensor scales, Cut(buffers->scales, scale_offsets[i], scale_offsets[i + 1],
                                         *MxScaleSizes({rows, cols}, direction,
                                                       buffers->scale_layout, buffers->format)));
  MxTensor member{std::move(data), std::move(scales), direction, buffers->scale_layout,
                  buffers->format};
  if (const std::optional<Tensor>& each = buffers->tensor_scale) {
    SW_ASSIGN_OR_RETURN(member.tensor_scale, each->Select(0, i));
    member.shares_scales = members() > 1 && each->strides()[0] == 0;
  }
  return member;
}

absl::StatusOr<std::vector<Tensor>> GroupedTensor::Split() const {
  if (quantized()) return InvalidArgument("split: the group is quantized, not plain");
  std::vector<Tensor> result;
  for (int64_t i = 0; i < members(); ++i) {
    SW_ASSIGN_OR_RETURN(Tensor member, Member(i));
    result.push_back(std::move(member));
  }
  return result;
}

absl::StatusOr<std::vector<MxTensor>> GroupedTensor::SplitMx(MxDirection direction) const {
  SW_RETURN_IF_ERROR(CheckForm(*this, direction), "split");
  std::vector<MxTensor> result;
  for (int64_t i = 0; i < members(); ++i) {
    SW_ASSIGN_OR_RETURN(MxTensor member, MxMember(i, direction));
    result.push_back(std::move(member));
  }
  return result;
}

GroupedTensor GroupedTensor::Detach() const { return GroupedTensor(*handle_); }

absl::StatusOr<GroupedTensor> GroupedTensor::View(IntSpan sizes) const {
  if (sizes == layout().sizes()) return Detach();
  SW_ASSIGN_OR_RETURN(const IntVector inferred, InferSizes("view", sizes, layout().capacity()));
  if (layout().sizes() == inferred) return Detach();
  return InvalidArgument("view: a group has only the view of its own sizes ",
                         FormatInts(layout().sizes()), ", not ", FormatInts(sizes));
}

absl::StatusOr<GroupedTensor> GroupedTensor::WithColumnwise(const MxBuffers& columnwise) const {
  constexpr char kName[] = "with_columnwise";
  SW_RETURN_IF_ERROR(CheckForm(*this, MxDirection::kRowwise), kName);
  if (mx(MxDirection::kColumnwise)) {
    return InvalidArgument(kName, ": the group has a columnwise form already");
  }
  SW_ASSIGN_OR_RETURN(GroupForm form, MakeForm(layout(), columnwise, MxDirection::kColumnwise),
                      kName);
  SW_RETURN_IF_ERROR(CheckPair(*mx(MxDirection::kRowwise), columnwise), kName);
  for (const Storage& shared : storages()) {
    if (std::ranges::count(columnwise.buffers(), shared, &Tensor::storage) != 0) {
      return InvalidArgument(kName,
                             ": the copy shares a storage with the rowwise form, so a "
                             "release would take it");
    }
  }
  return GroupedTensor({handle_->payload, std::make_shared<GroupForm>(std::move(form))});
}

int64_t GroupedTensor::alias_count() const { return handle_->payload.use_count(); }

}  // namespace stridewise
