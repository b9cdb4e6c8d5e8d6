// An export describes exactly the elements of its tensor and pins them until its deleter runs. To
// import it gives the same view back. A seal on that view breaks when the producer changes a bit of
// an element, and not for a bit between the elements.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "dlpack/dlpack.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/memory/seal.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/model.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// Reads the descriptor as a consumer would.
absl::Status CheckDescribes(const DLTensor& descriptor, const Operand& operand) {
  const model::Ints sizes(descriptor.shape, descriptor.shape + descriptor.ndim);
  const model::Ints strides(descriptor.strides, descriptor.strides + descriptor.ndim);
  SW_CLAIM(sizes == operand.tensor.sizes() && strides == operand.tensor.strides());
  const model::Ints offsets = model::View::Strided(sizes, strides, 0).offsets;
  SW_CLAIM(offsets.empty() == (descriptor.data == nullptr));
  for (size_t i = 0; i < offsets.size(); ++i) {
    const std::byte* origin = static_cast<std::byte*>(descriptor.data) + descriptor.byte_offset;
    SW_CLAIM(origin + offsets[i] * (descriptor.dtype.bits / 8) ==
                 operand.memory.data() + operand.byte_offsets[i],
             "at position ", i);
  }
  return absl::OkStatus();
}

absl::Status CheckSeal(Source& source, const Tensor& imported, const Operand& operand) {
  const stridewise::internal::Seal seal(imported.alias());
  SW_CLAIM(seal.Check().ok());
  const int64_t byte = source.Int(0, std::ssize(operand.memory) - 1);
  const int64_t bit = source.Int(0, 7);
  source.Log("the producer flips bit ", bit, " of byte ", byte);
  operand.memory[byte] ^= std::byte{1} << bit;
  const bool in_element = std::ranges::any_of(operand.byte_offsets, [&](int64_t offset) {
    return byte >= offset && byte < offset + ElementSize(imported.dtype());
  });
  source.Reached(in_element ? "element overwritten" : "gap overwritten");
  if (in_element) {
    SW_CLAIM(!seal.Check().ok());
  } else if (SelfOverlap(imported.layout()) == Overlap::kNo) {
    SW_CLAIM(seal.Check().ok());
  }
  return absl::OkStatus();
}

template <typename Managed>
absl::Status CheckRoundTrip(Source& source, Managed* exported, const Operand& operand,
                            Access access) {
  const Tensor& original = operand.tensor;
  SW_RETURN_IF_ERROR(CheckDescribes(exported->dl_tensor, operand));
  SW_ASSIGN_OR_RETURN(const Tensor imported, ImportDLPack(exported));
  SW_CLAIM(imported.sizes() == original.sizes() && imported.strides() == original.strides());
  SW_CLAIM(imported.dtype() == original.dtype() && imported.address() == original.address());
  if (original.empty()) return absl::OkStatus();
  SW_CLAIM(imported.storage().read_only() == (access == Access::kReadOnly));
  SW_CLAIM(!original.storage().Release().ok(), "the export must hold a pin");
  return CheckSeal(source, imported, operand);
}

absl::Status DLPackRoundTrips(Source& source) {
  const bool legacy = source.Bool();
  const Access access = !legacy && source.Bool() ? Access::kReadOnly : Access::kReadWrite;
  const IntVector sizes = DrawSizes(source);
  const Operand operand = DrawOperand(source, "x", sizes, DrawDType(source));
  source.Reached("legacy", legacy);
  source.Reached("read-only", access == Access::kReadOnly);
  source.Log("import(export(x)), legacy: ", legacy, ", read-only: ", access == Access::kReadOnly);
  if (legacy) {
    SW_ASSIGN_OR_RETURN(auto* exported, ExportLegacyDLPack(operand.tensor));
    SW_RETURN_IF_ERROR(CheckRoundTrip(source, exported, operand, access));
  } else {
    SW_ASSIGN_OR_RETURN(auto* exported, ExportDLPack(operand.tensor, access));
    SW_RETURN_IF_ERROR(CheckRoundTrip(source, exported, operand, access));
  }
  SW_CLAIM(operand.tensor.storage().pin_count() == 0, "the deleter must have run exactly once");
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(DLPackRoundTrips, "legacy", "read-only", "empty", "permuted", "gaps", "negative stride",
            "stride 0", "overlapping", "misaligned", "element overwritten", "gap overwritten");

}  // namespace stridewise::proptest
