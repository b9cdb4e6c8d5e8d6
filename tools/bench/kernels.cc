#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/tools/bench/bandwidth.h"
#include "stridewise/tools/bench/suites.h"

namespace stridewise::bench {
namespace {

using enum DType;

// Copies a random tensor of `sizes`, permuted by `dims`, into a row-major one.
void RegisterCopy(const std::string& name, const IntVector& sizes, const IntVector& dims,
                  DType from, DType to) {
  RegisterBesideMemcpy(name, [=](const Context& context) -> Workload {
    const Tensor src = Random(context, sizes, from).Permute(dims).value();
    const Tensor dst = Empty(context, src.sizes(), to).value();
    return {Bytes(src) + Bytes(dst), [=] { return Copy(context, dst, src); }};
  });
}

void RegisterMx(DType dtype, bool transposed) {
  const std::string suffix = absl::StrCat("/", dtype, transposed ? "_transposed" : "");
  for (bool quantize : {true, false}) {
    const auto prepare = [=](const Context& context) -> Workload {
      Tensor values = Random(context, {16384, 8192}, dtype);
      if (transposed) values = values.Transpose(0, 1).value();
      const MxTensor mx = QuantizeMx(context, values).value();
      return {Bytes(values) + Bytes(mx.data) + Bytes(mx.scales), [=] {
                return quantize ? QuantizeMxInto(context, mx, values)
                                : DequantizeMxInto(context, values, mx);
              }};
    };
    RegisterBesideMemcpy((quantize ? "quantize_mx" : "dequantize_mx") + suffix, prepare);
  }
}

// What the memory gives a kernel that only reads, or only writes.
void RegisterLimits() {
  constexpr int64_t kBytes = int64_t{256} << 20;
  RegisterBesideMemcpy("limit/read", [](const Context& context) -> Workload {
    const Tensor zeros = Zeros(context, {kBytes}, kUInt8).value();
    return {kBytes, [=] {
              const ReadPin pin = zeros.PinRead().value();
              const int64_t share = kBytes / context.pool().threads();
              context.pool().ParallelFor(context.pool().threads(), [&](int64_t i) {
                ABSL_CHECK(std::memchr(pin.data() + i * share, 1, share) == nullptr);
              });
              return absl::OkStatus();
            }};
  });
  RegisterBesideMemcpy("limit/write", [](const Context& context) -> Workload {
    const Tensor bytes = Empty(context, {kBytes}, kUInt8).value();
    return {kBytes, [=] { return Fill(context, bytes, int64_t{1}); }};
  });
}

}  // namespace

void RegisterKernels() {
  RegisterLimits();
  for (DType dtype : {kBFloat16, kFloat16, kFloat32}) RegisterMx(dtype, false);
  RegisterMx(kBFloat16, true);
  RegisterCopy("copy/float32", {8192, 8192}, {0, 1}, kFloat32, kFloat32);
  for (DType dtype : {kFloat8E4M3, kBFloat16, kFloat32, kFloat64}) {
    const int64_t rows = 32768 / ElementSize(dtype);
    RegisterCopy(absl::StrCat("transpose/", dtype), {rows, 8192}, {1, 0}, dtype, dtype);
  }
  RegisterCopy("transpose/float32_odd_sizes", {8191, 8193}, {1, 0}, kFloat32, kFloat32);
  RegisterCopy("nchw_to_nhwc/float32", {64, 256, 56, 56}, {0, 2, 3, 1}, kFloat32, kFloat32);
  RegisterCopy("cast/float32_to_bfloat16", {8192, 8192}, {0, 1}, kFloat32, kBFloat16);
  RegisterCopy("cast/bfloat16_to_float32", {8192, 8192}, {0, 1}, kBFloat16, kFloat32);
}

}  // namespace stridewise::bench
