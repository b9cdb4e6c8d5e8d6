#include "stridewise/cuda/runtime/queue.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"

namespace stridewise::cuda {

// Storages own this, and the queue owns pins on storages, so the way back is weak.
class Queue::Memory final : public Allocator {
 public:
  explicit Memory(const std::shared_ptr<Queue>& queue) : runtime_(queue->runtime_), queue_(queue) {}

  Device device() const override { return runtime_->device(); }

  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    const std::shared_ptr<Queue> queue = queue_.lock();
    if (queue != nullptr) SW_RETURN_IF_ERROR(queue->Collect(), "allocate");
    absl::StatusOr<std::byte*> memory = runtime_->Allocate(nbytes);
    if (absl::IsResourceExhausted(memory.status()) && queue != nullptr) {
      // Some memory may be held by nothing but the pins of unfinished work.
      SW_RETURN_IF_ERROR(queue->Wait(), "allocate");
      memory = runtime_->Allocate(nbytes);
    }
    SW_RETURN_IF_ERROR(memory.status(), absl::StrCat("allocate: ", nbytes, " bytes on ", device()));
    return Buffer({*memory, static_cast<size_t>(nbytes)}, Access::kReadWrite,
                  [runtime = runtime_, bytes = *memory, nbytes] { runtime->Free(bytes, nbytes); });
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

Queue::Queue(std::shared_ptr<Runtime> runtime)
    : runtime_(std::move(runtime)), device_(runtime_->device()) {}

std::shared_ptr<Queue> Queue::Make(std::shared_ptr<Runtime> runtime) {
  std::shared_ptr<Queue> queue(new Queue(std::move(runtime)));
  queue->allocator_ = std::make_shared<Memory>(queue);
  return queue;
}

Queue::~Queue() {
  if (!open_.empty() || !closed_.empty()) Wait().IgnoreError();  // Nobody is left to tell.
  for (const Staging& staging : idle_staging_) runtime_->FreeStaging(staging.bytes);
}

void Queue::Keep(ReadPin pin) {
  const std::lock_guard lock(mutex_);
  open_.pins.push_back(std::move(pin));
}

void Queue::KeepStaging(Staging staging) {
  const std::lock_guard lock(mutex_);
  open_.staging.push_back(std::move(staging));
}

absl::Status Queue::Collect() {
  std::unique_lock lock(mutex_);
  if (!open_.empty()) {
    SW_ASSIGN_OR_RETURN(open_.mark, runtime_->Mark());
    closed_.push_back(std::exchange(open_, {}));
  }
  if (closed_.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const int64_t passed, runtime_->MarksPassed());
  if (closed_.front().mark > passed) return absl::OkStatus();
  std::deque<Batch> ended;
  for (; !closed_.empty() && closed_.front().mark <= passed; closed_.pop_front()) {
    ended.push_back(std::move(closed_.front()));
  }
  const int64_t ticket = TakeTicket();
  lock.unlock();
  Retire(ticket, std::move(ended), /*succeeded=*/true);
  return absl::OkStatus();
}

absl::Status Queue::Wait() {
  std::unique_lock lock(mutex_);
  std::deque<Batch> all = std::exchange(closed_, {});
  all.push_back(std::exchange(open_, {}));
  const int64_t ticket = TakeTicket();
  lock.unlock();
  // After a failure nothing runs any more, so the pins go either way.
  const absl::Status status = runtime_->Synchronize();
  Retire(ticket, std::move(all), status.ok());
  return status;
}

int64_t Queue::TakeTicket() {
  retiring_.emplace(next_ticket_, std::this_thread::get_id());
  return next_ticket_++;
}

void Queue::Retire(int64_t ticket, std::deque<Batch> ended, bool succeeded) {
  for (Batch& batch : ended) {
    batch.pins.clear();
    for (Staging& staging : batch.staging) {
      const absl::Status status =
          succeeded && staging.check ? staging.check(staging.bytes) : absl::OkStatus();
      const std::lock_guard lock(mutex_);
      late_error_.Update(status);
      idle_staging_.push_back({staging.bytes, staging.size_class});
    }
  }
  const std::lock_guard lock(mutex_);
  retiring_.erase(ticket);
  retired_.notify_all();
}

absl::Status Queue::Synchronize() {
  absl::Status status = Wait();
  std::unique_lock lock(mutex_);
  // Other threads may have taken batches of earlier work, and not yet dropped their pins or run
  // their checks. A deleter that calls this from inside Retire would wait for itself.
  const auto ours = [](const auto& entry) { return entry.second == std::this_thread::get_id(); };
  if (std::ranges::none_of(retiring_, ours)) {
    const int64_t later = next_ticket_;
    retired_.wait(lock, [&] { return retiring_.empty() || retiring_.begin()->first >= later; });
  }
  status.Update(std::exchange(late_error_, absl::OkStatus()));
  lock.unlock();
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
  Staging staging = std::move(idle_staging_.back());
  idle_staging_.pop_back();
  return staging;
}

absl::StatusOr<Queue::Staging> Queue::TakeStaging(int64_t nbytes) {
  const int size_class = std::max<int>(12, std::bit_width(static_cast<uint64_t>(nbytes - 1)));
  if (std::optional<Staging> idle = TakeIdleStaging(size_class)) return *std::move(idle);
  Staging fresh{nullptr, size_class};
  std::unique_lock lock(mutex_);
  const bool full = staging_bytes_ + fresh.size() > kStagingLimit;
  lock.unlock();
  if (full) {
    SW_RETURN_IF_ERROR(Wait());
    if (std::optional<Staging> idle = TakeIdleStaging(size_class)) return *std::move(idle);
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
  if (std::ssize(src) > kMaxStagedBytes) {
    SW_RETURN_IF_ERROR(runtime_->Copy(dst, src.data(), std::ssize(src)));
    return Wait();
  }
  SW_RETURN_IF_ERROR(Collect());
  SW_ASSIGN_OR_RETURN(Staging staging, TakeStaging(std::ssize(src)));
  std::memcpy(staging.bytes, src.data(), src.size());
  const absl::Status status = runtime_->Copy(dst, staging.bytes, std::ssize(src));
  KeepStaging(std::move(staging));
  return status;
}

absl::Status Queue::Download(absl::Span<std::byte> dst, const std::byte* src) {
  if (!dst.empty()) SW_RETURN_IF_ERROR(runtime_->Copy(dst.data(), src, std::ssize(dst)));
  return Wait();
}

absl::StatusOr<Buffer> Queue::UploadTable(absl::Span<const std::byte> bytes) {
  SW_ASSIGN_OR_RETURN(Buffer table, allocator_->Allocate(std::ssize(bytes)));
  SW_RETURN_IF_ERROR(Upload(table.data(), bytes));
  return table;
}

absl::Status Queue::CheckLater(const std::byte* src, int64_t nbytes, Check check) {
  SW_ASSIGN_OR_RETURN(Staging staging, TakeStaging(nbytes));
  const absl::Status status = runtime_->Copy(staging.bytes, src, nbytes);
  if (status.ok()) staging.check = std::move(check);
  KeepStaging(std::move(staging));
  return status;
}

absl::Status Queue::Launch(const internal::LaunchCall& call) {
  if (const auto limit = call.shape.BrokenLimit()) {
    return InvalidArgument("kernel ", call.name, ": ", *limit);
  }
  SW_RETURN_IF_ERROR(Collect());
  SW_RETURN_IF_ERROR(runtime_->Launch(call), absl::StrCat("kernel ", call.name));
  return absl::OkStatus();
}

absl::Status internal::Launch(const Context& context, const LaunchCall& call) {
  if (auto* queue = dynamic_cast<Queue*>(context.stream().get())) return queue->Launch(call);
  return InvalidArgument("kernel ", call.name, ": the context is for ", context.device(),
                         " memory, and not from GpuContext or ExecutorContext");
}

}  // namespace stridewise::cuda
