#include "stridewise/cuda/interpreter/checks/races.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "stridewise/cuda/interpreter/checks/history.h"
#include "stridewise/cuda/interpreter/checks/order.h"
#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/warp.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {

namespace {

class Checker {
 public:
  Checker(Warp& warp, const PageAccess& access)
      : warp_(warp),
        access_(access),
        order_(warp.block().order()),
        present_(order_.PresentOf(
            warp.index(), static_cast<uint32_t>(access.site - warp.program().sites.data()))),
        history_(HistoryOfPage()),
        cells_per_lane_(access.site->nbytes >> history_.cell_shift) {}

  void Reads() {
    if (access_.shared && Defer()) return;
    RememberDeferred();
    if (history_.reads.first == nullptr) history_.reads.first = NewCells();
    if (history_.strong_writes.first == nullptr && RunOfReads()) return;
    const bool after_writes = history_.last_write == 0 ||
                              (access_.shared && present_.FollowsByBarrier(history_.last_write));
    for (const int lane : Each(after_writes ? 0 : access_.lanes)) {
      ForCells(lane, [&](uint32_t cell) {
        CheckAgainstWrite(lane, cell);
        CheckAgainst(history_.strong_writes, lane, cell);
      });
    }
    RememberReads(present_, access_.offsets, access_.lanes, access_.site->nbytes,
                  order_.has_vector_clocks());
  }

  Mask OrderedWrites() {
    RememberDeferred();
    history_.last_write = present_.stamp;
    if (history_.writes == nullptr) history_.writes = NewCells();
    if (history_.strong_reads.first != nullptr || history_.strong_writes.first != nullptr ||
        history_.equal_writes.first != nullptr) {
      return access_.lanes;
    }
    if (RunOfWrites()) return 0;
    for (const int lane : Each(access_.lanes)) {
      const Stamp now = present_.OfLane(lane);
      bool ordered = true;
      for (const Stamp* cells : {history_.writes, history_.reads.first, history_.reads.second}) {
        if (cells == nullptr) continue;
        ForCells(lane, [&](uint32_t cell) { ordered &= present_.Follows(cells[cell], now); });
      }
      if (!ordered) return access_.lanes & ~(Only(lane) - 1);
      ForCells(lane, [&](uint32_t cell) { history_.writes[cell] = now; });
    }
    return 0;
  }

  void Write(int lane, const std::byte* value) {
    ForCells(lane, [&](uint32_t cell) {
      const uint32_t offset = cell << history_.cell_shift;
      const uint32_t nbytes = 1U << history_.cell_shift;
      const bool same =
          (access_.view.Written(offset, nbytes) || access_.view.StateAt(offset) == kInFlight) &&
          std::memcmp(access_.view.bytes + offset, value + (offset - access_.offsets[lane]),
                      nbytes) == 0;
      WriteCell(lane, cell, same || IsRepeatedStore(lane, history_.writes[cell]));
    });
  }

  void Restamp(int lane) {
    RememberDeferred();
    history_.last_write = present_.stamp;
    ForCells(lane, [&](uint32_t cell) {
      Stamp& write = history_.writes[cell];
      write = present_.OfLane(lane) | (write & StampFormat::kSpreadBits);
    });
  }

  void Strong(int lane) {
    const bool writes = access_.site->writes();
    RememberDeferred();
    if (writes) history_.last_write = present_.stamp;
    ForCells(lane, [&](uint32_t cell) {
      CheckAgainstWrite(lane, cell);
      CheckScopes(history_.strong_writes, lane, cell);
      if (writes) {
        CheckAgainst(history_.reads, lane, cell);
        CheckScopes(history_.strong_reads, lane, cell);
      }
      // An update follows the strong writes before it, and after a fence a program counts on that:
      // the block that draws the last ticket resets the counter with a plain store.
      if (access_.site->updates && order_.HasFenced(warp_.ThreadOf(lane))) {
        Forget(history_.strong_writes, cell);
      }
      Remember(writes ? history_.strong_writes : history_.strong_reads, present_.OfLane(lane),
               cell);
    });
  }

 private:
  Arena& arena() const { return warp_.block().ArenaFor(access_.shared); }

  size_t CellCount(int shift) const { return ((access_.view.end - 1) >> shift) + 1; }
  Stamp* NewCells() const { return arena().Make<Stamp>(CellCount(history_.cell_shift)); }

  History& HistoryOfPage() const {
    Page& page = *access_.view.page;
    const int shift = std::countr_zero(access_.site->nbytes);
    const uint64_t run = warp_.block().RunFor(access_.shared);
    if (page.run != run) {
      page.history = arena().Make<History>();
      page.history->cell_shift = shift;
      page.run = run;
    }
    if (shift < page.history->cell_shift) [[unlikely]]
      Split(*page.history, shift);
    return *page.history;
  }

  void Split(History& history, int shift) const {
    const auto split = [&](Stamp*& cells) {
      if (cells == nullptr) return;
      auto* const smaller = arena().Make<Stamp>(CellCount(shift));
      for (size_t i = 0; i < CellCount(shift); ++i)
        smaller[i] = cells[i >> (history.cell_shift - shift)];
      cells = smaller;
    };
    split(history.writes);
    for (Witnesses* both :
         {&history.reads, &history.strong_reads, &history.strong_writes, &history.equal_writes}) {
      split(both->first);
      split(both->second);
    }
    history.cell_shift = shift;
  }

  uint32_t FirstCell(int lane) const { return access_.offsets[lane] >> history_.cell_shift; }

  template <typename Visit>
  void ForCells(int lane, Visit visit) const {
    uint32_t cell = FirstCell(lane);
    const uint32_t end = cell + cells_per_lane_;
    do visit(cell);
    while (++cell != end);
  }

  // Most reads of shared memory are of a page that nobody writes between the barriers on either
  // side of them. So they are only listed, and the list is dropped at the next barrier.
  bool Defer() const {
    if (history_.last_write != 0 && !present_.FollowsByBarrier(history_.last_write)) return false;
    return warp_.block().deferred_reads().Add(history_, present_, access_.offsets, access_.lanes,
                                              access_.site->nbytes);
  }

  void RememberDeferred() const {
    if (!access_.shared) return;
    warp_.block().deferred_reads().Take(history_, [&](const DeferredReads::Read& read) {
      if (history_.reads.first == nullptr) history_.reads.first = NewCells();
      // The vector clocks of that time are gone.
      RememberReads(read.present, read.offsets, read.lanes, read.nbytes, /*by_clocks=*/false);
    });
  }

  void RememberReads(const Order::Present present, const Row& offsets, Mask lanes, int nbytes,
                     bool by_clocks) const {
    const int shift = history_.cell_shift;
    Stamp* const first = history_.reads.first;
    for (const int lane : Each(lanes)) {
      const Stamp now = present.OfLane(lane);
      for (uint32_t cell = offsets[lane] >> shift, end = cell + (nbytes >> shift); cell < end;
           ++cell) {
        if (by_clocks) {
          Remember(history_.reads, now, cell);
        } else if (present.Follows(first[cell], now)) {
          first[cell] = now;
        } else {
          if (history_.reads.second == nullptr) history_.reads.second = NewCells();
          Stamp& second = history_.reads.second[cell];
          const bool farther = ((first[cell] ^ now) & present.thread_bits) >
                               ((first[cell] ^ second) & present.thread_bits);
          if (farther || present.Follows(second, now)) second = now;
        }
      }
    }
  }

  // A run of lanes with a cell each is checked by vector code, if all is in order.

  bool RunFollows(const Stamp* cells) const {
    if (cells == nullptr) return true;
    cells += FirstCell(0);
    const Order::Present present = present_;
    Stamp any = 0;
    ForRun([&](int lane) { any |= cells[lane]; });
    if (any == 0) return true;
    Stamp unordered = 0;
    ForRun([&](int lane) { unordered |= !present.Follows(cells[lane], present.OfLane(lane)); });
    return unordered == 0;
  }

  void StampRun(Stamp* cells) const {
    const Order::Present present = present_;
    cells += FirstCell(0);
    ForRun([&](int lane) { cells[lane] = present.OfLane(lane); });
  }

  template <typename Visit>
  void ForRun(Visit visit) const {
    if (access_.run == kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) visit(lane);
    } else {
      for (int lane = 0, end = access_.run; lane < end; ++lane) visit(lane);
    }
  }

  bool RunOfReads() const {
    if (access_.run == 0 || cells_per_lane_ != 1) return false;
    if (!RunFollows(history_.writes) || !RunFollows(history_.reads.first)) return false;
    StampRun(history_.reads.first);
    return true;
  }

  bool RunOfWrites() const {
    if (access_.run == 0 || cells_per_lane_ != 1 || !RunFollows(history_.writes)) return false;
    if (!RunFollows(history_.reads.first) || !RunFollows(history_.reads.second)) return false;
    StampRun(history_.writes);
    return true;
  }

  bool Follows(Stamp earlier, Stamp now) const {
    return present_.Follows(earlier, now) || order_.Knows(StampFormat::ThreadOf(now), earlier);
  }

  // An access that is before this one need not be kept: what races with it races with this.
  void Remember(Witnesses& both, Stamp now, uint32_t cell) const {
    if (both.first == nullptr) both.first = NewCells();
    Stamp& first = both.first[cell];
    if (Follows(first, now)) {
      first = now;
      return;
    }
    if (both.second == nullptr) both.second = NewCells();
    Stamp& second = both.second[cell];
    const StampFormat& format = order_.format();
    if (format.Apart(first, now) > format.Apart(first, second) || Follows(second, now))
      second = now;
  }

  static void Forget(const Witnesses& both, uint32_t cell) {
    for (Stamp* cells : {both.first, both.second}) {
      if (cells != nullptr) cells[cell] = 0;
    }
  }

  void CheckAgainst(const Witnesses& both, int lane, uint32_t cell) const {
    for (const Stamp* cells : {both.first, both.second}) {
      if (cells != nullptr && !Follows(cells[cell], present_.OfLane(lane)))
        Report(lane, cell, cells[cell]);
    }
  }

  // Strong accesses of two blocks race if either is strong only within its own.
  void CheckScopes(const Witnesses& both, int lane, uint32_t cell) const {
    const Stamp now = present_.OfLane(lane);
    for (const Stamp* cells : {both.first, both.second}) {
      if (cells == nullptr || cells[cell] == 0) continue;
      const Stamp earlier = cells[cell];
      if ((access_.site->block_scope || SiteOf(earlier).block_scope) &&
          order_.format().SpreadOf(earlier, now) == Spread::kGrid && !Follows(earlier, now)) {
        Report(lane, cell, earlier);
      }
    }
  }

  // Among threads that wrote the same value, this one may be a writer whose stamp was not kept.
  void CheckAgainstWrite(int lane, uint32_t cell) const {
    if (history_.writes == nullptr) return;
    const Stamp write = history_.writes[cell];
    const Stamp now = present_.OfLane(lane);
    if (Follows(write, now)) return;
    if (static_cast<Stamp>(order_.format().SpreadOf(write, now)) <=
        (write & StampFormat::kSpreadBits))
      return;
    // What is read of a copy in flight is undefined, and is reported as that if it is used.
    if (access_.view.StateAt(cell << history_.cell_shift) != kInFlight) Report(lane, cell, write);
  }

  void WriteCell(int lane, uint32_t cell, bool same_value) const {
    Stamp& write = history_.writes[cell];
    const Stamp now = present_.OfLane(lane);
    const Stamp spread = write & StampFormat::kSpreadBits;
    const bool ordered = Follows(write, now);
    if (same_value && (!ordered || spread != 0)) {
      if (!ordered) KeepDisplaced(write, cell);
      const Stamp wider = ordered ? 0 : static_cast<Stamp>(order_.format().SpreadOf(write, now));
      write = now | std::max(spread, wider);
      return;
    }
    if (!ordered) Report(lane, cell, write);
    for (const Witnesses* both : {&history_.reads, &history_.strong_reads, &history_.strong_writes,
                                  &history_.equal_writes}) {
      CheckAgainst(*both, lane, cell);
    }
    write = now;
  }

  // With the new write, two such witness the farthest pair of writers.
  void KeepDisplaced(Stamp write, uint32_t cell) const {
    Witnesses& both = history_.equal_writes;
    if (both.first == nullptr) both = {NewCells(), NewCells()};
    Stamp& first = both.first[cell];
    Stamp& second = both.second[cell];
    const StampFormat& format = order_.format();
    if (first == 0 || (write & StampFormat::kSpreadBits) == 0) {
      first = second = write;
    } else if (format.Apart(first, write) > format.Apart(first, second)) {
      second = write;
    }
  }

  const Site& SiteOf(Stamp stamp) const { return warp_.block().grid().SiteOf(stamp); }

  static std::string ActionOf(const Site& site) {
    return ptx::Text(site.writes() ? "writes " : "reads ", int{site.nbytes}, " bytes",
                     !site.strong()     ? ""
                     : site.block_scope ? ", atomically within its block"
                                        : ", atomically");
  }

  // For these two, see Launch::has_replicas.
  bool IsRepeatedStore(int lane, Stamp earlier) const {
    return access_.shared && warp_.block().grid().launch().has_replicas &&
           !Follows(earlier, present_.OfLane(lane)) && &SiteOf(earlier) == access_.site;
  }

  bool IsRepeatedLoad(int lane, Stamp earlier) const {
    const Site& site = *access_.site;
    const Site& other = SiteOf(earlier);
    const Site& first = site.instruction < other.instruction ? site : other;
    return warp_.block().grid().launch().has_replicas && !access_.shared && !first.writes() &&
           order_.format().SpreadOf(earlier, present_.OfLane(lane)) != Spread::kGrid;
  }

  bool IsExcused(Stamp earlier) const {
    const Site& site = *access_.site;
    const Site& other = SiteOf(earlier);
    const Grid& grid = warp_.block().grid();
    const bool guess = site.nbytes == other.nbytes &&
                       ((site.guesses && other.settles) || (site.settles && other.guesses));
    const bool ended = !access_.shared && !other.writes() && order_.HasEnded(earlier);
    return grid.careful() && (guess || ended || grid.launch().exempt);
  }

  [[gnu::cold, gnu::noinline]] void Report(int lane, uint32_t cell, Stamp earlier) const {
    if (IsRepeatedLoad(lane, earlier) || IsExcused(earlier)) return;
    const Site& site = *access_.site;
    const Site& other = SiteOf(earlier);
    const uint64_t address = access_.page_address + (cell << history_.cell_shift);
    Finding finding{
        .check = Check::kRace,
        .message = ptx::Text("data race in ", access_.shared ? "shared" : "global",
                             " memory: nothing orders this ", site.writes() ? "write" : "read",
                             " and another thread's ", other.writes() ? "write" : "read", ", at ",
                             access_.buffer->Describe(address)),
        .events = {warp_.EventOf(lane, warp_.program().code[site.instruction], ActionOf(site))}};
    warp_.block().grid().AddEvents(earlier, ActionOf(other), finding);
    throw finding;
  }

  Warp& warp_;
  const PageAccess& access_;
  const Order& order_;
  const Order::Present present_;
  History& history_;
  const uint32_t cells_per_lane_;
};

}  // namespace

void CheckReads(Warp& warp, const PageAccess& access) { Checker(warp, access).Reads(); }

Mask CheckOrderedWrites(Warp& warp, const PageAccess& access) {
  return Checker(warp, access).OrderedWrites();
}

void CheckWrite(Warp& warp, const PageAccess& access, int lane, const std::byte* value) {
  Checker(warp, access).Write(lane, value);
}

void Restamp(Warp& warp, const PageAccess& access, int lane) {
  Checker(warp, access).Restamp(lane);
}

void CheckStrongAccess(Warp& warp, const PageAccess& access, int lane) {
  Checker(warp, access).Strong(lane);
}

}  // namespace stridewise::cuda::interpreter
