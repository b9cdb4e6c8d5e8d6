#include "stridewise/core/kernel/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace stridewise {
namespace {

// Threads started during its life never get the signals that are sent to the whole process, so the
// program's handlers run on threads of its own.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (int own :
         {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// The tasks of one ParallelFor. Each thread starts on a range of its own, so that neighbouring
// tasks share a core's caches and pages, and then helps with the ranges of the others.
class Job {
 public:
  Job(int64_t count, int threads, absl::FunctionRef<void(int64_t)> task)
      : threads_(threads), task_(task) {
    int64_t first = 0;
    for (int i = 0; i < threads; ++i) {
      const int64_t end = first + count / threads + (i < count % threads ? 1 : 0);
      ranges_[i].next = std::exchange(first, end);
      ranges_[i].end = end;
    }
  }

  // Returns when every task has been taken, or one has thrown.
  void Work(int thread) noexcept {
    try {
      for (int i = 0; i < threads_; ++i) {
        Range& range = ranges_[(thread + i) % threads_];
        while (!failed_.load(std::memory_order_relaxed)) {
          const int64_t index = std::atomic_ref(range.next).fetch_add(1, std::memory_order_relaxed);
          if (index >= range.end) break;
          task_(index);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) exception_ = std::current_exception();
    }
  }

  // Once no thread is in Work.
  void Rethrow() const {
    if (exception_ != nullptr) std::rethrow_exception(exception_);
  }

 private:
  struct alignas(64) Range {
    int64_t next;
    int64_t end;
  };

  std::array<Range, ThreadPool::kMaxThreads> ranges_;
  const int threads_;
  const absl::FunctionRef<void(int64_t)> task_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr exception_;
};

}  // namespace

// Idle workers sleep. A job is open to them only until the caller runs out of tasks, so the caller
// never waits for one that is slow to wake.
struct ThreadPool::Workers {
 public:
  ~Workers() {
    stopping_ = true;
    Wake();
    for (int i = 0; i < started_; ++i) pthread_join(workers_[i].thread, nullptr);
  }

  // A forked child inherits the pool's memory and none of its threads.
  bool alive() const { return getpid() == process_; }

  // Starts workers until there are `count`, or the system refuses one.
  void Grow(int count) {
    if (started_ == count) return;
    const BlockedSignals blocked;
    for (; started_ < count; ++started_) {
      // Not std::thread, which allocates, and reports a refusal by throwing.
      Worker& worker = workers_[started_] = {.workers = this, .index = started_ + 1};
      if (pthread_create(&worker.thread, nullptr, &Serve, &worker) != 0) return;
    }
  }

  void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) {
    Job job(count, started_ + 1, task);
    job_ = &job;
    gate_ = kOpen;
    Wake();
    job.Work(0);
    gate_ -= kOpen;
    // The last tasks usually end sooner than a sleeping thread would wake.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    for (int inside = gate_; inside != 0; inside = gate_) {
      if (std::chrono::steady_clock::now() > deadline) gate_.wait(inside);
    }
    job.Rethrow();
  }

 private:
  struct Worker {
    Workers* workers = nullptr;
    int index = 0;  // The caller's is 0.
    pthread_t thread = {};
  };

  static constexpr int kOpen = kMaxThreads;

  static void* Serve(void* argument) {
    const Worker& worker = *static_cast<const Worker*>(argument);
    Workers& all = *worker.workers;
    while (true) {
      const uint32_t wakings = all.wakings_;
      if (all.stopping_) return nullptr;
      all.Help(worker.index);
      all.wakings_.wait(wakings);
    }
  }

  void Wake() {
    ++wakings_;
    wakings_.notify_all();
  }

  // With the job that is open, if one is.
  void Help(int index) {
    int gate = gate_;
    do {
      if (gate < kOpen) return;
    } while (!gate_.compare_exchange_weak(gate, gate + 1));
    job_->Work(index);
    if (--gate_ == 0) gate_.notify_one();
  }

  const pid_t process_ = getpid();
  std::array<Worker, kMaxThreads - 1> workers_;
  int started_ = 0;
  Job* job_ = nullptr;
  std::atomic<int> gate_ = 0;  // The workers inside the job, plus kOpen while more may enter.
  std::atomic<uint32_t> wakings_ = 0;
  std::atomic<bool> stopping_ = false;
};

int ThreadPool::AvailableThreads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::thread::hardware_concurrency());  // More than a cpu_set_t holds.
}

ThreadPool::ThreadPool(int threads) : threads_(std::clamp(threads, 1, kMaxThreads)) {}

ThreadPool::~ThreadPool() {
  // Joining threads that do not exist would wait for ever.
  if (workers_ != nullptr && !workers_->alive()) std::ignore = workers_.release();
}

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (threads_ > 1 && count > 1 && !busy_.exchange(true, std::memory_order_acquire)) {
    const absl::Cleanup leave = [this] { busy_.store(false, std::memory_order_release); };
    if (workers_ == nullptr) workers_ = std::make_unique<Workers>();
    if (workers_->alive()) {
      workers_->Grow(threads_ - 1);
      workers_->Run(count, task);
      return;
    }
  }
  for (int64_t index = 0; index < count; ++index) task(index);
}

}  // namespace stridewise
