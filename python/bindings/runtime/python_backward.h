// Backward passes that call into Python, for autograd.Function.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_PYTHON_BACKWARD_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_PYTHON_BACKWARD_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "nanobind/nanobind.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/python/bindings/runtime/cycles.h"

namespace stridewise::python {

// A Function::backward that calls `callable(saved, gradients)`, which returns a tuple with a tensor
// or None for each input.
class PythonBackward {
 public:
  PythonBackward(nb::handle callable, size_t saved_count);

  // The name under which it looks for each saved value.
  static std::string SavedName(size_t index);

  absl::StatusOr<autograd::Gradients> operator()(const autograd::BackwardCall& call) const;

  const PythonReference& callable() const { return *callable_; }

 private:
  std::shared_ptr<PythonReference> callable_;
  size_t saved_count_;
};

// Backward without the GIL. Raises its error, or what a PythonBackward raised.
void RunBackward(const autograd::Variable& root, const autograd::BackwardOptions& options);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_PYTHON_BACKWARD_H_
