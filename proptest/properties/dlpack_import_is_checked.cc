// The importer accepts a descriptor exactly when 128-bit arithmetic finds it well formed, and then
// borrows exactly the bytes that it spans. The pointer is made up, so nothing may read through it.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "absl/numeric/int128.h"
#include "dlpack/dlpack.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/memory/allocator.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

struct Span {
  absl::int128 begin = 0;
  absl::int128 nbytes = 0;
};

// Whether the type is supported. It uses the numeric codes of the DLPack specification.
bool IsKnown(DLDataType type) {
  const int bits = type.bits;
  const bool wide = bits == 16 || bits == 32 || bits == 64;
  if (type.lanes != 1) return type.lanes == 2 && type.code == 17 && bits == 4;
  switch (type.code) {
    case 0:
    case 1:
      return bits == 8 || wide;
    case 2:
      return wide;
    case 4:
      return bits == 16;
    case 5:
      return bits == 32 || bits == 64 || bits == 128;
    default:
      return bits == 8 && type.code >= 6 && type.code <= 14;
  }
}

// The range of bytes that a descriptor spans, or null if it is malformed.
std::optional<Span> SpanOf(const DLTensor& tensor) {
  const int device = tensor.device.device_type;
  if ((device != 1 && device != 3 && device != 11) || !IsKnown(tensor.dtype)) return std::nullopt;
  if (tensor.ndim < 0 || tensor.ndim > 16) return std::nullopt;
  if (tensor.ndim > 0 && tensor.shape == nullptr) return std::nullopt;

  // The count bounds the sum of the sizes, which keeps `below` and `above` within 127 bits.
  absl::int128 count = 1;
  absl::int128 below = 0;
  absl::int128 above = 0;
  bool empty = false;
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    const absl::int128 stride = tensor.strides == nullptr ? count : tensor.strides[d];
    const int64_t size = std::max<int64_t>(tensor.shape[d], 1);
    count *= size;
    if (tensor.shape[d] < 0 || count > kMax) return std::nullopt;
    empty |= tensor.shape[d] == 0;
    (stride < 0 ? below : above) += (size - 1) * (stride < 0 ? -stride : stride);
  }
  if (empty) return Span();

  const int width = tensor.dtype.bits * tensor.dtype.lanes / 8;
  if (tensor.data == nullptr || below + above + 1 > kMax / width) return std::nullopt;
  const absl::int128 origin =
      absl::int128(reinterpret_cast<uintptr_t>(tensor.data)) + tensor.byte_offset;
  const Span span = {origin - below * width, (below + above + 1) * width};
  if (span.begin <= 0 || span.begin + span.nbytes > std::numeric_limits<uintptr_t>::max()) {
    return std::nullopt;
  }
  return span;
}

// Mostly `usual`, so that a case tends to have one flaw at a time.
int64_t UsualOrHostile(Source& source, int64_t usual, int64_t one_in = 12) {
  return source.OneIn(one_in) ? source.HostileInt() : usual;
}

// `sizes` and `strides` are exactly as long as a legal rank says, so ASan sees an overread.
DLTensor DrawDescriptor(Source& source, std::vector<int64_t>& sizes,
                        std::vector<int64_t>& strides) {
  DLTensor tensor = {};
  tensor.ndim = static_cast<int32_t>(UsualOrHostile(source, source.Pick({0, 1, 2, 3, 4, 16, 17})));
  for (int d = 0; tensor.ndim <= 16 && d < tensor.ndim; ++d) {
    sizes.push_back(UsualOrHostile(source, source.Pick({2, 1, 3, 5, 2, 0})));
    strides.push_back(UsualOrHostile(source, source.Int(-8, 8), 6));
  }
  sizes.shrink_to_fit();
  strides.shrink_to_fit();
  tensor.shape = source.OneIn(16) ? nullptr : sizes.data();
  tensor.strides = source.OneIn(6) ? nullptr : strides.data();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never read.
  tensor.data = reinterpret_cast<void*>(UsualOrHostile(source, 1 << 20, 6));
  tensor.byte_offset = static_cast<uint64_t>(UsualOrHostile(source, 0, 6));
  tensor.device.device_type = source.OneIn(6) ? DLDeviceType(source.Int(0, 12)) : kDLCPU;
  tensor.dtype = {kDLFloat, 32, static_cast<uint16_t>(UsualOrHostile(source, 1, 24))};
  if (source.OneIn(4)) {
    tensor.dtype.code = static_cast<uint8_t>(source.Int(0, 20));
    tensor.dtype.bits = static_cast<uint8_t>(UsualOrHostile(source, source.Pick({8, 16, 32, 64})));
  }
  SW_LOG(source, "import(rank ", tensor.ndim, ", sizes ", FormatInts(sizes), ", strides ",
         tensor.strides == nullptr ? "null" : FormatInts(strides), ", data ",
         reinterpret_cast<uintptr_t>(tensor.data), " + ", tensor.byte_offset, ", type code ",
         int{tensor.dtype.code}, " of ", int{tensor.dtype.bits}, " bits)");
  return tensor;
}

template <typename Managed>
absl::Status CheckImport(Source& source, Managed managed, std::optional<Span> expected) {
  int deleted = 0;
  managed.manager_ctx = &deleted;
  managed.deleter = [](Managed* self) { ++*static_cast<int*>(self->manager_ctx); };
  {
    const absl::StatusOr<Tensor> tensor = ImportDLPack(&managed);
    SW_CLAIM(tensor.ok() == expected.has_value(), tensor.status().ToString());
    source.Reached(!tensor.ok() ? "refused" : tensor->empty() ? "empty" : "borrowed");
    if (tensor.ok()) {
      source.Reached("negative stride", tensor->offset() > 0);
      SW_CLAIM(tensor->storage().address() == expected->begin);
      SW_CLAIM(tensor->storage().nbytes() == expected->nbytes);
      SW_CLAIM(deleted == (tensor->empty() ? 1 : 0));
    } else {
      SW_CLAIM(absl::IsInvalidArgument(tensor.status()), tensor.status().ToString());
    }
  }
  SW_CLAIM(deleted == (expected ? 1 : 0));
  return absl::OkStatus();
}

absl::Status DLPackImportIsChecked(Source& source) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  const DLTensor tensor = DrawDescriptor(source, sizes, strides);
  if (source.Bool()) {
    return CheckImport(source, DLManagedTensor{tensor, nullptr, nullptr}, SpanOf(tensor));
  }
  DLManagedTensorVersioned managed = {};
  managed.dl_tensor = tensor;
  managed.version = {static_cast<uint32_t>(UsualOrHostile(source, 1)),
                     static_cast<uint32_t>(UsualOrHostile(source, 0))};
  managed.flags = static_cast<uint64_t>(UsualOrHostile(source, 0));
  return CheckImport(source, managed, managed.version.major == 1 ? SpanOf(tensor) : std::nullopt);
}

// The allocator of the second GPU. An import never asks it for memory.
struct SecondGpu final : Allocator {
  absl::StatusOr<Buffer> Allocate(int64_t) override { return absl::InternalError("allocated"); }
  Device device() const override { return {Device::Kind::kCuda, 1}; }
};

absl::Status DevicesMustMatch(Source& source) {
  float element = 0;
  const DLDevice device{source.Pick({kDLCUDA, kDLCPU, kDLROCM}), source.Pick({1, 0})};
  source.Log("import from device ", device.device_id, " of type ",
             static_cast<int>(device.device_type));
  DLManagedTensor managed = {};
  managed.dl_tensor = {&element, device, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
  const bool imported = ImportDLPack(&managed, std::make_shared<SecondGpu>()).ok();
  SW_CLAIM(imported == (device.device_type == kDLCUDA && device.device_id == 1));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(DevicesMustMatch);
SW_PROPERTY(DLPackImportIsChecked, "refused", "empty", "borrowed", "negative stride");

}  // namespace stridewise::proptest
