// Draws one view operation, and applies it to a tensor and to its model.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_VIEW_STEP_H_
#define STRIDEWISE_PROPTEST_GENERATORS_VIEW_STEP_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/proptest/model.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

struct ModelledTensor {
  Tensor tensor;
  model::View view;
};

// Logs "RESULT = INPUT.operation(...)". Fails unless the library and the model both refuse, which
// gives null, or agree on the sizes and on every offset. Reaches the kinds "view refused" and the
// name of each operation.
absl::StatusOr<std::optional<ModelledTensor>> DrawViewStep(Source& source,
                                                           absl::string_view result_name,
                                                           absl::string_view input_name,
                                                           const ModelledTensor& input);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_VIEW_STEP_H_
