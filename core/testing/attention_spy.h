// A backend for tests: it runs another one's kernels, after looking at what attention is given.

#ifndef STRIDEWISE_CORE_TESTING_ATTENTION_SPY_H_
#define STRIDEWISE_CORE_TESTING_ATTENTION_SPY_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "stridewise/core/attention/kernels/args.h"
#include "stridewise/core/kernel/backend.h"

namespace stridewise::testing {

class AttentionSpy final : public Backend {
 public:
  // The inputs of one call of a kernel, in the order of AttentionRole.
  using Launch = std::vector<AttentionInput>;

  explicit AttentionSpy(const Backend& inner) : inner_(inner) {}

  const std::vector<Launch>& launches() const { return launches_; }

  // Fails if an input of attention breaks the promise of attention/kernels/args.h.
  absl::Status Run(const KernelCall& call, ThreadPool& pool) const override {
    if (const auto* args = call.As<AttentionArgs>()) {
      const AttentionProblem& p = args->problem;
      if (!Inspect({p.query, p.key, p.value, p.mask})) return Broken();
    }
    if (const auto* args = call.As<AttentionBackwardArgs>()) {
      const AttentionProblem& p = args->problem;
      if (!Inspect({p.query, p.key, p.value, p.mask, args->output, args->output_gradient}))
        return Broken();
    }
    return inner_.Run(call, pool);
  }

 private:
  static absl::Status Broken() { return absl::InternalError("the kernel got an unaligned row"); }

  bool Inspect(const Launch& inputs) const {
    launches_.push_back(inputs);
    for (const AttentionInput& input : inputs) {
      const uintptr_t bits = reinterpret_cast<uintptr_t>(input.data) | input.batch_stride |
                             input.head_stride | input.row_stride;
      const bool contiguous = input.col_stride == 0 || input.col_stride == ElementSize(input.dtype);
      if (bits % kAttentionAlignment != 0 || !contiguous) return false;
    }
    return true;
  }

  const Backend& inner_;
  mutable std::vector<Launch> launches_;
};

}  // namespace stridewise::testing

#endif  // STRIDEWISE_CORE_TESTING_ATTENTION_SPY_H_
