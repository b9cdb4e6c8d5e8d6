#include "stridewise/cuda/runtime/backend.h"

#include <memory>
#include <utility>

#include "stridewise/cuda/runtime/launcher.h"
#include "stridewise/cuda/runtime/queue.h"

namespace stridewise::cuda {
namespace {

class Cuda final : public Backend {
 public:
  Cuda(std::shared_ptr<Queue> queue, KernelTable kernels, bool wide_indices)
      : queue_(std::move(queue)), kernels_(std::move(kernels)), wide_indices_(wide_indices) {}

  std::shared_ptr<Stream> stream() const override { return queue_; }

  absl::Status Run(const KernelCall& call, ThreadPool& /*pool*/) const override {
    return kernels_.Launch({queue_.get(), wide_indices_}, call);
  }

  std::shared_ptr<Cuda> WithWideIndices() const {
    return std::make_shared<Cuda>(queue_, kernels_, /*wide_indices=*/true);
  }

 private:
  const std::shared_ptr<Queue> queue_;
  const KernelTable kernels_;
  const bool wide_indices_;
};

}  // namespace

Context MakeContext(std::shared_ptr<Runtime> runtime, KernelTable kernels, bool wide_indices,
                    bool keeps_operands) {
  auto queue = Queue::Make(std::move(runtime), {kernels.store(), keeps_operands});
  return Context(
      {.threads = 1,
       .backend = std::make_shared<Cuda>(std::move(queue), std::move(kernels), wide_indices)});
}

absl::StatusOr<std::shared_ptr<Queue>> QueueOf(const Context& context) {
  if (auto queue = std::dynamic_pointer_cast<Queue>(context.stream())) return queue;
  return InvalidArgument("the context is for ", context.device(),
                         " memory, and not from GpuContext or ExecutorContext");
}

absl::Status internal::Launch(const Context& context, const LaunchCall& call) {
  SW_ASSIGN_OR_RETURN(const auto queue, QueueOf(context), absl::StrCat("kernel ", call.name));
  return queue->Launch(call);
}

Context WithWideIndices(const Context& context) {
  const auto* backend = dynamic_cast<const Cuda*>(&context.backend());
  if (backend == nullptr) return context;
  return Context(
      {.threads = 1, .allocator = context.allocator(), .backend = backend->WithWideIndices()});
}

}  // namespace stridewise::cuda
