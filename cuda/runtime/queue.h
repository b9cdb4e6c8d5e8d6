// The Stream of a Runtime: it keeps pins and staging memory until the work that uses them has
// ended.
//
// What is handed over joins an open batch. The next call that adds work closes that batch with one
// mark, and drops the batches whose marks the device has passed. So 10,000 pins cost one event, and
// nothing waits.

#ifndef STRIDEWISE_CUDA_RUNTIME_QUEUE_H_
#define STRIDEWISE_CUDA_RUNTIME_QUEUE_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/memory/stream.h"
#include "stridewise/cuda/launch.h"
#include "stridewise/cuda/runtime/runtime.h"

namespace stridewise::cuda {

class Queue final : public Stream {
 public:
  // Larger uploads go straight from the caller's memory, and wait.
  static constexpr int64_t kMaxStagedBytes = 16 << 20;
  // With this much page-locked memory, a call that needs more waits for the stream and reuses some.
  static constexpr int64_t kStagingLimit = 256 << 20;
  // How much of it Synchronize keeps for reuse.
  static constexpr int64_t kIdleStagingLimit = 32 << 20;

  static std::shared_ptr<Queue> Make(std::shared_ptr<Runtime> runtime);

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

  // Shows `check` what the work so far leaves at `src`, without waiting. The next Synchronize
  // returns its error.
  using Check = absl::AnyInvocable<absl::Status(const std::byte*)>;
  absl::Status CheckLater(const std::byte* src, int64_t nbytes, Check check);

  Runtime& runtime() const { return *runtime_; }

 private:
  class Memory;

  struct Staging {
    int64_t size() const { return int64_t{1} << size_class; }

    std::byte* bytes;
    int size_class;
    Check check = nullptr;
  };

  struct Batch {
    bool empty() const { return pins.empty() && staging.empty(); }

    int64_t mark = 0;  // It has ended once this many are passed.
    std::vector<ReadPin> pins;
    std::vector<Staging> staging;
  };

  explicit Queue(std::shared_ptr<Runtime> runtime);

  absl::Status Collect();
  absl::Status Wait();
  // Whoever takes batches out takes a ticket under the same lock, and hands both to Retire.
  int64_t TakeTicket();
  void Retire(int64_t ticket, std::deque<Batch> ended, bool succeeded);
  std::optional<Staging> TakeIdleStaging(int size_class);
  absl::StatusOr<Staging> TakeStaging(int64_t nbytes);
  void KeepStaging(Staging staging);
  void TrimStaging();

  const std::shared_ptr<Runtime> runtime_;
  const Device device_;
  std::shared_ptr<Allocator> allocator_;

  std::mutex mutex_;  // Guards all below. No pin is dropped under it.
  Batch open_;
  std::deque<Batch> closed_;
  std::vector<Staging> idle_staging_;  // Page-locking is slow, and may wait for the device.
  int64_t staging_bytes_ = 0;          // Idle or not.
  int64_t next_ticket_ = 0;
  std::map<int64_t, std::thread::id> retiring_;  // The tickets that are out.
  std::condition_variable retired_;
  absl::Status late_error_;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_QUEUE_H_
