// ConvertElement between any two types, chosen at run time: one function, and not 169 kernels.

#ifndef STRIDEWISE_CUDA_KERNELS_CONVERT_CUH_
#define STRIDEWISE_CUDA_KERNELS_CONVERT_CUH_

#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/numeric/storage_only.h"
#include "stridewise/cuda/kernels/access.cuh"

namespace stridewise::cuda {

__device__ inline uint64_t BitsOfDouble(double value) { return LoadUnaligned<uint64_t>(&value); }
__device__ inline double DoubleFromBits(uint64_t bits) { return LoadUnaligned<double>(&bits); }

// These two keep the sign and the payload of a NaN as x86-64 does, whatever a GPU would do.
__device__ inline double Widen(float value) {
  if (value == value) return value;
  const uint64_t bits = __float_as_uint(value);
  return DoubleFromBits(bits >> 31 << 63 | uint64_t{0x7FF8} << 48 | (bits & 0x7FFFFF) << 29);
}

__device__ inline float Shorten(double value) {
  if (value == value) return static_cast<float>(value);
  const uint64_t bits = BitsOfDouble(value);
  return __uint_as_float(
      static_cast<uint32_t>(bits >> 63 << 31 | kFloatNanBits | (bits >> 29 & 0x7FFFFF)));
}

// `dtype` is a float of up to 32 bits.
__device__ inline float FloatOf(uint64_t bits, DType dtype) {
  if (dtype == DType::kFloat32) return __uint_as_float(static_cast<uint32_t>(bits));
  if (dtype == DType::kBFloat16) return BFloat16{static_cast<uint16_t>(bits)}.ToFloat();
  if (dtype == DType::kFloat16) return Float16{static_cast<uint16_t>(bits)}.ToFloat();
  if (dtype == DType::kFloat8E4M3) return Float8E4M3{static_cast<uint8_t>(bits)}.ToFloat();
  if (dtype == DType::kFloat8E5M2) return Float8E5M2{static_cast<uint8_t>(bits)}.ToFloat();
  return Float8E8M0{static_cast<uint8_t>(bits)}.ToFloat();
}

__device__ inline uint64_t BitsOfFloat(float value, DType dtype) {
  if (dtype == DType::kFloat32) return __float_as_uint(value);
  if (dtype == DType::kBFloat16) return BFloat16::FromFloat(value).bits;
  if (dtype == DType::kFloat16) return Float16::FromFloat(value).bits;
  if (dtype == DType::kFloat8E4M3) return Float8E4M3::FromFloat(value).bits;
  if (dtype == DType::kFloat8E5M2) return Float8E5M2::FromFloat(value).bits;
  return Float8E8M0::FromFloat(value).bits;
}

__device__ inline int64_t IntegerOf(uint64_t bits, DType dtype) {
  if (dtype == DType::kBool) return static_cast<uint8_t>(bits) != 0 ? 1 : 0;
  if (dtype == DType::kUInt8) return static_cast<uint8_t>(bits);
  if (dtype == DType::kInt8) return static_cast<int8_t>(bits);
  if (dtype == DType::kInt16) return static_cast<int16_t>(bits);
  if (dtype == DType::kInt32) return static_cast<int32_t>(bits);
  return static_cast<int64_t>(bits);
}

__device__ inline int64_t Truncate(double value, DType dtype) {
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (dtype == DType::kInt8) return ConvertElement<int8_t>(value);
  if (dtype == DType::kInt16) return ConvertElement<int16_t>(value);
  if (dtype == DType::kInt32) return ConvertElement<int32_t>(value);
  return ConvertElement<int64_t>(value);
}

// Device code cannot read the table behind IsFloating, so this has it as one bit for each type.
inline constexpr uint32_t kFloatingTypes = [] {
  uint32_t bits = 0;
  for (const DType dtype : kComputeDTypes)
    bits |= uint32_t{IsFloating(dtype)} << static_cast<int>(dtype);
  return bits;
}();
__device__ inline bool IsFloatingOnDevice(DType dtype) {
  return (kFloatingTypes >> static_cast<int>(dtype) & 1) != 0;
}

// Above the element's own bits, the result may hold anything.
static __device__ __noinline__ uint64_t ConvertBits(uint64_t bits, DType from, DType to) {
  if (from == to) return bits;
  const bool to_integer = !IsFloatingOnDevice(to);
  float value;
  if (!IsFloatingOnDevice(from)) {
    const int64_t integer = IntegerOf(bits, from);
    if (to_integer) return to == DType::kBool ? integer != 0 : integer;
    if (to == DType::kFloat64) return BitsOfDouble(static_cast<double>(integer));
    value = static_cast<float>(integer);
  } else if (to_integer) {
    return Truncate(from == DType::kFloat64 ? DoubleFromBits(bits) : FloatOf(bits, from), to);
  } else {
    value = from == DType::kFloat64 ? Shorten(DoubleFromBits(bits)) : FloatOf(bits, from);
    if (to == DType::kFloat64) return BitsOfDouble(Widen(value));
  }
  return BitsOfFloat(value, to);
}

static __device__ __noinline__ uint64_t ConvertStorageOnlyBits(uint64_t bits, DType from,
                                                               DType to) {
  return stridewise::internal::ConvertThroughHub(
      bits, from, to, [](uint64_t some, DType a, DType b) { return ConvertBits(some, a, b); });
}

// ConvertBits for the storage-only types too, but for those that hold pairs, which stay as they
// are. `bits` has zeros above the element.
__device__ inline uint64_t ConvertAnyBits(uint64_t bits, DType from, DType to) {
  if (from == to || (!IsStorageOnly(from) && !IsStorageOnly(to)))
    return ConvertBits(bits, from, to);
  return ConvertStorageOnlyBits(bits, from, to);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_CONVERT_CUH_
