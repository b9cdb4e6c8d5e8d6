// Every operation that only moves elements keeps each bit of a storage-only type, in any layout.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/pad.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using Bytes = std::vector<std::byte>;

// The elements in row-major order, found by the model's arithmetic.
absl::Status CheckHolds(const Tensor& tensor, DType dtype, const Bytes& wanted) {
  const int64_t size = ElementSize(dtype);
  SW_CLAIM(tensor.dtype() == dtype && tensor.numel() * size == std::ssize(wanted));
  SW_ASSIGN_OR_RETURN(const ReadPin pin, tensor.PinRead());
  const std::byte* next = wanted.data();
  for (const int64_t offset : ModelOf(tensor.layout()).offsets) {
    SW_CLAIM(std::equal(next, next + size, pin.data() + (offset - tensor.offset()) * size),
             "element ", (next - wanted.data()) / size);
    next += size;
  }
  return absl::OkStatus();
}

absl::Status CheckCopy(Source& source, const Context& context, const Operand& x) {
  const Operand out =
      DrawOperand(source, "out", x.tensor.sizes(), x.tensor.dtype(), Repeats::kNever);
  const Bytes before = out.Snapshot();
  SW_RETURN_IF_ERROR(Copy(context, out.tensor, x.tensor));
  SW_CLAIM(out.GapsMatch(before));
  return out.CheckElements(x.Elements());
}

absl::Status CheckPad(Source& source, const Context& context, const Operand& x) {
  IntVector sizes(x.tensor.sizes().begin(), x.tensor.sizes().end());
  const int64_t row = sizes.back() * ElementSize(x.tensor.dtype());
  sizes.back() += source.Int(1, 5);
  const Operand out = DrawOperand(source, "out", sizes, x.tensor.dtype(), Repeats::kNever);
  const Bytes before = out.Snapshot();
  SW_RETURN_IF_ERROR(CopyPadded(context, out.tensor, x.tensor));
  const int64_t padded_row = sizes.back() * ElementSize(x.tensor.dtype());
  const Bytes elements = x.Elements();
  Bytes wanted(out.Elements().size());
  for (int64_t i = 0; i * padded_row < std::ssize(wanted); ++i) {
    std::copy_n(elements.begin() + i * row, row, wanted.begin() + i * padded_row);
  }
  SW_CLAIM(out.GapsMatch(before));
  return out.CheckElements(wanted);
}

// The two halves of this element differ.
absl::Status CheckComplexFill(Source& source, const Context& context, IntSpan sizes) {
  const Operand out = DrawOperand(source, "out", sizes, DType::kComplex128, Repeats::kNever);
  const Bytes before = out.Snapshot();
  const double parts[] = {0.1, 0};
  SW_RETURN_IF_ERROR(Fill(context, out.tensor, parts[0]));
  Bytes wanted(out.Elements().size());
  for (size_t at = 0; at < wanted.size(); at += sizeof(parts)) {
    std::memcpy(&wanted[at], parts, sizeof(parts));
  }
  SW_CLAIM(out.GapsMatch(before));
  return out.CheckElements(wanted);
}

absl::Status CheckFile(const Context& context, const Operand& x) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / absl::StrCat("stridewise_storage_only_", getpid());
  SW_RETURN_IF_ERROR(WriteSafetensors(context, path, {{"x", x.tensor}}));
  const auto file = SafetensorsFile::Open(path);
  const auto copies = ReadSafetensors(ReferenceContext(), path);
  std::remove(path.c_str());
  SW_RETURN_IF_ERROR(file.status());
  SW_RETURN_IF_ERROR(copies.status());
  SW_ASSIGN_OR_RETURN(const Tensor view, file->Read("x"));
  for (const Tensor& tensor : {view, copies->front().second}) {
    SW_CLAIM(tensor.sizes() == x.tensor.sizes());
    SW_RETURN_IF_ERROR(CheckHolds(tensor, x.tensor.dtype(), x.Elements()));
  }
  return absl::OkStatus();
}

absl::Status StorageOnlyTypesKeepTheirBits(Source& source) {
  const Context& context = DrawContext(source);
  // No compute type has 16 bytes, so only this property reaches the kernels for that size.
  const DType dtype = source.Bool() ? source.PickFrom(kStorageOnlyDTypes) : DType::kComplex128;
  IntVector sizes = DrawSizes(source);
  if (source.Bool()) {
    sizes = {source.Pick({1, 2}), source.Pick({4, 9, 33, 64}), source.Pick({4, 8, 19, 70})};
  }
  const Operand x = DrawOperand(source, "x", sizes, dtype);
  const char* const names[] = {"copy", "copy", "pad", "fill", "join", "zeros", "export", "file"};
  const absl::string_view name = source.PickFrom(names);
  source.Log(name);
  source.Reached(name);
  if (name == "copy" || (name == "pad" && sizes.empty())) return CheckCopy(source, context, x);
  if (name == "pad") return CheckPad(source, context, x);
  if (name == "fill") return CheckComplexFill(source, context, sizes);
  if (name == "file") return CheckFile(context, x);
  const Bytes once = x.Elements();
  if (name == "zeros") {
    SW_ASSIGN_OR_RETURN(const Tensor zeros, Zeros(context, sizes, dtype));
    return CheckHolds(zeros, dtype, Bytes(once.size()));
  }
  if (name == "export") {
    SW_ASSIGN_OR_RETURN(auto* const exported, ExportDLPack(x.tensor));
    SW_ASSIGN_OR_RETURN(const Tensor again, ImportDLPack(exported));
    return CheckHolds(again, dtype, once);
  }
  Bytes twice = once;
  twice.insert(twice.end(), once.begin(), once.end());
  SW_ASSIGN_OR_RETURN(const Tensor joined, sizes.empty() || source.Bool()
                                               ? FlattenDenseTensors(context, {x.tensor, x.tensor})
                                               : Cat(context, {x.tensor, x.tensor}, 0));
  return CheckHolds(joined, dtype, twice);
}

}  // namespace

SW_PROPERTY(StorageOnlyTypesKeepTheirBits, "copy", "pad", "fill", "join", "zeros", "export", "file",
            "permuted", "gaps", "negative stride", "stride 0", "misaligned");

}  // namespace stridewise::proptest
