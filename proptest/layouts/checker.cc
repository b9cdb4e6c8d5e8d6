#include "stridewise/proptest/layouts/checker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "stridewise/proptest/layouts/cases/cases.h"
#include "stridewise/proptest/layouts/cases/values.h"
#include "stridewise/proptest/layouts/report/describe.h"
#include "stridewise/proptest/source.h"

namespace stridewise::layouts {
namespace {

constexpr double kInitialTimeout = 0.5;
constexpr int kConfirmations = 2;
constexpr size_t kMaxRefusals = 50;
constexpr size_t kMaxMessage = 300;
// Shrinking may take this fraction of the time limit, in addition to the limit itself.
constexpr double kShrinkShare = 0.05;

template <typename T>
void AddOnce(std::vector<T>& values, T value) {
  if (std::find(values.begin(), values.end(), value) == values.end())
    values.push_back(std::move(value));
}

std::vector<std::pair<int64_t, LayoutKind>> StepsOf(const Case& layouts) {
  std::vector<std::pair<int64_t, LayoutKind>> steps;
  for (int64_t operand = 0; operand < std::ssize(layouts); ++operand) {
    for (const Perturbation& perturbation : layouts[operand])
      steps.emplace_back(operand, perturbation.kind);
  }
  return steps;
}

bool HasEmptyOperand(const Problem& problem) {
  return std::any_of(problem.operands.begin(), problem.operands.end(),
                     [](const OperandSpec& operand) { return operand.array.count() == 0; });
}

std::string WithoutNumbers(std::string text) {
  std::erase_if(text, [](char c) { return absl::ascii_isdigit(c) || c == '-'; });
  return text;
}

void Add(Tally& tally, Outcome::Kind kind) {
  switch (kind) {
    case Outcome::kPassed:
      ++tally.passed;
      break;
    case Outcome::kRefused:
      ++tally.refused;
      break;
    case Outcome::kFailed:
      ++tally.failed;
      break;
    case Outcome::kSkipped:
      break;
  }
}

}  // namespace

Checker::Checker(FrontEnd& front_end, Options options)
    : front_end_(front_end),
      options_(std::move(options)),
      worker_(front_end, options_.isolate),
      deadline_(Now() + options_.time_limit),
      timeout_(std::min(options_.timeout, kInitialTimeout)) {}

void Checker::Note(std::string note) { AddOnce(report_.notes, std::move(note)); }

void Checker::MarkInconclusive(std::string reason) {
  if (inconclusive_reason_.empty()) inconclusive_reason_ = std::move(reason);
}

bool Checker::OutOfTime() {
  if (front_end_.Interrupted()) return true;
  if (Now() <= deadline_) return false;
  Note(absl::StrCat("the time limit of ", options_.time_limit, " s cut the run short"));
  return true;
}

void Checker::Explore(const Problem& problem, bool combine) {
  if (report_.shapes > 0 && OutOfTime()) return;
  Judge judge(worker_, problem, options_);
  if (!CheckDense(judge)) return;
  const std::vector<OperandChoices> choices = ChoicesFor(problem);
  std::vector<Case> cases = SingleCases(choices);
  size_t essential = 0;
  for (const OperandChoices& groups : choices) essential += groups.size();
  if (combine) {
    for (Case& layouts : PairedCases(problem, choices)) cases.push_back(std::move(layouts));
  }
  const size_t total = cases.size() + (combine ? options_.combinations : 0);
  for (size_t i = 0; i < total; ++i) {
    if (OutOfTime()) {
      if (combine && i < essential)
        MarkInconclusive("time ran out before each kind of layout was tried");
      break;
    }
    if (i < cases.size()) {
      CheckOne(judge, cases[i]);
      continue;
    }
    const Array tape =
        RandomArray(ElementType(), {32 * std::ssize(choices)}, options_.seed << 32 | i);
    proptest::Source source({reinterpret_cast<const uint8_t*>(tape.at(0)), tape.bytes->size()});
    CheckOne(judge, DrawCase(source, problem, choices));
  }
  NoteOutputs(judge);
}

void Checker::Try(const Problem& problem, const Case& layouts) {
  Judge judge(worker_, problem, options_);
  if (!CheckDense(judge)) return;
  tried_dense_only_ = IsDense(layouts);
  CheckOne(judge, layouts);
  NoteOutputs(judge);
}

// Returns whether the dense case passes, and records its failure or refusal otherwise.
bool Checker::CheckDense(Judge& judge) {
  const Problem& problem = judge.problem();
  const Case dense(problem.operands.size());
  for (size_t i = report_.coverage.size(); i < dense.size(); ++i) {
    const OperandSpec& operand = problem.operands[i];
    report_.coverage.push_back({operand.name, std::string(RoleName(operand.role)),
                                std::vector<Tally>(std::size(kAllLayoutKinds))});
  }
  Outcome outcome = judge.Dense();
  if (outcome.kind == Outcome::kFailed) outcome = Confirm(judge, dense, std::move(outcome));
  if (outcome.kind != Outcome::kSkipped) ++report_.shapes;
  for (const Symptom& symptom : outcome.symptoms) Record(problem, dense, symptom);
  if (outcome.kind == Outcome::kSkipped) {
    if (obstacle_.empty()) obstacle_ = outcome.message;
    Note("a shape was left out: " + outcome.message);
  }
  if (outcome.kind != Outcome::kRefused) return outcome.kind == Outcome::kPassed;

  Ints dims = problem.dims;
  std::replace(dims.begin(), dims.end(), 0, 1);
  const auto filled = dims == problem.dims ? std::nullopt : front_end_.Resize(problem, dims);
  if (filled.has_value() && Judge(worker_, *filled, options_).Dense().kind == Outcome::kPassed) {
    Record(problem, dense,
           {Fault::kRefusedEmpty,
            "it refuses an empty shape, and takes sizes of 1: " + outcome.message});
  } else {
    RecordRefusal(problem, dense, outcome.message);
    if (obstacle_.empty()) obstacle_ = "the dense call was refused: " + outcome.message;
  }
  return false;
}

void Checker::NoteOutputs(const Judge& judge) {
  has_outputs_ |= judge.HasOutputs();
  for (std::string& name : judge.UnstableNames())
    AddOnce(report_.nondeterministic, std::move(name));
}

// A case with all the steps of one that failed would only show that fault again.
bool Checker::IsKnownToFail(const Case& layouts) const {
  const std::vector<Step> steps = StepsOf(layouts);
  return std::any_of(failing_.begin(), failing_.end(), [&](const std::vector<Step>& failing) {
    return std::all_of(failing.begin(), failing.end(), [&](const Step& step) {
      return std::find(steps.begin(), steps.end(), step) != steps.end();
    });
  });
}

void Checker::CheckOne(Judge& judge, const Case& layouts) {
  if (IsDense(layouts) || IsKnownToFail(layouts)) return;
  Outcome outcome = judge.Examine(layouts, timeout_);
  if (outcome.kind == Outcome::kFailed) outcome = Confirm(judge, layouts, std::move(outcome));
  if (outcome.kind == Outcome::kSkipped) {
    if (obstacle_.empty()) obstacle_ = outcome.message;
    return;
  }
  Add(report_.cases, outcome.kind);
  if (outcome.kind == Outcome::kRefused) RecordRefusal(judge.problem(), layouts, outcome.message);
  Case least = layouts;
  if (outcome.kind == Outcome::kFailed) {
    DropPerturbations(judge, timeout_, least, outcome);
    failing_.push_back(StepsOf(least));
    for (const Symptom& symptom : outcome.symptoms) Record(judge.problem(), least, symptom);
  }
  if (const std::vector<Step> steps = StepsOf(least); steps.size() == 1) {
    Add(report_.coverage[steps[0].first].layouts[PositionOf(steps[0].second)], outcome.kind);
  }
}

// An earlier case may have damaged the process, or the machine may be busy. So a failure counts
// only if it recurs in a new process, with all the time that a call is allowed.
Outcome Checker::Confirm(Judge& judge, const Case& layouts, Outcome outcome) {
  const bool hung = outcome.Find(Fault::kHang) != nullptr;
  if (hung && std::any_of(groups_.begin(), groups_.end(), [](const Group& group) {
        return group.first.symptom.fault == Fault::kHang;
      })) {
    return outcome;
  }
  Outcome again;
  for (int attempt = 0; attempt < (hung ? 1 : kConfirmations); ++attempt) {
    if (IsDense(layouts)) {
      worker_.Stop();
      again = judge.Dense();
    } else {
      judge.Restart();
      again = judge.Examine(layouts, options_.timeout);
    }
    if (again.kind == Outcome::kFailed) return again;
  }
  const Symptom& symptom = outcome.symptoms[0];
  if (hung) {
    timeout_ = options_.timeout;
    return again;
  }
  judge.LookForRandomness();
  if (again.kind != Outcome::kSkipped && judge.UnstableNames().empty()) {
    MarkInconclusive(
        absl::StrCat("a failure with ", DescribeCase(judge.problem(), layouts),
                     " did not recur in a new process, which suggests a race or damage from an "
                     "earlier call: ",
                     symptom.message));
  }
  return again;
}

void Checker::Record(const Problem& problem, const Case& layouts, const Symptom& symptom) {
  Ints operands;
  for (const auto& [operand, kind] : StepsOf(layouts)) AddOnce(operands, operand);
  auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& known) {
    return known.first.symptom.fault == symptom.fault && known.operands == operands &&
           (!operands.empty() || HasEmptyOperand(known.first.problem) == HasEmptyOperand(problem));
  });
  if (group == groups_.end())
    group = groups_.insert(group, {{problem, layouts, symptom}, operands, {}});
  for (const auto& [operand, kind] : StepsOf(layouts)) AddOnce(group->layouts, kind);
}

void Checker::RecordRefusal(const Problem& problem, const Case& layouts,
                            const std::string& message) {
  const std::string brief = message.substr(0, std::min(message.find('\n'), kMaxMessage));
  for (Refusal& refusal : report_.refusals) {
    if (WithoutNumbers(refusal.message) == WithoutNumbers(brief)) {
      ++refusal.count;
      return;
    }
  }
  if (report_.refusals.size() < kMaxRefusals) {
    report_.refusals.push_back({brief, DescribeCase(problem, layouts), 1});
  }
}

void Checker::Decide() {
  if (report_.cases.passed == 0 && !tried_dense_only_) {
    MarkInconclusive(report_.cases.refused > 0 ? "every case was refused"
                     : obstacle_.empty()       ? "no layout but the dense one was left to try"
                                               : obstacle_);
  }
  if (!has_outputs_)
    MarkInconclusive("the function returns nothing that can be compared, and writes nothing");
  if (!report_.failures.empty()) {
    report_.verdict = Verdict::kFailed;
  } else if (options_.deterministic && !report_.nondeterministic.empty()) {
    report_.verdict = Verdict::kNondeterministic;
    report_.reason = "two dense calls with the same values gave different results";
  } else {
    report_.verdict = inconclusive_reason_.empty() ? Verdict::kPassed : Verdict::kInconclusive;
    report_.reason = inconclusive_reason_;
  }
}

Report Checker::Finish(std::string name, bool shrink) && {
  const double deadline = Now() + kShrinkShare * options_.time_limit;
  for (const Group& group : groups_) {
    const FailingCase smallest =
        shrink ? ShrinkSizes(front_end_, worker_, options_, group.first, deadline) : group.first;
    report_.failures.push_back(DescribeFailure(
        smallest, group.layouts, front_end_.Reproducer(smallest.problem, smallest.layouts)));
  }
  worker_.Stop();
  report_.name = std::move(name);
  Decide();
  return std::move(report_);
}

}  // namespace stridewise::layouts
