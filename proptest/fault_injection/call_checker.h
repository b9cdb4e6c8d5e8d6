// A CallChecker makes calls into the library, and makes each fail in every way that it can.
//
//   const Tensor x = Input(checker, {2, 3}, DType::kFloat32);
//   const std::optional<Tensor> copy = SW_TRY(checker, Clone(checker.context(), x));
//
// The call first runs with its first allocation failing, then its second, and so on until it gets
// through; past the 512th, only some are failed. Other cases fail its kernels instead, or its calls
// to operator new. The checker claims:
//
//  - A failure is reported, with the code that it had, and leaks no memory, pin or alias.
//  - A failed allocation or a refusal changes nothing that is watched. A failed kernel or operator
//    new may change only the bytes of outputs.
//  - Valid arguments are accepted, and no others make a call take more than the memory caps.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_CALL_CHECKER_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_CALL_CHECKER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/proptest/fault_injection/fault_injector.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// The most that one call may ask of operator new in all, whatever it frees on the way. That also
// ends a loop over a hostile count, unless it allocates nothing.
inline constexpr int64_t kHeapCap = int64_t{16} << 20;

class CallChecker {
 public:
  explicit CallChecker(Source& source);

  Source& source() const { return source_; }
  const Context& context() const { return injector_->context(); }

  // The first claim that failed. No call is made after it.
  const absl::Status& verdict() const { return verdict_; }

  // Draws whether the next argument should be invalid. From then on, calls may be refused.
  bool DrawInvalid();
  bool has_invalid_argument() const { return has_invalid_argument_; }

  // Adds to what a failed call must leave alone. The tensors that calls return are watched too.
  void Watch(const Tensor& tensor);
  void Watch(const MxTensor& mx);
  void Watch(const GroupedTensor& group);
  void Watch(std::function<std::string()> describe) { describers_.push_back(std::move(describe)); }
  void WatchOutput(const Tensor& tensor);

  // Every tensor watched so far.
  const std::vector<Tensor>& tensors() const { return tensors_; }

  // Pins the storage, if it can, for as long as the checker lives.
  void Pin(const Tensor& tensor);

  // Before any call: makes context() a device's, and each call wait for its work.
  void MoveToDevice();

  // From here on, operator new does not fail.
  void DisableHeapFaults() { heap_faults_disabled_ = true; }

  // See SW_TRY.
  template <typename Call>
  auto Try(absl::string_view text, const Call& call) {
    using Result = decltype(call());
    if constexpr (std::is_same_v<Result, absl::Status>) {
      return Run(text, call);
    } else {
      std::optional<typename Result::value_type> kept;
      const bool accepted = Run(text, [&] {
        Result result = call();
        if (!result.ok()) return std::move(result).status();
        kept.emplace(*std::move(result));
        return absl::OkStatus();
      });
      if (!accepted) kept.reset();
      if constexpr (requires { Watch(*kept); }) {
        if (accepted) Watch(*kept);
      }
      return kept;
    }
  }

 private:
  struct State;
  struct Outcome;
  using Call = absl::FunctionRef<absl::Status()>;

  bool Run(absl::string_view text, Call call);
  absl::StatusOr<bool> FailEachUseInTurn(Call call);
  Outcome Attempt(Call call, int64_t successes);
  absl::Status CheckFailure(Call call, int64_t successes, const Outcome& outcome,
                            const State& before);
  State Observe() const;
  absl::Status Compare(const State& before, bool outputs_may_change) const;

  Source& source_;
  const std::unique_ptr<FaultInjector> injector_;
  const int64_t invalid_one_in_;  // 0 for never.
  bool has_invalid_argument_ = false;
  bool heap_faults_disabled_ = false;
  absl::Status verdict_;
  std::vector<Tensor> tensors_;
  std::vector<Storage> outputs_;
  std::vector<std::function<std::string()>> describers_;
  std::vector<ReadPin> pins_;
};

}  // namespace stridewise::proptest

// Whether a call was accepted, or for an absl::StatusOr its value if so. The expression is
// evaluated many times, so it must not draw.
#define SW_TRY(checker, ...) (checker).Try(#__VA_ARGS__, [&] { return __VA_ARGS__; })

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_CALL_CHECKER_H_
