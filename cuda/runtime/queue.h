// The Stream of a Runtime: it keeps pins and staging memory until the work that uses them has
// ended.
//
// What is handed over joins an open batch. The next call that adds work closes that batch with one
// mark, and drops the batches whose marks the device has passed. So 10,000 pins cost one event, and
// nothing waits.
//
// Captured work runs at no known time, so it has no marks. Its pins go to the Captured that ends
// the capture. If the stream's owner is capturing, they are dropped at once, so that temporaries
// are freed inside the graph.

#ifndef STRIDEWISE_CUDA_RUNTIME_QUEUE_H_
#define STRIDEWISE_CUDA_RUNTIME_QUEUE_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/memory/stream.h"
#include "stridewise/cuda/kernels/ends.h"
#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/launch.h"
#include "stridewise/cuda/runtime/runtime.h"

namespace stridewise::cuda {

struct QueueOptions {
  // The kernel through which a capture uploads.
  Function<StoreParams> store = {};
  // If false, a pin ends when its work is queued. See GpuOptions.
  bool keeps_operands = true;
};

class Queue final : public Stream {
 public:
  // Larger uploads go straight from the caller's memory, and wait.
  static constexpr int64_t kMaxStagedBytes = 16 << 20;
  // With this much page-locked memory, a call that needs more waits for the stream and reuses some.
  static constexpr int64_t kStagingLimit = 256 << 20;
  // A capture stores an upload in the graph, as the parameters of kernels.
  static constexpr int64_t kMaxCapturedBytes = 1 << 20;
  // How much page-locked memory Synchronize keeps for reuse.
  static constexpr int64_t kIdleStagingLimit = 32 << 20;

  static std::shared_ptr<Queue> Make(std::shared_ptr<Runtime> runtime, QueueOptions options);

  // Waits, if it still keeps something.
  ~Queue() override;

  Device device() const override { return device_; }
  std::shared_ptr<Allocator> allocator() const override { return allocator_; }
  absl::Status Upload(std::byte* dst, absl::Span<const std::byte> src) override;
  absl::Status Download(absl::Span<std::byte> dst, const std::byte* src) override;
  absl::Status Synchronize() override;
  void Keep(ReadPin pin) override;

  absl::Status Launch(const internal::LaunchCall& call);

  // Device memory with a copy of `bytes`. It may be dropped as soon as its users are launched.
  absl::StatusOr<Buffer> UploadTable(absl::Span<const std::byte> bytes);

  // Where a kernel reports a bad end. The next Synchronize returns that, and so does TakeReport,
  // without waiting, if the kernel has run.
  absl::StatusOr<BadEnd*> ReportOfEnds();
  absl::Status TakeReport();

  // A recording, with the memory that its work uses.
  struct Captured {
    std::unique_ptr<Recording> recording;
    std::vector<ReadPin> pins;
    std::vector<Buffer> memory;
  };
  absl::Status BeginCapture();
  absl::StatusOr<Captured> EndCapture();
  absl::Status Replay(const Captured& captured);

  Runtime& runtime() const { return *runtime_; }

 private:
  class Memory;

  struct Staging {
    int64_t size() const { return int64_t{1} << size_class; }

    std::byte* bytes;
    int size_class;
  };

  struct Batch {
    bool empty() const { return pins.empty() && staging.empty(); }

    int64_t mark = 0;  // It has ended once this many are passed.
    std::vector<ReadPin> pins;
    std::vector<Staging> staging;
  };

  enum class Capture : uint8_t { kNone, kOurs, kOwners };

  Queue(std::shared_ptr<Runtime> runtime, QueueOptions options);

  // Asks the runtime, and remembers the answer.
  Capture LookForCapture();
  // Frees `memory`, unless a capture forbids that for now.
  void Free(Buffer memory, bool owners_graph_made_it);
  absl::Status UploadByKernels(std::byte* dst, absl::Span<const std::byte> src);
  absl::StatusOr<Capture> Collect();
  absl::Status Wait();
  // Whoever takes batches out takes a ticket under the same lock, and hands both to Retire.
  int64_t TakeTicket();
  void Retire(int64_t ticket, std::vector<Batch> ended);
  std::optional<Staging> TakeIdleStaging(int size_class);
  absl::StatusOr<Staging> TakeStaging(int64_t nbytes);
  void KeepStaging(Staging staging);
  void TrimStaging();

  const std::shared_ptr<Runtime> runtime_;
  const QueueOptions options_;
  const Device device_;
  std::shared_ptr<Allocator> allocator_;
  std::atomic<Capture> capture_ = Capture::kNone;  // As last seen.

  std::mutex mutex_;  // Guards all below. No pin is dropped under it.
  Batch open_;
  std::vector<Batch> closed_;
  std::vector<Staging> idle_staging_;  // Page-locking is slow, and may wait for the device.
  int64_t staging_bytes_ = 0;          // Idle or not.
  int64_t next_ticket_ = 0;
  std::map<int64_t, std::thread::id> retiring_;  // The tickets that are out.
  std::condition_variable retired_;
  std::vector<ReadPin> captured_pins_;
  std::vector<Buffer> dropped_in_capture_;
  BadEnd* report_ = nullptr;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_QUEUE_H_
