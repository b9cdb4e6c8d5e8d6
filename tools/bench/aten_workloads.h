// What vs_aten.cc asks of the library that vs_aten.sh builds from aten_workloads.cc.

#ifndef STRIDEWISE_TOOLS_BENCH_ATEN_WORKLOADS_H_
#define STRIDEWISE_TOOLS_BENCH_ATEN_WORKLOADS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stridewise::bench {

using Workload = std::function<void()>;
using Workloads = std::map<std::string, Workload>;

enum class Operation : uint8_t { kContiguous, kCast, kAdd, kSum, kCat, kMatmul };

// Our memory, so that both sides read the same pages.
struct Operand {
  void* data;
  bool bfloat16;  // Or else float32. A cast gives the other type.
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

struct Call {
  Operation operation;
  Operand a;
  Operand b;
  int64_t dim;
};

struct Aten {
  Workloads fixed;  // On views and flat buffers, by name.
  std::function<Workload(const Call&)> drawn;
};

}  // namespace stridewise::bench

extern "C" void DescribeAten(stridewise::bench::Aten* aten);

#endif  // STRIDEWISE_TOOLS_BENCH_ATEN_WORKLOADS_H_
