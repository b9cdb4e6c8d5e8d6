#include "stridewise/python/bindings/module.h"

#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "stridewise/core/cpu/targets.h"
#include "stridewise/python/bindings/runtime/cycles.h"
#include "stridewise/python/bindings/runtime/entries.h"

namespace {

void ApplySimdLimit() {
  const char* value = std::getenv("STRIDEWISE_MAX_SIMD");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view limit = value == nullptr ? "" : value;
  if (limit == "avx2") {
    stridewise::DisableAvx512();
  } else if (!limit.empty() && limit != "avx512") {
    throw std::invalid_argument("STRIDEWISE_MAX_SIMD must be avx2 or avx512");
  }
}

// Makes `function` the attribute __get__ of `type`. Unlike an assignment, this leaves alone the
// slot that the interpreter calls. For stridewise/_dynamo.py.
void ShowGet(nanobind::type_object type, nanobind::callable function) {
  auto* const object = reinterpret_cast<PyTypeObject*>(type.ptr());
  if ((object->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0) throw nanobind::type_error("a built-in type");
  nanobind::borrow<nanobind::dict>(object->tp_dict)["__get__"] = function;
  PyType_Modified(object);
}

}  // namespace

NB_MODULE(_core, module) {
  ApplySimdLimit();
  module.doc() = "The compiled part of stridewise. Import its names from the package.";
  // Whatever a daemon thread holds at exit would be reported as a leak.
  nanobind::set_leak_warnings(false);
  stridewise::python::BindCycles(module);
  stridewise::python::BindTensor(module);
  stridewise::python::BindFunctions(module);
  stridewise::python::BindMx(module);
  stridewise::python::BindGroupLayout(module);
  stridewise::python::BindGrouped(module);
  stridewise::python::BindAutograd(module);
  stridewise::python::BindMatmul(module);
  stridewise::python::BindAttention(module);
  stridewise::python::BindSafetensors(module);
  stridewise::python::BindLayoutChecker(module);
  stridewise::python::BindEmbedding(module);
  stridewise::python::BindBuckets(module);
  stridewise::python::BindCost(module);
  module.def("_show_get", ShowGet,
             nanobind::sig("def _show_get(type: type, function: typing.Any, /) -> None"));
  stridewise::python::GuardAllFunctions(module.attr("zeros"));
}
