// Block formats: narrow floats in blocks, each of which shares one scale.
//
//   kMxFp4.block.cols;           // 32
//   kNvFp4.elements_per_byte();  // 2
//   Fp8Format(kBlock128x128);    // DeepSeek's weights.
//
// A format is a value that is stored beside the data, because the data's type does not identify
// it: two formats may hold the same elements in different blocks. kBlockFormats lists the formats
// that exist. Device code can read a BlockFormat and call whatever is SW_HOST_DEVICE.

#ifndef STRIDEWISE_CORE_NUMERIC_BLOCK_FORMAT_H_
#define STRIDEWISE_CORE_NUMERIC_BLOCK_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {

// For kernels that are compiled for MX. Other code reads the size from a BlockFormat.
inline constexpr int64_t kMxBlockSize = 32;

// The type of one element: the 8-bit formats have the first two, and the 4-bit ones the third.
enum class MxElement : uint8_t { kE4M3, kE5M2, kE2M1 };

// Returns `visitor.operator()<T>()` for the C++ type T of `element`.
template <typename Visitor>
constexpr decltype(auto) VisitMxElement(MxElement element, Visitor&& visitor) {
  switch (element) {
    case MxElement::kE4M3:
      return visitor.template operator()<Float8E4M3>();
    case MxElement::kE5M2:
      return visitor.template operator()<Float8E5M2>();
    case MxElement::kE2M1:
      break;
  }
  return visitor.template operator()<Float4E2M1>();
}

// E2M1 codes are stored in pairs, the one with the even index in the low four bits.
SW_HOST_DEVICE constexpr int64_t MxElementsPerByte(MxElement element) {
  switch (element) {
    case MxElement::kE2M1:
      return 2;
    case MxElement::kE4M3:
    case MxElement::kE5M2:
      break;
  }
  return 1;
}

// The type of a new tensor that holds such elements. E2M1 is packed in pairs into uint8.
constexpr DType MxDataType(MxElement element) {
  switch (element) {
    case MxElement::kE4M3:
      return DType::kFloat8E4M3;
    case MxElement::kE5M2:
      return DType::kFloat8E5M2;
    case MxElement::kE2M1:
      return DType::kUInt8;
  }
  __builtin_unreachable();
}

// The extent of a block that spans a whole dimension, however long that is.
inline constexpr int64_t kWholeExtent = int64_t{1} << 62;

// How many blocks of `extent` cover a dimension of `size`. The last may be short. A whole dimension
// is one block even if it is empty, so that every row or matrix has its scale.
SW_HOST_DEVICE constexpr int64_t BlockCount(int64_t size, int64_t extent) {
  return extent == kWholeExtent ? 1 : size / extent + (size % extent != 0 ? 1 : 0);
}

// The rectangle of a matrix that shares one scale, in elements. Each extent is a power of two.
struct BlockShape {
  friend constexpr bool operator==(BlockShape, BlockShape) = default;

  int64_t rows;
  int64_t cols;
};

inline constexpr BlockShape kBlock1x128 = {1, 128};
inline constexpr BlockShape kBlock128x128 = {128, 128};
inline constexpr BlockShape kBlockRow = {1, kWholeExtent};
inline constexpr BlockShape kBlockMatrix = {kWholeExtent, kWholeExtent};

// What a second scale, one float32 for the whole matrix, does to the scale of each block.
enum class TensorScaling : uint8_t { kNone, kMultiplies, kDivides };

struct BlockFormat {
  constexpr DType data_type() const { return MxDataType(element); }
  SW_HOST_DEVICE constexpr int64_t elements_per_byte() const { return MxElementsPerByte(element); }
  SW_HOST_DEVICE constexpr int64_t scale_bytes() const {
    return scale_type == DType::kFloat32 ? 4 : 1;
  }
  SW_HOST_DEVICE constexpr bool has_tensor_scale() const {
    return tensor_scale != TensorScaling::kNone;
  }

  // Whether tensor cores apply the scales, as for MX and NVFP4. Only then can the scales be padded
  // or swizzled, and a rowwise matrix must hold whole blocks.
  constexpr bool microscaled() const { return block.cols <= kMxBlockSize; }

  // The shape of a block in a matrix that is quantized in `direction`.
  SW_HOST_DEVICE constexpr BlockShape BlockIn(MxDirection direction) const {
    return direction == MxDirection::kRowwise ? block : BlockShape{block.cols, block.rows};
  }

  // Whether a tensor of `dtype` can hold the elements.
  constexpr bool AcceptsData(DType dtype) const {
    return dtype == data_type() || (dtype == DType::kFloat4E2M1x2 && element == MxElement::kE2M1);
  }

  // Whether a tensor of `dtype` can hold the scales. uint8 stands in for any type of one byte.
  constexpr bool AcceptsScales(DType dtype) const {
    return dtype == scale_type || (dtype == DType::kUInt8 && scale_bytes() == 1);
  }

  // What a block's elements are multiplied by, given the addresses of its scale and of the tensor
  // scale. The second may be null, which leaves it out.
  SW_HOST_DEVICE float Multiplier(const std::byte* scale, const std::byte* of_tensor) const {
    if (scale_type == DType::kFloat32) return LoadUnaligned<float>(scale);
    if (scale_type == DType::kFloat8E8M0) return LoadUnaligned<Float8E8M0>(scale).ToFloat();
    const float own = LoadUnaligned<Float8E4M3>(scale).ToFloat();
    return of_tensor == nullptr ? own : WithTensorScale(own, LoadUnaligned<float>(of_tensor));
  }
  template <typename Real>
  SW_HOST_DEVICE Real WithTensorScale(Real own, Real of_tensor) const {
    return tensor_scale == TensorScaling::kDivides ? own / of_tensor : own * of_tensor;
  }

  friend constexpr bool operator==(const BlockFormat&, const BlockFormat&) = default;

  MxElement element;
  BlockShape block;  // In a rowwise matrix.
  DType scale_type;
  TensorScaling tensor_scale = TensorScaling::kNone;
};

// The microscaling format of `element`, as mx_block.h defines it.
constexpr BlockFormat MxFormat(MxElement element) {
  return {element, {1, kMxBlockSize}, DType::kFloat8E8M0};
}

constexpr bool IsMx(const BlockFormat& format) { return format == MxFormat(format.element); }

inline constexpr BlockFormat kMxFp8 = MxFormat(MxElement::kE4M3);
inline constexpr BlockFormat kMxFp8E5M2 = MxFormat(MxElement::kE5M2);
inline constexpr BlockFormat kMxFp4 = MxFormat(MxElement::kE2M1);

// NVFP4 as torchao and ModelOpt store it, and as compressed-tensors does. Taking the reciprocal of
// the tensor scale would change the last bit of some values, so each is a format of its own.
inline constexpr BlockFormat kNvFp4 = {
    MxElement::kE2M1, {1, 16}, DType::kFloat8E4M3, TensorScaling::kMultiplies};
inline constexpr BlockFormat kNvFp4Divided = {
    MxElement::kE2M1, {1, 16}, DType::kFloat8E4M3, TensorScaling::kDivides};

// FP8 with one of the four blocks above. The scales are float32, or powers of two in E8M0.
constexpr BlockFormat Fp8Format(BlockShape block, DType scale_type = DType::kFloat32,
                                MxElement element = MxElement::kE4M3) {
  return {element, block, scale_type};
}

struct NamedBlockFormat {
  std::string_view name;
  BlockFormat format;
};

// Operations refuse any other format.
inline constexpr NamedBlockFormat kBlockFormats[] = {
    {"mxfp8", kMxFp8},
    {"mxfp8_e5m2", kMxFp8E5M2},
    {"mxfp4", kMxFp4},
    {"nvfp4", kNvFp4},
    {"nvfp4_divided", kNvFp4Divided},
    {"fp8_1x128", Fp8Format(kBlock1x128)},
    {"fp8_128x128", Fp8Format(kBlock128x128)},
    {"fp8_row", Fp8Format(kBlockRow)},
    {"fp8_tensor", Fp8Format(kBlockMatrix)},
    {"fp8_1x128_ue8m0", Fp8Format(kBlock1x128, DType::kFloat8E8M0)},
    {"fp8_128x128_ue8m0", Fp8Format(kBlock128x128, DType::kFloat8E8M0)},
    {"fp8_row_ue8m0", Fp8Format(kBlockRow, DType::kFloat8E8M0)},
    {"fp8_tensor_ue8m0", Fp8Format(kBlockMatrix, DType::kFloat8E8M0)},
    {"fp8_e5m2_1x128", Fp8Format(kBlock1x128, DType::kFloat32, MxElement::kE5M2)},
    {"fp8_e5m2_128x128", Fp8Format(kBlock128x128, DType::kFloat32, MxElement::kE5M2)},
    {"fp8_e5m2_row", Fp8Format(kBlockRow, DType::kFloat32, MxElement::kE5M2)},
    {"fp8_e5m2_tensor", Fp8Format(kBlockMatrix, DType::kFloat32, MxElement::kE5M2)},
    {"fp8_e5m2_1x128_ue8m0", Fp8Format(kBlock1x128, DType::kFloat8E8M0, MxElement::kE5M2)},
    {"fp8_e5m2_128x128_ue8m0", Fp8Format(kBlock128x128, DType::kFloat8E8M0, MxElement::kE5M2)},
    {"fp8_e5m2_row_ue8m0", Fp8Format(kBlockRow, DType::kFloat8E8M0, MxElement::kE5M2)},
    {"fp8_e5m2_tensor_ue8m0", Fp8Format(kBlockMatrix, DType::kFloat8E8M0, MxElement::kE5M2)},
};

// The format's name, if it is in kBlockFormats.
constexpr std::optional<std::string_view> BlockFormatName(const BlockFormat& format) {
  for (const NamedBlockFormat& row : kBlockFormats) {
    if (row.format == format) return row.name;
  }
  return std::nullopt;
}

// The inverse of BlockFormatName.
constexpr std::optional<BlockFormat> ParseBlockFormat(std::string_view name) {
  for (const NamedBlockFormat& row : kBlockFormats) {
    if (row.name == name) return row.format;
  }
  return std::nullopt;
}

// Prints the name, or else the fields: "uint8 data in blocks of 1 x 16 with float32 scales".
template <typename Sink>
void AbslStringify(Sink& sink, const BlockFormat& format) {
  if (const auto name = BlockFormatName(format)) return sink.Append(*name);
  const auto extent = [](int64_t n) { return n == kWholeExtent ? "all" : std::to_string(n); };
  sink.Append(DTypeName(format.data_type()));
  sink.Append(" data in blocks of " + extent(format.block.rows) + " x " +
              extent(format.block.cols) + " with ");
  sink.Append(DTypeName(format.scale_type));
  sink.Append(format.has_tensor_scale() ? " scales and a tensor scale" : " scales");
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_BLOCK_FORMAT_H_
