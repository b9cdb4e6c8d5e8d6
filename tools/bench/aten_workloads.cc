// PyTorch's side of vs_aten.cc. Bazel knows nothing of PyTorch, so vs_aten.sh compiles this.

#include "aten_workloads.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/unflatten_dense_tensors.h>

#include <vector>

namespace stridewise::bench {
namespace {

at::Tensor TensorOf(const Operand& operand) {
  return at::from_blob(operand.data, operand.sizes, operand.strides,
                       operand.bfloat16 ? at::kBFloat16 : at::kFloat);
}

Workload Drawn(const Call& call) {
  const at::Tensor a = TensorOf(call.a);
  const at::Tensor b = TensorOf(call.b);
  const int64_t dim = call.dim;
  switch (call.operation) {
    case Operation::kContiguous:
      return [a] { a.contiguous(); };
    case Operation::kCast:
      return [a, dtype = call.a.bfloat16 ? at::kFloat : at::kBFloat16] { a.to(dtype); };
    case Operation::kAdd:
      return [a, b] { a.add(b); };
    case Operation::kSum:
      return [a, dim] { a.sum(dim); };
    case Operation::kCat:
      return [a, b, dim] { at::cat({a, b}, dim); };
    case Operation::kMatmul:
      break;
  }
  return [a, b] { a.matmul(b); };
}

}  // namespace
}  // namespace stridewise::bench

void DescribeAten(stridewise::bench::Aten* aten) {
  at::set_num_threads(1);
  aten->drawn = stridewise::bench::Drawn;
  const at::Tensor x = at::ones({8, 16, 32});
  std::vector<at::Tensor> tensors;
  while (tensors.size() < 10'000) tensors.push_back(at::ones({256}));
  const at::Tensor flat = at::flatten_dense_tensors(tensors);
  aten->fixed = {
      {"transpose", [x] { x.transpose(0, 2); }},
      {"view", [x] { x.view({128, 32}); }},
      {"narrow", [x] { x.narrow(1, 2, 8); }},
      {"detach", [x] { x.detach(); }},
      {"flatten", [tensors] { at::flatten_dense_tensors(tensors); }},
      {"unflatten", [flat, tensors] { at::unflatten_dense_tensors(flat, tensors); }},
  };
}
