// The module's functions that make, join and compare tensors.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using OptionalDType = std::optional<DTypeLike>;

// name(2, 3), name((2, 3)) and name(size=(2, 3)).
void DefineFactory(nb::module_& module, const char* name,
                   absl::StatusOr<Tensor> (*factory)(const Context&, IntSpan, DType),
                   const char* doc) {
  const auto make = [factory](const IntVector& size, OptionalDType dtype) {
    return RunKernel(
        [&](const Context& context) { return factory(context, size, OrFloat32(dtype)); });
  };
  const std::string signature =
      absl::StrCat("def ", name,
                   "(*size: stridewise._typing.Ints, "
                   "dtype: stridewise._typing.DTypeLike | None = None) -> Tensor");
  module.def(
      name,
      [make](const nb::args& size, OptionalDType dtype) {
        return make(ParseVariadicInts(size), dtype);
      },
      "args"_a, "dtype"_a = nb::none(), nb::sig(signature.c_str()), doc);
  module.def(name, make, nb::kw_only(), "size"_a, "dtype"_a = nb::none());
}

void BindFactories(nb::module_& module) {
  DefineFactory(module, "empty", Empty, "Row-major and uninitialised; float32 by default.");
  DefineFactory(module, "zeros", Zeros, "Row-major, with every byte zero; float32 by default.");
  module.def(
      "empty_strided",
      [](const IntVector& size, const IntVector& stride, OptionalDType dtype) {
        return RunKernel([&](const Context& context) {
          return EmptyStrided(context, size, stride, OrFloat32(dtype));
        });
      },
      "size"_a, "stride"_a, nb::kw_only(), "dtype"_a = nb::none(),
      "Uninitialised, with exactly these strides. Negative ones raise the storage offset.");
  module.def(
      "empty_like",
      [](const Tensor& input, OptionalDType dtype) {
        return RunKernel([&](const Context& context) { return EmptyLike(context, input, dtype); });
      },
      "input"_a, nb::kw_only(), "dtype"_a = nb::none(),
      "Uninitialised, with the shape and the dimension order of `input`.");
}

void BindJoining(nb::module_& module) {
  module.def(
      "cat",
      [](const std::vector<Variable>& tensors, Int dim) -> TensorVariable {
        return RunKernel([&](const Context& context) { return Cat(context, tensors, dim); });
      },
      "tensors"_a, "dim"_a = 0, "Joins tensors along `dim`, on a new storage.");
  module.def(
      "flatten_dense_tensors",
      [](const std::vector<Variable>& tensors) -> TensorVariable {
        return RunKernel(
            [&](const Context& context) { return FlattenDenseTensors(context, tensors); });
      },
      "tensors"_a,
      "The elements of each tensor in row-major order, back to back in a new 1-D tensor.\n\n"
      "Always copies. The tensors must share one dtype.");
  module.def(
      "unflatten_dense_tensors",
      [](const TensorVariable& flat, const std::vector<Tensor>& templates) {
        return OrRaise(UnflattenDenseTensors(*CurrentContext(), flat, templates));
      },
      "flat"_a, "templates"_a,
      "Consecutive views of `flat`, in the shapes of `templates`, which must use it up exactly.\n\n"
      "An empty template gets a tensor with a storage of its own.");
}

void BindThreads(nb::module_& module) {
  module.def(
      "get_num_threads", [] { return CurrentContext()->pool().threads(); },
      "The number of threads that a kernel may use, counting its caller.");
  module.def(
      "set_num_threads",
      [](Int threads) {
        if (threads < 1) Raise(InvalidArgument("set_num_threads: ", threads.value, " is below 1"));
        SetThreads(static_cast<int>(std::min<int64_t>(threads, ThreadPool::kMaxThreads)));
      },
      "threads"_a, "Sets the number of threads of every kernel. More than 64 counts as 64.");
}

}  // namespace

void BindFunctions(nb::module_& module) {
  BindFactories(module);
  BindJoining(module);
  BindThreads(module);
  module.def(
      "shares_memory",
      [](const Tensor& a, const Tensor& b) { return MemoryOverlap(a, b) != Overlap::kNo; }, "a"_a,
      "b"_a,
      "Whether a write through one could change an element of the other.\n\n"
      "Compares addresses element by element, so interleaved views share nothing. The search is\n"
      "bounded, and answers True for the rare large layouts that it cannot decide.");
}

}  // namespace stridewise::python
