#include "stridewise/python/bindings/runtime/entries.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/devices.h"
#include "stridewise/python/bindings/runtime/mapped_files.h"
#include "stridewise/python/bindings/runtime/threads.h"
#include "tsl/robin_map.h"

// Last, since it defines a macro named check.
#include "nb_internals.h"

namespace stridewise::python {
namespace {

struct Entry {
  vectorcallfunc dispatch;  // nanobind's.
  std::string signatures;   // A line for each overload.
};

// Every call looks here, and this is quicker than the standard map. Insertions move the entries.
using EntryMap = tsl::robin_map<void*, Entry, nb::detail::ptr_hash>;

EntryMap& Entries() {
  static absl::NoDestructor<EntryMap> entries;
  return *entries;
}

[[noreturn]] void RaiseMismatch(PyObject* function, PyObject* const* arguments,
                                Py_ssize_t positional, PyObject* keywords) {
  std::string given;
  const Py_ssize_t count = positional + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords));
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (i > 0) given += ", ";
    if (i >= positional) {
      const nb::object keyword = OrRaise(PyObject_Repr(PyTuple_GET_ITEM(keywords, i - positional)));
      absl::StrAppend(&given, Utf8Of(keyword), ": ");
    }
    given += Py_TYPE(arguments[i])->tp_name;
  }
  Raise(PyExc_TypeError, InvalidArgument(nb::detail::nb_func_data(function)->name,
                                         "(): incompatible function arguments (", given,
                                         "). It takes:\n    ", Entries().at(function).signatures));
}

PyObject* Enter(PyObject* function, PyObject* const* arguments, size_t count_and_flags,
                PyObject* keywords) noexcept {
  if (!PrepareThread()) return PyErr_NoMemory();
  const CallScope call;
  const MappedReads reads;
  PyObject* const result =
      Entries().at(function).dispatch(function, arguments, count_and_flags, keywords);
  if (result == nullptr || (result != Py_NotImplemented && reads.empty())) return result;
  const auto finish = [&] {
    nb::object owned = nb::steal(result);
    OrRaise(reads.Check());
    const std::string_view name = nb::detail::nb_func_data(function)->name;
    const Py_ssize_t positional = NB_VECTORCALL_NARGS_EXT(count_and_flags);
    const bool compares =
        (name == "__eq__" || name == "__ne__") && positional == 2 &&
        nb::handle(arguments[0]).type().is(reinterpret_cast<nb::detail::nb_func*>(function)->scope);
    if (result == Py_NotImplemented && !compares) {
      RaiseMismatch(function, arguments, positional, keywords);
    }
    return owned;
  };
  return CastResult(finish).ptr();
}

void Guard(nb::handle function) {
  auto* const record = reinterpret_cast<nb::detail::nb_func*>(function.ptr());
  const nb::str help(GetAttribute(function, "__doc__"));
  const std::string_view text = help.c_str();
  Entries()[function.ptr()] = {
      record->vectorcall,
      absl::StrReplaceAll(text.substr(0, text.find("\n\n")), {{"\n", "\n    "}})};
  record->vectorcall = Enter;
  // An operator that no overload fits returns NotImplemented, which allocates nothing.
  nb::detail::nb_func_data(record)->flags |=
      static_cast<uint32_t>(nb::detail::func_flags::is_operator);
}

PyObject* BindMethod(PyObject* method, PyObject* self, PyObject* /*type*/) {
  return self == nullptr ? Py_NewRef(method) : PyMethod_New(method, self);
}

}  // namespace

void GuardAllFunctions(nb::handle any) {
  const nb::detail::nb_internals& internals = *nb::detail::nb_func_internals(any.ptr());
  std::vector<nb::object> functions;  // A copy, since reading a docstring can run Python code.
  functions.reserve(internals.funcs.size());
  for (const auto& [function, unused] : internals.funcs) {
    functions.push_back(nb::borrow(static_cast<PyObject*>(function)));
  }
  for (const nb::object& function : functions) Guard(function);
  internals.nb_method->tp_descr_get = BindMethod;
}

nb::object Guarded(nb::object function) {
  Guard(function);
  return function;
}

}  // namespace stridewise::python
