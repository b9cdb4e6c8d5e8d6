// A grid that calls CUDA's device runtime, and all the grids that descend from it.
//
// A child runs once its parent's threads have ended, which CUDA allows. But a GPU may start it at
// any time after its launch, so the race check treats a family as one large grid: the histories of
// pages last from one member to the next, blocks are numbered throughout, and each member starts
// with a vector clock of only what CUDA orders before it.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_FAMILY_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_FAMILY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/cuda/interpreter/checks/knowledge.h"
#include "stridewise/cuda/interpreter/checks/order.h"
#include "stridewise/cuda/interpreter/device_call.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/machine/arena.h"

namespace stridewise::cuda::interpreter {

// Whoever has one holds the heap's mutex.
class Family {
 public:
  // What is needed to read the stamps of a grid that has started.
  struct Member {
    const Kernel* kernel;
    Dim3 grid;
    Dim3 block;
    uint64_t first_block;
    StampFormat format;
    std::optional<Event> launch;  // Nothing if the host launched it.
  };

  // Until all have ended, or one has a finding.
  Outcome Run(const Kernel& kernel, const Launch& launch);

  // For the running grid.

  const Member& current() const { return members_.back(); }
  const Member& MemberOf(uint64_t block) const;
  const Knowledge& inherited() const { return inherited_; }
  uint64_t run() const { return run_; }
  Arena& arena() { return arena_; }
  GridReleases& releases() { return releases_; }

  // `past` is what the launching thread knows. See DeviceCall::Enqueue.
  size_t Enqueue(DeviceTask task, Knowledge past, Event launch);
  // What a block knew at its end, which whatever follows the grid knows too.
  void Learn(const Knowledge& knowledge) { parents_.back().done.Add(knowledge); }

 private:
  struct Task : DeviceTask {
    Knowledge known;  // What comes before it; and once it has ended, all of it too.
    std::optional<Event> launched;
  };

  // A grid whose descendants have not all ended.
  struct Parent {
    bool alone;  // Every other grid of the family is before it, or after it and its descendants.
    Knowledge done;
    std::vector<Task> tasks = {};
    std::vector<Task> tails = {};
    size_t started_tasks = 0;
    size_t started_tails = 0;
  };

  void RunGrid(const Task& task, bool alone);
  void Step();

  Outcome outcome_;
  std::vector<Parent> parents_;  // The eldest first.
  Knowledge inherited_;

  // These start afresh with each grid that is alone.
  uint64_t run_ = 0;
  uint64_t blocks_ = 0;
  uint64_t most_blocks_ = 0;
  std::vector<Member> members_;
  Arena arena_;
  GridReleases releases_;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_FAMILY_H_
