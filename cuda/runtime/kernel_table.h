// Which kernels CUDA has, and how each is launched.

#ifndef STRIDEWISE_CUDA_RUNTIME_KERNEL_TABLE_H_
#define STRIDEWISE_CUDA_RUNTIME_KERNEL_TABLE_H_

#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "stridewise/core/kernel/kernel.h"
#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {

class KernelTable {
 public:
  using AnyFunction = Function<int>;

  // `launch` serves the kernel that takes `Args`. `Functions` is a struct of nothing but Function.
  template <typename Args, typename Functions>
  void Add(const Functions& functions,
           absl::Status (*launch)(const LauncherOf<Functions>&, const Args&)) {
    entries_.push_back(
        [=](const LauncherBase& launcher, const KernelCall& call) -> std::optional<absl::Status> {
          const Args* args = call.As<Args>();
          if (args == nullptr) return std::nullopt;
          return launch({launcher, functions}, *args);
        });
    const auto all =
        std::bit_cast<std::array<AnyFunction, sizeof(Functions) / sizeof(AnyFunction)>>(functions);
    functions_.insert(functions_.end(), all.begin(), all.end());
  }

  absl::Status Launch(const LauncherBase& launcher, const KernelCall& call) const {
    for (const Entry& entry : entries_) {
      if (std::optional<absl::Status> status = entry(launcher, call)) return *std::move(status);
    }
    return call.Lacking("CUDA");
  }

  // The one function that no kernel of the library launches, but the queue does.
  const Function<StoreParams>& store() const { return store_; }
  void set_store(const Function<StoreParams>& store) { store_ = store; }

  // Every __global__ function, some more than once.
  const std::vector<AnyFunction>& functions() const { return functions_; }

 private:
  // Gives nothing for a call of another kernel.
  using Entry = std::function<std::optional<absl::Status>(const LauncherBase&, const KernelCall&)>;

  std::vector<Entry> entries_;
  std::vector<AnyFunction> functions_;
  Function<StoreParams> store_;
};

// The table of nvcc's build. It is defined apart from CUDA's runtime, so that a test can stand in.
KernelTable GpuKernels();

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_KERNEL_TABLE_H_
