#include "stridewise/cuda/runtime/queue.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"

namespace stridewise::cuda {
namespace {

absl::Status CannotWait() {
  return FailedPrecondition("the host cannot wait for a stream that is being captured");
}

}  // namespace

// Storages own this, and the queue owns pins on storages, so the way back is weak.
class Queue::Memory final : public Allocator {
 public:
  explicit Memory(const std::shared_ptr<Queue>& queue) : runtime_(queue->runtime_), queue_(queue) {}

  Device device() const override { return runtime_->device(); }

  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    const std::shared_ptr<Queue> queue = queue_.lock();
    Capture capture = Capture::kNone;
    if (queue != nullptr) {
      SW_ASSIGN_OR_RETURN(capture, queue->Collect(), "allocate");
    }
    absl::StatusOr<std::byte*> memory = runtime_->Allocate(nbytes);
    if (absl::IsResourceExhausted(memory.status()) && queue != nullptr &&
        capture == Capture::kNone) {
      // Some memory may be held by nothing but the pins of unfinished work.
      SW_RETURN_IF_ERROR(queue->Wait(), "allocate");
      memory = runtime_->Allocate(nbytes);
    }
    SW_RETURN_IF_ERROR(memory.status(), absl::StrCat("allocate: ", nbytes, " bytes on ", device()));
    const absl::Span<std::byte> bytes(*memory, nbytes);
    return Buffer(bytes, Access::kReadWrite, [runtime = runtime_, weak = queue_, bytes, capture] {
      Buffer freed(bytes, Access::kReadWrite,
                   [=] { runtime->Free(bytes.data(), std::ssize(bytes)); });
      if (const auto owner = weak.lock())
        owner->Free(std::move(freed), capture == Capture::kOwners);
    });
  }

  absl::Status Initialize(absl::Span<std::byte> fresh, absl::Span<const std::byte> kept) override {
    if (!kept.empty())
      SW_RETURN_IF_ERROR(runtime_->Copy(fresh.data(), kept.data(), std::ssize(kept)));
    fresh.remove_prefix(kept.size());
    return fresh.empty() ? absl::OkStatus() : runtime_->Zero(fresh.data(), std::ssize(fresh));
  }

 private:
  const std::shared_ptr<Runtime> runtime_;
  const std::weak_ptr<Queue> queue_;
};

Queue::Queue(std::shared_ptr<Runtime> runtime, QueueOptions options)
    : runtime_(std::move(runtime)), options_(options), device_(runtime_->device()) {}

std::shared_ptr<Queue> Queue::Make(std::shared_ptr<Runtime> runtime, QueueOptions options) {
  std::shared_ptr<Queue> queue(new Queue(std::move(runtime), options));
  queue->allocator_ = std::make_shared<Memory>(queue);
  return queue;
}

Queue::~Queue() {
  // Nobody is left to tell.
  if (!open_.empty() || !closed_.empty() || report_ != nullptr) Wait().IgnoreError();
  for (const Staging& staging : idle_staging_) runtime_->FreeStaging(staging.bytes);
  if (report_ != nullptr) runtime_->FreeMapped(reinterpret_cast<std::byte*>(report_));
}

Queue::Capture Queue::LookForCapture() {
  if (capture_ == Capture::kOurs) return Capture::kOurs;
  return capture_ = runtime_->Capturing() ? Capture::kOwners : Capture::kNone;
}

void Queue::Keep(ReadPin pin) {
  // Keeping a pin is never wrong outside a capture, so a stale kNone saves a call for each pin.
  const Capture capture = capture_ == Capture::kNone ? Capture::kNone : LookForCapture();
  if (capture == Capture::kOwners || (capture == Capture::kNone && !options_.keeps_operands))
    return;
  const std::lock_guard lock(mutex_);
  (capture == Capture::kOurs ? captured_pins_ : open_.pins).push_back(std::move(pin));
}

void Queue::Free(Buffer memory, bool owners_graph_made_it) {
  if (owners_graph_made_it || LookForCapture() == Capture::kNone) return;
  const std::lock_guard lock(mutex_);
  dropped_in_capture_.push_back(std::move(memory));
}

void Queue::KeepStaging(Staging staging) {
  const std::lock_guard lock(mutex_);
  open_.staging.push_back(staging);
}

absl::StatusOr<Queue::Capture> Queue::Collect() {
  const Capture capture = LookForCapture();
  if (capture != Capture::kNone) return capture;
  std::vector<Buffer> dropped;  // Outlives the lock.
  std::unique_lock lock(mutex_);
  dropped.swap(dropped_in_capture_);
  if (!open_.empty()) {
    SW_ASSIGN_OR_RETURN(open_.mark, runtime_->Mark());
    closed_.push_back(std::exchange(open_, {}));
  }
  if (closed_.empty()) return capture;
  SW_ASSIGN_OR_RETURN(const int64_t passed, runtime_->MarksPassed());
  const auto running = std::ranges::upper_bound(closed_, passed, {}, &Batch::mark);
  if (running == closed_.begin()) return capture;
  std::vector<Batch> ended(std::move_iterator(closed_.begin()), std::move_iterator(running));
  closed_.erase(closed_.begin(), running);
  const int64_t ticket = TakeTicket();
  lock.unlock();
  Retire(ticket, std::move(ended));
  return capture;
}

absl::Status Queue::Wait() {
  if (LookForCapture() != Capture::kNone) return CannotWait();
  std::vector<Buffer> dropped;
  std::unique_lock lock(mutex_);
  dropped.swap(dropped_in_capture_);
  std::vector<Batch> all = std::exchange(closed_, {});
  all.push_back(std::exchange(open_, {}));
  const int64_t ticket = TakeTicket();
  lock.unlock();
  // After a failure nothing runs any more, so the pins go either way.
  const absl::Status status = runtime_->Synchronize();
  Retire(ticket, std::move(all));
  return status;
}

int64_t Queue::TakeTicket() {
  retiring_.emplace(next_ticket_, std::this_thread::get_id());
  return next_ticket_++;
}

void Queue::Retire(int64_t ticket, std::vector<Batch> ended) {
  for (Batch& batch : ended) batch.pins.clear();
  const std::lock_guard lock(mutex_);
  for (const Batch& batch : ended) {
    idle_staging_.insert(idle_staging_.end(), batch.staging.begin(), batch.staging.end());
  }
  retiring_.erase(ticket);
  retired_.notify_all();
}

absl::Status Queue::Synchronize() {
  absl::Status status = Wait();
  if (capture_ != Capture::kNone) return status;
  std::unique_lock lock(mutex_);
  // Other threads may have taken batches of earlier work, and not yet dropped their pins. A deleter
  // that calls this from inside Retire would wait for itself.
  const auto ours = [](const auto& entry) { return entry.second == std::this_thread::get_id(); };
  if (std::ranges::none_of(retiring_, ours)) {
    const int64_t later = next_ticket_;
    retired_.wait(lock, [&] { return retiring_.empty() || retiring_.begin()->first >= later; });
  }
  lock.unlock();
  status.Update(TakeReport());
  TrimStaging();
  // The pins may have held the last references to tensors, which were thus freed after the wait.
  status.Update(runtime_->Trim());
  return status;
}

std::optional<Queue::Staging> Queue::TakeIdleStaging(int size_class) {
  const std::lock_guard lock(mutex_);
  const auto idle = std::ranges::find(idle_staging_, size_class, &Staging::size_class);
  if (idle == idle_staging_.end()) return std::nullopt;
  std::swap(*idle, idle_staging_.back());
  const Staging staging = idle_staging_.back();
  idle_staging_.pop_back();
  return staging;
}

absl::StatusOr<Queue::Staging> Queue::TakeStaging(int64_t nbytes) {
  const int size_class = std::max<int>(12, std::bit_width(static_cast<uint64_t>(nbytes - 1)));
  if (std::optional<Staging> idle = TakeIdleStaging(size_class)) return *idle;
  Staging fresh{nullptr, size_class};
  std::unique_lock lock(mutex_);
  const bool full = staging_bytes_ + fresh.size() > kStagingLimit;
  lock.unlock();
  if (full) {
    SW_RETURN_IF_ERROR(Wait());
    if (std::optional<Staging> idle = TakeIdleStaging(size_class)) return *idle;
    TrimStaging();
  }
  SW_ASSIGN_OR_RETURN(fresh.bytes, runtime_->AllocateStaging(fresh.size()));
  lock.lock();
  staging_bytes_ += fresh.size();
  return fresh;
}

void Queue::TrimStaging() {
  std::unique_lock lock(mutex_);
  if (staging_bytes_ <= kIdleStagingLimit) return;
  // The largest go first, which takes the fewest calls.
  std::ranges::sort(idle_staging_, {}, &Staging::size_class);
  std::vector<std::byte*> surplus;
  for (; staging_bytes_ > kIdleStagingLimit && !idle_staging_.empty(); idle_staging_.pop_back()) {
    staging_bytes_ -= idle_staging_.back().size();
    surplus.push_back(idle_staging_.back().bytes);
  }
  lock.unlock();
  for (std::byte* bytes : surplus) runtime_->FreeStaging(bytes);
}

absl::Status Queue::Upload(std::byte* dst, absl::Span<const std::byte> src) {
  if (src.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Capture capture, Collect());
  if (capture != Capture::kNone) return UploadByKernels(dst, src);
  if (std::ssize(src) > kMaxStagedBytes) {
    SW_RETURN_IF_ERROR(runtime_->Copy(dst, src.data(), std::ssize(src)));
    return Wait();
  }
  SW_ASSIGN_OR_RETURN(const Staging staging, TakeStaging(std::ssize(src)));
  std::memcpy(staging.bytes, src.data(), src.size());
  const absl::Status status = runtime_->Copy(dst, staging.bytes, std::ssize(src));
  KeepStaging(staging);
  return status;
}

absl::Status Queue::UploadByKernels(std::byte* dst, absl::Span<const std::byte> src) {
  if (std::ssize(src) > kMaxCapturedBytes) {
    return FailedPrecondition("a capture cannot upload ", src.size(), " bytes, but at most ",
                              kMaxCapturedBytes, "; upload them before it");
  }
  StoreParams piece{};
  for (size_t done = 0; done < src.size(); done += sizeof(piece.bytes)) {
    const absl::Span<const std::byte> bytes = src.subspan(done, sizeof(piece.bytes));
    piece.dst = dst + done;
    piece.nbytes = std::ssize(bytes);
    std::ranges::copy(bytes, piece.bytes);
    const auto launch = [this](const internal::LaunchCall& call) { return Launch(call); };
    SW_RETURN_IF_ERROR(internal::WithCall(launch, options_.store.name, {.block = {kThreads}},
                                          options_.store.address, piece));
  }
  return absl::OkStatus();
}

absl::Status Queue::Download(absl::Span<std::byte> dst, const std::byte* src) {
  if (LookForCapture() != Capture::kNone) return CannotWait();
  if (!dst.empty()) SW_RETURN_IF_ERROR(runtime_->Copy(dst.data(), src, std::ssize(dst)));
  return Wait();
}

absl::StatusOr<Buffer> Queue::UploadTable(absl::Span<const std::byte> bytes) {
  SW_ASSIGN_OR_RETURN(Buffer table, allocator_->Allocate(std::ssize(bytes)));
  SW_RETURN_IF_ERROR(Upload(table.data(), bytes));
  return table;
}

absl::StatusOr<BadEnd*> Queue::ReportOfEnds() {
  const std::lock_guard lock(mutex_);
  if (report_ == nullptr) {
    SW_ASSIGN_OR_RETURN(std::byte* const memory, runtime_->AllocateMapped(sizeof(BadEnd)));
    report_ = new (memory) BadEnd{};
  }
  return report_;
}

absl::Status Queue::TakeReport() {
  const std::lock_guard lock(mutex_);
  if (report_ == nullptr) return absl::OkStatus();
  const std::atomic_ref operation(report_->operation);
  if (operation.load() == nullptr) return absl::OkStatus();
  const BadEnd bad = *report_;
  operation.store(nullptr);
  return InvalidArgument(
      bad.operation, ": member ", bad.member, " ends at ", bad.end,
      ", but ends must not decrease, and must lie in [0, ", bad.size, "]",
      bad.unit == 1 ? "" : absl::StrCat(" at multiples of ", bad.unit, ", so as to cut no block"));
}

absl::Status Queue::BeginCapture() {
  SW_ASSIGN_OR_RETURN(const Capture capture, Collect());
  if (capture != Capture::kNone) return FailedPrecondition("the stream is being captured already");
  SW_RETURN_IF_ERROR(runtime_->BeginCapture());
  capture_ = Capture::kOurs;
  return absl::OkStatus();
}

absl::StatusOr<Queue::Captured> Queue::EndCapture() {
  absl::StatusOr<std::unique_ptr<Recording>> recording = runtime_->EndCapture();
  Captured captured;
  {
    const std::lock_guard lock(mutex_);
    capture_ = Capture::kNone;
    captured.pins.swap(captured_pins_);
    captured.memory.swap(dropped_in_capture_);
  }
  SW_ASSIGN_OR_RETURN(captured.recording, std::move(recording));
  return captured;
}

absl::Status Queue::Replay(const Captured& captured) {
  SW_ASSIGN_OR_RETURN(const Capture capture, Collect());
  if (capture != Capture::kNone) return FailedPrecondition("the stream is being captured");
  return captured.recording->Launch();
}

absl::Status Queue::Launch(const internal::LaunchCall& call) {
  if (const auto limit = call.shape.BrokenLimit()) {
    return InvalidArgument("kernel ", call.name, ": ", *limit);
  }
  SW_RETURN_IF_ERROR(Collect().status());
  SW_RETURN_IF_ERROR(runtime_->Launch(call), absl::StrCat("kernel ", call.name));
  return absl::OkStatus();
}

}  // namespace stridewise::cuda
