#include "stridewise/python/bindings/runtime/devices.h"

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/interop/pytorch.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/errors.h"
#include "stridewise/python/bindings/runtime/gpu_calls.h"

namespace stridewise::python {
namespace {

constexpr int kNoGpu = -1;
constexpr uintptr_t kDefaultStream = 1;  // cudaStreamLegacy.

[[gnu::tls_model("initial-exec")]] thread_local int gpu_of_call = kNoGpu;
std::atomic<int64_t> foreign_imports = 0;

// By GPU, stream and whether it keeps operands. Never destroyed: CUDA may shut down first.
using Contexts = std::map<std::tuple<int, uintptr_t, bool>, std::shared_ptr<const Context>>;

Contexts& AllContexts() {
  static absl::NoDestructor<Contexts> contexts;
  return *contexts;
}

}  // namespace

CallScope::CallScope() noexcept : outer_gpu_(std::exchange(gpu_of_call, kNoGpu)) {}

CallScope::~CallScope() { gpu_of_call = outer_gpu_; }

void NoteOperand(Device device) {
  if (!device.is_host() && gpu_of_call == kNoGpu) gpu_of_call = device.index;
}

std::shared_ptr<const Context> GpuContextOfCall() {
  if (gpu_of_call == kNoGpu) return nullptr;
  for (const auto& [key, context] : AllContexts()) {
    OrRaise(Annotate(gpu::TakeReport(*context), "an earlier call on the GPU"));
  }
  return GpuContext(gpu_of_call);
}

std::shared_ptr<const Context> GpuContext(int gpu) {
  const uintptr_t stream = CurrentStream(gpu);
  const bool keeps = foreign_imports > 0;
  const auto known = AllContexts().find({gpu, stream, keeps});
  if (known != AllContexts().end()) return known->second;
  auto context = std::make_shared<const Context>(OrRaise(gpu::Open(gpu, stream, keeps)));
  return AllContexts()[{gpu, stream, keeps}] = std::move(context);
}

uintptr_t CurrentStream(int gpu) {
  const PyTorch* torch = PyTorch::Loaded();
  if (torch == nullptr ||
      !CallMethod(GetAttribute(torch->module, "cuda"), "is_initialized").is(Py_True)) {
    return kDefaultStream;
  }
  const uintptr_t stream =
      ToAddress(CallMethod(torch->extension, "_cuda_getCurrentRawStream", nb::int_(gpu)));
  return stream == 0 ? kDefaultStream : stream;
}

void NoteForeignImport() { ++foreign_imports; }

void NoteForeignReturn() { --foreign_imports; }

}  // namespace stridewise::python
