#include "stridewise/python/bindings/convert/arguments.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

IntVector ParseEachInt(const nb::tuple& items) {
  IntVector values;
  for (nb::handle item : items) values.push_back(ParseInt(item));
  return values;
}

template <typename Items, typename Convert>
nb::tuple TupleOf(const Items& items, Convert convert) {
  const nb::object result = OrRaise(PyTuple_New(std::ssize(items)));
  for (Py_ssize_t i = 0; i < std::ssize(items); ++i) {
    PyTuple_SET_ITEM(result.ptr(), i, convert(items[i]).release().ptr());
  }
  return nb::borrow<nb::tuple>(result);
}

// Names are the one thing that PyTorch, NumPy and ml_dtypes share, and need no import.
nb::object NameOfDType(nb::handle object) {
  if (object.is(&PyLong_Type)) return nb::str("int64");
  if (object.is(&PyFloat_Type)) return nb::str("float64");
  if (object.is_type())
    return OrRaise(PyType_GetName(reinterpret_cast<PyTypeObject*>(object.ptr())));
  if (PyUnicode_Check(object.ptr())) return nb::borrow(object);
  if (IsProducer(object) || !nb::hasattr(object, "itemsize")) RaiseWrongType("a dtype", object);
  return OrRaise(EnterPython([&] { return PyObject_Str(object.ptr()); }));
}

}  // namespace

bool IsSequence(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

std::string_view Utf8Of(nb::handle text) {
  Py_ssize_t length = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(text.ptr(), &length);
  if (characters == nullptr) nb::raise_python_error();
  return {characters, static_cast<size_t>(length)};
}

Tensor ParseTensor(nb::handle object) {
  const auto* ours = Instance<TensorObject>(object);
  return ours != nullptr ? autograd::Held(ours->variable().tensor()) : ImportObject(object);
}

Variable AsConstant(Tensor tensor) {
  const bool alone = tensor.alias().use_count() == 1 && tensor.storage().alias_count() == 1;
  return alone ? Variable(std::move(tensor)) : autograd::Opaque(tensor);
}

TensorVariable ParseTensorVariable(nb::handle object) {
  const auto* ours = Instance<TensorObject>(object);
  return ours != nullptr ? ours->variable() : Variable(ImportObject(object));
}

std::vector<Tensor> ParseTensors(nb::handle object) {
  return ParseEach<Tensor>("a list or tuple of tensors", object, ParseTensor);
}

std::vector<Variable> ParseTensorVariables(nb::handle object) {
  return ParseEach<Variable>("a list or tuple of tensors", object, ParseTensorVariable);
}

Variable ParseVariable(nb::handle object) {
  if (const auto* mx = Instance<MxObject>(object)) return mx->variable();
  if (const auto* group = Instance<GroupObject>(object)) return group->variable();
  return ParseTensorVariable(object);
}

void RefuseGradients(const char* operation, absl::Span<const Variable> operands) {
  if (std::ranges::none_of(operands, &Variable::requires_grad)) return;
  Raise(FailedPrecondition(operation, " is not recorded, but an operand requires a gradient; ",
                           "detach it first"));
}

void CheckOut(const char* operation, const TensorVariable& out, std::optional<DTypeLike> dtype,
              absl::Span<const Variable> operands) {
  if (const DType actual = out.tensor().dtype(); dtype && dtype->value != actual) {
    Raise(InvalidArgument(operation, ": out is ", actual, ", not ", dtype->value));
  }
  const std::string call = absl::StrCat(operation, " with out");
  RefuseGradients(call.c_str(), {out});
  RefuseGradients(call.c_str(), operands);
}

Int ParseInt(nb::handle object) {
  const nb::object integer = OrRaise(EnterPython([&] { return PyNumber_Index(object.ptr()); }));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow != 0) Raise(InvalidArgument("an integer argument does not fit int64"));
  return {value};
}

IntVector ParseInts(nb::handle object) {
  return IsSequence(object) ? ParseEachInt(Items(object)) : IntVector{ParseInt(object).value};
}

IntVector ParseVariadicInts(const nb::args& args) {
  return args.size() == 1 ? ParseInts(args[0]) : ParseEachInt(args);
}

DTypeLike ParseDTypeLike(nb::handle object) {
  if (DType dtype; nb::try_cast(object, dtype, /*convert=*/false)) return {dtype};
  const nb::object text = NameOfDType(object);
  std::string_view name = Utf8Of(text);
  if (constexpr std::string_view kPrefix = "torch."; name.starts_with(kPrefix)) {
    name.remove_prefix(kPrefix.size());
  }
  if (const std::optional<DType> dtype = ParseDType(name)) return {*dtype};
  Raise(InvalidArgument("dtype '", name.substr(0, 64), "' is not one of ",
                        absl::StrJoin(kAllDTypes, ", ")));
}

Scalar ParseScalar(nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyIndex_Check(object.ptr()) != 0) return ParseInt(object).value;
  const double value = EnterPython([&] { return PyFloat_AsDouble(object.ptr()); });
  if (value == -1.0 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return value;
}

nb::typed<nb::tuple, nb::int_, nb::ellipsis> ToTuple(IntSpan values) {
  return TupleOf(values, [](int64_t value) { return nb::int_(value); });
}

nb::tuple ToTuple(const std::vector<Variable>& variables) { return TupleOf(variables, ToPython); }

nb::tuple ToTuple(const std::vector<Tensor>& tensors) {
  return TupleOf(tensors, [](const Tensor& tensor) { return ToPython(autograd::Opaque(tensor)); });
}

}  // namespace stridewise::python
