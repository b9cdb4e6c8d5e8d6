#include "stridewise/cuda/interpreter/checks/order.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/interpreter/machine/family.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {

StampFormat::StampFormat(uint64_t blocks, size_t sites)
    : time_shift(kSiteShift + static_cast<int>(std::bit_width(sites))),
      block_shift(64 - static_cast<int>(std::bit_width(blocks))),
      block_bits(~Stamp{0} << block_shift) {
  if (block_shift <= time_shift) {
    throw Finding{Check::kUnsupported,
                  ptx::Text("a grid of ", blocks, " blocks is too large to check")};
  }
}

Spread StampFormat::SpreadOf(Stamp a, Stamp b) const {
  const Stamp apart = Apart(a, b);
  if ((apart & block_bits) != 0) return Spread::kGrid;
  return apart > kLaneBits ? Spread::kBlock : apart != 0 ? Spread::kWarp : Spread::kNone;
}

void Order::Clocks::Add(const Clocks& other) {
  known.Add(other.known);
  fenced_for_block.Add(other.fenced_for_block);
  fenced_for_grid.Add(other.fenced_for_grid);
}

Order::Order(const StampFormat& format, int threads, GridReleases& of_grid, const Family* family)
    : format_(format),
      thread_count_(threads),
      of_grid_(of_grid),
      family_(family),
      first_block_(family == nullptr ? 0 : family->current().first_block) {}

void Order::Start(uint64_t index) {
  block_ = first_block_ + index;
  block_start_ = (block_ + 1) << format_.block_shift;
  time_ = barrier_time_ = 0;
  warp_barrier_times_ = {};
  threads_.clear();
  common_ = {};
  ended_reads_ = {};
  if (!of_block_.empty()) of_block_.clear();
  if (first_block_ == 0) return;
  common_.known = family_->inherited();
  ClocksOf(0);  // So that it is consulted.
}

uint64_t Order::Tick() {
  if (++time_ >> (format_.block_shift - format_.time_shift) != 0) {
    throw Finding{Check::kUnsupported,
                  ptx::Text("a block of so large a grid can be checked through only ", time_ - 1,
                            " barriers and fences")};
  }
  return time_;
}

Order::Clocks& Order::ClocksOf(int thread) {
  if (threads_.empty()) threads_.resize((thread_count_ + kLanes - 1) / kLanes * kLanes);
  return threads_[thread];
}

bool Order::LookUp(int thread, Stamp earlier) const {
  const uint64_t block = format_.BlockOf(earlier);
  const int other = StampFormat::ThreadOf(earlier);
  const Family::Member* const member = block < first_block_ ? &family_->MemberOf(block) : nullptr;
  const uint64_t time = (member == nullptr ? format_ : member->format).TimeOf(earlier);
  for (const Knowledge* known : {&common_.known, &threads_[thread].known}) {
    if (member != nullptr && known->TimeOf(GridParty(member->first_block)) != 0) return true;
    for (const uint64_t party :
         {BlockParty(block), WarpParty(block, other / kLanes), ThreadParty(block, other)}) {
      if (time < known->TimeOf(party)) return true;
    }
  }
  return false;
}

// Fences pass through barriers too: in a common idiom every thread fences, the block meets, and one
// thread raises the flag.
void Order::BlockBarrier() {
  barrier_time_ = Tick();
  for (Clocks& clocks : threads_) {
    common_.Add(clocks);
    clocks = {};
  }
}

void Order::WarpBarrier(int warp, Mask lanes, bool whole) {
  const uint64_t time = Tick();
  if (whole) warp_barrier_times_[warp] = time;
  if (whole && threads_.empty()) return;
  Clocks all;
  for (const int lane : Each(lanes)) all.Add(ClocksOf(warp * kLanes + lane));
  for (const int lane : Each(whole ? 0 : lanes)) {
    all.known.Add(Knowledge(ThreadParty(block_, warp * kLanes + lane), time));
  }
  for (const int lane : Each(lanes)) threads_[warp * kLanes + lane] = all;
}

void Order::ShareKnown(int warp, Mask lanes) {
  Knowledge all;
  for (const int lane : Each(lanes)) all.Add(threads_[warp * kLanes + lane].known);
  for (const int lane : Each(lanes)) threads_[warp * kLanes + lane].known = all;
}

Knowledge Order::Give(int warp) {
  WarpBarrier(warp, kAllLanes, /*whole=*/true);
  Knowledge knowledge(WarpParty(block_, warp), time_);
  knowledge.Add(ClocksOf(warp * kLanes).known);
  return knowledge;
}

void Order::Take(int warp, const Knowledge& knowledge) {
  // It has given, so its lanes agree and `knowledge` holds all that they know.
  for (const int lane : Each(kAllLanes)) ClocksOf(warp * kLanes + lane).known = knowledge;
}

Knowledge Order::PastOf(int thread) {
  const int warp = thread / kLanes;
  Knowledge past(ThreadParty(block_, thread), Tick());
  if (warp_barrier_times_[warp] > barrier_time_) {
    past.Add(Knowledge(WarpParty(block_, warp), warp_barrier_times_[warp]));
  }
  if (barrier_time_ > 0) past.Add(Knowledge(BlockParty(block_), barrier_time_));
  if (has_vector_clocks()) past.Add(threads_[thread].known);
  past.Add(common_.known);
  return past;
}

Knowledge Order::KnownToAny() const {
  Knowledge all = common_.known;
  for (const Clocks& clocks : threads_) all.Add(clocks.known);
  return all;
}

void Order::Fence(int thread, bool block_scope) {
  const Knowledge past = PastOf(thread);
  Clocks& clocks = ClocksOf(thread);
  clocks.fenced_for_block = past;
  if (!block_scope) clocks.fenced_for_grid = past;
}

void Order::Release(int thread, uint64_t address, bool block_scope) {
  if (threads_.empty()) return;
  for (const Clocks* clocks : {&common_, &threads_[thread]}) {
    if (!clocks->fenced_for_block.empty()) of_block_[address].Add(clocks->fenced_for_block);
    if (!clocks->fenced_for_grid.empty() && !block_scope)
      of_grid_.fenced[address].Add(clocks->fenced_for_grid);
  }
}

void Order::Acquire(int thread, uint64_t address, bool block_scope) {
  const auto acquire = [&](const Releases& releases) {
    const auto found = releases.find(address);
    if (found != releases.end()) ClocksOf(thread).known.Add(found->second);
  };
  acquire(of_block_);
  if (block_scope) return;
  acquire(of_grid_.fenced);
  const auto reads = of_grid_.reads.find(address);
  if (reads != of_grid_.reads.end()) ended_reads_.Add(reads->second);
}

void Order::PassOnReads(uint64_t address) {
  if (barrier_time_ == 0 && ended_reads_.empty()) return;
  Knowledge& reads = of_grid_.reads[address];
  reads.Add(ended_reads_);
  reads.Add(Knowledge(block_, barrier_time_));
}

}  // namespace stridewise::cuda::interpreter
