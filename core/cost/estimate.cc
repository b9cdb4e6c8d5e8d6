#include "stridewise/core/cost/estimate.h"

#include <algorithm>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/cost/stand_ins.h"
#include "stridewise/core/cost/work.h"

namespace stridewise::cost {
namespace {

constexpr double kBytesPerMicrosecond = 1e3;  // At 1 GB/s.
constexpr double kFlopsPerMicrosecond = 1e6;  // At 1 TFLOP/s.

double EfficiencyOf(const DeviceProfile& device, Kernel kernel, double Efficiency::* part) {
  const double own = device.kernels[kernel].*part;
  return own != 0 ? own : device.efficiency.*part;
}

double MemoryMicroseconds(double bytes, const DeviceProfile& device, Kernel kernel) {
  return bytes / (device.memory_gb_per_s * kBytesPerMicrosecond *
                  EfficiencyOf(device, kernel, &Efficiency::memory));
}

absl::StatusOr<double> ComputeMicroseconds(const internal::Work& work,
                                           const DeviceProfile& device) {
  if (work.flops == 0) return 0.0;
  const double tflops = device.tflops[work.precision];
  if (tflops == 0) {
    return InvalidArgument(device.name, " has no rate for ", PrecisionName(work.precision));
  }
  return work.flops /
         (tflops * kFlopsPerMicrosecond * EfficiencyOf(device, work.kernel, &Efficiency::compute));
}

double Roofline(double compute_us, double memory_us, const DeviceProfile& device) {
  return device.overlaps ? std::max({device.launch_us, compute_us, memory_us})
                         : device.launch_us + compute_us + memory_us;
}

}  // namespace

double MoveMicroseconds(double bytes, const DeviceProfile& device, Kernel kernel) {
  return Roofline(0, MemoryMicroseconds(bytes, device, kernel), device);
}

absl::StatusOr<Estimate> EstimateOperation(const Operation& operation, const DeviceProfile& device,
                                           const Mesh& mesh) {
  SW_RETURN_IF_ERROR(device.Check(), "device profile");
  internal::StandIns stand_ins;
  SW_ASSIGN_OR_RETURN(internal::FirstDevice first,
                      internal::PlanWork(operation, mesh, device.rules, stand_ins));
  const internal::Work& work = first.work;
  SW_ASSIGN_OR_RETURN(const double compute_us, ComputeMicroseconds(work, device),
                      internal::NameOf(operation));
  Estimate estimate{.kernel = work.kernel,
                    .flops = work.flops,
                    .bytes = work.bytes,
                    .compute_us = compute_us,
                    .memory_us = MemoryMicroseconds(work.bytes, device, work.kernel),
                    .copy_us = 0,
                    .copies = {},
                    .time_us = 0,
                    .shards = std::move(first.shards.inputs),
                    .result = std::move(first.result)};
  estimate.copies.reserve(work.repairs.size());
  for (const internal::Work::Repair& repair : work.repairs) {
    estimate.copy_us += MoveMicroseconds(repair.bytes, device, repair.kernel);
    estimate.copies.push_back(repair.reason);
  }
  estimate.time_us = Roofline(compute_us, estimate.memory_us, device) + estimate.copy_us;
  return estimate;
}

}  // namespace stridewise::cost
