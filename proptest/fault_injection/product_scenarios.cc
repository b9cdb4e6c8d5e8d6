#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/matmul/gpu_rules.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/products.h"
#include "stridewise/proptest/fault_injection/scenarios.h"

namespace stridewise::proptest {

using enum DType;
using enum OperandRole;

MatmulOperand AnyFactor(CallChecker& checker, IntVector sizes, bool may_quantize) {
  const bool matrix = sizes.size() >= 2;
  const bool transposed = matrix ? checker.source().Bool() : checker.DrawInvalid();
  if (transposed && matrix) std::swap(sizes.back(), sizes[sizes.size() - 2]);
  checker.source().Log(transposed ? "# Transposed:" : "# As stored:");
  const auto stored = [&]() -> MatmulOperand {
    if (((may_quantize && matrix) || checker.has_invalid_argument()) && checker.source().OneIn(3)) {
      MxForm form = MxForm::Draw(checker);
      if (sizes.back() % kMxBlockSize != 0) form.direction = MxDirection::kColumnwise;
      if (sizes.back() % 2 != 0) form.options = {};
      return Mx(checker, kInput, sizes, form);
    }
    return Input(checker, sizes,
                 Type(checker, {kFloat32, kBFloat16, kFloat16, kFloat8E4M3, kFloat8E5M2}));
  };
  return transposed ? Transposed(stored()) : stored();
}

std::optional<DType> ResultType(CallChecker& checker) {
  return checker.source().Bool() ? std::optional(WideFloat(checker)) : std::nullopt;
}

MatmulCase MatmulCase::Draw(CallChecker& checker) {
  const int64_t m = Size(checker, {1, 3, 0});
  const int64_t k = Size(checker, {2, 32, 0});
  const int64_t n = Size(checker, {1, 32, 0});
  const int64_t stack = Size(checker, {2, 1, 0});
  const auto make = [&](IntVector a, IntVector b, IntVector result) {
    return MatmulCase{AnyFactor(checker, std::move(a)), AnyFactor(checker, std::move(b)),
                      std::move(result)};
  };
  switch (checker.source().Int(0, 6)) {
    case 0:
      return make({m, k}, {k, n}, {m, n});
    case 1:
      return make({k}, {stack, k, n}, {stack, n});
    case 2:
      return make({m, k}, {k}, {m});
    case 3:
      return make({stack, m, k}, {k, n}, {stack, m, n});
    case 4:
      return make({2, 1, m, k}, {stack, k, n}, {2, stack, m, n});
    case 5:
      return make({k}, {k}, {});
    default:
      return make({stack, m, k}, {stack, k, n}, {stack, m, n});
  }
}

OffsCase OffsCase::Draw(CallChecker& checker) {
  const int64_t m = Size(checker, {1, 3, 0});
  const int64_t n = Size(checker, {2, 32, 0});
  const int64_t groups = Size(checker, {2, 3, 0});
  // MX blocks can be cut only at their ends.
  const int64_t unit = checker.source().Pick<int64_t>({1, kMxBlockSize});
  const int64_t cut = Size(checker, {2 * unit, 3 * unit});
  const int64_t form = checker.source().Int(0, 3);
  const IntVector left[] = {{cut, n}, {m, cut}, {groups, m, n}, {groups, m, n}};
  const IntVector right[] = {{groups, n, m}, {cut, n}, {n, cut}, {groups, n, 2}};
  OffsCase result{
      AnyFactor(checker, left[form], unit > 1), AnyFactor(checker, right[form], unit > 1), {}};
  if ((form < 3) != checker.DrawInvalid()) {
    const IntVector ends =
        Ints(checker, {checker.source().Pick<int64_t>({unit, 0}), 2 * unit, 2 * unit});
    result.offs = Holding(checker, {groups}, kInt32, ends);
  }
  return result;
}

ScaledCase ScaledCase::Draw(CallChecker& checker) {
  Source& source = checker.source();
  const int64_t m = Size(checker, {1, 3, 0});
  const int64_t k = Size(checker, {32, 64, 0});
  const int64_t n = Size(checker, {1, 16, 0});
  const int64_t form = source.Int(0, 3);
  const auto scales = [&](int64_t lines, bool left) {
    if (form == 0) return Input(checker, {}, kFloat32);
    const int64_t blocks = form == 1 ? 1 : k / kMxBlockSize;
    const IntVector swizzled =
        MxScaleSizes({lines, k}, MxDirection::kRowwise, MxScaleLayout::kSwizzled)
            .value_or(IntVector{1});
    const IntVector compact = left ? IntVector{lines, blocks} : IntVector{blocks, lines};
    return Input(checker, form == 3 ? swizzled : compact, form == 1 ? kFloat32 : kFloat8E8M0);
  };
  ScaledCase result{form >= 2,
                    Input(checker, {m, k}, source.Pick({kFloat8E4M3, kFloat8E5M2})),
                    Input(checker, {k, n}, kFloat8E4M3),
                    scales(m, true),
                    scales(n, false),
                    {.dtype = WideFloat(checker)}};
  if (source.Bool()) result.options.bias = Input(checker, {n}, WideFloat(checker));
  return result;
}

std::optional<ExpertCase> ExpertCase::Draw(CallChecker& checker) {
  IntVector rows(checker.source().Int(1, 3));
  for (int64_t& count : rows) count = Size(checker, {1, 0, 3});
  const int64_t spare = Size(checker, {0, 2});
  const bool uniform = checker.source().OneIn(4);
  const auto group = [&](int64_t cols) -> std::optional<GroupedTensor> {
    const std::optional<GroupLayout> layout =
        uniform ? SW_TRY(checker, GroupLayout::Uniform(std::ssize(rows), rows[0], cols))
                : TokenLayout(checker, rows, Size(checker, {spare}), cols);
    if (!layout) return std::nullopt;
    std::optional<MxForm> form;
    if (cols % kMxBlockSize == 0 && checker.source().Bool()) form = MxForm::Draw(checker);
    return Group(checker, kInput, *layout, WideFloat(checker), form);
  };
  const int64_t k = Size(checker, {32, 3, 0});
  const int64_t n = Size(checker, {32, 2, 0});
  const std::optional<GroupedTensor> x = group(k);
  const std::optional<GroupedTensor> y = group(n);
  if (!x || !y) return std::nullopt;
  return ExpertCase{*x, *y, AnyFactor(checker, {std::ssize(rows), k, n})};
}

namespace {

void Matmuls(CallChecker& checker) {
  const Context& context = checker.context();
  const MatmulCase c = MatmulCase::Draw(checker);
  const std::optional<DType> dtype = ResultType(checker);
  SW_TRY(checker, Matmul(context, c.a, c.b, dtype));
  const Tensor out = Output(checker, c.result_sizes, WideFloat(checker));
  SW_TRY(checker, MatmulInto(context, out, c.a, c.b));
  const Tensor square = Output(checker, {2, 2}, kFloat32);
  SW_TRY(checker, MatmulInto(context, square, square, square));
}

void Offs(CallChecker& checker) {
  const OffsCase c = OffsCase::Draw(checker);
  const std::optional<DType> dtype = ResultType(checker);
  const auto result = SW_TRY(checker, GroupedMm(checker.context(), c.a, c.b, c.offs, dtype));
  if (!result) return;
  const Tensor out = Output(checker, result->sizes(), WideFloat(checker));
  SW_TRY(checker, GroupedMmInto(checker.context(), out, c.a, c.b, c.offs));
}

void Scaled(CallChecker& checker) {
  const ScaledCase c = ScaledCase::Draw(checker);
  const Context& context = checker.context();
  const auto result = SW_TRY(checker, ScaledMm(context, c.a, c.b, c.scale_a, c.scale_b, c.options));
  if (!result) return;
  const Tensor out = Output(checker, result->sizes(), WideFloat(checker));
  SW_TRY(checker, ScaledMmInto(context, out, c.a, c.b, c.scale_a, c.scale_b, c.options.bias));
}

void Experts(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<ExpertCase> c = ExpertCase::Draw(checker);
  if (!c) return;
  const std::optional<DType> dtype = ResultType(checker);
  if (checker.source().Bool()) {
    SW_TRY(checker, GroupedMmWeightGrad(context, c->x, c->y, dtype));
    const Tensor out = Output(checker, c->weights.sizes(), WideFloat(checker));
    SW_TRY(checker, GroupedMmWeightGradInto(context, out, c->x, c->y));
    return;
  }
  SW_TRY(checker, GroupedMm(context, c->x, c->weights, dtype));
  if (const auto out = Group(checker, kOutput, c->y.layout(), WideFloat(checker))) {
    SW_TRY(checker, GroupedMmInto(context, *out, c->x, c->weights));
  }
}

// Operands that a GPU accepts, unless they are drawn invalid.
void GpuRules(CallChecker& checker) {
  const bool mx = checker.source().Bool();
  const int64_t k = Size(checker, {32, 64});
  const auto lines = [&](int64_t count) -> MatmulOperand {
    if (checker.DrawInvalid()) return AnyFactor(checker, {count, k});
    const Tensor flat = Flat(checker, kInput, 16 * 64, Type(checker, {kFloat8E4M3}));
    const Tensor data =
        flat.AsStrided({count, k}, {Int(checker, 64), 1}, Int(checker, 0)).value_or(flat);
    if (!mx) return data;
    return MxTensor{data, Flat(checker, kInput, 512, kUInt8), MxDirection::kRowwise,
                    MxScaleLayout::kSwizzled};
  };
  const MatmulOperand a = lines(Size(checker, {1, 3}));
  const MatmulOperand b = Transposed(lines(Size(checker, {16})));
  SW_TRY(checker, CheckGpuScaledMm(a, b));
}

}  // namespace

std::vector<Scenario> ProductScenarios() {
  return {{"matmul", Matmuls},
          {"offs", Offs},
          {"scaled", Scaled},
          {"experts", Experts},
          {"gpu rules", GpuRules}};
}

}  // namespace stridewise::proptest
