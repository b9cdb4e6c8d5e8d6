// A product of any two formats, in any layouts, lies within the stated bound of the float64 one and
// touches nothing else. A row of it has the same bits when it is computed alone, from dense copies.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/models/dot.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<double> Doubles(const Operand& operand) {
  const std::vector<std::byte> bytes = operand.Elements();
  std::vector<double> values(operand.tensor.numel());
  VisitDType(operand.tensor.dtype(), [&]<typename T>() {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = ConvertElement<double>(LoadElement<T>(&bytes[i * sizeof(T)]));
    }
  });
  return values;
}

// Random bits are mostly huge, tiny or NaN, and one of those decides a whole sum.
void Tame(Source& source, const Operand& operand) {
  Random random(source);
  const DType dtype = operand.tensor.dtype();
  if (dtype == kUInt8) return;
  std::vector<std::byte> bytes = operand.Elements();
  VisitDType(dtype, [&]<typename T>() {
    for (size_t i = 0; i < bytes.size(); i += sizeof(T)) {
      const bool narrow = sizeof(T) == 1 && dtype != kFloat8E8M0;
      if (narrow && std::isfinite(ConvertElement<double>(LoadElement<T>(&bytes[i])))) continue;
      const double value = static_cast<double>(random.Next() % (1 << 24)) / (1 << 21) - 4;
      StoreUnaligned(&bytes[i], ConvertElement<T>(value));
    }
  });
  operand.SetElements(bytes);
}

// An operand, and its values as the product sees them, in row-major order.
struct Factor {
  MatmulOperand operand;
  std::vector<double> values;
};

Factor Transposed(const Factor& stored) {
  const int64_t rows = stored.operand.sizes()[1];
  const int64_t cols = stored.operand.sizes()[0];
  std::vector<double> values(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) values[i] = stored.values[i % cols * rows + i / cols];
  return {stridewise::Transposed(stored.operand), values};
}

int64_t RoundUp(int64_t value, int64_t n) { return (value + n - 1) / n * n; }

// The position of an element's scale among the scales in row-major order.
int64_t ScaleIndex(const MxTensor& mx, int64_t rows, int64_t cols, int64_t row, int64_t col) {
  const bool rowwise = mx.direction == MxDirection::kRowwise;
  const int64_t line = rowwise ? row : col;
  const int64_t block = (rowwise ? col : row) / 32;
  if (mx.scale_layout != MxScaleLayout::kSwizzled) {
    return rowwise ? line * mx.scales.sizes()[1] + block : block * mx.scales.sizes()[1] + line;
  }
  const int64_t tile = line / 128 * (RoundUp(rowwise ? cols : rows, 128) / 128) + block / 4;
  return tile * 512 + line % 32 * 16 + line % 128 / 32 * 4 + block % 4;
}

Factor DrawMx(Source& source, const char* name, int64_t rows, int64_t cols, bool wild) {
  const DType dtype = source.Pick({kFloat8E4M3, kFloat8E5M2, cols % 2 == 0 ? kUInt8 : kFloat8E4M3});
  const MxDirection direction =
      cols % 32 == 0 && !source.OneIn(3) ? MxDirection::kRowwise : MxDirection::kColumnwise;
  const MxScaleLayout layout =
      source.Pick({MxScaleLayout::kCompact, MxScaleLayout::kSwizzled, MxScaleLayout::kPadded});
  source.Log(name, " is MX, direction ", direction, ", scale layout ", layout);
  source.Reached(direction == MxDirection::kRowwise ? "rowwise" : "columnwise");
  source.Reached("swizzled", layout == MxScaleLayout::kSwizzled);
  source.Reached("e2m1", dtype == kUInt8);
  const Operand data = DrawOperand(source, name, {rows, dtype == kUInt8 ? cols / 2 : cols}, dtype);
  const Operand scales =
      DrawOperand(source, "scales", *MxScaleSizes({rows, cols}, direction, layout), kFloat8E8M0);
  if (!wild || source.Bool()) Tame(source, data);
  if (!wild || source.Bool()) Tame(source, scales);

  const MxTensor mx{data.tensor, scales.tensor, direction, layout};
  const std::vector<double> codes = Doubles(data);
  const std::vector<std::byte> exponents = scales.Elements();
  std::vector<double> values(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) {
    constexpr double kE2M1[] = {0, .5, 1, 1.5, 2, 3, 4, 6, 0, -.5, -1, -1.5, -2, -3, -4, -6};
    const double element =
        dtype == kUInt8 ? kE2M1[static_cast<int>(codes[i / 2]) >> (i % 2 * 4) & 15] : codes[i];
    const auto code = static_cast<int>(exponents[ScaleIndex(mx, rows, cols, i / cols, i % cols)]);
    values[i] = code == 255 ? kNan : std::ldexp(element, code - 127);
    if (std::abs(values[i]) >= 0x1p128) values[i] *= std::numeric_limits<double>::infinity();
  }
  return {mx, values};
}

Factor DrawFactor(Source& source, const char* name, int64_t rows, int64_t cols, bool wild,
                  bool may_transpose = true) {
  if (may_transpose && source.Bool()) {
    source.Log(name, " is transposed");
    return Transposed(DrawFactor(source, name, cols, rows, wild, false));
  }
  if (source.Bool()) return DrawMx(source, name, rows, cols, wild);
  const Operand plain =
      DrawOperand(source, name, {rows, cols},
                  source.Pick({kFloat32, kBFloat16, kFloat16, kFloat8E4M3, kFloat8E5M2}));
  if (!wild) Tame(source, plain);
  return {plain.tensor, Doubles(plain)};
}

absl::Status CheckSum(double got, const double* a, const double* b, int64_t b_stride, int64_t depth,
                      DType dtype, bool cuda) {
  const auto [exact, magnitude, flushed] = model::Dot(a, b, b_stride, depth);
  const auto terms = static_cast<double>(depth);
  double bound = std::min(terms, 128.0) * 0x1p-23 * magnitude + terms * 0x1p-125 + flushed;
  if (cuda) bound = (terms + 16) * 0x1p-23 * magnitude + terms * 0x1p-117 + flushed;
  if (dtype == kBFloat16) bound += 0x1p-8 * (std::abs(exact) + bound) + 0x1p-134;
  if (dtype == kFloat16) bound += 0x1p-11 * (std::abs(exact) + bound) + 0x1p-25;
  if (!std::isfinite(exact)) {
    SW_CLAIM(std::isnan(exact) ? std::isnan(got) : !std::isfinite(got), got, " for ", exact);
  } else if (magnitude < (dtype == kFloat16 ? 0x1p15 : 0x1p127)) {
    SW_CLAIM(std::abs(got - exact) <= bound, got, " for ", exact, " within ", bound);
  }
  return absl::OkStatus();
}

// Row `row` of `a` times `b`, from dense copies of a type that sums as theirs does.
absl::StatusOr<std::vector<double>> RowAlone(const Context& context, const Factor& a,
                                             const Factor& b, int64_t row, DType out_dtype) {
  const auto narrow = [](const Factor& factor) {
    return factor.operand.data().dtype() != kFloat32 && factor.operand.data().dtype() != kFloat16;
  };
  const auto dense = [&](const double* values, IntSpan sizes) {
    const Operand doubles = DenseOperand(sizes, kFloat64);
    doubles.SetElements({reinterpret_cast<const std::byte*>(values), doubles.memory.size()});
    return Cast(context, doubles.tensor, narrow(a) && narrow(b) ? kBFloat16 : kFloat32);
  };
  const IntVector sizes = b.operand.sizes();
  SW_ASSIGN_OR_RETURN(const Tensor left, dense(a.values.data() + row * sizes[0], {sizes[0]}));
  SW_ASSIGN_OR_RETURN(const Tensor right, dense(b.values.data(), sizes));
  const Operand out = DenseOperand({sizes[1]}, out_dtype);
  SW_RETURN_IF_ERROR(MatmulInto(context, out.tensor, left, right));
  return Doubles(out);
}

absl::Status CheckProduct(Source& source, const Context& context, const Factor& a, const Factor& b,
                          bool wild) {
  const int64_t rows = a.operand.sizes()[0];
  const int64_t depth = a.operand.sizes()[1];
  const int64_t cols = b.operand.sizes()[1];
  const DType dtype = source.Pick({kFloat32, kFloat32, kBFloat16, kFloat16});
  const Operand out = DrawOperand(source, "out", {rows, cols}, dtype, Repeats::kNever);

  const std::vector<std::byte> before = out.Snapshot();
  source.Log("matmul(a, b, out=out)");
  SW_RETURN_IF_ERROR(MatmulInto(context, out.tensor, a.operand, b.operand));
  SW_CLAIM(out.GapsMatch(before));
  const std::vector<double> got = Doubles(out);
  for (int64_t i = 0; i < rows * cols; ++i) {
    SW_RETURN_IF_ERROR(CheckSum(got[i], a.values.data() + i / cols * depth,
                                b.values.data() + (depth > 0 ? i % cols : 0), cols, depth, dtype,
                                RunsCuda(context)),
                       absl::StrCat("at (", i / cols, ", ", i % cols, ")"));
  }

  // Unrestricted (`wild`) MX values may be smaller than a bfloat16 copy can hold.
  if (wild || got.empty() || depth == 0 || RunsCuda(context)) return absl::OkStatus();
  const int64_t row = source.Int(0, rows - 1);
  SW_ASSIGN_OR_RETURN(const std::vector<double> alone, RowAlone(context, a, b, row, dtype));
  for (int64_t col = 0; col < cols; ++col) {
    const double value = got[row * cols + col];
    SW_CLAIM(alone[col] == value || (std::isnan(alone[col]) && std::isnan(value)), "at (", row,
             ", ", col, ")");
  }
  return absl::OkStatus();
}

// Every row of `a` and column of `b` repeats one value, so rounding errors add up instead of
// cancelling.
absl::Status CheckLongProduct(Source& source, const Context& context) {
  source.Reached("long");
  const int64_t depth = 4096 * source.Pick({1, 2, 5}) + source.Pick({1, 0, -1, 64, 129});
  const auto repeated = [&](const char* name, IntSpan own, IntSpan sizes) -> Factor {
    const Operand once = DrawOperand(source, name, own, source.Pick({kFloat32, kBFloat16}));
    Tame(source, once);
    const std::vector<double> distinct = Doubles(once);
    std::vector<double> values;
    for (int64_t i = 0; i < sizes[0] * sizes[1]; ++i) {
      values.push_back(distinct[i / sizes[1] % own[0] * own[1] + i % own[1]]);
    }
    return {*once.tensor.Expand(sizes), values};
  };
  const int64_t rows = source.Int(1, 3);
  const int64_t cols = source.Int(1, 3);
  source.Log("both repeat ", depth, " times");
  const Factor a = repeated("a", {rows, 1}, {rows, depth});
  const Factor b = repeated("b", {1, cols}, {depth, cols});
  return CheckProduct(source, context, a, b, /*wild=*/false);
}

// A few rows read plain weights where they lie, in several stretches if the sum is long.
absl::Status CheckFewRows(Source& source, const Context& context) {
  source.Reached("few rows");
  const int64_t depth = source.Pick({257, 520, 1030});
  const auto dense = [&](int64_t rows, int64_t cols) -> Factor {
    const Operand plain = DenseOperand({rows, cols}, source.Pick({kFloat32, kBFloat16, kFloat16}));
    source.Log("dense(", plain.tensor.dtype(), ", ", rows, " x ", cols, ")");
    Tame(source, plain);
    return {plain.tensor, Doubles(plain)};
  };
  const Factor a = dense(source.Int(1, 8), depth);
  const int64_t cols = source.Pick({9, 1, 33, 131});
  const Factor b = source.Bool() ? dense(depth, cols) : Transposed(dense(cols, depth));
  return CheckProduct(source, context, a, b, /*wild=*/false);
}

absl::Status MatmulKeepsItsBound(Source& source) {
  static const Context dot({.threads = 1, .backend = CpuBackend({.bf16_dot = true})});
  const Context& drawn = DrawContext(source);
  const int64_t kernel = source.Int(0, 7);
  const Context& context = kernel == 7 ? ReferenceContext() : kernel >= 5 ? dot : drawn;
  source.Log("kernel: ", kernel == 7 ? "reference" : kernel >= 5 ? "bfloat16 dot" : "default");
  source.Reached("bfloat16 dot", &context == &dot);

  // The sizes straddle the kernels' tile, block and panel sizes. At most one size is long.
  int64_t sizes[3];
  for (int64_t& size : sizes) size = source.Pick({1, 2, 7, 32, 0, 13, 33, 64, 66, 32, 64, 5});
  if (source.OneIn(4)) sizes[source.Int(0, 2)] = source.Pick({96, 129, 160, 288});
  const auto [rows, depth, cols] = sizes;
  const bool wild = source.OneIn(4);
  source.Reached("wild", wild);
  const Factor a = DrawFactor(source, "a", rows, depth, wild);
  const Factor b = DrawFactor(source, "b", depth, cols, wild);
  SW_RETURN_IF_ERROR(CheckProduct(source, context, a, b, wild));
  const int64_t more = source.Int(0, 15);
  if (more == 14) return CheckFewRows(source, context);
  return more == 15 ? CheckLongProduct(source, context) : absl::OkStatus();
}

}  // namespace

SW_PROPERTY(MatmulKeepsItsBound, "rowwise", "columnwise", "swizzled", "e2m1", "wild", "long",
            "few rows", "bfloat16 dot", "empty", "permuted", "gaps", "negative stride", "stride 0",
            "overlapping", "misaligned");

}  // namespace stridewise::proptest
