#include "stridewise/core/cpu/reference_backend.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "stridewise/core/cpu/reference_attention.h"
#include "stridewise/core/kernel/embedding_args.h"
#include "stridewise/core/kernel/matmul_args.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/numeric/mx_block.h"

namespace stridewise {
namespace {

// Calls `visit` with the byte offset of each operand, for every point of the loop.
template <int kOperands, typename Visit>
void ForEachPoint(const Loop<kOperands>& loop, const Visit& visit, int depth = 0,
                  std::array<int64_t, kOperands> origin = {}) {
  if (depth == loop.rank) return visit(origin);
  const auto& dim = loop.dims[loop.rank - 1 - depth];
  for (int64_t i = 0; i < dim.size; ++i) {
    std::array<int64_t, kOperands> offsets = origin;
    for (int operand = 0; operand < kOperands; ++operand) {
      offsets[operand] += i * dim.strides[operand];
    }
    ForEachPoint<kOperands>(loop, visit, depth + 1, offsets);
  }
}

void Convert(void* dst, DType dst_dtype, const void* src, DType src_dtype) {
  if (dst_dtype == src_dtype) {
    std::memcpy(dst, src, ElementSize(dst_dtype));
    return;
  }
  VisitDType(src_dtype, [&]<typename From>() {
    VisitDType(dst_dtype, [&]<typename To>() {
      StoreUnaligned(dst, ConvertElement<To>(LoadElement<From>(src)));
    });
  });
}

template <typename T>
T Load(const std::byte* element, DType dtype) {
  T value;
  Convert(&value, kDTypeOf<T>, element, dtype);
  return value;
}

template <typename T>
T Apply(BinaryOp op, T a, T b) {
  return op == BinaryOp::kAdd ? a + b : a * b;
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

// Where one element of an MX matrix is. Its code is (*code >> shift) & mask.
template <typename ValuePointer, typename CodePointer>
struct MxPlace {
  ValuePointer value;
  CodePointer code;
  int shift;
  std::byte mask;
};

// Calls `visit(places, scale)` for each block of the matrix in `direction`, if it has that form.
template <typename Matrix, typename Visit>
void ForEachMxBlock(const Matrix& matrix, MxDirection direction, MxElement element,
                    const Visit& visit) {
  const bool rowwise = direction == MxDirection::kRowwise;
  const auto& mx = rowwise ? matrix.rowwise : matrix.columnwise;
  if (mx.codes == nullptr) return;
  const int64_t per_byte = MxElementsPerByte(element);
  const int64_t length = rowwise ? matrix.cols : matrix.rows;
  for (int64_t line = 0; line < (rowwise ? matrix.rows : matrix.cols); ++line) {
    for (int64_t start = 0; start < length; start += kMxBlockSize) {
      std::vector<MxPlace<decltype(matrix.values), decltype(mx.codes)>> places;
      for (int64_t i = start; i < std::min(length, start + kMxBlockSize); ++i) {
        const int64_t row = rowwise ? line : i;
        const int64_t col = rowwise ? i : line;
        places.push_back({matrix.values + row * matrix.row_stride + col * matrix.col_stride,
                          mx.codes + row * mx.row_stride + col / per_byte * mx.col_stride,
                          static_cast<int>(col % per_byte * 4),
                          per_byte == 1 ? std::byte{0xFF} : std::byte{0x0F}});
      }
      visit(places, mx.scales + mx.scale_map.Offset(line, start / kMxBlockSize));
    }
  }
}

void PoolBag(const LookupEmbeddingsArgs& args, const EmbeddingBags& bags, int64_t bag) {
  const auto& [data, count, dim, pitch, format, fp8] = bags.table;
  std::vector<float> sums(dim);
  for (int64_t position = bags.Start(bag); position < bags.Start(bag + 1); ++position) {
    const int64_t row = bags.Row(args.Index(position), *args.bad);
    if (row == EmbeddingBags::kPruned) continue;
    const float weight =
        args.weights == nullptr ? 1 : LoadUnaligned<float>(args.weights + position * sizeof(float));
    for (int64_t i = 0; i < dim; ++i) {
      sums[i] = AddEmbeddingElement(sums[i], weight, data + row * pitch, i, format, fp8);
    }
  }
  const int64_t length = bags.Start(bag + 1) - bags.Start(bag);
  for (int64_t i = 0; i < dim; ++i) {
    if (args.mean && length > 0) sums[i] *= 1 / static_cast<float>(length);
    Convert(bags.out + bag * args.out_row_stride + i * ElementSize(args.out_dtype), args.out_dtype,
            &sums[i], DType::kFloat32);
  }
}

class Reference final : public Backend {
 public:
  absl::Status Copy(const CopyArgs& args, ThreadPool& /*pool*/) const override {
    ForEachPoint(args.loop, [&](std::array<int64_t, 2> at) {
      Convert(args.dst + at[CopyArgs::kDst], args.dst_dtype, args.src + at[CopyArgs::kSrc],
              args.src_dtype);
    });
    return absl::OkStatus();
  }

  absl::Status Binary(const BinaryArgs& args, ThreadPool& /*pool*/) const override {
    if (args.compute_dtype == DType::kFloat32) BinaryIn<float>(args);
    if (args.compute_dtype == DType::kFloat64) BinaryIn<double>(args);
    if (args.compute_dtype == DType::kInt64) BinaryIn<int64_t>(args);
    return absl::OkStatus();
  }

  absl::Status Sum(const SumArgs& args, ThreadPool& /*pool*/) const override {
    if (args.src_dtype == DType::kFloat64) {
      SumIn<double, long double>(args);
    } else {
      IsFloating(args.src_dtype) ? SumIn<double>(args) : SumIn<int64_t>(args);
    }
    return absl::OkStatus();
  }

  absl::Status QuantizeMx(const QuantizeMxArgs& args, ThreadPool& /*pool*/) const override {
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
    return absl::OkStatus();
  }

  absl::Status DequantizeMx(const DequantizeMxArgs& args, ThreadPool& /*pool*/) const override {
    ForEachPoint(args.loop.blocks, [&](std::array<int64_t, 3> at) {
      const auto scale = LoadUnaligned<Float8E8M0>(args.scales + at[MxLoop::kScales]);
      for (int i = 0; i < kMxBlockSize; ++i) {
        const float value = VisitMxElement(args.element, [&]<typename Element>() {
          const std::byte* code = args.codes + at[MxLoop::kCodes] + i * args.loop.code_stride;
          return DequantizeMxElement(LoadUnaligned<Element>(code), scale);
        });
        Convert(args.values + at[MxLoop::kValues] + i * args.loop.value_stride, args.value_dtype,
                &value, DType::kFloat32);
      }
    });
    return absl::OkStatus();
  }

  absl::Status QuantizeMxMatrices(const QuantizeMxMatricesArgs& args,
                                  ThreadPool& /*pool*/) const override {
    const auto quantize = [&](const auto& places, std::byte* scale) {
      float values[kMxBlockSize] = {};
      for (size_t i = 0; i < places.size(); ++i) {
        Convert(&values[i], DType::kFloat32, places[i].value, args.value_dtype);
      }
      VisitMxElement(args.options.element, [&]<typename Element>() {
        Element codes[kMxBlockSize];
        StoreUnaligned(scale, QuantizeMxBlock(values, args.options, codes));
        for (size_t i = 0; i < places.size(); ++i) {
          const auto& [value, code, shift, mask] = places[i];
          *code = (shift == 0 ? std::byte{0} : *code) | std::byte{codes[i].bits} << shift;
        }
      });
    };
    for (int64_t i = 0; i < args.count; ++i) {
      ForEachMxBlock(args.matrices[i], MxDirection::kRowwise, args.options.element, quantize);
      ForEachMxBlock(args.matrices[i], MxDirection::kColumnwise, args.options.element, quantize);
    }
    return absl::OkStatus();
  }

  absl::Status DequantizeMxMatrices(const DequantizeMxMatricesArgs& args,
                                    ThreadPool& /*pool*/) const override {
    const auto dequantize = [&](const auto& places, const std::byte* scale) {
      for (const auto& place : places) {
        const auto bits = static_cast<uint8_t>(*place.code >> place.shift & place.mask);
        const float value = VisitMxElement(args.element, [&]<typename Element>() {
          return DequantizeMxElement(Element{bits}, LoadUnaligned<Float8E8M0>(scale));
        });
        Convert(place.value, args.value_dtype, &value, DType::kFloat32);
      }
    };
    for (int64_t i = 0; i < args.count; ++i) {
      ForEachMxBlock(args.matrices[i], MxDirection::kRowwise, args.element, dequantize);
      ForEachMxBlock(args.matrices[i], MxDirection::kColumnwise, args.element, dequantize);
    }
    return absl::OkStatus();
  }

  absl::Status Attention(const AttentionArgs& args, ThreadPool& /*pool*/) const override {
    cpu::ReferenceAttention(args);
    return absl::OkStatus();
  }

  absl::Status AttentionBackward(const AttentionBackwardArgs& args,
                                 ThreadPool& /*pool*/) const override {
    cpu::ReferenceAttentionBackward(args);
    return absl::OkStatus();
  }

  absl::Status Matmul(const MatmulArgs& args, ThreadPool& /*pool*/) const override {
    for (int64_t i = 0; i < args.count; ++i) {
      const MatmulProduct& product = args.products[i];
      for (int64_t row = 0; row < product.rows; ++row) {
        for (int64_t col = 0; col < product.cols; ++col) {
          double total = 0;
          for (int64_t k = 0; k < product.depth; ++k) {
            total += double{product.a.At(row, k)} * product.b.At(k, col);
          }
          const float sum = args.epilogue.Apply(static_cast<float>(total), row, col);
          Convert(product.out + row * product.out_row_stride + col * product.out_col_stride,
                  args.out_dtype, &sum, DType::kFloat32);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args,
                                  ThreadPool& /*pool*/) const override {
    const auto& [data, count, dim, pitch, format, fp8] = args.rows;
    int64_t row = 0;
    while (row < count && QuantizeEmbeddingRow(args.values + row * args.value_row_stride, dim,
                                               format, fp8, data + row * pitch)) {
      ++row;
    }
    *args.first_refused = row;
    return absl::OkStatus();
  }

  absl::Status LookupEmbeddings(const LookupEmbeddingsArgs& args,
                                ThreadPool& /*pool*/) const override {
    *args.bad = 0;
    for (int64_t feature = 0; feature < args.feature_count; ++feature) {
      const EmbeddingBags& bags = args.features[feature];
      for (int64_t bag = 0; bag < bags.count; ++bag) PoolBag(args, bags, bag);
    }
    return absl::OkStatus();
  }
};

}  // namespace

std::shared_ptr<const Backend> ReferenceBackend() { return std::make_shared<Reference>(); }

}  // namespace stridewise
