// The element types of a tensor.
//
//   ElementSize(DType::kBFloat16);  // 2
//   DTypeName(DType::kBFloat16);    // "bfloat16"
//
// A compute type has arithmetic. A storage-only type can be loaded, viewed, copied, joined, saved
// and exported, and every operation that would compute on it refuses it.
//
// Needs nothing but the standard library, so that device code can include it.

#ifndef STRIDEWISE_CORE_BASE_DTYPE_H_
#define STRIDEWISE_CORE_BASE_DTYPE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stridewise {

enum class DType : uint8_t {
  kBool,  // One byte. Anything but 0 reads as true.
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kFloat8E4M3,  // No infinities; the largest value is 448.
  kFloat8E5M2,
  kFloat8E8M0,  // A power of two or NaN: the scale of an MX block.

  // The storage-only types.
  kUInt16,
  kUInt32,
  kUInt64,
  kComplex32,  // A real and then an imaginary part, here of float16.
  kComplex64,
  kComplex128,
  kFloat8E4M3Fnuz,  // "Fnuz": no infinities and no -0, whose code is the one NaN.
  kFloat8E5M2Fnuz,
  kFloat8E4M3B11Fnuz,  // With an exponent bias of 11.
  kFloat8E4M3Ieee,     // With infinities; the largest value is 240.
  kFloat8E3M4,
  kFloat4E2M1x2,  // One element is a byte that holds two values, the first in its low four bits.
};

namespace internal {

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int size;
  bool floating = false;
};

inline constexpr DTypeInfo kComputeDTypeInfo[] = {
    {DType::kBool, "bool", 1, false},
    {DType::kUInt8, "uint8", 1, false},
    {DType::kInt8, "int8", 1, false},
    {DType::kInt16, "int16", 2, false},
    {DType::kInt32, "int32", 4, false},
    {DType::kInt64, "int64", 8, false},
    {DType::kFloat16, "float16", 2, true},
    {DType::kBFloat16, "bfloat16", 2, true},
    {DType::kFloat32, "float32", 4, true},
    {DType::kFloat64, "float64", 8, true},
    {DType::kFloat8E4M3, "float8_e4m3fn", 1, true},
    {DType::kFloat8E5M2, "float8_e5m2", 1, true},
    {DType::kFloat8E8M0, "float8_e8m0fnu", 1, true},
};

inline constexpr DTypeInfo kStorageOnlyDTypeInfo[] = {
    {DType::kUInt16, "uint16", 2},
    {DType::kUInt32, "uint32", 4},
    {DType::kUInt64, "uint64", 8},
    {DType::kComplex32, "complex32", 4},
    {DType::kComplex64, "complex64", 8},
    {DType::kComplex128, "complex128", 16},
    {DType::kFloat8E4M3Fnuz, "float8_e4m3fnuz", 1},
    {DType::kFloat8E5M2Fnuz, "float8_e5m2fnuz", 1},
    {DType::kFloat8E4M3B11Fnuz, "float8_e4m3b11fnuz", 1},
    {DType::kFloat8E4M3Ieee, "float8_e4m3", 1},
    {DType::kFloat8E3M4, "float8_e3m4", 1},
    {DType::kFloat4E2M1x2, "float4_e2m1fn_x2", 1},
};

// The rows of both tables, each at the index of its type's value.
inline constexpr auto kDTypeInfoByValue = [] {
  std::array<DTypeInfo, std::size(kComputeDTypeInfo) + std::size(kStorageOnlyDTypeInfo)> rows{};
  for (const DTypeInfo& row : kComputeDTypeInfo) rows[static_cast<size_t>(row.dtype)] = row;
  for (const DTypeInfo& row : kStorageOnlyDTypeInfo) rows[static_cast<size_t>(row.dtype)] = row;
  return rows;
}();

template <size_t kCount>
constexpr std::array<DType, kCount> DTypesOf(const DTypeInfo* rows) {
  std::array<DType, kCount> dtypes{};
  for (size_t i = 0; i < kCount; ++i) dtypes[i] = rows[i].dtype;
  return dtypes;
}

}  // namespace internal

inline constexpr auto kComputeDTypes =
    internal::DTypesOf<std::size(internal::kComputeDTypeInfo)>(internal::kComputeDTypeInfo);
inline constexpr auto kStorageOnlyDTypes =
    internal::DTypesOf<std::size(internal::kStorageOnlyDTypeInfo)>(internal::kStorageOnlyDTypeInfo);
inline constexpr auto kAllDTypes =
    internal::DTypesOf<internal::kDTypeInfoByValue.size()>(internal::kDTypeInfoByValue.data());

// The most that ElementSize returns.
inline constexpr int64_t kLargestElementSize = 16;

constexpr bool IsStorageOnly(DType dtype) { return dtype >= DType::kUInt16; }

constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex32 || dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

// The size of one element, in bytes.
constexpr int64_t ElementSize(DType dtype) {
  return internal::kDTypeInfoByValue[static_cast<size_t>(dtype)].size;
}

// Whether it is a floating-point compute type. False for every storage-only type.
constexpr bool IsFloating(DType dtype) {
  return internal::kDTypeInfoByValue[static_cast<size_t>(dtype)].floating;
}

// PyTorch's name for the type, or DLPack's if PyTorch lacks it.
constexpr std::string_view DTypeName(DType dtype) {
  return internal::kDTypeInfoByValue[static_cast<size_t>(dtype)].name;
}

// The inverse of DTypeName.
constexpr std::optional<DType> ParseDType(std::string_view name) {
  for (DType dtype : kAllDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  return std::nullopt;
}

// The type in which PyTorch combines `a` and `b`. An 8-bit float or a storage-only type
// combines only with itself.
constexpr std::optional<DType> PromoteTypes(DType a, DType b) {
  if (a == b) return a;
  if (IsStorageOnly(a) || IsStorageOnly(b)) return std::nullopt;
  if ((IsFloating(a) && ElementSize(a) == 1) || (IsFloating(b) && ElementSize(b) == 1))
    return std::nullopt;
  if (a == DType::kBool || b == DType::kBool) return a == DType::kBool ? b : a;
  if (IsFloating(a) != IsFloating(b)) return IsFloating(a) ? a : b;
  if (ElementSize(a) != ElementSize(b)) return ElementSize(a) > ElementSize(b) ? a : b;
  // uint8 with int8, or float16 with bfloat16: neither holds the other.
  return IsFloating(a) ? DType::kFloat32 : DType::kInt16;
}

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(DTypeName(dtype));
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_BASE_DTYPE_H_
