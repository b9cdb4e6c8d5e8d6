// Loading and saving safetensors files.

#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/checkpoint/weights.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/paths.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/mapped_files.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

Recognize ParseRecognize(nb::handle quantized) {
  if (quantized.is_none()) return Recognize::kSaved;
  if (!PyBool_Check(quantized.ptr())) RaiseWrongType("a bool or None", quantized);
  return quantized.ptr() == Py_True ? Recognize::kAll : Recognize::kNone;
}

absl::StatusOr<NamedWeights> Read(const Context& context, const std::filesystem::path& path,
                                  bool mapped, Recognize recognize,
                                  std::vector<SafetensorsEntry>& odd) {
  // For copies only the headers are used, and a read-only mapping reserves no memory.
  SW_ASSIGN_OR_RETURN(const SafetensorsCheckpoint checkpoint,
                      SafetensorsCheckpoint::Open(
                          path, mapped ? FileMapping::kCopyOnWrite : FileMapping::kReadOnly));
  for (const SafetensorsEntry* entry : checkpoint.Entries()) {
    if (!entry->dtype()) odd.push_back(*entry);
  }
  return mapped ? LoadWeights(context, checkpoint, recognize, ReadProtected)
                : ReadWeights(context, checkpoint, recognize);
}

// Saving such a tensor again would not bring back its type or its sizes.
void WarnOfBytes(const std::vector<SafetensorsEntry>& odd) {
  if (odd.empty()) return;
  const std::string text =
      absl::StrCat("load_safetensors: ", internal::MentionTensor(odd[0].name), " is ",
                   absl::CHexEscape(odd[0].type.substr(0, 64)), " ", FormatInts(odd[0].sizes),
                   ", which no tensor holds, and comes as its bytes",
                   odd.size() == 1 ? "" : absl::StrCat(", as do ", odd.size() - 1, " more"));
  if (EnterPython([&] { return PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1); }) != 0)
    nb::raise_python_error();
}

nb::dict Load(nb::handle filename, bool mapped, nb::handle quantized) {
  const std::filesystem::path path = ParsePath(filename);
  const Recognize recognize = ParseRecognize(quantized);
  std::vector<SafetensorsEntry> odd;
  NamedWeights weights = RunKernel(
      [&](const Context& context) { return Read(context, path, mapped, recognize, odd); });
  WarnOfBytes(odd);
  nb::dict result;
  for (auto& [name, weight] : weights) {
    auto* tensor = std::get_if<Tensor>(&weight);
    result[nb::str(name.data(), name.size())] =
        ToPython(tensor != nullptr ? AsConstant(std::move(*tensor))
                                   : Variable(std::get<MxTensor>(std::move(weight))));
  }
  return result;
}

Weight ParseWeight(nb::handle object) {
  if (const auto* mx = Instance<MxObject>(object)) return mx->variable().mx();
  return ParseTensor(object);
}

void Save(nb::handle tensors, nb::handle filename, nb::handle metadata) {
  const std::filesystem::path path = ParsePath(filename);
  NamedWeights named;
  for (const auto [name, weight] : ParseDict(tensors)) {
    named.emplace_back(ParseText(name), ParseWeight(weight));
  }
  SafetensorsMetadata notes;
  for (const auto [key, value] : metadata.is_none() ? nb::dict() : ParseDict(metadata)) {
    notes.emplace(ParseText(key), ParseText(value));
  }
  RunKernel([&](const Context& context) {
    const absl::Status status = SaveWeights(context, path, named, notes);
    // A file too large for its file system is no IndexError.
    return absl::IsOutOfRange(status) ? ResourceExhausted(status.message()) : status;
  });
}

}  // namespace

void BindSafetensors(nb::module_& module) {
  module.def(
      "load_safetensors", Load, "filename"_a, nb::kw_only(), "mmap"_a = false,
      "quantized"_a = nb::none(),
      nb::sig("def load_safetensors(filename: stridewise._typing.Path, *, mmap: bool = False, "
              "quantized: bool | None = None) -> dict[str, typing.Any]"),
      "Every tensor of a safetensors file, or of a model folder, by name.\n\n"
      "What was saved as an MxTensor comes back as one. With `quantized=True` so do the weights\n"
      "that other libraries store in one of its formats. With False, each tensor comes as the\n"
      "file has it.\n\n"
      "With `mmap` they are read-only views of the file instead of copies. Using one raises once\n"
      "the file has been cut short. A library that writes to one changes a private copy.\n\n"
      "What no Tensor holds, such as 6-bit floats, comes as its bytes, in a uint8\n"
      "tensor of rank 1, with a RuntimeWarning.");
  module.def("save_safetensors", Save, "tensors"_a, "filename"_a, "metadata"_a = nb::none(),
             nb::sig("def save_safetensors(tensors: dict[str, typing.Any], "
                     "filename: stridewise._typing.Path, metadata: dict[str, str] | None = None)"
                     " -> None"),
             "Writes tensors and MxTensors of any layout to a safetensors file, which appears "
             "atomically.");
}

}  // namespace stridewise::python
