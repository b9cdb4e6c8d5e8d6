// DLPack's description of each element type.

#ifndef STRIDEWISE_CORE_DLPACK_DATA_TYPE_H_
#define STRIDEWISE_CORE_DLPACK_DATA_TYPE_H_

#include <cstdint>
#include <optional>

#include "dlpack/dlpack.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/memory/device.h"

namespace stridewise::internal {

constexpr DLDataTypeCode DLPackCode(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return kDLBool;
    case DType::kUInt8: case DType::kUInt16: case DType::kUInt32: case DType::kUInt64: return kDLUInt;
    case DType::kInt8: case DType::kInt16: case DType::kInt32: case DType::kInt64: return kDLInt;
    case DType::kFloat16: case DType::kFloat32: case DType::kFloat64: return kDLFloat;
    case DType::kBFloat16: return kDLBfloat;
    case DType::kFloat8E4M3: return kDLFloat8_e4m3fn;
    case DType::kFloat8E5M2: return kDLFloat8_e5m2;
    case DType::kFloat8E8M0: return kDLFloat8_e8m0fnu;
    case DType::kComplex32: case DType::kComplex64: case DType::kComplex128: return kDLComplex;
    case DType::kFloat8E4M3Fnuz: return kDLFloat8_e4m3fnuz;
    case DType::kFloat8E5M2Fnuz: return kDLFloat8_e5m2fnuz;
    case DType::kFloat8E4M3B11Fnuz: return kDLFloat8_e4m3b11fnuz;
    case DType::kFloat8E4M3Ieee: return kDLFloat8_e4m3;
    case DType::kFloat8E3M4: return kDLFloat8_e3m4;
    case DType::kFloat4E2M1x2: return kDLFloat4_e2m1fn;
  }
  // clang-format on
  __builtin_unreachable();
}

// A byte of packed FP4 is a vector of two lanes, as in PyTorch.
constexpr DLDataType ToDLDataType(DType dtype) {
  const uint16_t lanes = dtype == DType::kFloat4E2M1x2 ? 2 : 1;
  return {.code = static_cast<uint8_t>(DLPackCode(dtype)),
          .bits = static_cast<uint8_t>(8 * ElementSize(dtype) / lanes),
          .lanes = lanes};
}

constexpr std::optional<DType> FromDLDataType(DLDataType type) {
  for (DType dtype : kAllDTypes) {
    const DLDataType known = ToDLDataType(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == known.lanes)
      return dtype;
  }
  return std::nullopt;
}

inline DLDevice ToDLDevice(Device device) {
  switch (device.kind) {
    case Device::Kind::kCuda:
      return {kDLCUDA, device.index};
    case Device::Kind::kExecutor:
      return {kDLExtDev, device.index};
    case Device::Kind::kHost:
      break;
  }
  return {kDLCPU, 0};
}

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_DLPACK_DATA_TYPE_H_
