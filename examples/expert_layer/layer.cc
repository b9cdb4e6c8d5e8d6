#include "stridewise/examples/expert_layer/layer.h"

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <optional>
#include <random>
#include <vector>

namespace expert_layer {
namespace {

namespace sw = ::stridewise;
using sw::Context;
using sw::Tensor;
using sw::autograd::Variable;

constexpr int64_t kTokens = 48;
constexpr int64_t kHidden = 64;
constexpr int64_t kOutputs = 32;
constexpr int64_t kExperts = 4;
constexpr int64_t kIdleExpert = 1;
constexpr int kSteps = 20;
constexpr float kLearningRate = 0.01F;

// Stands in for a router. The experts get 24, 0, 8 and 16 tokens.
int64_t ExpertOf(int64_t token) {
  constexpr int64_t kPattern[] = {0, 3, 0, 2, 0, 3};
  return kPattern[token % std::ssize(kPattern)];
}

// Values in [-scale, scale). The standard fixes this generator's sequence.
absl::StatusOr<Tensor> Random(const Context& context, std::minstd_rand& generator, int64_t rows,
                              int64_t cols, float scale) {
  std::vector<float> values(rows * cols);
  for (float& value : values) value = (static_cast<float>(generator() % 2048) / 1024 - 1) * scale;
  return sw::FromValues<float>(context, {rows, cols}, values);
}

// Groups the rows of `tokens` by expert, and quantizes them for the wire.
absl::StatusOr<Variable> Dispatch(const Context& context, const Variable& tokens) {
  SW_ASSIGN_OR_RETURN(const std::vector<Variable> rows, tokens.Split(1));
  std::vector<Variable> sorted;
  std::vector<int64_t> counts(kExperts);
  for (int64_t expert = 0; expert < kExperts; ++expert) {
    for (int64_t token = 0; token < kTokens; ++token) {
      if (ExpertOf(token) != expert) continue;
      sorted.push_back(rows[token]);
      ++counts[expert];
    }
  }
  SW_ASSIGN_OR_RETURN(const Variable buffer, Cat(context, sorted));
  SW_ASSIGN_OR_RETURN(const auto layout, sw::GroupLayout::VaryingFirst(counts, kHidden));
  SW_ASSIGN_OR_RETURN(const Variable group, Wrap(layout, buffer));
  return QuantizeMx(context, group);
}

absl::StatusOr<Variable> Experts(const Context& context, const Variable& input,
                                 const Variable& weights) {
  // The weight gradient sums over tokens, so it reads blocks that run down the columns. That copy
  // is all that the product saves of its input.
  SW_ASSIGN_OR_RETURN(const auto both_ways, RequantizeMxColumnwise(context, input.group()));
  SW_ASSIGN_OR_RETURN(const Variable tokens, StraightThrough(input, both_ways));
  SW_ASSIGN_OR_RETURN(const Variable packed, QuantizeMx(context, weights));
  return GroupedMm(context, tokens, sw::autograd::Transposed(packed), sw::DType::kFloat32);
}

absl::StatusOr<Variable> SquaredError(const Context& context, const Variable& group,
                                      const Tensor& negated_targets) {
  SW_ASSIGN_OR_RETURN(const Variable outputs, Values(group));
  SW_ASSIGN_OR_RETURN(const Variable error, Add(context, outputs, Variable(negated_targets)));
  SW_ASSIGN_OR_RETURN(const Variable squares, Mul(context, error, error));
  return Sum(context, squares);
}

// Works on the plain tensors, so nothing is recorded.
absl::Status Descend(const Context& context, const Variable& parameter, const Tensor& grad,
                     const Tensor& negated_rate) {
  SW_ASSIGN_OR_RETURN(const Tensor step, Mul(context, grad, negated_rate));
  SW_RETURN_IF_ERROR(AddInto(context, parameter.tensor(), parameter.tensor(), step));
  return parameter.SetGrad(std::nullopt);
}

absl::Status CheckIdleExpert(const Tensor& weight_grad) {
  SW_ASSIGN_OR_RETURN(const Tensor idle, weight_grad.Select(0, kIdleExpert));
  SW_ASSIGN_OR_RETURN(const std::vector<float> values, sw::ToVector<float>(idle));
  if (std::ranges::all_of(values, [](float value) { return value == 0; })) return absl::OkStatus();
  return absl::InternalError("the idle expert has a gradient");
}

}  // namespace

absl::StatusOr<Problem> MakeProblem(const Context& context) {
  std::minstd_rand generator;  // NOLINT(cert-msc*): every run is the same on purpose.
  SW_ASSIGN_OR_RETURN(const Tensor tokens, Random(context, generator, kTokens, kHidden, 1));
  SW_ASSIGN_OR_RETURN(const Tensor targets, Random(context, generator, kTokens, kOutputs, 1));
  SW_ASSIGN_OR_RETURN(Tensor weights,
                      Random(context, generator, kExperts * kOutputs, kHidden, 0.125F));
  SW_ASSIGN_OR_RETURN(weights, weights.View({kExperts, kOutputs, kHidden}));
  SW_ASSIGN_OR_RETURN(const Tensor gain,
                      sw::FromValues<float>(context, {kHidden}, std::vector<float>(kHidden, 1)));
  SW_ASSIGN_OR_RETURN(const Tensor flat_targets, targets.View({-1}));
  SW_ASSIGN_OR_RETURN(const Variable gain_leaf, Variable::Leaf(gain));
  SW_ASSIGN_OR_RETURN(const Variable weight_leaf, Variable::Leaf(weights));
  SW_ASSIGN_OR_RETURN(const Tensor rate, sw::FromValues<float>(context, {}, {-kLearningRate}));
  return Problem{Variable(tokens), flat_targets, rate, gain_leaf, weight_leaf};
}

absl::StatusOr<Outcome> Step(const Context& context, const Problem& problem) {
  SW_ASSIGN_OR_RETURN(const Variable scaled, Mul(context, problem.tokens, problem.gain));
  SW_ASSIGN_OR_RETURN(const Variable received, Dispatch(context, scaled));

  const Variable input = received.Detach();
  SW_RETURN_IF_ERROR(input.SetRequiresGrad(true));
  SW_ASSIGN_OR_RETURN(const Variable outputs, Experts(context, input, problem.weights));
  // This frees `input` too, and both graphs survive. A device would first have to finish with it.
  if (context.device().is_host()) SW_RETURN_IF_ERROR(received.group().Release());

  SW_ASSIGN_OR_RETURN(const Variable loss, SquaredError(context, outputs, problem.negated_targets));
  SW_RETURN_IF_ERROR(Backward(context, loss));
  SW_RETURN_IF_ERROR(Backward(context, received, {.gradient = input.grad()}));

  const std::optional<Tensor> weight_grad = problem.weights.grad();
  const std::optional<Tensor> gain_grad = problem.gain.grad();
  if (!weight_grad || !gain_grad) return absl::InternalError("a parameter got no gradient");
  SW_RETURN_IF_ERROR(Descend(context, problem.weights, *weight_grad, problem.negated_rate));
  SW_RETURN_IF_ERROR(Descend(context, problem.gain, *gain_grad, problem.negated_rate));
  return Outcome{loss.tensor(), *weight_grad};
}

absl::Status Train(const Context& context, absl::FunctionRef<absl::StatusOr<Outcome>()> step) {
  std::vector<float> losses;
  for (int i = 0; i < kSteps; ++i) {
    SW_ASSIGN_OR_RETURN(const Outcome outcome, step());
    SW_ASSIGN_OR_RETURN(const Tensor weight_grad, ToHost(context, outcome.weight_grad));
    SW_RETURN_IF_ERROR(CheckIdleExpert(weight_grad));
    SW_ASSIGN_OR_RETURN(const Tensor loss, ToHost(context, outcome.loss));
    SW_ASSIGN_OR_RETURN(losses.emplace_back(), sw::Get<float>(loss, {}));
    std::cout << "step " << i << " loss " << losses.back() << "\n";
  }
  return losses.back() < losses.front() / 10 ? absl::OkStatus()
                                             : absl::InternalError("the loss did not fall");
}

}  // namespace expert_layer
