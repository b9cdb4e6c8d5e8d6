// A program that only makes views depends on //core/tensor alone, and so compiles no kernel.

#include <iostream>

#include "absl/status/statusor.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/tensor/tensor.h"

namespace sw = stridewise;

absl::StatusOr<sw::Tensor> LastColumn() {
  SW_ASSIGN_OR_RETURN(const sw::Storage storage, sw::Storage::Allocate(sw::HostAllocator(), 24));
  SW_ASSIGN_OR_RETURN(const sw::Layout layout, sw::Layout::RowMajor({2, 3}));
  SW_ASSIGN_OR_RETURN(const sw::Tensor x, sw::Tensor::Make(storage, layout, sw::DType::kFloat32));
  return x.Select(1, -1);
}

int main() { std::cout << LastColumn().value().layout().ToString() << '\n'; }
