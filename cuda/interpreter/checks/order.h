// Which accesses happen before which, as barriers, fences and atomic operations make them.
//
// Each block has a clock that ticks whenever threads synchronize. The usual cases then need only a
// comparison: an access is before a thread's present if it is that thread's own, or its block's
// from before the last barrier, or its warp's from before the last warp barrier. None of that
// depends on the schedule. All other synchronization passes vector clocks.

#ifndef STRIDEWISE_CUDA_INTERPRETER_CHECKS_ORDER_H_
#define STRIDEWISE_CUDA_INTERPRETER_CHECKS_ORDER_H_

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "stridewise/cuda/interpreter/checks/knowledge.h"
#include "stridewise/cuda/interpreter/machine/program.h"
#include "stridewise/cuda/interpreter/machine/row.h"

namespace stridewise::cuda::interpreter {

class Family;

// One access, or 0 for none. From the lowest bit: a Spread, the thread, the site, the time, and one
// more than the block's number, which is its index or else its place in its family.
using Stamp = uint64_t;

// For a write: how far apart the threads are that wrote this same value in no order.
enum class Spread : uint8_t { kNone, kWarp, kBlock, kGrid };

// The widths of a stamp's fields, which suit the launch.
struct StampFormat {
  static constexpr int kThreadShift = 2;
  static constexpr int kSiteShift = 12;
  static constexpr Stamp kSpreadBits = 3;
  static constexpr Stamp kLaneBits = 31 << kThreadShift;
  static constexpr Stamp kWarpBits = kLaneBits << 5;

  // Throws a Finding if no room is left for the time.
  StampFormat(uint64_t blocks, size_t sites);

  static int ThreadOf(Stamp stamp) { return static_cast<int>(stamp >> kThreadShift) & 1023; }
  uint32_t SiteOf(Stamp stamp) const {
    return (stamp & ((Stamp{1} << time_shift) - 1)) >> kSiteShift;
  }
  uint64_t TimeOf(Stamp stamp) const { return (stamp & ~block_bits) >> time_shift; }
  uint64_t BlockOf(Stamp stamp) const { return (stamp >> block_shift) - 1; }

  // The bits in which the threads of two stamps differ. The larger, the farther apart they are.
  Stamp Apart(Stamp a, Stamp b) const { return (a ^ b) & (block_bits | kWarpBits | kLaneBits); }
  Spread SpreadOf(Stamp a, Stamp b) const;

  int time_shift;
  int block_shift;
  Stamp block_bits;
};

// What was released at each address that has been written strongly after a fence.
using Releases = std::unordered_map<uint64_t, Knowledge>;

struct GridReleases {
  Releases fenced;
  Releases reads;  // See Order::PassOnReads.
};

// The order as one block sees it.
class Order {
 public:
  // The comparisons that need no vector clock, for the lanes of one warp.
  struct Present {
    Stamp OfLane(int lane) const {
      return stamp + (static_cast<Stamp>(lane) << StampFormat::kThreadShift);
    }

    bool FollowsByBarrier(Stamp earlier) const { return earlier - block_start < barrier_age; }

    // `now` is OfLane. It is also true of no access.
    bool Follows(Stamp earlier, Stamp now) const {
      const Stamp apart = (earlier ^ now) & thread_bits;
      const Stamp age = earlier - block_start;
      return (earlier == 0) | (age < barrier_age) | (apart == 0) |
             ((apart <= StampFormat::kLaneBits) & (age < warp_barrier_age));
    }

    Stamp stamp;  // That of lane 0.
    Stamp thread_bits;
    Stamp block_start;
    Stamp barrier_age;
    Stamp warp_barrier_age;
  };

  // `family` may be null.
  Order(const StampFormat& format, int threads, GridReleases& of_grid, const Family* family);

  // Of all the accesses of the grid that starts at this block of a family.
  static Knowledge WholeGrid(uint64_t first_block) { return {GridParty(first_block), 1}; }

  void Start(uint64_t index);

  const StampFormat& format() const { return format_; }

  Present PresentOf(int warp, uint32_t site) const {
    const Stamp in_warp = Stamp{site} << StampFormat::kSiteShift | static_cast<Stamp>(warp * kLanes)
                                                                       << StampFormat::kThreadShift;
    return {block_start_ | time_ << format_.time_shift | in_warp, format_.Apart(0, ~Stamp{0}),
            block_start_, barrier_time_ << format_.time_shift,
            warp_barrier_times_[warp] << format_.time_shift};
  }

  // Whether a vector clock puts `earlier` before the thread's present.
  bool Knows(int thread, Stamp earlier) const {
    return !threads_.empty() && LookUp(thread, earlier);
  }
  bool has_vector_clocks() const { return !threads_.empty(); }

  void BlockBarrier();
  // `whole` says that `lanes` are all that have not ended.
  void WarpBarrier(int warp, Mask lanes, bool whole);

  // A shuffle or a vote orders none of the lanes' own accesses, but passes on what any has
  // acquired: one lane reads a flag, and tells the others.
  void Tell(int warp, Mask lanes) {
    if (has_vector_clocks()) ShareKnown(warp, lanes);
  }
  // A barrier for some of the warps: each gives what it knows, and those that wait take all of it.
  Knowledge Give(int warp);
  void Take(int warp, const Knowledge& knowledge);

  // All that is before the thread's present.
  Knowledge PastOf(int thread);
  // What its threads have learnt from others.
  Knowledge KnownToAny() const;

  void Fence(int thread, bool block_scope);
  // Whether a strong write of this thread would pass anything on.
  bool HasFenced(int thread) const {
    return !threads_.empty() &&
           !(common_.fenced_for_block.empty() && threads_[thread].fenced_for_block.empty());
  }

  // The two halves of a strong access. A read needs no fence after it: programs leave that one out,
  // NVIDIA's samples among them, and count on the branch that depends on the value.
  void Release(int thread, uint64_t address, bool block_scope);
  void Acquire(int thread, uint64_t address, bool block_scope);

  // A read has its value by the next barrier, so it needs no fence: a block that has seen a strong
  // store from after that barrier may overwrite what was read. CUB selects in place in this way.
  // It passes from block to block, as shuffles carry it between their threads.
  void PassOnReads(uint64_t address);
  bool HasEnded(Stamp read) const {
    return format_.TimeOf(read) < ended_reads_.TimeOf(format_.BlockOf(read));
  }

 private:
  struct Clocks {
    void Add(const Clocks& other);

    Knowledge known;
    // As of the last fence: what a strong write passes on to the block, and to the grid.
    Knowledge fenced_for_block;
    Knowledge fenced_for_grid;
  };

  uint64_t Tick();
  void ShareKnown(int warp, Mask lanes);
  bool LookUp(int thread, Stamp earlier) const;
  Clocks& ClocksOf(int thread);

  // A party is a thread, a warp, a whole block or a whole grid.
  static uint64_t ThreadParty(uint64_t block, int thread) { return block << 11 | thread; }
  static uint64_t WarpParty(uint64_t block, int warp) { return block << 11 | 1024 | warp; }
  static uint64_t BlockParty(uint64_t block) { return block << 11 | 2047; }
  static uint64_t GridParty(uint64_t first_block) { return first_block << 11 | 2046; }

  const StampFormat format_;
  const int thread_count_;
  GridReleases& of_grid_;  // Used only in the block's turn.
  const Family* const family_;
  const uint64_t first_block_;  // The number of its grid's.

  uint64_t block_ = 0;
  Stamp block_start_ = 0;
  uint64_t time_ = 0;
  uint64_t barrier_time_ = 0;
  std::array<uint64_t, 32> warp_barrier_times_ = {};

  std::vector<Clocks> threads_;  // Empty until one is needed.
  Clocks common_;                // What the last barrier gave to every thread.
  Releases of_block_;
  Knowledge ended_reads_;  // Of other blocks, by their index.
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_CHECKS_ORDER_H_
