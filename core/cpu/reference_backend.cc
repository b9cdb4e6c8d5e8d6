#include "stridewise/core/cpu/reference_backend.h"

#include <memory>

namespace stridewise {
namespace {

class Reference final : public Backend {
 public:
  absl::Status Run(const KernelCall& call, ThreadPool& /*pool*/) const override {
    return call.RunReference();
  }
};

}  // namespace

std::shared_ptr<const Backend> ReferenceBackend() { return std::make_shared<Reference>(); }

}  // namespace stridewise
