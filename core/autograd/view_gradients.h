// The gradient of any view, and of any write through a view, from two layouts.
//
// Both layouts count offsets from the same origin. `base` does not overlap itself.

#ifndef STRIDEWISE_CORE_AUTOGRAD_VIEW_GRADIENTS_H_
#define STRIDEWISE_CORE_AUTOGRAD_VIEW_GRADIENTS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/layout/layout.h"

namespace stridewise::autograd::internal {

// Whether every element of `view` is known to be one of `base`.
bool LiesWithin(const Layout& view, const Layout& base);

// The edge of a view. Each element of `base` gets the sum of the gradient over the elements of
// `view` at its offset.
Edge ViewEdge(std::string name, Edge input, Slot output, const Layout& base, const Layout& view);

// The gradient of a value, as far as Backward has summed it. It starts as none, which stands for
// zeros. No tensor that it is given is written to.
class GradientSum {
 public:
  GradientSum() = default;
  GradientSum(GradientSum&&) = default;
  GradientSum& operator=(GradientSum&&) = default;

  const std::optional<Tensor>& tensor() const { return tensor_; }

  // `term` has the sizes and the type of the sum.
  absl::Status Add(const Context& context, Tensor term);
  absl::Status Add(const Context& context, GradientSum terms);

  // For the sum of a window's base. Of calls in a row, all but the first touch only the view.
  //
  // AddAt adds the gradient of the view. TakeAt, which needs a tensor(), returns the part under the
  // view and leaves zeros there.
  absl::Status AddAt(const Context& context, const Window& window, const Tensor& gradient);
  absl::StatusOr<Tensor> TakeAt(const Context& context, const Window& window);

 private:
  // The window's view of the sum, fit to be written to.
  absl::StatusOr<Tensor> Open(const Context& context, const Window& window, DType dtype);

  std::optional<Tensor> tensor_;
  bool exclusive_ = false;  // Whether nothing else holds the tensor's storage.
};

}  // namespace stridewise::autograd::internal

#endif  // STRIDEWISE_CORE_AUTOGRAD_VIEW_GRADIENTS_H_
