#include "stridewise/proptest/layouts/examples.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/proptest/layouts/cases/values.h"
#include "stridewise/proptest/layouts/judge/baseline.h"
#include "stridewise/proptest/layouts/judge/judge.h"

namespace stridewise::layouts {
namespace {

bool Returned(const Observation& seen) { return seen.end == Observation::kReturned; }

// The values of an incoming gradient. A reproducer does not list them, so they depend only on these
// arguments.
Array GradientValues(ElementType type, Ints sizes, size_t operand) {
  return RandomArray(type, std::move(sizes), operand);
}

bool HoldsOneValue(const Array& array) {
  return array.count() > 1 &&
         std::memcmp(array.at(0), array.at(1), array.bytes->size() - array.type.size()) == 0;
}

class Learner {
 public:
  Learner(Checker& checker, Problem& problem) : checker_(checker), problem_(problem) {}

  Observation Run(const Request& request) {
    const double start = Now();
    Observation seen = checker_.worker().Run(request, checker_.options().timeout + 5 * longest_);
    longest_ = std::max(longest_, Now() - start);
    return seen;
  }

  // Adds an operand for the gradient of each differentiable result. Returns the dense call with
  // backward, or `forward` if backward cannot be checked.
  Observation AddGradients(Observation forward,
                           const std::function<Contract(const std::string&)>& contract_of) {
    const size_t arguments = problem_.operands.size();
    for (const Result& result : forward.results) {
      if (!result.differentiable) continue;
      const std::string name = "grad(" + result.name + ")";
      problem_.operands.push_back(
          {.name = name,
           .array = GradientValues(result.array.type, result.array.sizes, problem_.operands.size()),
           .is_gradient = true,
           .contract = contract_of(name)});
    }
    if (problem_.operands.size() == arguments) return forward;
    const std::optional<Request> request = DenseRequest(problem_);
    Observation backward = {.end = Observation::kRefused,
                            .message = "no layout suits the contract"};
    if (request.has_value()) backward = Run(*request);
    if (backward.end != Observation::kRefused) return backward;
    checker_.Note("backward was not checked, because it refuses dense gradients: " +
                  backward.message);
    problem_.operands.resize(arguments);
    return forward;
  }

  void FindWrites(const Observation& dense, const std::vector<bool>& declared) {
    // Stores are watched, because comparing values would miss an `out` that already holds the
    // answer.
    Request request = *DenseRequest(problem_);
    request.watch_stores = true;
    const Observation watched = Run(request);
    for (size_t i = 0; i < declared.size(); ++i) {
      OperandSpec& operand = problem_.operands[i];
      const Observation::OperandState& after = dense.operands[i];
      if (declared[i]) continue;
      operand.may_restride = after.restrided;
      if (after.restrided || !after.array.SameBytes(operand.array) ||
          (Returned(watched) && watched.operands[i].stored)) {
        operand.role = OperandRole::kInOut;
      }
      if (after.array.count() == operand.array.count()) continue;
      checker_.Note(operand.name + " stayed dense, because the function resizes it");
      operand.contract.skip.assign(std::begin(kAllLayoutKinds), std::end(kAllLayoutKinds));
    }
  }

  void FindOutputs(const Observation& dense, const std::vector<bool>& declared) {
    const Baseline baseline(*DenseRequest(problem_), dense, checker_.options());
    for (size_t i = 0; i < declared.size(); ++i) {
      OperandSpec& operand = problem_.operands[i];
      if (declared[i] || operand.role != OperandRole::kInOut || operand.may_restride) continue;
      Request request = *DenseRequest(problem_);
      request.roles[i] = OperandRole::kOutput;
      const auto unmoved = [&](uint8_t junk) {
        request.junk = junk;
        const Observation seen = Run(request);
        return Returned(seen) && !baseline.Compare(seen).has_value();
      };
      // Plausible values first: absurd ones may be taken for indices.
      if (unmoved(1) && unmoved(0)) {
        operand.role = OperandRole::kOutput;
      } else if (operand.array.type.precision().tolerance == 0) {
        checker_.worker().Stop();
      }
    }
  }

 private:
  Checker& checker_;
  Problem& problem_;
  double longest_ = 0;
};

}  // namespace

std::optional<std::vector<std::string>> Learn(
    Checker& checker, Problem& problem, const std::vector<bool>& declared,
    const std::function<Contract(const std::string&)>& gradient_contract) {
  Learner learner(checker, problem);
  Observation dense = learner.Run(*DenseRequest(problem));
  // Another thread may have held a lock at the moment of the fork.
  if (dense.end == Observation::kHung) dense = learner.Run(*DenseRequest(problem));
  if (dense.end == Observation::kHung) {
    checker.MarkInconclusive(
        "the dense call hung: " + dense.message +
        ". If it is slow, raise `timeout`. If it waits for threads of this process, which "
        "a child process lacks, turn `isolate` off");
    return std::nullopt;
  }
  if (Returned(dense)) dense = learner.AddGradients(std::move(dense), gradient_contract);
  if (!Returned(dense)) {
    checker.Try(problem, Case(problem.operands.size()));
    checker.MarkInconclusive("the dense call failed: " + dense.message);
    return std::nullopt;
  }
  learner.FindWrites(dense, declared);
  learner.FindOutputs(dense, declared);
  for (const OperandSpec& operand : problem.operands) {
    if (operand.role == OperandRole::kInput && HoldsOneValue(operand.array)) {
      checker.Note(operand.name +
                   " holds one value throughout, which hides any mix-up of its elements");
    }
    for (const int64_t size : operand.array.sizes) {
      if (size > 1 && std::count(problem.dims.begin(), problem.dims.end(), size) == 0) {
        problem.dims.push_back(size);
      }
    }
  }
  std::sort(problem.dims.rbegin(), problem.dims.rend());
  std::vector<std::string> names;
  for (const Result& result : dense.results) names.push_back(result.name);
  return names;
}

Problem Crop(const Problem& problem, const Ints& dims) {
  Problem cropped = problem;
  cropped.dims = dims;
  for (size_t i = 0; i < cropped.operands.size(); ++i) {
    OperandSpec& operand = cropped.operands[i];
    View view = ViewOf(operand.array);
    for (int64_t& size : view.sizes) {
      const auto dim = std::find(problem.dims.begin(), problem.dims.end(), size);
      if (dim != problem.dims.end()) size = dims[dim - problem.dims.begin()];
    }
    operand.array = operand.is_gradient ? GradientValues(view.type, view.sizes, i) : Gather(view);
  }
  return cropped;
}

}  // namespace stridewise::layouts
