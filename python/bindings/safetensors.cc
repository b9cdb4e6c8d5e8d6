// Loading and saving safetensors files.

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/paths.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/mapped_files.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

absl::StatusOr<NamedTensors> MapAll(const std::filesystem::path& path,
                                    std::vector<SafetensorsEntry>& odd) {
  SW_ASSIGN_OR_RETURN(const SafetensorsFile file, SafetensorsFile::Open(path));
  for (const SafetensorsEntry& entry : file.entries()) {
    if (!entry.dtype()) odd.push_back(entry);
  }
  return ReadProtected(file);
}

// Saving such a tensor again would not bring back its type or its sizes.
void WarnOfBytes(const std::vector<SafetensorsEntry>& odd) {
  if (odd.empty()) return;
  const std::string text =
      absl::StrCat("load_safetensors: ", internal::MentionTensor(odd[0].name), " is ",
                   absl::CHexEscape(odd[0].type.substr(0, 64)), " ", FormatInts(odd[0].sizes),
                   ", which no dtype holds, and comes as its bytes",
                   odd.size() == 1 ? "" : absl::StrCat(", as do ", odd.size() - 1, " more"));
  if (EnterPython([&] { return PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1); }) != 0)
    nb::raise_python_error();
}

nb::dict Load(nb::handle filename, bool mapped) {
  const std::filesystem::path path = ParsePath(filename);
  std::vector<SafetensorsEntry> odd;
  NamedTensors tensors = RunKernel([&](const Context& context) {
    return mapped ? MapAll(path, odd) : ReadSafetensors(context, path, &odd);
  });
  WarnOfBytes(odd);
  return ToDict(std::move(tensors));
}

void Save(nb::handle tensors, nb::handle filename, nb::handle metadata) {
  const std::filesystem::path path = ParsePath(filename);
  const NamedTensors named = ParseNamedTensors(tensors);
  SafetensorsMetadata notes;
  for (const auto [key, value] : metadata.is_none() ? nb::dict() : ParseDict(metadata)) {
    notes.emplace(ParseText(key), ParseText(value));
  }
  RunKernel([&](const Context& context) {
    const absl::Status status = WriteSafetensors(context, path, named, notes);
    // A file too large for its file system is no IndexError.
    return absl::IsOutOfRange(status) ? ResourceExhausted(status.message()) : status;
  });
}

}  // namespace

void BindSafetensors(nb::module_& module) {
  module.def(
      "load_safetensors", Load, "filename"_a, nb::kw_only(), "mmap"_a = false,
      nb::sig("def load_safetensors(filename: stridewise._typing.Path, *, mmap: bool = False)"
              " -> dict[str, Tensor]"),
      "Every tensor of a safetensors file, by name.\n\n"
      "With `mmap` they are read-only views of the file instead of copies. Using one raises once\n"
      "the file has been cut short. A library that writes to one changes a private copy.\n\n"
      "A tensor that no dtype holds, such as one of 6-bit floats, comes as its bytes, in a uint8\n"
      "tensor of rank 1, with a RuntimeWarning.");
  module.def("save_safetensors", Save, "tensors"_a, "filename"_a, "metadata"_a = nb::none(),
             nb::sig("def save_safetensors(tensors: dict[str, typing.Any], "
                     "filename: stridewise._typing.Path, metadata: dict[str, str] | None = None)"
                     " -> None"),
             "Writes tensors of any layout to a safetensors file, which appears atomically.");
}

}  // namespace stridewise::python
