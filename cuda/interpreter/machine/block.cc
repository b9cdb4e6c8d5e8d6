#include "stridewise/cuda/interpreter/machine/block.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "stridewise/cuda/interpreter/machine/family.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Text;

}  // namespace

Block::Block(Grid& grid)
    : grid_(grid),
      order_(grid.stamp_format(), grid.threads_per_block(), grid.releases(), grid.family()),
      global_arena_(grid.family() == nullptr ? own_arena_ : grid.family()->arena()) {
  for (int i = 0; i * kLanes < grid.threads_per_block(); ++i)
    warps_.push_back(std::make_unique<Warp>(*this, i));
  for (const SharedVariable& variable : grid.program().shared) {
    const auto slot = static_cast<uint32_t>(shared_.size());
    shared_.push_back(
        Buffer::Make(Join(kSharedWindow, SharedAddressOf(slot)),
                     slot == kDynamicSlot ? grid.launch().shared_bytes : variable.nbytes));
    if (shared_.back() == nullptr) throw std::bad_alloc();
    shared_.back()->what = variable.name;
  }
}

void Block::Start(uint64_t position) {
  position_ = position;
  index_ = grid_.BlockAt(position);
  coordinates_ = Unflatten(index_, grid_.launch().grid);
  has_turn_ = false;
  clock_ = idle_rounds_ = 0;
  draws_ = Scramble(grid_.launch().schedule) + (index_ << 32);
  ++shared_run_;
  shared_arena_.Clear();
  deferred_reads_.Clear();
  for (const auto& buffer : shared_) buffer->MarkUnwritten();
  // Cooperative groups keep barriers there, and count on their starting at zero.
  if (const Buffer& reserved = *shared_[kReservedSlot]; reserved.nbytes() > 0) {
    const PageView view = reserved.PageAt(reserved.address());
    std::memset(view.bytes, 0, reserved.nbytes());
    view.SetStates(0, reserved.nbytes(), kWritten);
  }
  order_.Start(index_);
  for (Barrier& barrier : barriers_) {
    if (barrier.arrived != 0) barrier = {};
  }
  live_ = runnable_ = kAllLanes >> (32 - warps_.size());
  for (const auto& warp : warps_) warp->Start();
}

bool Block::Run() {
  while (live_ != 0) {
    if (runnable_ == 0) ReportStuck();
    grid_.StopIfCancelled();
    bool waits_for_grid = false;
    for (const int index : Schedule(grid_.launch().schedule, Draw(), runnable_)) {
      Warp& warp = *warps_[index];
      switch (RunWarp(warp)) {
        case Warp::Status::kEnded:
          live_ &= ~Only(index);
          runnable_ &= ~Only(index);
          for (Barrier& barrier : barriers_) {
            if (barrier.arrived != 0) ReleaseIfComplete(barrier);
          }
          break;
        case Warp::Status::kRunnable:
          break;
        case Warp::Status::kPolling:
          waits_for_grid |= std::exchange(warp.polling().global, false);
          break;
        case Warp::Status::kAtBarrier:
          Arrive(warp);
          break;
        case Warp::Status::kStuck:
          warp.ReportStuck();
      }
    }
    if (waits_for_grid && live_ != 0) return false;
    if (idle_rounds_ > kMaxIdleRounds) ReportDeadlock();
  }
  return true;
}

// A value may be unwritten only because its read has won a race, and then the race is the fault. So
// the other warps go on to their next barrier, in case one of them makes the write.
Warp::Status Block::RunWarp(Warp& warp) try { return warp.Run(); } catch (const Finding& first) {
  if (first.check != Check::kUndefinedValue) throw;
  for (const int index : Each(runnable_ & ~Only(warp.index()))) {
    try {
      warps_[index]->Run();
    } catch (const Finding& second) {
      if (second.check == Check::kRace) throw;
    }
  }
  throw;
}

void Block::Arrive(Warp& warp) {
  const BarrierArrival arrival = warp.arrival();
  Barrier& barrier = barriers_[arrival.id];
  if (barrier.arrived == 0) {
    barrier.first = arrival;
    barrier.first_warp = warp.index();
  }
  // __syncthreads is barrier 0, and CUDA wants every thread at the same one. The compiler may have
  // made two instructions of it.
  const auto same_lines = [&](const Instruction& a, const Instruction& b) {
    const std::vector<SourceLine> lines = warp.program().LinesOf(a);
    return !lines.empty() && lines == warp.program().LinesOf(b);
  };
  const BarrierArrival& first = barrier.first;
  const bool syncthreads =
      arrival.id == 0 && arrival.threads == 0 && arrival.aligned && first.aligned;
  if (arrival.threads != first.threads ||
      (syncthreads && arrival.instruction != first.instruction &&
       !same_lines(*arrival.instruction, *first.instruction))) {
    throw Finding{
        .check = Check::kDivergentBarrier,
        .message = arrival.threads != first.threads
                       ? "divergent barrier: two warps disagree on how many threads it is for"
                       : "divergent barrier: threads of one block wait at two barriers",
        .events = {warp.EventOf(FirstLane(arrival.lanes), *arrival.instruction, "waits"),
                   grid_.EventOf(index_, barrier.first_warp * kLanes + FirstLane(first.lanes),
                                 *first.instruction, "waits")}};
  }
  barrier.arrived |= Only(warp.index());
  barrier.votes += std::popcount(arrival.votes);
  barrier.voters += std::popcount(arrival.lanes);
  if (arrival.threads != 0) barrier.given.Add(order_.Give(warp.index()));
  if (arrival.waits) {
    barrier.waiting |= Only(warp.index());
    runnable_ &= ~Only(warp.index());
  } else {
    warp.LeaveBarrier(0, 0);
  }
  ReleaseIfComplete(barrier);
}

void Block::ReleaseIfComplete(Barrier& barrier) {
  const uint32_t threads = barrier.first.threads;
  if (threads == 0 ? barrier.arrived != live_
                   : std::popcount(barrier.arrived) * uint32_t{kLanes} < threads)
    return;
  if (threads == 0 && static_cast<int>(barrier.voters) != grid_.threads_per_block())
    CheckEarlyExits(barrier);
  if (barrier.waiting == live_) {
    order_.BlockBarrier();
    deferred_reads_.Clear();
  } else {
    for (const int index : Each(barrier.waiting)) order_.Take(index, barrier.given);
  }
  for (const int index : Each(barrier.waiting))
    warps_[index]->LeaveBarrier(barrier.votes, barrier.voters);
  runnable_ |= barrier.waiting;
  barrier = {};
}

// Whether a thread that has ended, with `store` as its last, went round the barrier.
bool Block::Skipped(const Instruction& barrier, const Site& store) {
  const Program& program = grid_.program();
  const uint32_t at = program.IndexOf(barrier);
  const auto [known, fresh] = skipped_.try_emplace({at, store.instruction});
  if (fresh)
    known->second =
        program.Reaches(at, store.instruction) && !program.Reaches(store.instruction, at);
  return known->second;
}

void Block::CheckEarlyExits(const Barrier& barrier) {
  const Instruction& instruction = *barrier.first.instruction;
  const auto report = [&](std::string message) {
    return Finding{.check = Check::kDivergentBarrier,
                   .message = "divergent barrier: " + std::move(message),
                   .events = {warps_[barrier.first_warp]->EventOf(FirstLane(barrier.first.lanes),
                                                                  instruction, "waits")}};
  };
  switch (grid_.launch().early_exit) {
    case EarlyExit::kAllowed:
      return;
    case EarlyExit::kForbidden:
      throw report(Text("it waits for its block, but ", grid_.threads_per_block() - barrier.voters,
                        " threads have exited"));
    case EarlyExit::kByReturn:
      break;
  }
  for (const auto& warp : warps_) {
    for (Mask ended = warp->launched() & ~warp->live() & ~Equal(warp->last_stores(), 0);
         ended != 0;) {
      const uint32_t store = warp->last_stores()[FirstLane(ended)];
      const Site& site = grid_.program().sites[store - 1];
      if (Skipped(instruction, site)) {
        Finding finding = report("another thread of the block has gone round it");
        finding.events.push_back(grid_.EventOf(index_, warp->ThreadOf(FirstLane(ended)),
                                               grid_.program().code[site.instruction],
                                               "has stored"));
        throw finding;
      }
      ended &= ~Equal(warp->last_stores(), store);
    }
  }
}

void Block::ReportStuck() const {
  Finding finding{.check = Check::kDeadlock,
                  .message = "deadlock: every thread waits at a barrier that lacks some"};
  for (const Barrier& barrier : barriers_) {
    if (barrier.waiting == 0) continue;
    finding.events.push_back(warps_[FirstLane(barrier.waiting)]->Whereabouts(
        Text("waits at barrier ", barrier.first.id)));
  }
  throw finding;
}

void Block::ReportDeadlock() const {
  throw Finding{.check = Check::kDeadlock,
                .message = "deadlock: a loop waits for something that no running thread will do",
                .events = {warps_[FirstLane(runnable_)]->Whereabouts("spins")}};
}

Buffer* Block::FindShared(uint32_t address) const {
  const uint32_t slot = address >> kSharedSlotShift;
  if (slot >= shared_.size()) return nullptr;
  return shared_[slot]->Holds(Join(kSharedWindow, address), 1) ? shared_[slot].get() : nullptr;
}

std::string Block::Describe(uint64_t address) const {
  const Buffer* buffer = address >> 32 == kSharedWindow ? FindShared(static_cast<uint32_t>(address))
                                                        : grid_.Find(address);
  return buffer == nullptr ? "a buffer that has been freed" : buffer->Describe(address);
}

Finding Block::Explain(uint64_t address, std::string_view access) const {
  if (address >> 32 != kSharedWindow) return grid_.Explain(address, access);
  const uint32_t slot = static_cast<uint32_t>(address) >> kSharedSlotShift;
  return {Check::kOutOfBounds, Text("out-of-bounds ", access, " at ",
                                    slot < shared_.size() && slot != kReservedSlot
                                        ? shared_[slot]->Describe(address)
                                        : "an address far from any shared variable")};
}

}  // namespace stridewise::cuda::interpreter
