// What Tensor, MxTensor and GroupedTensor share as variables, and the core of autograd.Function.

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/arguments.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using autograd::GradFn;
using Self = const Variable&;

// What a Python backward raised. It waits here while the error passes through the core as a Status.
thread_local std::exception_ptr backward_exception;

void RunBackward(Self self, const std::optional<Variable>& gradient, nb::handle retain_graph) {
  autograd::BackwardOptions options{.retain_graph = static_cast<bool>(nb::bool_(retain_graph))};
  if (gradient) options.gradient = gradient->value();
  const std::shared_ptr<const Context> context = CurrentContext();
  absl::Status status;
  std::exception_ptr raised;
  {
    const ReleasedGil released;
    status = Backward(*context, self, options);
    raised = std::exchange(backward_exception, nullptr);
  }
  if (raised) std::rethrow_exception(raised);
  OrRaise(status);
}

// A reference that any thread may drop, with or without the GIL.
std::shared_ptr<PyObject> Share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            RunDeleter(
                [](void* pointer) {
                  const PyGILState_STATE state = PyGILState_Ensure();
                  Py_DECREF(static_cast<PyObject*>(pointer));
                  PyGILState_Release(state);
                },
                held);
          }};
}

std::string SavedName(size_t index) { return absl::StrCat("saved_tensors[", index, "]"); }

// Calls `backward(saved, gradients)`, which returns a tuple with a tensor or None for each input.
absl::StatusOr<autograd::Gradients> CallBackward(PyObject* backward, size_t saved_count,
                                                 const autograd::BackwardCall& call) {
  std::vector<Variable> saved;
  for (size_t i = 0; i < saved_count; ++i) {
    SW_ASSIGN_OR_RETURN(autograd::Value value, call.SavedValue(SavedName(i)));
    saved.emplace_back(std::move(value));
  }
  std::vector<std::optional<Variable>> returned;
  {
    const HeldGil held;
    try {
      const nb::tuple arguments = nb::make_tuple(
          ToTuple(saved), ToTuple(std::vector(call.gradients().begin(), call.gradients().end())));
      const nb::object result =
          OrRaise(EnterPython([&] { return PyObject_CallObject(backward, arguments.ptr()); }));
      if (!PyTuple_Check(result.ptr())) RaiseWrongType("a tuple of gradients", result);
      for (nb::handle item : result) returned.push_back(ParseOptional<ParseVariable>(item));
    } catch (const std::exception&) {
      backward_exception = std::current_exception();
      return absl::AbortedError("it raised an exception");
    }
  }
  autograd::Gradients gradients(returned.size());
  for (size_t i = 0; i < returned.size(); ++i) {
    const std::optional<Variable>& gradient = returned[i];
    if (!gradient) continue;
    SW_ASSIGN_OR_RETURN(gradients[i], autograd::AsGradient(call.context(), gradient->value()));
  }
  return gradients;
}

nb::tuple RecordFunction(std::string name, const nb::tuple& inputs, const nb::tuple& outputs,
                         const nb::tuple& saved, const nb::callable& backward) {
  autograd::Function function{std::move(name), {}, nullptr};
  for (nb::handle input : inputs) function.inputs.push_back(ParseVariable(input));
  for (nb::handle value : saved) {
    function.saved.emplace_back(SavedName(function.saved.size()), ParseVariable(value).value());
  }
  function.backward = [callable = Share(backward),
                       count = saved.size()](const autograd::BackwardCall& call) {
    return CallBackward(callable.get(), count, call);
  };
  std::vector<autograd::Value> results;
  for (nb::handle output : outputs) results.push_back(ParseVariable(output).value());
  return ToTuple(RecordAll(std::move(function), std::move(results)));
}

// Each method takes any of the three classes as its receiver, so they share one instantiation.
void BindVariable(nb::handle type) {
  const auto set_requires_grad = [](Self self, bool on) { OrRaise(self.SetRequiresGrad(on)); };
  nb::borrow<nb::class_<VariableObject>>(type)
      .def_prop_rw(
          "requires_grad", [](Self self) { return self.requires_grad(); }, set_requires_grad,
          "Whether operations on this are recorded for backward.")
      .def(
          "requires_grad_",
          [=](Self self, bool requires_grad) {
            set_requires_grad(self, requires_grad);
            return self;
          },
          "requires_grad"_a = true,
          nb::sig("def requires_grad_(self, requires_grad: bool = True) -> typing.Self"),
          "Makes this a leaf that collects `grad`, or stops that.")
      .def(
          "detach", [](Self self) { return self.Detach(); },
          nb::sig("def detach(self) -> typing.Self"),
          "A new alias of the same memory, outside any graph.")
      .def("backward", RunBackward, "gradient"_a = nb::none(), "retain_graph"_a = nb::none(),
           "Adds to the `grad` of every leaf that this depends on.\n\n"
           "`gradient` has this shape, in any layout, and may be left out for one element. After "
           "an\n"
           "error no gradient has changed, and the call can be repeated.")
      .def_prop_rw(
          "grad", [](Self self) { return OrNone(self.grad()); },
          [](Self self, const std::optional<Tensor>& grad) { OrRaise(self.SetGrad(grad)); },
          nb::for_getter(nb::sig("def grad(self, /) -> Tensor | None")),
          nb::for_setter("grad"_a.none()),
          "For a leaf, the sum of what backward has delivered: always a plain Tensor of this "
          "shape.")
      .def_prop_ro(
          "grad_fn", [](Self self) { return OrNone(self.grad_fn()); },
          nb::sig("def grad_fn(self, /) -> GradFn | None"),
          "The recorded operation that made this, if any.")
      .def_prop_ro(
          "is_leaf", [](Self self) { return !self.grad_fn().has_value(); },
          "Whether there is no grad_fn.")
      .def_prop_ro(
          "_base", [](Self self) { return OrNone(self.base()); },
          nb::sig("def _base(self, /) -> Tensor | MxTensor | GroupedTensor | None"),
          "For a recorded view, what its chain of views starts from.");
}

}  // namespace

std::string WithGradientNote(std::string repr, const Variable& variable) {
  if (!variable.requires_grad()) return repr;
  const std::optional<GradFn> function = variable.grad_fn();
  repr.insert(repr.size() - 1,
              function ? absl::StrCat(", grad_fn=<", function->name(), ">") : ", requires_grad");
  return repr;
}

void BindAutograd(nb::module_& module) {
  nb::class_<GradFn>(module, "GradFn", nb::is_final(), NoConstructor(),
                     "A recorded operation, from `grad_fn`.")
      .def("name", &GradFn::name, "The name of the operation.")
      .def("__repr__", [](const GradFn& self) { return absl::StrCat("<", self.name(), ">"); });
  for (nb::handle type :
       {nb::type<TensorObject>(), nb::type<MxObject>(), nb::type<GroupObject>()}) {
    BindVariable(type);
  }
  module.def("_record", RecordFunction,
             nb::sig("def _record(name: str, inputs: tuple[typing.Any, ...], "
                     "outputs: tuple[typing.Any, ...], saved: tuple[typing.Any, ...], "
                     "backward: collections.abc.Callable[..., tuple[typing.Any, ...]], /)"
                     " -> tuple[typing.Any, ...]"),
             "Makes `outputs` the results of a function of `inputs`. See autograd.Function.");
}

}  // namespace stridewise::python
