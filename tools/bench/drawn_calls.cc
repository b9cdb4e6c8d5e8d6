#include "stridewise/tools/bench/drawn_calls.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise::bench {
namespace {

using enum Operation;

constexpr int kDraws = 3;
constexpr std::pair<Operation, const char*> kOperations[] = {
    {kContiguous, "Contiguous"}, {kCast, "Cast"}, {kAdd, "Add"}, {kSum, "Sum"}, {kCat, "Cat"},
    {kMatmul, "Matmul"}};

enum class Form : uint8_t { kDense, kSliced, kTransposed };

Operand OperandOf(const Tensor& tensor) {
  return {tensor.PinWrite()->data(),
          tensor.dtype() == DType::kBFloat16,
          {tensor.sizes().begin(), tensor.sizes().end()},
          {tensor.strides().begin(), tensor.strides().end()}};
}

class Drawer {
 public:
  explicit Drawer(uint64_t seed) : random_(seed) {}

  DrawnCall Draw(Operation operation, const char* name, const char* size, double elements) {
    const bool product = operation == kMatmul;
    const double side = std::pow(elements, product ? 0.38 : 0.5);
    const int64_t rows = Near(side, product ? 0.7 : 2);
    const int64_t cols = product ? Near(side, 0.7) : Near(elements / static_cast<double>(rows), 0);
    const DType dtype = Below(2) == 0 ? DType::kFloat32 : DType::kBFloat16;
    const int64_t dim = Below(2);
    name_ = absl::StrCat("`", name, "` from C++, ", size, ": ", dtype);
    if (operation == kSum || operation == kCat) absl::StrAppend(&name_, " along ", dim);
    const Tensor a = Matrix(rows, cols, dtype,
                            static_cast<Form>(operation == kContiguous ? 1 + Below(2) : Below(3)));
    const Tensor b = product             ? Matrix(cols, Near(side, 0.7), dtype, Form::kDense)
                     : operation == kAdd ? Matrix(dim == 0 ? rows : 1, cols, dtype, Form::kDense)
                                         : a;
    const auto ours = [this, operation, a, b, dim] { ABSL_CHECK(Run(operation, a, b, dim).ok()); };
    return {name_, {operation, OperandOf(a), OperandOf(b), dim}, ours};
  }

 private:
  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  // Within so many factors of two.
  int64_t Near(double size, double doublings) {
    const double exponent = doublings * static_cast<double>(Below(2001) - 1000) / 1000;
    return std::max<int64_t>(2, std::llround(size * std::exp2(exponent)));
  }

  Tensor Matrix(int64_t rows, int64_t cols, DType dtype, Form form) {
    constexpr const char* kNames[] = {"dense", "sliced", "transposed"};
    absl::StrAppend(&name_, ", ", kNames[static_cast<int>(form)], " ", rows, "x", cols);
    const int64_t spare = form == Form::kSliced ? 3 : 0;
    if (form == Form::kTransposed) std::swap(rows, cols);
    const Tensor all = Empty(context_, {rows, cols + spare}, dtype).value();
    ABSL_CHECK_OK(Fill(context_, all, 0.5));
    return *(form == Form::kTransposed ? all.Transpose(0, 1) : all.Narrow(1, spare / 2, cols));
  }

  absl::StatusOr<Tensor> Run(Operation operation, const Tensor& a, const Tensor& b,
                             int64_t dim) const {
    switch (operation) {
      case kContiguous:
        return Contiguous(context_, a);
      case kCast:
        return Cast(context_, a, a.dtype() == DType::kFloat32 ? DType::kBFloat16 : DType::kFloat32);
      case kAdd:
        return Add(context_, a, b);
      case kSum:
        return Sum(context_, a, {dim});
      case kCat:
        return Cat(context_, {a, b}, dim);
      case kMatmul:
        break;
    }
    return Matmul(context_, a, b);
  }

  const Context context_{{.threads = 1}};
  std::mt19937_64 random_;
  std::string name_;
};

}  // namespace

void ForEachDrawnCall(uint64_t seed, absl::FunctionRef<void(const DrawnCall&)> visit) {
  Drawer drawer(seed);
  for (const auto& [operation, name] : kOperations) {
    for (const auto& [size, elements] :
         {std::pair("tiny", 300.0), {"cached", 6e4}, {"large", 12e6}}) {
      for (int i = 0; i < kDraws; ++i) visit(drawer.Draw(operation, name, size, elements));
    }
  }
}

}  // namespace stridewise::bench
