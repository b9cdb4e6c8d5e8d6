// Add, Mul and Sum give the right values in any layout, on every backend, and write nothing outside
// their output. Operands come from the whole range of their types.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;

constexpr DType kTypes[] = {kFloat32, kBFloat16, kFloat64, kInt64, kFloat16,
                            kInt8,    kInt32,    kUInt8,   kInt16};

// On x86 it holds every int64 and every double.
using Number = long double;
using Numbers = std::vector<Number>;

int64_t Wrap(uint64_t bits, DType dtype) {
  const int unused = 64 - 8 * static_cast<int>(ElementSize(dtype));
  return dtype == kUInt8 ? static_cast<int64_t>(bits % 256)
                         : static_cast<int64_t>(bits << unused) >> unused;
}

uint64_t BitsOfInteger(Number number) { return static_cast<int64_t>(number); }

// Types narrower than float32 convert through it.
Number ToFloat(Number number, DType dtype) {
  if (dtype == kFloat64) return static_cast<double>(number);
  const float single = static_cast<float>(number);
  return dtype == kFloat32 ? single : model::FloatFormat::Of(dtype).Round(single);
}

Numbers Read(const Operand& operand) {
  const DType dtype = operand.tensor.dtype();
  Numbers numbers;
  numbers.reserve(operand.byte_offsets.size());
  for (const int64_t offset : operand.byte_offsets) {
    uint64_t bits = 0;
    std::memcpy(&bits, &operand.memory[offset], ElementSize(dtype));
    numbers.push_back(IsFloating(dtype) ? Number{model::FloatFormat::Of(dtype).Decode(bits)}
                                        : Wrap(bits, dtype));
  }
  return numbers;
}

// Fills `operand`, and returns its numbers as broadcast to `sizes`. Floats lie within a few
// exponents, so that sums round and cancel, or else are any bits.
Numbers Fill(Source& source, const Operand& operand, IntSpan sizes) {
  const DType dtype = operand.tensor.dtype();
  const int exponent = source.Pick({0, 0, 0, 12, -16, 124, -128});
  const bool any_bits = source.OneIn(4);
  SW_LOG(source, "fill(", any_bits ? "any bits" : absl::StrCat("near 2^", exponent), ")");
  Random random(source);
  for (const int64_t offset : operand.byte_offsets) {
    uint64_t bits = random.Next();
    const auto value = static_cast<int64_t>(bits) >> bits % 8;
    if (!any_bits) {
      bits = IsFloating(dtype) ? model::FloatFormat::Of(dtype).Encode(
                                     std::ldexp(static_cast<double>(value), exponent - 60))
                               : value >> (56 - std::abs(exponent) % 56);
    }
    std::memcpy(&operand.memory[offset], &bits, ElementSize(dtype));
  }
  const Numbers own = Read(operand);
  const model::View view = model::View::Consecutive(ToInts(operand.tensor.sizes()));
  const model::Ints indices = view.Expand(ToInts(sizes)).value().offsets;
  Numbers numbers;
  numbers.reserve(indices.size());
  for (const int64_t index : indices) numbers.push_back(own[index]);
  return numbers;
}

absl::StatusOr<Numbers> Read(const Tensor& result) {
  const Operand dense = DenseOperand(result.sizes(), result.dtype());
  SW_RETURN_IF_ERROR(Copy(ReferenceContext(), dense.tensor, result));
  return Read(dense);
}

// Integers wrap in the result's type. Floats are computed in float32, unless that type is float64.
Number Apply(bool add, Number a, Number b, DType result) {
  const auto apply = [&](auto x, auto y) { return add ? x + y : x * y; };
  if (!IsFloating(result)) return Wrap(apply(BitsOfInteger(a), BitsOfInteger(b)), result);
  if (result == kFloat64) return apply(static_cast<double>(a), static_cast<double>(b));
  return apply(static_cast<float>(a), static_cast<float>(b));
}

absl::Status CheckEqual(const Numbers& got, const Numbers& computed, DType dtype) {
  for (size_t i = 0; i < got.size(); ++i) {
    const Number wanted =
        IsFloating(dtype) ? ToFloat(computed[i], dtype) : Wrap(BitsOfInteger(computed[i]), dtype);
    SW_CLAIM(std::isnan(wanted) ? std::isnan(got[i])
                                : got[i] == wanted && std::signbit(got[i]) == std::signbit(wanted),
             "element ", i, " is ", static_cast<double>(got[i]), ", not ",
             static_cast<double>(wanted));
  }
  return absl::OkStatus();
}

// Draws any type and layout, or else what the vector kernels handle directly: dense floats of up to
// 32 bits.
Operand DrawInput(Source& source, absl::string_view name, IntSpan sizes, bool dense_floats) {
  if (!dense_floats) return DrawOperand(source, name, sizes, source.PickFrom(kTypes));
  const DType dtype = source.Pick({kBFloat16, kFloat16, kFloat32});
  SW_LOG(source, name, " = dense(", dtype, ", ", FormatInts(sizes), ")");
  return DenseOperand(sizes, dtype);
}

// The strides by which an operand orders the dimensions of a result: 0 where it is broadcast.
model::Ints Precedence(const Tensor& operand, IntSpan sizes) {
  model::Ints strides(sizes.size() - operand.rank(), 0);
  for (int64_t d = 0; d < operand.rank(); ++d) {
    const bool whole = operand.sizes()[d] == sizes[strides.size()];
    strides.push_back(whole ? std::abs(operand.strides()[d]) : 0);
  }
  return strides;
}

// A result has the order of the first operand that orders every dimension, if those before it order
// none. Between these extremes PyTorch's order depends on its sort, which the peer tests compare.
absl::Status CheckOrder(Source& source, const Tensor& result, const Tensor& first,
                        const Tensor& second) {
  if (result.numel() < 2) return absl::OkStatus();
  const IntSpan sizes = result.sizes();
  model::Ints strides = Precedence(first, sizes);
  const bool yields = std::ranges::count(strides, 0) >= result.rank() - 1;
  if (yields) strides = Precedence(second, sizes);
  std::set<int64_t> distinct(strides.begin(), strides.end());
  if (distinct.contains(0) || distinct.size() < strides.size()) return absl::OkStatus();
  source.Reached(yields ? "second operand's order" : "first operand's order", result.rank() > 1);
  for (int64_t i = 0; i < result.rank(); ++i) {
    for (int64_t j = 0; j < i; ++j) {
      SW_CLAIM(sizes[i] == 1 || sizes[j] == 1 ||
                   (strides[i] < strides[j]) == (result.strides()[i] < result.strides()[j]),
               result.layout());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBinary(Source& source, const Context& context, IntSpan sizes, bool dense_floats) {
  IntVector fewer(sizes.begin() + source.Int(0, std::ssize(sizes)), sizes.end());
  for (int64_t& size : fewer) size = source.OneIn(4) ? 1 : size;
  source.Reached("broadcast", fewer != sizes);
  const bool in_place = source.OneIn(4);
  const Operand a = in_place ? DrawOperand(source, "a", sizes, kFloat32, Repeats::kNever)
                             : DrawInput(source, "a", sizes, dense_floats);
  const Operand b = DrawInput(source, "b", fewer, dense_floats);
  const bool add = source.Bool();
  const bool any_type = !in_place && source.Bool();
  const Operand out =
      in_place ? a
               : DrawOperand(source, "out", sizes,
                             any_type ? source.PickFrom(kTypes) : kTypes[source.Int(0, 2)],
                             Repeats::kNever);
  Numbers computed = Fill(source, a, sizes);
  const Numbers others = Fill(source, b, sizes);

  source.Log(add ? "add" : "mul", "(b, a)");
  SW_ASSIGN_OR_RETURN(const Tensor result, (add ? Add : Mul)(context, b.tensor, a.tensor));
  const DType dtype = result.dtype();
  SW_CLAIM(result.sizes() == sizes && result.layout().IsDense());
  SW_RETURN_IF_ERROR(CheckOrder(source, result, b.tensor, a.tensor));
  SW_CLAIM(IsFloating(dtype) == (IsFloating(a.tensor.dtype()) || IsFloating(b.tensor.dtype())));
  for (size_t i = 0; i < computed.size(); ++i)
    computed[i] = Apply(add, computed[i], others[i], dtype);
  SW_ASSIGN_OR_RETURN(const Numbers got, Read(result));
  SW_RETURN_IF_ERROR(CheckEqual(got, computed, dtype));

  source.Reached("in place", in_place);
  source.Log(add ? "add" : "mul", "(a, b, out=", in_place ? "a)" : "out)");
  const std::vector<std::byte> before = out.Snapshot();
  const absl::Status status = (add ? AddInto : MulInto)(context, out.tensor, a.tensor, b.tensor);
  if (IsFloating(dtype) && !IsFloating(out.tensor.dtype())) {
    SW_CLAIM(absl::IsInvalidArgument(status) && out.Snapshot() == before, status.ToString());
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(status);
  SW_CLAIM(out.GapsMatch(before));
  return CheckEqual(Read(out), computed, out.tensor.dtype());
}

// The exact sum of some terms, and what the bound on its error needs.
struct Total {
  void Add(Number term, bool integer) {
    sum = integer ? Apply(/*add=*/true, sum, term, kInt64) : sum + term;
    magnitudes += std::abs(term);
    ++terms;
  }

  absl::Status Check(Number got, DType dtype) const {
    if (!std::isfinite(magnitudes) || !IsFloating(dtype)) return CheckEqual({got}, {sum}, dtype);
    if (magnitudes > model::kFloat64.largest)
      return absl::OkStatus();  // A partial sum may overflow.
    const Number error = magnitudes * terms * 0x1p-53L;
    SW_CLAIM(ToFloat(sum - error, dtype) <= got && got <= ToFloat(sum + error, dtype), "got ",
             static_cast<double>(got), " for ", static_cast<double>(sum));
    return absl::OkStatus();
  }

  Number sum = 0;
  Number magnitudes = 0;
  int64_t terms = 0;
};

absl::Status CheckSum(Source& source, const Context& context, IntSpan sizes, bool dense_floats) {
  const Operand x = DrawInput(source, "x", sizes, dense_floats);
  IntVector dims;
  model::Ints kept = ToInts(sizes);
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (source.Bool()) continue;
    dims.push_back(d);
    kept[d] = 1;
  }
  if (dims.empty()) kept.assign(kept.size(), 1);
  const Numbers terms = Fill(source, x, sizes);
  const bool integer = !IsFloating(x.tensor.dtype());
  std::vector<Total> wanted(model::Product(kept));
  const model::Ints targets = model::View::Consecutive(kept).Expand(ToInts(sizes)).value().offsets;
  for (size_t i = 0; i < terms.size(); ++i) wanted[targets[i]].Add(terms[i], integer);
  source.Reached("partial sum", wanted.size() > 1 && terms.size() > wanted.size());
  SW_LOG(source, "sum(x, ", FormatInts(dims), ")");
  SW_ASSIGN_OR_RETURN(const Tensor result, Sum(context, x.tensor, dims, /*keep_dims=*/true));
  SW_CLAIM(result.sizes() == kept && result.dtype() == (integer ? kInt64 : x.tensor.dtype()));
  SW_ASSIGN_OR_RETURN(const Numbers got, Read(result));
  for (size_t i = 0; i < got.size(); ++i)
    SW_RETURN_IF_ERROR(wanted[i].Check(got[i], result.dtype()), absl::StrCat("sum ", i));
  return absl::OkStatus();
}

// Past the lengths at which the CPU cuts a sum into slabs, and a sum of float64 into a tree. Rows
// overlap and terms are small integers, so that the case is cheap and every order is exact.
absl::Status CheckLongSum(Source& source) {
  source.Reached("long sum");
  static const Context context({.threads = 2});
  const DType dtype = source.Pick({kFloat64, kFloat32, kInt16});
  const auto [rows, cols] =
      source.Pick<std::pair<int64_t, int64_t>>({{2, 66000}, {140, 1100}, {4200, 17}});
  const int64_t dim = source.Int(0, 1);
  source.Log("sum(", dtype, " of ", rows, " x ", cols, ", ", dim, ")");
  const Operand terms = DenseOperand({2 * rows + cols}, kInt8);
  Random(source).Fill(terms.memory);
  SW_ASSIGN_OR_RETURN(const Tensor flat, Cast(context, terms.tensor, dtype));
  SW_ASSIGN_OR_RETURN(const Tensor x, flat.AsStrided({rows, cols}, {2, 1}, 0));
  SW_ASSIGN_OR_RETURN(const Tensor sums, Sum(context, x, {dim}));
  std::vector<int64_t> wanted(dim == 0 ? cols : rows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col)
      wanted[dim == 0 ? col : row] += static_cast<int8_t>(terms.memory[2 * row + col]);
  }
  SW_ASSIGN_OR_RETURN(const Tensor got, Cast(context, sums, kInt64));
  SW_CLAIM(*ToVector<int64_t>(got) == wanted);
  return absl::OkStatus();
}

absl::Status ArithmeticMatchesModel(Source& source) {
  const Context& fast = DrawContext(source);
  const Context& context = source.OneIn(8) ? ReferenceContext() : fast;
  if (source.OneIn(128)) return CheckLongSum(source);
  const auto check = source.Bool() ? CheckSum : CheckBinary;
  if (source.OneIn(3))
    return check(source, context, {source.Pick({1, 3, 37}), source.Int(1, 70)}, true);
  return check(source, context, DrawSizes(source, {.max_elements = source.OneIn(8) ? 8192 : 256}),
               false);
}

}  // namespace

SW_PROPERTY(ArithmeticMatchesModel, "empty", "permuted", "gaps", "negative stride", "stride 0",
            "overlapping", "misaligned", "broadcast", "in place", "partial sum", "long sum",
            "first operand's order", "second operand's order", "kernel binary",
            "kernel binary_floats_16", "kernel binary_floats_32", "kernel sum",
            "kernel sum_floats_16", "kernel sum_floats_32");

}  // namespace stridewise::proptest
