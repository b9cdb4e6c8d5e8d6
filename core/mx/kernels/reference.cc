#include "stridewise/core/mx/kernels/reference.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "stridewise/core/kernel/reference.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/scale_rules.h"

namespace stridewise::reference {
namespace {

// Where one element of a quantized matrix is. Its code is (*code >> shift) & mask.
template <typename ValuePointer, typename CodePointer>
struct MxPlace {
  ValuePointer value;
  CodePointer code;
  int shift;
  std::byte mask;
};

// Calls `visit(places, scale, form)` for each block of each form of the matrix.
template <typename Matrix, typename Visit>
void ForEachBlock(const Matrix& matrix, const BlockFormat& format, const Visit& visit) {
  const int64_t per_byte = format.elements_per_byte();
  for (const MxDirection direction : {MxDirection::kRowwise, MxDirection::kColumnwise}) {
    const bool rowwise = direction == MxDirection::kRowwise;
    const auto& mx = rowwise ? matrix.rowwise : matrix.columnwise;
    if (mx.codes == nullptr) continue;
    const BlockShape block = format.BlockIn(direction);
    const int64_t across = BlockCount(matrix.cols, block.cols);
    std::vector<MxPlace<decltype(matrix.values), decltype(mx.codes)>> places;
    for (int64_t n = 0; n < BlockCount(matrix.rows, block.rows) * across; ++n) {
      const int64_t i = n / across;
      const int64_t j = n % across;
      places.clear();
      for (int64_t row = i * block.rows; row < std::min(matrix.rows, (i + 1) * block.rows); ++row) {
        for (int64_t col = j * block.cols; col < std::min(matrix.cols, (j + 1) * block.cols);
             ++col) {
          places.push_back({matrix.values + row * matrix.row_stride + col * matrix.col_stride,
                            mx.codes + row * mx.row_stride + col / per_byte * mx.col_stride,
                            static_cast<int>(col % per_byte * 4),
                            per_byte == 1 ? std::byte{0xFF} : std::byte{0x0F}});
        }
      }
      visit(places, mx.scales + (rowwise ? mx.scale_map.Offset(i, j) : mx.scale_map.Offset(j, i)),
            mx);
    }
  }
}

float LoadValue(const std::byte* address, DType dtype) {
  float value;
  Convert(&value, DType::kFloat32, address, dtype);
  return value;
}

uint32_t MagnitudeBits(float value) { return BitsOf(value) & ~kFloatSignBit; }

template <typename Rule>
BlockScale Search(const Rule& rule, uint32_t chosen, const std::vector<float>& values) {
  BlockScale best{};
  float least = 0;
  for (int n = 0; n < Rule::kCandidates; ++n) {
    const auto [scale, weight] = rule.Nth(chosen, n);
    int32_t sum = 0;
    for (const float value : values) {
      sum += E2M1Error(ApplyFactor(value, scale.factor, rule.divides()));
    }
    const float error = static_cast<float>(sum) * weight;
    if (n > 0 && !(error < least)) continue;
    best = scale;
    least = error;
  }
  return best;
}

// Returns the bits of the scale. There are at least 32 values, of which the last may be padding.
template <typename Element>
uint32_t QuantizeBlock(const std::vector<float>& values, const QuantizeMxMatricesArgs& args,
                       float amax, Element* codes) {
  const MxOptions& options = args.options;
  if (IsPlainMx(options)) return QuantizeMxBlock(values.data(), options, codes).bits;
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, MagnitudeBits(value));
  BlockScale scale{};
  VisitScaleRule(options, args.value_dtype, amax, [&]<typename Rule>(const Rule& rule) {
    scale = rule.Choose(options.block == kBlockMatrix ? amax : FloatFromBits(largest));
    if constexpr (Rule::kCandidates > 1) {
      if (options.rounding == MxRounding::kSearch) scale = Search(rule, scale.bits, values);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      codes[i] = EncodeScaled<Element>(ApplyFactor(values[i], scale.factor, rule.divides()));
    }
  });
  return scale.bits;
}

}  // namespace

void QuantizeMx(const QuantizeMxArgs& args) {
  ForEachPoint(args.loop.blocks, [&](std::array<int64_t, 3> at) {
    float values[kMxBlockSize];
    for (int i = 0; i < kMxBlockSize; ++i) {
      Convert(&values[i], DType::kFloat32,
              args.values + at[MxLoop::kValues] + i * args.loop.value_stride, args.value_dtype);
    }
    VisitMxElement(args.options.element, [&]<typename Element>() {
      Element codes[kMxBlockSize];
      StoreUnaligned(args.scales + at[MxLoop::kScales],
                     QuantizeMxBlock(values, args.options, codes));
      for (int i = 0; i < kMxBlockSize; ++i) {
        StoreUnaligned(args.codes + at[MxLoop::kCodes] + i * args.loop.code_stride, codes[i]);
      }
    });
  });
}

void DequantizeMx(const DequantizeMxArgs& args) {
  ForEachPoint(args.loop.blocks, [&](std::array<int64_t, 3> at) {
    const auto scale = LoadUnaligned<Float8E8M0>(args.scales + at[MxLoop::kScales]);
    for (int i = 0; i < kMxBlockSize; ++i) {
      const float value = VisitMxElement(args.format.element, [&]<typename Element>() {
        const std::byte* code = args.codes + at[MxLoop::kCodes] + i * args.loop.code_stride;
        return DequantizeMxElement(LoadUnaligned<Element>(code), scale);
      });
      Convert(args.values + at[MxLoop::kValues] + i * args.loop.value_stride, args.value_dtype,
              &value, DType::kFloat32);
    }
  });
}

void QuantizeMxMatrices(const QuantizeMxMatricesArgs& args) {
  const BlockFormat format = args.options.format();
  std::vector<float> values;
  for (const auto& matrix : std::span(args.matrices, args.count)) {
    const float amax = matrix.amax != nullptr ? LoadUnaligned<float>(matrix.amax) : 0;
    ForEachBlock(matrix, format, [&](const auto& places, std::byte* scale, const auto& form) {
      values.assign(std::max<size_t>(places.size(), kMxBlockSize), 0);
      for (size_t i = 0; i < places.size(); ++i) {
        values[i] = LoadValue(places[i].value, args.value_dtype);
      }
      VisitMxElement(format.element, [&]<typename Element>() {
        std::vector<Element> codes(values.size());
        const uint32_t bits = QuantizeBlock(values, args, amax, codes.data());
        format.scale_bytes() == 1 ? StoreUnaligned(scale, static_cast<uint8_t>(bits))
                                  : StoreUnaligned(scale, bits);
        for (size_t i = 0; i < places.size(); ++i) {
          const auto& [value, code, shift, mask] = places[i];
          *code = (shift == 0 ? std::byte{0} : *code) | std::byte{codes[i].bits} << shift;
        }
      });
      if (form.tensor_scale == nullptr) return;
      StoreUnaligned(form.tensor_scale, TensorScaleFor(args.options, args.value_dtype, amax));
    });
  }
}

void DequantizeMxMatrices(const DequantizeMxMatricesArgs& args) {
  const auto dequantize = [&](const auto& places, const std::byte* scale, const auto& form) {
    const float multiplier = args.format.Multiplier(scale, form.tensor_scale);
    for (const auto& place : places) {
      const auto bits = static_cast<uint8_t>(*place.code >> place.shift & place.mask);
      const float value = VisitMxElement(args.format.element, [&]<typename Element>() {
        return DecodeScaled(Element{bits}, multiplier);
      });
      Convert(place.value, args.value_dtype, &value, DType::kFloat32);
    }
  };
  for (const auto& matrix : std::span(args.matrices, args.count)) {
    ForEachBlock(matrix, args.format, dequantize);
  }
}

void RequantizeMxMatrices(const RequantizeMxMatricesArgs& args) {
  std::vector<QuantizeMxMatricesArgs::Matrix> decoded(args.matrices, args.matrices + args.count);
  std::vector<std::vector<float>> floats;
  for (auto& matrix : decoded) {
    auto* values =
        reinterpret_cast<std::byte*>(floats.emplace_back(matrix.rows * matrix.cols).data());
    matrix.values = values;
    matrix.col_stride = sizeof(float);
    matrix.row_stride = matrix.cols * matrix.col_stride;
    const MxMatrixBytes<std::byte> in = std::exchange(matrix.rowwise, {});
    const DequantizeMxMatricesArgs::Matrix first{
        matrix.rows,
        matrix.cols,
        values,
        matrix.row_stride,
        matrix.col_stride,
        {in.codes, in.row_stride, in.col_stride, in.scales, in.scale_map, in.tensor_scale},
        {}};
    DequantizeMxMatrices({&first, 1, DType::kFloat32, args.options.format()});
  }
  if (args.options.uses_amax() && args.options.amax == 0) {
    LargestMagnitudes({decoded.data(), args.count, DType::kFloat32, /*finite_only=*/true});
  }
  QuantizeMxMatrices({decoded.data(), args.count, DType::kFloat32, args.options});
}

void LargestMagnitudes(const LargestMagnitudesArgs& args) {
  for (const auto& matrix : std::span(args.matrices, args.count)) {
    auto largest = LoadUnaligned<uint32_t>(matrix.amax);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      for (int64_t col = 0; col < matrix.cols; ++col) {
        const uint32_t bits = MagnitudeBits(LoadValue(
            matrix.values + row * matrix.row_stride + col * matrix.col_stride, args.value_dtype));
        if (bits < kFloatInfinityBits || !args.finite_only) largest = std::max(largest, bits);
      }
    }
    StoreUnaligned(matrix.amax, largest > kFloatInfinityBits ? kFloatNanBits : largest);
  }
}

}  // namespace stridewise::reference
