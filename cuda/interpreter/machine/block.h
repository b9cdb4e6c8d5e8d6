// A block of threads: its warps, its shared memory and its barriers. One object runs many blocks of
// a grid, one after another.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_BLOCK_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_BLOCK_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/checks/history.h"
#include "stridewise/cuda/interpreter/checks/order.h"
#include "stridewise/cuda/interpreter/machine/arena.h"
#include "stridewise/cuda/interpreter/machine/buffer.h"
#include "stridewise/cuda/interpreter/machine/grid.h"
#include "stridewise/cuda/interpreter/machine/undo.h"
#include "stridewise/cuda/interpreter/machine/warp.h"

namespace stridewise::cuda::interpreter {

class Block {
 public:
  // So many rounds of loops that wait, with no store and no thread ending, are a deadlock.
  static constexpr uint64_t kMaxIdleRounds = 1 << 18;

  explicit Block(Grid& grid);

  // `position` is the block's place in the schedule.
  void Start(uint64_t position);

  // Runs until it ends, and says whether it has. If not, it waits for another block.
  bool Run();

  // How long it has waited since it last did anything else.
  uint64_t idle_rounds() const { return idle_rounds_; }
  [[noreturn]] void ReportDeadlock() const;

  // For warps and handlers.

  Grid& grid() const { return grid_; }
  uint64_t index() const { return index_; }
  uint64_t position() const { return position_; }
  const Dim3& coordinates() const { return coordinates_; }
  Order& order() { return order_; }

  // Comes before anything whose result may depend on other blocks.
  void TakeTurn() {
    if (!std::exchange(has_turn_, true)) grid_.WaitForTurn(position_);
  }

  // The buffer that holds a generic address, if this block may use it.
  Buffer* Find(uint64_t address) {
    if (address >> 32 == kSharedWindow) return FindShared(static_cast<uint32_t>(address));
    Buffer*& recent = recent_[address >> Heap::kSlotShift & (recent_.size() - 1)];
    return recent != nullptr && recent->Holds(address, 1) ? recent : recent = grid_.Find(address);
  }
  void ForgetBuffers() { recent_ = {}; }
  // "offset 4 of a buffer of 8 bytes", for an address that was in one.
  std::string Describe(uint64_t address) const;
  // Why Find gave nothing, or a buffer that is too short.
  Finding Explain(uint64_t address, std::string_view access) const;

  // The history of shared memory lasts for a block, and that of global memory for a family.
  Arena& ArenaFor(bool shared) { return shared ? shared_arena_ : global_arena_; }
  uint64_t RunFor(bool shared) const { return shared ? shared_run_ : grid_.run(); }
  DeferredReads& deferred_reads() { return deferred_reads_; }
  UndoLog& undo_log() { return undo_log_; }

  void Count(uint64_t statements, int lanes) {
    clock_ += statements;
    counts_.warp_instructions += statements;
    counts_.thread_instructions += statements * lanes;
  }
  Counts& counts() { return counts_; }
  // A count of the block's instructions, which leaps at each reading so that delays end soon.
  uint64_t ReadClock() { return clock_ += 256; }

  void NoteProgress() { idle_rounds_ = 0; }
  void CountIdle(uint64_t rounds) { idle_rounds_ += rounds; }

  // A number from the schedule's seed.
  uint64_t Draw() { return Scramble(++draws_); }

  void Print(std::string_view text) { printed_[position_] += text; }
  const std::map<uint64_t, std::string>& printed() const { return printed_; }

 private:
  struct Barrier {
    Mask arrived = 0;  // One bit for each warp.
    Mask waiting = 0;
    BarrierArrival first;
    int first_warp = 0;
    uint32_t votes = 0;
    uint32_t voters = 0;
    Knowledge given;
  };

  Buffer* FindShared(uint32_t address) const;
  Warp::Status RunWarp(Warp& warp);
  void Arrive(Warp& warp);
  void ReleaseIfComplete(Barrier& barrier);
  void CheckEarlyExits(const Barrier& barrier);
  bool Skipped(const Instruction& barrier, const Site& store);
  [[noreturn]] void ReportStuck() const;

  Grid& grid_;
  Order order_;
  std::vector<std::unique_ptr<Warp>> warps_;
  std::vector<std::unique_ptr<Buffer>> shared_;  // By slot.
  std::array<Buffer*, 16> recent_ = {};
  Arena shared_arena_;
  Arena own_arena_;
  Arena& global_arena_;
  DeferredReads deferred_reads_;
  UndoLog undo_log_;
  uint64_t shared_run_ = 0;
  Counts counts_;
  std::map<uint64_t, std::string> printed_;  // By position.
  std::map<std::pair<uint32_t, uint32_t>, bool> skipped_;

  uint64_t position_ = 0;
  uint64_t index_ = 0;
  Dim3 coordinates_ = {};
  bool has_turn_ = false;
  uint64_t clock_ = 0;
  uint64_t draws_ = 0;
  uint64_t idle_rounds_ = 0;
  Mask live_ = 0;  // One bit for each warp.
  Mask runnable_ = 0;
  std::array<Barrier, 16> barriers_;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_BLOCK_H_
