// Freeing a group's bytes and bringing them back.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/grouped/payload.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise {
namespace {

using Bytes = absl::Span<std::byte>;

// A buffer that all aliases share, and the one to refill it from.
struct Refill {
  Tensor buffer;
  Tensor source;
};

absl::StatusOr<std::vector<Refill>> Match(const internal::GroupPayload& payload,
                                          const GroupedTensor& source) {
  if (source.layout() != payload.layout) {
    return InvalidArgument("the source has ", source.layout(), ", not ", payload.layout);
  }
  std::vector<Refill> refills;
  if (payload.values) {
    if (!source.values() || source.dtype() != payload.values->dtype()) {
      return InvalidArgument("the source must be a plain group of ", payload.values->dtype());
    }
    refills.push_back({*payload.values, *source.values()});
  }
  for (const auto& [form, direction] : {std::pair(&payload.rowwise, MxDirection::kRowwise),
                                        std::pair(&payload.columnwise, MxDirection::kColumnwise)}) {
    const auto& to = form->buffers;
    const auto& from = source.mx(direction);
    if (!to) continue;
    if (!from || from->format != to->format || from->scale_layout != to->scale_layout) {
      return InvalidArgument(
          "the source must have the group's element format, directions and "
          "scale layout");
    }
    const int64_t scales = std::min(to->scales.numel(), from->scales.numel());
    refills.push_back({to->data, *from->data.ViewAsDType(to->data.dtype())});
    refills.push_back({*to->scales.Narrow(0, 0, scales),
                       *from->scales.Narrow(0, 0, scales)->ViewAsDType(to->scales.dtype())});
    if (to->tensor_scale) {
      // Members may share one, and then only that one can be written.
      const bool shared = to->tensor_scale->numel() > 1 && to->tensor_scale->strides()[0] == 0;
      const int64_t count = shared ? 1 : to->tensor_scale->numel();
      refills.push_back(
          {*to->tensor_scale->Narrow(0, 0, count), *from->tensor_scale->Narrow(0, 0, count)});
    }
  }
  return refills;
}

// Fills the new bytes of `storage`, and says whether `refills` covered them all.
absl::StatusOr<bool> FillStorage(const Context& context, const Storage& storage, Bytes bytes,
                                 absl::Span<const Refill> refills) {
  int64_t covered = 0;
  for (const auto& [buffer, source] : refills) {
    if (buffer.storage() == storage) covered += buffer.numel() * ElementSize(buffer.dtype());
  }
  if (storage.device() != context.allocator()->device()) {
    return InvalidArgument("the group is in ", storage.device(), " memory, not ",
                           context.allocator()->device(), " memory");
  }
  const Storage fresh = Storage::Borrow(Buffer(bytes, Access::kReadWrite), context.allocator());
  const bool whole = covered == std::ssize(bytes);
  if (!whole) {
    const Layout all = *Layout::RowMajor({std::ssize(bytes)});
    SW_RETURN_IF_ERROR(Fill(context, *Tensor::Make(fresh, all, DType::kUInt8), false));
  }
  for (const auto& [buffer, source] : refills) {
    if (buffer.storage() != storage) continue;
    SW_ASSIGN_OR_RETURN(const Tensor view, Tensor::Make(fresh, buffer.layout(), buffer.dtype()));
    SW_RETURN_IF_ERROR(Copy(context, view, source));
  }
  // The copies pinned `fresh` and not `storage`, so wait for them before `storage` can be freed.
  SW_RETURN_IF_ERROR(context.Synchronize());
  return whole;
}

// Each restore runs inside the one before, so no storage comes back until all are allocated and
// filled.
absl::Status RestoreAll(const Context& context, absl::Span<const Storage> storages,
                        absl::Span<const Refill> refills) {
  if (storages.empty()) return absl::OkStatus();
  const Storage& storage = storages.front();
  bool whole = false;
  SW_RETURN_IF_ERROR(storage.Restore([&](Bytes bytes) -> absl::Status {
    SW_ASSIGN_OR_RETURN(whole, FillStorage(context, storage, bytes, refills));
    return RestoreAll(context, storages.subspan(1), refills);
  }));
  return whole ? absl::OkStatus() : storage.PinWrite(storage.device()).status();
}

absl::StatusOr<std::vector<Storage>> Released(std::vector<Storage> storages) {
  std::erase_if(storages, [](const Storage& storage) { return !storage.released(); });
  if (storages.empty()) return FailedPrecondition("the group is not released");
  return storages;
}

}  // namespace

std::vector<Storage> GroupedTensor::storages() const {
  const internal::GroupPayload& payload = *handle_->payload;
  std::vector<Storage> result;
  const auto add = [&](const Tensor& buffer) {
    if (std::ranges::count(result, buffer.storage()) == 0) result.push_back(buffer.storage());
  };
  if (payload.values) add(*payload.values);
  for (const internal::GroupForm* form : {&payload.rowwise, &payload.columnwise}) {
    if (!form->buffers) continue;
    std::ranges::for_each(form->buffers->buffers(), add);
  }
  return result;
}

absl::Status GroupedTensor::Release() const { return Storage::ReleaseAll(storages()); }

bool GroupedTensor::released() const { return std::ranges::any_of(storages(), &Storage::released); }

absl::Status GroupedTensor::Regrow(const Context& context) const {
  SW_ASSIGN_OR_RETURN(const std::vector<Storage> released, Released(storages()), "regrow");
  return RestoreAll(context, released, {});
}

absl::Status GroupedTensor::Restore(const Context& context, const GroupedTensor& source) const {
  SW_ASSIGN_OR_RETURN(const std::vector<Storage> released, Released(storages()), "restore");
  SW_ASSIGN_OR_RETURN(const std::vector<Refill> refills, Match(*handle_->payload, source),
                      "restore");
  return RestoreAll(context, released, refills);
}

}  // namespace stridewise
