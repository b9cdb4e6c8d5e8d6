#include "stridewise/cuda/cudart/device/transfers.h"

#include <cstdint>
#include <string>

#include "stridewise/cuda/cudart/copies.h"
#include "stridewise/cuda/cudart/kernels.h"
#include "stridewise/cuda/cudart/runtime.h"
#include "stridewise/cuda/interpreter/module.h"

namespace stridewise::cuda::cudart {
namespace {

// One warp moves all the rows, a byte or a word to each thread. A fill has no source.
constexpr const char* kKernel = R"((.param .align 8 .b64 arguments[11]) {
  .reg .b64 to, from, at, pitch, rows, width, height, count, unit, row, x, y, z;
  .reg .b32 value;
  .reg .pred copies, wide, done;
  .loc 1 1 0
  ld.param.b64 width, [arguments + 48];
  ld.param.b64 height, [arguments + 56];
  ld.param.b64 count, [arguments + 64];
  ld.param.b64 unit, [arguments + 72];
  ld.param.b32 value, [arguments + 80];
  setp.eq.u64 wide, unit, 4;
  mov.b64 row, 0;
Row:
  rem.u64 y, row, height;
  div.u64 z, row, height;
  ld.param.b64 to, [arguments];
  ld.param.b64 pitch, [arguments + 8];
  ld.param.b64 rows, [arguments + 16];
  mad.lo.u64 at, z, rows, y;
  mad.lo.u64 to, at, pitch, to;
  ld.param.b64 from, [arguments + 24];
  setp.ne.u64 copies, from, 0;
  ld.param.b64 pitch, [arguments + 32];
  ld.param.b64 rows, [arguments + 40];
  mad.lo.u64 at, z, rows, y;
  mad.lo.u64 from, at, pitch, from;
  cvt.u64.u32 x, %tid.x;
  mul.lo.u64 x, x, unit;
Element:
  setp.ge.u64 done, x, width;
  @done bra Next;
  @!copies bra Store;
  add.u64 at, from, x;
  @wide ld.global.b32 value, [at];
  @!wide ld.global.u8 value, [at];
Store:
  add.u64 at, to, x;
  @wide st.global.b32 [at], value;
  @!wide st.global.u8 [at], value;
  mad.lo.u64 x, unit, 32, x;
  bra Element;
Next:
  add.u64 row, row, 1;
  setp.ge.u64 done, row, count;
  @!done bra Row;
})";

struct Kernels : interpreter::Module {
  Kernels()
      : Module(ptx::Text(".version 8.0 .target sm_80 .file 1 \"<CUDA's device runtime>\"",
                         " .entry cudaMemcpyAsync", kKernel, " .entry cudaMemsetAsync", kKernel)) {}
};

uint64_t Number(const void* address) { return reinterpret_cast<uint64_t>(address); }

void CheckSide(const cudaPitchedPtr& side, cudaExtent extent, const char* role) {
  if (side.ptr == nullptr || interpreter::DeviceCall::IsPrivate(Number(side.ptr)))
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse, role,
         " is null, or is shared or local memory");
  CheckPitches(side, extent, role);
}

// `from` is null for a fill.
interpreter::DeviceTask TaskOf(const cudaPitchedPtr& to, const cudaPitchedPtr* from, uint8_t value,
                               cudaExtent extent) {
  if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return {};
  CheckSide(to, extent, "the destination");
  if (from != nullptr) CheckSide(*from, extent, "the source");
  const cudaPitchedPtr source = from != nullptr ? *from : cudaPitchedPtr{};
  uint64_t rows = 0;
  Require(!__builtin_mul_overflow(extent.height, extent.depth, &rows));
  const bool wide =
      (Number(to.ptr) | to.pitch | Number(source.ptr) | source.pitch | extent.width) % 4 == 0;
  const uint64_t arguments[] = {Number(to.ptr),
                                to.pitch,
                                to.ysize,
                                Number(source.ptr),
                                source.pitch,
                                source.ysize,
                                extent.width,
                                extent.height,
                                rows,
                                wide ? 4U : 1U,
                                value * 0x01010101ULL};
  const void* const all = arguments;
  const interpreter::Kernel& kernel =
      Global<Kernels>().FindKernel(from != nullptr ? "cudaMemcpyAsync" : "cudaMemsetAsync");
  interpreter::DeviceTask task = {&kernel,
                                  CheckedLaunch(kernel, {1, 32, 0, nullptr}, kernel.Pack(&all))};
  task.launch.may_copy_unwritten = true;
  return task;
}

}  // namespace

interpreter::DeviceTask CopyTask(const cudaPitchedPtr& to, const cudaPitchedPtr& from,
                                 cudaExtent extent, cudaMemcpyKind kind) {
  if (kind != cudaMemcpyDeviceToDevice && kind != cudaMemcpyDefault) {
    Fail(cudaErrorInvalidMemcpyDirection, Check::kRuntimeMisuse,
         "a kernel can copy only from device to device");
  }
  return TaskOf(to, &from, 0, extent);
}

interpreter::DeviceTask FillTask(const cudaPitchedPtr& to, uint8_t value, cudaExtent extent) {
  return TaskOf(to, nullptr, value, extent);
}

}  // namespace stridewise::cuda::cudart
