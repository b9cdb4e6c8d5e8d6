// How long an operation would take on a device, or why it would be refused. Nothing is allocated.
//
//   SW_ASSIGN_OR_RETURN(cost::Estimate estimate,
//                       cost::EstimateOperation(cost::ScaledMmOp{x, w}, h100, mesh));
//   estimate.time_us;
//   estimate.result.placements;  // {Shard(1)}
//
// The operands are built with their real local strides, and the operation's layout rules are
// applied to the shards of every device. Figures are those of the busiest.

#ifndef STRIDEWISE_CORE_COST_ESTIMATE_H_
#define STRIDEWISE_CORE_COST_ESTIMATE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/cost/device.h"
#include "stridewise/core/cost/operation.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise::cost {

struct Estimate {
  Kernel kernel;
  // A multiply-add counts as two. Copying, quantizing and the softmax are not counted.
  double flops;
  // The bytes read and written, scales included. An element that several indices share counts once.
  double bytes;

  // `flops` and `bytes`, each divided by its peak rate times the kernel's efficiency.
  double compute_us;
  double memory_us;
  // The copies that the layout rules ask for first, and the reason for each.
  double copy_us;
  std::vector<std::string> copies;
  // The roofline (see DeviceProfile::overlaps), plus `copy_us`.
  double time_us;

  // The busiest device's shard of each operand, in the order of the operation's fields.
  std::vector<Layout> shards;
  // The unsharded result, which can be the next operation's operand. For QuantizeOp it is the data.
  TensorSpec result;
};

// InvalidArgument, naming the operation, if the operands or their placements do not fit each other,
// some device's shards break a layout rule, or `device` lacks the precision or fails its Check.
// OutOfRange for a Shard of a dimension that does not exist.
absl::StatusOr<Estimate> EstimateOperation(const Operation& operation, const DeviceProfile& device,
                                           const Mesh& mesh = {});

// The roofline of a kernel that only moves `bytes`. `device` must pass its Check.
double MoveMicroseconds(double bytes, const DeviceProfile& device, Kernel kernel = Kernel::kCopy);

}  // namespace stridewise::cost

#endif  // STRIDEWISE_CORE_COST_ESTIMATE_H_
