#include "stridewise/cuda/interpreter/checks/access.h"

#include <immintrin.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string>
#include <thread>

#include "stridewise/cuda/interpreter/checks/races.h"
#include "stridewise/cuda/interpreter/checks/undefined.h"
#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/requests.h"
#include "stridewise/cuda/interpreter/machine/warp.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Space;
using ptx::Text;

// One lane's part of a payload, as it lies in memory.
struct LaneBytes {
  LaneBytes(const Row* rows, int lane, int nbytes) {
    for (int i = 0; i < WordsOf(nbytes); ++i) words[i] = rows[i][lane];
  }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(words); }

  uint32_t words[Payload::kMaxWords] = {};
};

class PageLock {
 public:
  explicit PageLock(Page* page) : page_(page) {
    while (page_ != nullptr && page_->locked.exchange(true, std::memory_order_acquire)) {
      for (int spins = 0; page_->locked.load(std::memory_order_relaxed); ++spins) {
        spins < 100 ? _mm_pause() : std::this_thread::yield();
      }
    }
  }
  PageLock(const PageLock&) = delete;
  ~PageLock() {
    if (page_ != nullptr) page_->locked.store(false, std::memory_order_release);
  }

 private:
  Page* const page_;
};

// Calls `body` with the size as a constant, so that its copies are single moves.
template <typename Body>
void WithSize(int nbytes, Body body) {
  if (nbytes == 4) return body(std::integral_constant<int, 4>());
  if (nbytes == 16) return body(std::integral_constant<int, 16>());
  if (nbytes == 8) return body(std::integral_constant<int, 8>());
  if (nbytes == 2) return body(std::integral_constant<int, 2>());
  body(std::integral_constant<int, 1>());
}

template <int kBytes>
void ReadLane(const std::byte* from, Row* words, int lane) {
  for (int i = 0; i < WordsOf(kBytes); ++i) {
    uint32_t word = 0;
    std::memcpy(&word, from + 4 * i, std::min(kBytes, 4));
    words[i][lane] = word;
  }
}

template <int kBytes>
void WriteLane(std::byte* to, const Row* words, int lane) {
  for (int i = 0; i < WordsOf(kBytes); ++i)
    std::memcpy(to + 4 * i, &words[i].lanes[lane], std::min(kBytes, 4));
}

template <int kBytes>
void ReadRun(const std::byte* __restrict from, Row* __restrict words) {
  for (int lane = 0; lane < kLanes; ++lane) ReadLane<kBytes>(from + lane * kBytes, words, lane);
}

// Whole vectors are stored, since a load of one would wait for the separate stores of its lanes.
template <int kBytes>
void ReadScattered(const std::byte* from, const Row& offsets, Row* words) {
  for (int i = 0; i < WordsOf(kBytes); ++i) {
    for (int first = 0; first < kLanes; first += 8) {
      const auto word = [&](int lane) {
        int bits = 0;
        std::memcpy(&bits, from + offsets[first + lane] + 4 * i, std::min(kBytes, 4));
        return bits;
      };
      _mm256_store_si256(reinterpret_cast<__m256i*>(&words[i].lanes[first]),
                         _mm256_setr_epi32(word(0), word(1), word(2), word(3), word(4), word(5),
                                           word(6), word(7)));
    }
  }
}

template <int kBytes>
void WriteRun(std::byte* __restrict to, const Row* __restrict words) {
  for (int lane = 0; lane < kLanes; ++lane) WriteLane<kBytes>(to + lane * kBytes, words, lane);
}

class Access {
 public:
  Access(Warp& warp, const Site& site, const Addresses& addresses)
      : warp_(warp), block_(warp.block()), site_(site), addresses_(addresses) {}

  void Load(Mask lanes, Payload& payload) const {
    payload.undefined = 0;
    CheckAlignment(lanes);
    Count(lanes);
    if (const Mask local = LocalLanes(lanes); local != 0) {
      warp_.local().Load(addresses_.low, local, site_.nbytes, payload);
      lanes &= ~local;
    }
    ForEachPage(lanes, [&](const PageAccess& access, bool may_race) {
      if (may_race && site_.strong()) {
        for (const int lane : Each(access.lanes)) Synchronize(access, lane);
      } else if (may_race) {
        CheckReads(warp_, access);
      }
      Gather(access, payload);
      if (!access.view.all_written()) FindUnwritten(access, payload);
    });
  }

  void Store(Mask lanes, const Payload& payload) const {
    CheckAlignment(lanes);
    Count(lanes);
    if (const Mask local = LocalLanes(lanes); local != 0) {
      warp_.local().Store(addresses_.low, local, site_.nbytes, payload);
      lanes &= ~local;
    }
    NoteStore(lanes);
    block_.NoteProgress();
    ForEachPage(lanes, [&](const PageAccess& access, bool) {
      const Mask undefined = UndefinedLanes(access, payload);
      if (!access.view.all_written() && access.shared) CheckNoneInFlight(access);
      if (site_.strong()) {
        for (const int lane : Each(access.lanes)) Synchronize(access, lane);
        return Scatter(access, access.lanes, undefined, payload);
      }
      const Mask unordered = CheckOrderedWrites(warp_, access);
      Scatter(access, access.lanes & ~unordered, undefined, payload);
      for (const int lane : Each(unordered)) {
        const LaneBytes value(payload.words, lane, site_.nbytes);
        CheckWrite(warp_, access, lane, value.data());
        Scatter(access, Only(lane), undefined, payload);
      }
    });
  }

  Mask Update(Mask lanes, bool overwrites,
              const std::function<void(int, std::byte*)>& update) const {
    CheckAlignment(lanes);
    Count(lanes);
    if (const Mask local = LocalLanes(lanes); local != 0) {
      Report(FirstLane(local),
             {Check::kOutOfBounds, "an atomic operation on a thread's local memory"});
    }
    NoteStore(lanes);
    Mask unwritten = 0;
    ForEachPage(lanes, [&](const PageAccess& access, bool) {
      for (const int lane :
           Schedule(block_.grid().launch().schedule, block_.Draw(), access.lanes)) {
        const uint32_t offset = access.offsets[lane];
        Synchronize(access, lane);
        if (!access.view.Written(offset, site_.nbytes)) {
          // A narrow atomic operation is a loop on a whole word, of which it needs only its part.
          bool none = true;
          for (int i = 0; i < site_.nbytes; ++i)
            none &= access.view.StateAt(offset + i) != kWritten;
          if (none && !overwrites && !block_.grid().launch().exempt) {
            ReportUndefined(warp_, instruction(), lane,
                            OriginAt(access, lane, access.view.StateAt(offset)),
                            "updates the value");
          }
          unwritten |= none ? Only(lane) : 0;
          access.view.SetStates(offset, site_.nbytes, kWritten);
        }
        std::byte before[16];
        std::memcpy(before, access.view.bytes + offset, site_.nbytes);
        update(lane, access.view.bytes + offset);
        if (std::memcmp(before, access.view.bytes + offset, site_.nbytes) == 0) continue;
        warp_.polling().changed = true;
        block_.NoteProgress();
      }
    });
    return unwritten;
  }

  void FinishStore(int lane) const {
    ForEachPage(Only(lane), [&](const PageAccess& access, bool) {
      Restamp(warp_, access, lane);
      for (uint32_t i = 0; i < site_.nbytes; ++i) {
        const uint32_t offset = access.offsets[lane] + i;
        if (access.view.StateAt(offset) == kInFlight) access.view.SetStates(offset, 1, kWritten);
      }
    });
  }

 private:
  const Instruction& instruction() const { return warp_.program().code[site_.instruction]; }
  std::string What() const {
    return Text(site_.writes() ? "write" : "read", " of ", int{site_.nbytes}, " bytes");
  }

  [[noreturn, gnu::cold, gnu::noinline]] void Report(int lane, Finding finding) const {
    warp_.Report(finding.check, std::move(finding.message), lane, instruction(),
                 site_.writes() ? "writes" : "reads");
  }

  [[gnu::always_inline]] void CheckAlignment(Mask lanes) const {
    const uint32_t low_bits = site_.nbytes - 1;
    const Mask misaligned =
        lanes & Where([&](int lane) { return (addresses_.low[lane] & low_bits) != 0; });
    if (misaligned != 0) ReportMisaligned(FirstLane(misaligned));
  }

  [[noreturn, gnu::cold]] void ReportMisaligned(int lane) const {
    const uint32_t low_bits = site_.nbytes - 1;
    Report(lane, {Check::kMisaligned,
                  Text("misaligned access: a ", What(), " needs a multiple of ", int{site_.nbytes},
                       ", and is ", addresses_.low[lane] & low_bits, " past one")});
  }

  void Count(Mask lanes) const {
    if (block_.grid().launch().counts_accesses) [[unlikely]]
      CountRequest(site_, addresses_, lanes, block_.counts());
  }

  // Those whose address is in their own stack, which is checked.
  Mask LocalLanes(Mask lanes) const {
    if (site_.space != Space::kGeneric && site_.space != Space::kLocal) return 0;
    lanes &= Equal(addresses_.high, kLocalWindow);
    if (lanes == 0) return 0;
    const uint32_t end = warp_.local_end();  // A multiple of 16.
    const Mask outside = lanes & Where([&](int lane) { return addresses_.low[lane] >= end; });
    if (outside == 0) return lanes;
    const int lane = FirstLane(outside);
    Report(lane, {Check::kOutOfBounds, Text("out-of-bounds ", What(), " at offset ",
                                            static_cast<int32_t>(addresses_.low[lane]),
                                            " of the thread's ", end, " bytes of local memory")});
  }

  void NoteStore(Mask lanes) const {
    const auto site = static_cast<uint32_t>(&site_ - warp_.program().sites.data());
    Blend(warp_.last_stores(), Broadcast(site + 1), PredicateOf(lanes));
  }

  // Groups the lanes by page, checking their bounds, and calls `visit(access, may_race)` for each
  // group. A read of a page that the grid never writes cannot race, and needs neither history nor
  // lock.
  template <typename Visit>
  void ForEachPage(Mask lanes, Visit visit) const {
    const uint32_t nbytes = site_.nbytes;
    while (lanes != 0) {
      const int first = FirstLane(lanes);
      const uint64_t address = addresses_[first];
      PageAccess access;
      access.site = &site_;
      access.shared = address >> 32 == kSharedWindow;
      access.buffer = block_.Find(address);
      if (access.buffer == nullptr || !access.buffer->Holds(address, nbytes))
        Report(first, block_.Explain(address, What()));
      if (access.shared && site_.space != Space::kShared && site_.space != Space::kGeneric) {
        Report(first,
               {Check::kOutOfBounds, Text("a global ", What(), " at an address in shared memory")});
      }
      if (access.buffer->read_only && site_.writes()) {
        Report(first,
               {Check::kOutOfBounds, Text("a ", What(), " at ", access.buffer->Describe(address),
                                          ", which is read-only")});
      }
      access.view = access.buffer->PageAt(address);
      access.page_address = address & ~uint64_t{kPageBytes - 1};
      const auto page = static_cast<uint32_t>(access.page_address);
      const uint32_t high = addresses_.high[first];
      const uint32_t begin = access.view.begin;
      const uint32_t room = access.view.end - begin - nbytes;
      access.offsets = MakeRow([&](int lane) { return addresses_.low[lane] - page; });
      access.lanes = lanes & Where([&](int lane) {
                       const bool inside = access.offsets[lane] - begin <= room;
                       return inside & (addresses_.high[lane] == high);
                     });
      const uint32_t start = access.offsets[0];
      const Mask in_run =
          Where([&](int lane) { return access.offsets[lane] == start + lane * nbytes; });
      access.run = (access.lanes & (access.lanes + 1)) == 0 && (access.lanes & ~in_run) == 0
                       ? std::popcount(access.lanes)
                       : 0;
      lanes &= ~access.lanes;
      if (!access.buffer->gaps.empty()) CheckGaps(access);

      if (access.shared || access.buffer->read_only) {
        visit(access, /*may_race=*/access.shared);
        continue;
      }
      Grid& grid = block_.grid();
      Page& state = *access.view.page;
      if (site_.strong()) block_.TakeTurn();
      const bool may_skip =
          !site_.writes() && !site_.strong() && grid.AssumesReadOnly(*access.buffer);
      if (may_skip && state.read_run.load(std::memory_order_relaxed) == grid.run()) {
        visit(access, /*may_race=*/false);
        continue;
      }
      const PageLock lock(grid.can_undo() ? &state : nullptr);
      const bool skips = may_skip && state.written_run != grid.run();
      if (skips) state.read_run.store(grid.run(), std::memory_order_relaxed);
      if (site_.writes() && grid.can_undo() && state.written_run != grid.run()) {
        if (state.read_run.load(std::memory_order_relaxed) == grid.run())
          throw Grid::NotReadOnly{access.buffer};
        state.written_run = grid.run();
        block_.undo_log().Save(access.view);
      }
      visit(access, /*may_race=*/!skips);
    }
  }

  [[gnu::cold, gnu::noinline]] void CheckGaps(const PageAccess& access) const {
    for (const int lane : Each(access.lanes)) {
      if (!access.buffer->TouchesGap(addresses_[lane], site_.nbytes)) continue;
      Report(lane, {Check::kInGap, Text("a ", What(), " is not of the tensor's elements, at ",
                                        access.buffer->Describe(addresses_[lane]))});
    }
  }

  // What a strong access does besides moving data.
  void Synchronize(const PageAccess& access, int lane) const {
    Order& order = block_.order();
    const int thread = warp_.ThreadOf(lane);
    const uint64_t address = addresses_[lane];
    const bool block_scope = site_.block_scope || access.shared;
    if (!site_.writes() || site_.updates) {
      order.Acquire(thread, address, block_scope);
      warp_.polling().Add(address, !access.shared);
    }
    CheckStrongAccess(warp_, access, lane);
    if (site_.releases) order.Fence(thread, block_scope);
    if (!site_.writes()) return;
    order.Release(thread, address, block_scope);
    if (!site_.updates && !block_scope && block_.grid().careful()) order.PassOnReads(address);
  }

  void Gather(const PageAccess& access, Payload& payload) const {
    const std::byte* const bytes = access.view.bytes;
    WithSize(site_.nbytes, [&](auto size) {
      if (access.run == kLanes) {
        ReadRun<size>(bytes + access.offsets[0], payload.words);
      } else if (access.lanes == kAllLanes) {
        ReadScattered<size>(bytes, access.offsets, payload.words);
      } else {
        for (const int lane : Each(access.lanes))
          ReadLane<size>(bytes + access.offsets[lane], payload.words, lane);
      }
    });
  }

  Origin OriginAt(const PageAccess& access, int lane, uint8_t state) const {
    return {&instruction(), access.page_address + access.offsets[lane], warp_.ThreadOf(lane),
            state == kInFlight ? Origin::Cause::kCopyInFlight : Origin::Cause::kUnwrittenMemory,
            site_.nbytes};
  }

  Mask UnwrittenLanes(const PageAccess& access) const {
    if (access.view.page->contents == Page::Contents::kUnwritten) return access.lanes;
    if (access.run > 0 && access.view.Written(access.offsets[0], access.run * site_.nbytes))
      return 0;
    Mask unwritten = 0;
    WithSize(site_.nbytes, [&](auto size) {
      static constexpr uint8_t kAllWritten[size] = {};
      for (const int lane : Each(access.lanes)) {
        unwritten |=
            Mask{std::memcmp(access.view.states + access.offsets[lane], kAllWritten, size) != 0}
            << lane;
      }
    });
    return unwritten;
  }

  void FindUnwritten(const PageAccess& access, Payload& payload) const {
    for (const int lane : Each(UnwrittenLanes(access))) {
      for (int i = 0; i < WordsOf(site_.nbytes); ++i) payload.shadows[i][lane] = 0;
      for (int i = 0; i < site_.nbytes; ++i) {
        const uint8_t state = access.view.StateAt(access.offsets[lane] + i);
        if (state == kWritten) continue;
        payload.shadows[i / 4][lane] |= 0xFFU << i % 4 * 8;
        payload.origin(lane) = OriginAt(access, lane, state);
      }
      payload.undefined |= Only(lane);
    }
  }

  // Those that store undefined bytes, which only shared memory takes without a finding.
  Mask UndefinedLanes(const PageAccess& access, const Payload& payload) const {
    Mask undefined = 0;
    for (const int lane : Each(payload.undefined & access.lanes)) {
      static constexpr std::byte kDefined[16] = {};
      if (std::memcmp(LaneBytes(payload.shadows, lane, site_.nbytes).data(), kDefined,
                      site_.nbytes) == 0)
        continue;
      const bool unwritten = payload.origin(lane).cause == Origin::Cause::kUnwrittenMemory;
      if (!access.shared && !site_.discards &&
          !(unwritten && block_.grid().launch().may_copy_unwritten)) {
        ReportUndefined(warp_, instruction(), lane, payload.origin(lane),
                        "stores the value to global memory");
      }
      undefined |= Only(lane);
    }
    return undefined;
  }

  void CheckNoneInFlight(const PageAccess& access) const {
    if (!warp_.program().copies_asynchronously || site_.asynchronous) return;
    for (const int lane : Each(UnwrittenLanes(access))) {
      for (int i = 0; i < site_.nbytes; ++i) {
        if (access.view.StateAt(access.offsets[lane] + i) != kInFlight) continue;
        Report(lane, {Check::kMissingWait,
                      Text("missing wait: an asynchronous copy has not ended before a ", What(),
                           " at ", access.buffer->Describe(addresses_[lane]))});
      }
    }
  }

  void Scatter(const PageAccess& access, Mask lanes, Mask undefined, const Payload& payload) const {
    const PageView& view = access.view;
    const uint8_t state = site_.asynchronous ? kInFlight : kWritten;
    WithSize(site_.nbytes, [&](auto size) {
      std::byte* const bytes = view.bytes;
      if (access.run == kLanes && lanes == kAllLanes)
        return WriteRun<size>(bytes + access.offsets[0], payload.words);
      for (const int lane : Each(lanes))
        WriteLane<size>(bytes + access.offsets[lane], payload.words, lane);
    });
    if (state != kWritten || !view.all_written()) {
      const bool is_run = access.run > 0 && lanes == access.lanes;
      if (is_run) view.SetStates(access.offsets[0], access.run * site_.nbytes, state);
      for (const int lane : Each(is_run ? 0 : lanes))
        view.SetStates(access.offsets[lane], site_.nbytes, state);
    }
    for (const int lane : Each(lanes & undefined)) {
      const LaneBytes shadow(payload.shadows, lane, site_.nbytes);
      for (int i = 0; i < site_.nbytes; ++i) {
        // A byte that has some bits defined is one of bit fields, which are written one at a time.
        if (shadow.data()[i] == std::byte{0xFF})
          view.SetStates(access.offsets[lane] + i, 1, kUnwritten);
      }
    }
  }

  Warp& warp_;
  Block& block_;
  const Site& site_;
  const Addresses& addresses_;
};

}  // namespace

Addresses AddressesOf(const Warp& warp, const Instruction& instruction, int first, int64_t offset,
                      Space space) {
  const Row& low = warp[instruction.input(first)];
  const Row& high = warp[instruction.input(first + 1)];
  const auto add_low = static_cast<uint32_t>(offset);
  const auto add_high = static_cast<uint32_t>(offset >> 32);
  Addresses addresses;
  addresses.low = MakeRow([&](int lane) { return low[lane] + add_low; });
  if (space == Space::kShared || space == Space::kLocal) {
    addresses.high = Broadcast(space == Space::kShared ? kSharedWindow : kLocalWindow);
  } else {
    addresses.high =
        MakeRow([&](int lane) { return high[lane] + add_high + (addresses.low[lane] < add_low); });
  }
  return addresses;
}

void Load(Warp& warp, const Site& site, const Addresses& addresses, Mask lanes, Payload& payload) {
  Access(warp, site, addresses).Load(lanes, payload);
}

void Store(Warp& warp, const Site& site, const Addresses& addresses, Mask lanes,
           const Payload& payload) {
  Access(warp, site, addresses).Store(lanes, payload);
}

Mask UpdateAtomically(Warp& warp, const Site& site, const Addresses& addresses, Mask lanes,
                      bool overwrites, const std::function<void(int, std::byte*)>& update) {
  return Access(warp, site, addresses).Update(lanes, overwrites, update);
}

void FinishAsynchronousStore(Warp& warp, const Site& site, uint32_t address, int lane) {
  Access(warp, site, {Broadcast(address), Broadcast(kSharedWindow)}).FinishStore(lane);
}

}  // namespace stridewise::cuda::interpreter
