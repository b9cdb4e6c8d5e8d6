#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "stridewise/core/attention/attention.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/attention/repair.h"
#include "stridewise/core/autograd/attention.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/fault_injection/variables.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/enums.h"

namespace stridewise::proptest {
namespace {

struct Case {
  Tensor query;
  Tensor key;
  Tensor value;
  std::optional<Tensor> mask;
  AttentionOptions options;
};

Case DrawCase(CallChecker& checker) {
  Source& source = checker.source();
  const bool gqa = source.OneIn(4);
  const int64_t batch = Size(checker, {1, 2, 0});
  const int64_t queries = Size(checker, {1, 3, 0});
  const int64_t keys = Size(checker, {2, 8, 0});
  const int64_t dim = Size(checker, {8, 3, 0});
  const int64_t key_heads = Size(checker, {1, 2});
  const DType dtype = WideFloat(checker);
  Case c{Input(checker, {batch, gqa ? 4 : 2, queries, dim}, dtype),
         Input(checker, {key_heads, keys, dim}, dtype),
         Input(checker, {batch, key_heads, keys, Size(checker, {8, 1, 0})}, dtype),
         std::nullopt,
         {.enable_gqa = gqa}};
  if (source.Bool())
    c.mask = Input(checker, {queries, keys}, Type(checker, {DType::kFloat32, dtype}));
  if (!c.mask || checker.DrawInvalid()) c.options.causal = source.PickFrom(kCausalModes);
  if (checker.DrawInvalid())
    c.options.scale = source.Pick({1e300, std::numeric_limits<double>::quiet_NaN()});
  return c;
}

void BothPasses(CallChecker& checker) {
  const Context& context = checker.context();
  const Case c = DrawCase(checker);
  SW_TRY(checker, ScaledDotProductAttention(context, c.query, c.key, c.value, c.mask, c.options));
  const auto result =
      SW_TRY(checker, AttentionForward(context, c.query, c.key, c.value, c.mask, c.options));
  if (!result) return;
  const auto like = [&](const Tensor& x) { return Input(checker, x.sizes(), x.dtype()); };
  const AttentionResult saved{like(result->output), like(result->statistics)};
  const Tensor gradient = like(result->output);
  const WantedAttentionGradients wanted{.key = checker.source().Bool(),
                                        .mask = c.mask || checker.DrawInvalid()};
  SW_TRY(checker, AttentionBackward(context, c.query, c.key, c.value, c.mask, c.options, saved,
                                    gradient, wanted));
}

void Gradients(CallChecker& checker) {
  const Case c = DrawCase(checker);
  const autograd::Variable in[] = {Var(checker, c.query), Var(checker, c.key),
                                   Var(checker, c.value)};
  const auto mask = c.mask ? std::optional(Var(checker, *c.mask)) : std::nullopt;
  Differentiate(checker, SW_TRY(checker, ScaledDotProductAttention(checker.context(), in[0], in[1],
                                                                   in[2], mask, c.options)));
}

std::optional<AttentionOperand> LazyView(CallChecker& checker, const AttentionOperand& x) {
  const int64_t choice = checker.source().Int(0, 4);
  IntVector list(x.sizes().begin(), x.sizes().end());
  if (choice == 1) list.insert(list.begin(), 2);
  if (choice == 2) list = DrawPermutation(checker.source(), std::ssize(list));
  if (choice == 3) list = {1, x.traced().numel()};
  list = Ints(checker, list);
  const int64_t start = Int(checker, 1);
  if (choice == 1) return SW_TRY(checker, x.Expand(list));
  if (choice == 2) return SW_TRY(checker, x.Permute(list));
  if (choice == 3) return SW_TRY(checker, x.Reshape(list));
  return choice == 4 ? SW_TRY(checker, x.Slice(-1, start, 99)) : x;
}

void Repairs(CallChecker& checker) {
  const Context& context = checker.context();
  Source& source = checker.source();
  const auto role = source.PickFrom(kAttentionRoles);
  const auto pass = source.PickFrom(kAttentionPasses);
  const auto rules = source.PickFrom(kAttentionRuleSets);
  const IntVector sizes = Sizes(checker, 2, 4);
  const Tensor x = Input(checker, sizes, WideFloat(checker));
  SW_TRY(checker, RepairAttentionOperand(context, x, role, pass, rules));
  std::optional<AttentionOperand> operand =
      source.Bool() ? AttentionOperandOf(x)
                    : SW_TRY(checker, AttentionOperand::Unrealized(sizes, x.dtype()));
  for (int step = 0; step < 2 && operand; ++step) operand = LazyView(checker, *operand);
  if (!operand) return;
  const auto plan = SW_TRY(checker, PlanAttentionOperand(*operand, role, pass, rules));
  if (plan && (plan->buffer || checker.DrawInvalid())) {
    const Tensor values =
        Input(checker, plan->stores_base ? operand->base().sizes() : operand->sizes(), x.dtype());
    SW_TRY(checker, StoreAttentionOperand(context, *plan, values));
  }
  AttentionOperands all{*operand, *operand, *operand};
  if (checker.DrawInvalid()) all.output = *operand;
  SW_TRY(checker, PlanAttention(all, {.rules = rules}));
}

}  // namespace

std::vector<Scenario> AttentionScenarios() {
  return {{"attention", BothPasses}, {"gradients of attention", Gradients}, {"repairs", Repairs}};
}

}  // namespace stridewise::proptest
