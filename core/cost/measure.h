// Running the real kernels on this machine, to check an estimate or to make a profile.
//
//   SW_ASSIGN_OR_RETURN(cost::DeviceProfile here, cost::MeasureDevice(context));
//   SW_ASSIGN_OR_RETURN(cost::Estimate predicted, cost::EstimateOperation(operation, here, mesh));
//   SW_ASSIGN_OR_RETURN(cost::Measurement actual, cost::Measure(context, operation, mesh));

#ifndef STRIDEWISE_CORE_COST_MEASURE_H_
#define STRIDEWISE_CORE_COST_MEASURE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "stridewise/core/cost/device.h"
#include "stridewise/core/cost/operation.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise::cost {

struct MeasureOptions {
  // Runs go on until this time is up, or there are 1000. There is at least one.
  double seconds = 0.1;
  // Larger work is refused at once, as ResourceExhausted.
  double max_bytes = 4e9;
  double max_flops = 1e13;
};

struct Measurement {
  // The first run warms the caches, and counts only if there was time for no other.
  int64_t runs;
  double median_us;
  double fastest_us;
};

// Allocates the busiest device's shards with their local strides, and times the operation on them.
// Refuses what EstimateOperation does under LayoutRules::kCpu, and a context that is not the
// host's.
absl::StatusOr<Measurement> Measure(const Context& context, const Operation& operation,
                                    const Mesh& mesh = {}, const MeasureOptions& options = {});

struct MeasureDeviceOptions {
  // About how long to spend in kernels.
  double seconds = 2;
  // What each memory-bound probe reads: more than the caches hold. From 2^16 to 2^30.
  int64_t probe_bytes = int64_t{128} << 20;
  // The side of the compute-bound products: a multiple of 64, up to 8192.
  int64_t probe_side = 1024;
};

// A profile of `context`, with its threads and backend. It fits each kernel's efficiencies to the
// fastest runs of a compute-bound and a memory-bound probe. Links are not measured: the devices of
// a mesh are taken to share this machine, and to exchange data at the speed of a copy.
absl::StatusOr<DeviceProfile> MeasureDevice(const Context& context,
                                            const MeasureDeviceOptions& options = {});

}  // namespace stridewise::cost

#endif  // STRIDEWISE_CORE_COST_MEASURE_H_
