#include "stridewise/core/cpu/cpu_backend.h"

#include <memory>

namespace stridewise {
namespace {

class Cpu final : public Backend {
 public:
  explicit Cpu(CpuTuning tuning) : tuning_(tuning) {}

  absl::Status Run(const KernelCall& call, ThreadPool& pool) const override {
    return call.RunVector(tuning_, pool);
  }

 private:
  const CpuTuning tuning_;
};

}  // namespace

std::shared_ptr<const Backend> CpuBackend(CpuTuning tuning) {
  return std::make_shared<Cpu>(tuning);
}

}  // namespace stridewise
