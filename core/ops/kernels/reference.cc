#include "stridewise/core/ops/kernels/reference.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "stridewise/core/kernel/reference.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/numeric/storage_only.h"

namespace stridewise::reference {
namespace {

template <typename T>
T Load(const std::byte* element, DType dtype) {
  T value;
  Convert(&value, kDTypeOf<T>, element, dtype);
  return value;
}

template <typename T>
T Apply(BinaryOp op, T a, T b) {
  switch (op) {
    case BinaryOp::kAdd:
      return a + b;
    case BinaryOp::kMul:
      break;
  }
  return a * b;
}

int64_t Apply(BinaryOp op, int64_t a, int64_t b) {
  return static_cast<int64_t>(Apply<uint64_t>(op, a, b));
}

template <typename T>
void BinaryIn(const BinaryArgs& args) {
  ForEachPoint(args.loop, [&](std::array<int64_t, 3> at) {
    const T result = Apply(args.op, Load<T>(args.a + at[BinaryArgs::kA], args.a_dtype),
                           Load<T>(args.b + at[BinaryArgs::kB], args.b_dtype));
    Convert(args.dst + at[BinaryArgs::kDst], args.dst_dtype, &result, kDTypeOf<T>);
  });
}

template <typename T, typename Total = T>
void SumIn(const SumArgs& args) {
  ForEachPoint(args.kept, [&](std::array<int64_t, 2> at) {
    Total total = 0;
    ForEachPoint(args.summed, [&](std::array<int64_t, 1> term) {
      const std::byte* element = args.src + at[SumArgs::kSrc] + term[0];
      total = Apply(BinaryOp::kAdd, total, Total{Load<T>(element, args.src_dtype)});
    });
    const auto sum = static_cast<T>(total);
    Convert(args.dst + at[SumArgs::kDst], args.dst_dtype, &sum, kDTypeOf<T>);
  });
}

uint64_t ConvertBits(uint64_t bits, DType from, DType to) {
  uint64_t result = 0;
  Convert(&result, to, &bits, from);
  return result;
}

void ConvertStorageOnly(void* dst, DType dst_dtype, const void* src, DType src_dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, src, ElementSize(src_dtype));
  bits = internal::ConvertThroughHub(bits, src_dtype, dst_dtype, ConvertBits);
  std::memcpy(dst, &bits, ElementSize(dst_dtype));
}

}  // namespace

void Copy(const CopyArgs& args) {
  const bool through_hub = args.dst_dtype != args.src_dtype &&
                           (IsStorageOnly(args.dst_dtype) || IsStorageOnly(args.src_dtype));
  const auto convert = through_hub ? ConvertStorageOnly : Convert;
  ForEachPoint(args.loop, [&](std::array<int64_t, 2> at) {
    convert(args.dst + at[CopyArgs::kDst], args.dst_dtype, args.src + at[CopyArgs::kSrc],
            args.src_dtype);
  });
}

void Binary(const BinaryArgs& args) {
  if (args.compute_dtype == DType::kFloat32) BinaryIn<float>(args);
  if (args.compute_dtype == DType::kFloat64) BinaryIn<double>(args);
  if (args.compute_dtype == DType::kInt64) BinaryIn<int64_t>(args);
}

void Sum(const SumArgs& args) {
  if (args.src_dtype == DType::kFloat64) {
    SumIn<double, long double>(args);
  } else {
    IsFloating(args.src_dtype) ? SumIn<double>(args) : SumIn<int64_t>(args);
  }
}

}  // namespace stridewise::reference
