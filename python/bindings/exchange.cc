// from_dlpack, and the methods through which a Tensor is exported.

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "dlpack/dlpack.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/elements.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/gpu_calls.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// As "cpu", torch.device("cpu"), or DLPack's (1, 0).
void CheckIsHost(nb::handle device) {
  if (IsSequence(device) && ParseInts(device) == IntVector{kDLCPU, 0}) return;
  const nb::object text = OrRaise(EnterPython([&] { return PyObject_Str(device.ptr()); }));
  const std::string_view name = Utf8Of(text);
  if (name == "cpu" || name == "cpu:0") return;
  Raise(InvalidArgument("from_dlpack: device '", absl::CHexEscape(name.substr(0, 64)),
                        "' is not the CPU; leave it out to share memory on a GPU"));
}

TensorVariable Share(nb::handle x) {
  const TensorVariable tensor = ParseTensorVariable(x);
  return Instance<TensorObject>(x) != nullptr ? Subscript(tensor, nb::ellipsis()) : tensor;
}

TensorVariable CopyOf(nb::handle x) {
  try {
    const TensorVariable shared = ParseTensorVariable(x);
    return RunKernel([&](const Context& context) { return Clone(context, shared); });
  } catch (const nb::python_error& error) {
    // A producer may be able to copy what it cannot share, such as a field of a record array.
    if (!error.matches(PyExc_BufferError) || !IsOnHost(x)) throw;
    const nb::object capsule = RequestHostCapsule(x, true);
    if (!capsule.is_valid()) throw;
    return Share(capsule);
  }
}

TensorVariable OnHost(const TensorVariable& self) {
  if (self.tensor().device().is_host()) return self;
  RefuseGradients("cpu", {self});
  return Variable(RunKernel([&](const Context& gpu) { return ToHost(gpu, self.tensor()); }));
}

IntVector DLPackDevice(const Tensor& tensor) {
  return {tensor.device().is_host() ? kDLCPU : kDLCUDA, tensor.device().index};
}

// Orders the consumer's work after ours. None is the default stream, and -1 asks for no order.
void HandOver(const Tensor& tensor, std::optional<Int> stream) {
  if (stream && *stream == -1) return;
  if (tensor.device().is_host()) {
    if (stream) Raise(InvalidArgument("__dlpack__: host memory has no streams"));
    return;
  }
  const int64_t handle = stream ? stream->value : 1;
  if (handle < 1) Raise(InvalidArgument("__dlpack__: ", handle, " is no CUDA stream"));
  OrRaise(gpu::MakeStreamWait(*CurrentContext(), handle));
}

TensorVariable FromDLPack(nb::handle x, nb::handle device, nb::handle copy_or_none) {
  std::optional<bool> copy;
  if (!copy_or_none.is_none()) {
    if (!PyBool_Check(copy_or_none.ptr())) RaiseWrongType("True, False or None", copy_or_none);
    copy = copy_or_none.is(Py_True);
  }
  if (!device.is_none()) CheckIsHost(device);
  if (const auto* ours = Instance<TensorObject>(x);
      ours != nullptr && !device.is_none() && !ours->variable().tensor().device().is_host()) {
    if (copy == false)
      Raise(InvalidArgument("from_dlpack: moving a tensor to the CPU needs a copy"));
    return OnHost(ours->variable());
  }
  // Only the producer can move its memory, or promise not to.
  const bool asks = (copy == false || !device.is_none()) && Instance<TensorObject>(x) == nullptr &&
                    IsProducer(x) && (IsOnHost(x) ? copy == false : !device.is_none());
  if (const nb::object capsule = asks ? RequestHostCapsule(x, copy) : nb::object();
      capsule.is_valid()) {
    return Share(capsule);
  }
  return copy == true ? CopyOf(x) : Share(x);
}

}  // namespace

void BindExchange(nb::module_& module, nb::class_<TensorObject>& tensor) {
  module.def(
      "from_dlpack", FromDLPack, "x"_a, nb::kw_only(), "device"_a = nb::none(),
      "copy"_a = nb::none(),
      nb::sig("def from_dlpack(x: stridewise._typing.TensorLike, *, device: typing.Any = None, "
              "copy: bool | None = None) -> Tensor"),
      "A tensor over the memory of `x`, with its strides.\n\n"
      "`x` has __dlpack__, or is a DLPack capsule. A Tensor gives a view of itself, through\n"
      "which gradients pass. With copy=True the result is a copy, in the same dimension order.\n"
      "With device=\"cpu\", a producer on another device copies to the host, unless copy=False.");

  // The protocol asks for a BufferError, and our own refusals are RuntimeErrors.
  const nb::object error = OrRaise(PyErr_NewExceptionWithDoc(
      "stridewise._core.ExportError", "A tensor cannot be exported through DLPack as requested.",
      nb::make_tuple(nb::handle(PyExc_BufferError), nb::handle(PyExc_RuntimeError)).ptr(),
      nullptr));
  module.attr("ExportError") = error;

  const auto dlpack = [type = nb::handle(error).inc_ref()](
                          const TensorVariable& self, std::optional<Int> stream,
                          const std::optional<IntVector>& max_version,
                          const std::optional<IntVector>& device, nb::handle copy) {
    if (max_version && max_version->size() != 2) {
      Raise(InvalidArgument("__dlpack__: max_version must be (major, minor)"));
    }
    const bool moves = device && *device != DLPackDevice(self.tensor());
    if (moves && *device != IntVector{kDLCPU, 0}) {
      Raise(type, InvalidArgument("__dlpack__: device ", FormatInts(*device),
                                  " is not the CPU or the tensor's own"));
    }
    if (moves && copy.is(Py_False)) {
      Raise(type, InvalidArgument("__dlpack__: moving a tensor to the CPU needs a copy"));
    }
    if (self.requires_grad()) {
      Raise(type,
            FailedPrecondition("__dlpack__: the tensor requires a gradient; detach it first"));
    }
    const bool copied = moves || static_cast<bool>(nb::bool_(copy));
    const Tensor source = !copied ? self.tensor() : RunKernel([&](const Context& context) {
      return moves ? ToHost(context, self.tensor()) : Clone(context, self.tensor());
    });
    HandOver(source, stream);
    absl::StatusOr<nb::object> capsule =
        ExportCapsule(source, max_version && max_version->front() >= 1, copied);
    if (!capsule.ok()) Raise(type, capsule.status());
    return *std::move(capsule);
  };
  tensor
      .def("__dlpack__", dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __dlpack__(self, *, stream: typing.Any = None, "
                   "max_version: tuple[int, int] | None = None, "
                   "dl_device: tuple[int, int] | None = None, copy: bool | None = None)"
                   " -> typing.Any"),
           "A DLPack capsule. The storage stays pinned until the consumer lets go.")
      .def(
          "__dlpack_device__", [](const Tensor& self) { return ToTuple(DLPackDevice(self)); },
          nb::sig("def __dlpack_device__(self) -> tuple[int, int]"), "The device, to DLPack.")
      .def_prop_ro(
          "device",
          [](const Tensor& self) {
            return self.device().is_host() ? "cpu" : self.device().ToString();
          },
          "Where the elements are: 'cpu', or a GPU such as 'cuda:0'.")
      .def("cpu", OnHost, "The tensor itself if it is on the CPU, and otherwise a copy there.")
      .def(
          "__array__",
          [](nb::handle_t<TensorObject> self, nb::handle dtype, nb::handle copy) {
            const nb::module_ numpy = nb::module_::import_("numpy");
            return numpy.attr("array")(numpy.attr("from_dlpack")(self), dtype, "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(),
          nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None)"
                  " -> typing.Any"),
          "Lets numpy.asarray share the memory, where it would otherwise walk a sequence.");
}

}  // namespace stridewise::python
