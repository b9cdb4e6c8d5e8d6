#include "stridewise/proptest/generators/contexts.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "hwy/targets.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/proptest/generators/mirrored_device.h"

namespace stridewise::proptest {
namespace {

constexpr int kThreadCounts[] = {2, 3, 4, 5, 2, 7, 8, 13};

// Fills fresh memory with NaN, as a fuzzer's ASan does. A result that was never written would
// otherwise depend on the cases before it, and its failure would not replay.
class DirtyAllocator final : public Allocator {
 public:
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    constexpr int64_t kMostFilled = 1 << 20;
    absl::StatusOr<Buffer> buffer = HostAllocator()->Allocate(nbytes);
    if (buffer.ok()) std::fill_n(buffer->data(), std::min(nbytes, kMostFilled), std::byte{0xFF});
    return buffer;
  }
};

Context MakeContext(int threads, std::shared_ptr<const Backend> backend) {
  return Context({.threads = threads,
                  .allocator = std::make_shared<DirtyAllocator>(),
                  .backend = std::move(backend)});
}

const Context& Threaded(int threads) {
  static std::map<int, Context> contexts;
  if (!contexts.contains(threads))
    contexts.emplace(threads, MakeContext(threads, CpuBackend({1, 4096})));
  return contexts.at(threads);
}

}  // namespace

const Context& DrawContext(Source& source) {
  static const std::vector<int64_t> targets = CpuTargets();
  static const int64_t supported = hwy::SupportedTargets();
  static const Context plain = MakeContext(1, CpuBackend());
  static const Context streaming = MakeContext(1, CpuBackend({1, 1}));
  // Always one byte, so that a tape means the same on a machine with other targets.
  const int64_t number = source.Int(0, 5);
  const int64_t target = targets[number % targets.size()];
  // A few kernels have targets beyond those, for bfloat16 dot instructions.
  hwy::SetSupportedTargetsForTest(number == 3 ? supported : target);
  // The two slow contexts are rare. The other choices alternate between plain and streaming.
  constexpr int64_t kDevice = 30;
  constexpr int64_t kThreaded = 31;
  const int64_t byte = source.Int(0, 255);
  const int64_t choice = byte % 32;
  const int threads = choice == kThreaded ? kThreadCounts[byte / 32] : 1;
  if (const Context* device = DrawMirroredDevice(source, choice == kDevice)) return *device;
  SW_LOG(source, "context = cpu(target ", number, ", threads ", threads,
         choice % 2 == 1 ? ", streaming" : "", ")  # ",
         number == 3 ? "the best" : hwy::TargetName(target));
  return choice == kThreaded ? Threaded(threads) : choice % 2 == 1 ? streaming : plain;
}

bool RunsCuda(const Context& context) { return IsMirroredDevice(context); }

const Context& ReferenceContext() {
  static const Context context = MakeContext(1, ReferenceBackend());
  return context;
}

}  // namespace stridewise::proptest
