// One run of a kernel: hands its blocks to the host's threads.
//
// The outcome is always that of running the blocks one at a time, in the schedule's order. Blocks
// without atomic operations cannot tell the difference unless they race. A block with any runs
// beside others only up to its first, where it waits for its turn: until each block before it has
// ended, or is itself waiting for memory to change.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_GRID_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_GRID_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stridewise/cuda/interpreter/checks/order.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/machine/buffer.h"
#include "stridewise/cuda/interpreter/machine/heap.h"
#include "stridewise/cuda/interpreter/machine/program.h"
#include "stridewise/cuda/interpreter/machine/schedule.h"

namespace stridewise::cuda::interpreter {

class Block;
class Family;

inline Dim3 Unflatten(uint64_t index, const Dim3& sizes) {
  if (index < sizes[0]) return {static_cast<uint32_t>(index), 0, 0};
  const uint64_t rest = index / sizes[0];
  return {static_cast<uint32_t>(index % sizes[0]), static_cast<uint32_t>(rest % sizes[1]),
          static_cast<uint32_t>(rest / sizes[1])};
}

inline uint64_t Product(const Dim3& sizes) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

// Whoever has one holds the heap's mutex.
class Grid {
 public:
  // Thrown by Run when the grid writes a page of which it has kept no reads.
  struct NotReadOnly {
    const Buffer* buffer;
  };

  // The launch is within a GPU's limits. `threads` is the most that it may use of the host's. Most
  // buffers are only read or only written, so it keeps the reads of none but those in `rewritten`.
  Grid(const Kernel& kernel, const Launch& launch, int threads, bool careful,
       std::span<const Buffer* const> rewritten, Family* family = nullptr);
  ~Grid();

  // A number that no run has had.
  static uint64_t NextRun();

  Outcome Run();
  bool ran_in_parallel() const { return parallel_; }

  // Puts global memory back as it was. A grid that cannot do so assumes nothing, and runs in order.
  void Undo();
  bool can_undo() const { return can_undo_; }
  // Only a careful run excuses any conflict of two accesses; see races.h. Its blocks run in order,
  // since the outcome of such a conflict would depend on timing.
  bool careful() const { return careful_; }

  // Whether its finding is the use of unwritten global memory. That may be only because the read
  // has won a race, so a careful run goes on with the other blocks, in case one makes the write.
  bool used_unwritten() const { return used_unwritten_; }
  void NoteUseOfUnwritten() { used_unwritten_ = true; }

  // For blocks.

  const Kernel& kernel() const { return kernel_; }
  const Program& program() const { return *kernel_.program; }
  const Launch& launch() const { return launch_; }
  int threads_per_block() const { return threads_per_block_; }
  const StampFormat& stamp_format() const { return stamp_format_; }
  GridReleases& releases() { return releases_; }
  Family* family() const { return family_; }  // Null if no grid of its family calls the runtime.
  DeviceRuntime* device_runtime();            // Null if the launch has none.
  uint64_t id() const { return id_; }
  uint64_t run() const { return run_; }                  // A family's grids share one.
  uint64_t first_block() const { return first_block_; }  // Its number in the family.
  bool AssumesReadOnly(const Buffer& buffer) const {
    return can_undo_ && std::ranges::find(rewritten_, &buffer) == rewritten_.end();
  }
  // Where cooperative groups keep the grid's barrier, or 0 if the launch is not cooperative.
  uint64_t workspace() const { return workspace_; }

  uint64_t BlockAt(uint64_t position) const {
    return ScheduledBlock(launch_.schedule, position, block_count_);
  }

  Buffer* Find(uint64_t address) const;
  Finding Explain(uint64_t address, std::string_view access) const;
  Event EventOf(uint64_t block, int thread, const Instruction& instruction,
                std::string action) const;
  // These two take an access of this grid, or of an earlier one of its family. The second adds it
  // to a finding, and the launch of such an earlier grid.
  const Site& SiteOf(Stamp stamp) const;
  void AddEvents(Stamp stamp, std::string action, Finding& finding) const;

  // These two throw once another block has had a finding.
  void WaitForTurn(uint64_t position) const;
  void StopIfCancelled() const;

  // For a kernel that frees memory.
  void ForgetBuffers();

 private:
  struct Cancelled {};

  Block* NewBlock();
  Block* Work(Block* block, uint64_t end) noexcept;
  Block* RunBlock(Block* block, uint64_t position);
  bool Advance(Block& block);
  void ResumeWaiting(bool last);

  const Kernel& kernel_;
  const Launch& launch_;
  Family* const family_;
  const uint64_t first_block_;
  const uint64_t block_count_;
  const int threads_per_block_;
  const bool can_undo_;
  const bool careful_;
  const int threads_;
  const std::span<const Buffer* const> rewritten_;
  const uint64_t id_;
  const uint64_t run_;
  const StampFormat stamp_format_;
  std::unique_ptr<Buffer> parameters_;
  uint64_t workspace_ = 0;
  bool parallel_ = false;
  std::atomic<bool> used_unwritten_ = false;

  std::atomic<uint64_t> next_position_ = 0;
  std::atomic<uint64_t> turn_ = 0;  // The position whose turn it is, or kCancelled.

  // Whoever has the turn may use these.
  GridReleases own_releases_;
  GridReleases& releases_;
  std::unique_ptr<DeviceRuntime> device_runtime_;
  std::optional<Finding> first_unwritten_;
  std::list<Block*> waiting_;
  std::vector<Block*> spare_;

  std::mutex mutex_;  // Guards all below.
  std::vector<std::unique_ptr<Block>> blocks_;
  std::exception_ptr error_;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_GRID_H_
