// The engine under the C++ and Python front ends. It tries cases, confirms and shrinks those that
// fail, groups them, and counts the outcomes.
//
//   Checker checker(front end, options);
//   checker.Explore(problem, /*combine=*/true);
//   const Report report = checker.Finish("softmax");

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_CHECKER_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_CHECKER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/proptest/layouts/cases/problem.h"
#include "stridewise/proptest/layouts/judge/judge.h"
#include "stridewise/proptest/layouts/judge/shrink.h"
#include "stridewise/proptest/layouts/options.h"
#include "stridewise/proptest/layouts/report.h"
#include "stridewise/proptest/layouts/run/worker.h"

namespace stridewise::layouts {

class Checker {
 public:
  Checker(FrontEnd& front_end, Options options);

  // Tries the dense case, and then each operand's layouts in turn. With `combine`, it also perturbs
  // several operands at once. Every problem given to one checker must have the same operands.
  void Explore(const Problem& problem, bool combine);
  // Tries the dense case and `layouts`, which may be dense too.
  void Try(const Problem& problem, const Case& layouts);

  void Note(std::string note);
  // Makes the verdict inconclusive unless something fails. The first reason is reported.
  void MarkInconclusive(std::string reason);

  Worker& worker() { return worker_; }
  const Options& options() const { return options_; }

  Report Finish(std::string name, bool shrink = true) &&;

 private:
  using Step = std::pair<int64_t, LayoutKind>;  // An operand, and a kind of perturbation on it.

  // Failures of one kind that need the same operands not to be dense.
  struct Group {
    FailingCase first;
    Ints operands;
    std::vector<LayoutKind> layouts;
  };

  bool CheckDense(Judge& judge);
  void NoteOutputs(const Judge& judge);
  void CheckOne(Judge& judge, const Case& layouts);
  Outcome Confirm(Judge& judge, const Case& layouts, Outcome outcome);
  void Record(const Problem& problem, const Case& layouts, const Symptom& symptom);
  void RecordRefusal(const Problem& problem, const Case& layouts, const std::string& message);
  bool IsKnownToFail(const Case& layouts) const;
  bool OutOfTime();
  void Decide();

  FrontEnd& front_end_;
  const Options options_;
  Worker worker_;
  const double deadline_;
  // How long a call may take before it is suspected of hanging, and made again with more time.
  double timeout_;
  Report report_;
  std::vector<Group> groups_;
  std::vector<std::vector<Step>> failing_;
  std::string inconclusive_reason_;
  std::string obstacle_;  // Why the first problem or case that had to be skipped was skipped.
  bool has_outputs_ = false;
  bool tried_dense_only_ = false;
};

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_CHECKER_H_
