#include "stridewise/cuda/interpreter/machine/warp.h"

#include <algorithm>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <string>
#include <utility>

#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/coverage.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Text;
using State = Path::State;

// A GPU's own limit for a thread's stack, and one for recursion that uses none.
constexpr uint32_t kMaxLocalBytes = 512 << 10;
constexpr size_t kMaxRows = 1 << 20;

std::string MaskText(Mask mask) {
  return Text("0x", std::hex, std::setw(8), std::setfill('0'), mask);
}

}  // namespace

Warp::Warp(Block& block, int index)
    : block_(block), program_(block.grid().program()), index_(index) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const Dim3 thread = Unflatten(ThreadOf(lane), block.grid().launch().block);
    for (int axis = 0; axis < 3; ++axis) thread_index_[axis][lane] = thread[axis];
    if (ThreadOf(lane) < block.grid().threads_per_block()) launched_ |= Only(lane);
  }
  auto* const constants = const_cast<Row*>(program_.constants.data());
  banks_[kConstants] = reinterpret_cast<std::byte*>(constants) - kConstants;
}

void Warp::Start() {
  live_ = launched_;
  tracks_undefined_ = false;
  meeting_lanes_ = 0;
  arrival_ = {};
  polling_ = {};
  last_stores_ = {};
  copy_queues_.clear();
  local_.Clear();
  frames_.assign({{program_.functions.data(), nullptr, 0, 0, 0}});
  paths_.Clear();
  OpenFrame(live_, 0);
}

Warp::Status Warp::Run() {
  polling_.waits = false;
  paths_.Wake(State::kYielded);
  while (live_ != 0) {
    limit_ = program_.code.data() + program_.code.size();
    if (const std::optional<Path> path = paths_.TakeReady(limit_)) {
      RunPath(*path);
      if (live_ != 0) ReleaseWaiters();
    } else if (arrival_.lanes == live_) {
      return Status::kAtBarrier;
    } else if (std::ranges::any_of(paths_.all(),
                                   [](const Path& p) { return p.state == State::kYielded; })) {
      return polling_.waits ? Status::kPolling : Status::kRunnable;
    } else {
      return Status::kStuck;
    }
  }
  return Status::kEnded;
}

void Warp::RunPath(const Path& path) {
  Activate(path.lanes, path.frame);
  const Instruction* next = path.next;
  uint64_t statements = 0;
  if (tracks_undefined_) [[unlikely]] {
    do {
      statements += next->statements;
      PropagateUndefined(*this, *next);
      next = next->run(*this, *next);
    } while (next < limit_);
  } else {
    do {
      statements += next->statements;
      next = next->run(*this, *next);
    } while (next < limit_);
  }
  block_.Count(statements, std::popcount(path.lanes));
  paths_.Add({next, active_, frame_, State::kReady});
}

void Warp::Activate(Mask lanes, uint32_t frame) {
  active_ = lanes;
  active_predicate_ = PredicateOf(lanes);
  frame_ = frame;
  const uint32_t first = frames_[frame].first_row;
  banks_[kRegisters] = reinterpret_cast<std::byte*>(registers_.data() + first);
  if (tracks_undefined_)
    banks_[kShadows] = reinterpret_cast<std::byte*>(shadows_.data() + first) - kShadows;
}

// Ends the running path: its lanes are no longer active, and the loop of RunPath stops.
const Instruction* Warp::Park(const Instruction* next, State state) {
  paths_.Add({next, std::exchange(active_, 0), frame_, state});
  return limit_ = program_.code.data();
}

void Warp::Get(const Instruction& instruction, int first, int count, Payload& payload) const {
  for (int i = 0; i < count; ++i) payload.words[i] = (*this)[instruction.input(first + i)];
  payload.undefined = 0;
  for (int i = 0; i < count && tracks_undefined_; ++i) {
    const Word word = instruction.input(first + i);
    payload.shadows[i] = ShadowOf(word);
    for (const int lane : Each(~Equal(payload.shadows[i], 0) & active_)) {
      payload.undefined |= Only(lane);
      payload.origin(lane) = OriginOf(word, lane);
    }
  }
}

void Warp::SetShadows(const Instruction& instruction, int first, int count,
                      const Payload& payload) {
  const Mask undefined = block_.grid().launch().exempt ? 0 : payload.undefined & active_;
  if (undefined != 0) TrackUndefined();
  for (int i = 0; i < count && tracks_undefined_; ++i) {
    const Word word = instruction.output(first + i);
    Row shadow = {};
    for (const int lane : Each(undefined)) {
      shadow[lane] = payload.shadows[i][lane];
      SetOrigin(word, lane, payload.origin(lane));
    }
    Set(ShadowWord(word), shadow);
  }
}

void Warp::TrackUndefined() {
  if (std::exchange(tracks_undefined_, true)) return;
  shadows_.assign(registers_.size(), Row{});
  origins_.resize(registers_.size() * kLanes);
  Activate(active_, frame_);
  limit_ = program_.code.data();  // The path goes on in the loop that propagates them.
}

const Instruction* Warp::Branch(const Instruction& instruction, Mask taken) {
  const Instruction* const target = &instruction + instruction.immediate;
  if (taken != active_) MarkEntered(program_, instruction, *instruction.next());
  if (taken == 0) return instruction.next();
  MarkEntered(program_, instruction, *target);
  if (taken != active_) {
    paths_.Add({instruction.next(), active_ & ~taken, frame_, State::kReady});
    active_ = taken;
    limit_ = program_.code.data();  // The paths are chosen between again.
  }
  if (target <= &instruction && (polling_.addresses != 0 || --polling_.slice <= 0))
    return Loop(target);
  return target;
}

const Instruction* Warp::Loop(const Instruction* target) {
  bool waits = false;
  if (const uint64_t addresses = std::exchange(polling_.addresses, 0); addresses != 0) {
    // A loop that changes what it reads is at work, such as counting, but may be waiting as well.
    const bool changed = std::exchange(polling_.changed, false);
    const bool repeats = polling_.of_addresses.Repeats(addresses);
    if (--polling_.slice > 0 && (changed || !repeats)) return target;
    waits = repeats;
    block_.CountIdle(waits ? 1 : 0);
  } else {
    // With the same registers as before, it can end only if memory changes.
    uint64_t hash = program_.IndexOf(*target);
    for (uint32_t row = 0; row < frames_[frame_].function->rows; ++row) {
      for (const int lane : Each(active_))
        hash = (hash + (*this)[WordAt(row, kRegisters)][lane]) * 0x9E3779B97F4A7C15;
    }
    waits = polling_.of_registers.Repeats(hash);
    block_.CountIdle(waits ? Polling::kSlice : 0);
  }
  if (!waits) block_.NoteProgress();
  polling_.waits |= waits;
  polling_.slice = Polling::kSlice;
  return Park(target, State::kYielded);
}

void Warp::OpenFrame(Mask lanes, uint32_t frame) {
  const Function& function = *frames_[frame].function;
  const size_t rows = frames_[frame].first_row + function.rows;
  if (rows > registers_.size()) registers_.resize(rows);
  if (tracks_undefined_ && rows > shadows_.size()) {
    shadows_.resize(rows);
    origins_.resize(rows * kLanes);
  }
  local_.Reserve(frames_[frame].local_begin + function.local_bytes);
  Activate(lanes, frame);
  // Their values are not defined, but must not depend on which block ran here before.
  for (const Word word : function.read_first) {
    Set(word, Row{});
    if (tracks_undefined_) Set(ShadowWord(word), Row{});
  }
  const Instruction& entry = program_.code[function.entry];
  MarkEntered(program_, entry, entry);
  Park(&entry, State::kReady);
}

bool Warp::GrowFrame(uint64_t end) {
  if (end > kMaxLocalBytes) return false;
  if (end > local_end()) frames_[frame_].allocated += (end - local_end() + 15) / 16 * 16;
  local_.Reserve(local_end());
  return true;
}

const Instruction* Warp::Call(const Instruction& instruction, const Function& callee, Mask lanes) {
  const uint32_t caller = frame_;
  const Mask others = active_ & ~lanes;
  paths_.Add({&instruction, others, caller, State::kReady});  // They call something else.
  const auto same = [&](const Frame& f) {
    return f.call == &instruction && f.caller == caller && f.function == &callee &&
           f.local_begin == local_end();
  };
  auto frame = std::find_if(frames_.begin() + caller, frames_.end(), same);
  if (frame == frames_.end()) {
    const Frame opened = {&callee, &instruction, caller,
                          frames_[caller].first_row + frames_[caller].function->rows, local_end()};
    if (opened.local_begin + callee.local_bytes > kMaxLocalBytes ||
        opened.first_row + callee.rows > kMaxRows) {
      Report(Check::kOutOfBounds, "stack overflow: calls are nested too deeply", FirstLane(lanes),
             instruction, "calls");
    }
    frame = frames_.insert(frames_.end(), opened);
  }
  const std::vector<FrameBytes>& arguments = program_.calls[instruction.mode].arguments;
  OpenFrame(lanes, static_cast<uint32_t>(frame - frames_.begin()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    local_.Copy(frame->local_begin + callee.parameters[i].offset,
                frames_[caller].local_begin + arguments[i].offset, arguments[i].nbytes, lanes);
  }
  return limit_;
}

const Instruction* Warp::Return() {
  const Frame frame = frames_[frame_];
  if (frame.call == nullptr) return Exit();
  const std::vector<FrameBytes>& results = program_.calls[frame.call->mode].results;
  for (size_t i = 0; i < results.size(); ++i) {
    local_.Copy(frames_[frame.caller].local_begin + results[i].offset,
                frame.local_begin + frame.function->results[i].offset, results[i].nbytes, active_);
  }
  // With no other lane in a call, no later frame is in use, and recursion does not pile them up.
  const auto in_later = [&](const Path& path) { return path.frame > frame.caller; };
  if (std::ranges::none_of(paths_.all(), in_later)) frames_.resize(frame.caller + 1);
  frame_ = frame.caller;
  return Park(frame.call->next(), State::kReady);
}

const Instruction* Warp::Exit() {
  live_ &= ~std::exchange(active_, 0);
  block_.NoteProgress();
  return limit_ = program_.code.data();
}

const Instruction* Warp::Converge(const Instruction& instruction) {
  if (active_ == kAllLanes) return instruction.next();
  return Park(instruction.next(), State::kConverging);
}

const Instruction* Warp::Meet(const Instruction& instruction, const Row& masks) {
  const Mask outside = active_ & Where([&](int lane) { return !Has(masks[lane], lane); });
  if (outside != 0) {
    const int lane = FirstLane(outside);
    Report(Check::kDivergentWarp,
           Text("divergent warp: the thread is not in its own mask ", MaskText(masks[lane])), lane,
           instruction);
  }
  Blend(meeting_->masks, masks, active_predicate_);
  Blend(meeting_->kinds, Broadcast(instruction.mode), active_predicate_);
  meeting_lanes_ |= active_;
  if (MetLanes() != active_) return Park(instruction.next(), State::kMeeting);
  meeting_lanes_ &= ~active_;
  return instruction.next();
}

// Those whose every partner has come to the same kind of operation with the same mask, or ended.
Mask Warp::MetLanes() const {
  Mask met = 0;
  for (Mask rest = meeting_lanes_; rest != 0;) {
    const Mask mask = meeting_->masks[FirstLane(rest)];
    const Mask alike = rest & Equal(meeting_->masks, mask) &
                       Equal(meeting_->kinds, meeting_->kinds[FirstLane(rest)]);
    if (alike == (mask & live_)) met |= alike;
    rest &= ~alike;
  }
  return met;
}

void Warp::ReleaseWaiters() {
  const Mask met = meeting_lanes_ == 0 ? 0 : MetLanes();
  meeting_lanes_ &= ~met;
  // All take their results before any goes on, and brings other values to another meeting.
  while (const std::optional<Path> path = paths_.Take(State::kMeeting, met)) {
    limit_ = path->next;
    RunPath(*path);
  }
  if (paths_.all().size() == 1 && paths_.all()[0].lanes == kAllLanes)
    paths_.Wake(State::kConverging);
}

const Instruction* Warp::ArriveAtBarrier(const BarrierArrival& arrival) {
  if (arrival_.lanes != 0 && (arrival.id != arrival_.id || arrival.waits != arrival_.waits ||
                              (arrival.aligned && arrival.instruction != arrival_.instruction))) {
    throw Finding{.check = Check::kDivergentBarrier,
                  .message = "divergent barrier: threads of one warp wait at two barriers",
                  .events = {EventOf(FirstLane(active_), *arrival.instruction, "waits"),
                             EventOf(FirstLane(arrival_.lanes), *arrival_.instruction, "waits")}};
  }
  const Mask lanes = arrival_.lanes | arrival.lanes;
  const Mask votes = arrival_.votes | arrival.votes;
  arrival_ = {arrival.instruction,
              arrival.id,
              arrival.threads,
              arrival.aligned,
              arrival.waits,
              votes,
              lanes};
  return Park(arrival.instruction->next(), State::kAtBarrier);
}

void Warp::LeaveBarrier(uint32_t votes, uint32_t voters) {
  barrier_votes_ = votes;
  barrier_voters_ = voters;
  arrival_ = {};
  paths_.Wake(State::kAtBarrier);
}

const Path& Warp::PathOf(int lane) const {
  return *std::ranges::find_if(paths_.all(),
                               [&](const Path& path) { return Has(path.lanes, lane); });
}

void Warp::ReportStuck() const {
  const int lane = FirstLane(meeting_lanes_ != 0 ? meeting_lanes_ : live_ & ~arrival_.lanes);
  const Path& path = PathOf(lane);
  const auto action = [&](int of) {
    return PathOf(of).state == State::kMeeting
               ? Text("waits with mask ", MaskText(meeting_->masks[of]))
               : "waits";
  };
  Finding finding{.check = Check::kDivergentWarp,
                  .message = {},
                  .events = {EventOf(lane, path.next[-1], action(lane))}};
  Mask absent = kAllLanes & ~path.lanes;
  if (path.state == State::kMeeting) {
    const Mask mask = meeting_->masks[lane];
    absent = mask & live_ &
             ~(meeting_lanes_ & Equal(meeting_->masks, mask) &
               Equal(meeting_->kinds, meeting_->kinds[lane]));
    finding.message = Text("divergent warp: lane ", FirstLane(absent), " of the mask ",
                           MaskText(mask), " never comes to this operation with that mask");
  } else {
    finding.message = Text("divergent warp: this instruction needs all 32 lanes, and lane ",
                           FirstLane(absent), " never comes to it");
  }
  if (const int other = FirstLane(absent); Has(live_, other)) {
    finding.events.push_back(EventOf(other, PathOf(other).next[-1], action(other)));
  }
  throw finding;
}

Event Warp::Whereabouts(std::string action) const {
  const auto spinning = std::ranges::find(paths_.all(), State::kYielded, &Path::state);
  if (spinning != paths_.all().end())
    return EventOf(FirstLane(spinning->lanes), *spinning->next, std::move(action));
  return EventOf(FirstLane(live_), PathOf(FirstLane(live_)).next[-1], std::move(action));
}

CopyQueue& Warp::CopiesOf(int lane) {
  copy_queues_.resize(kLanes);
  return copy_queues_[lane];
}

Event Warp::EventOf(int lane, const Instruction& instruction, std::string action) const {
  Event event =
      block_.grid().EventOf(block_.index(), ThreadOf(lane), instruction, std::move(action));
  const auto parked =
      std::ranges::find_if(paths_.all(), [&](const Path& path) { return Has(path.lanes, lane); });
  for (uint32_t frame = parked == paths_.all().end() ? frame_ : parked->frame; frame != 0;
       frame = frames_[frame].caller) {
    const std::vector<SourceLine> lines = program_.LinesOf(*frames_[frame].call);
    event.lines.insert(event.lines.end(), lines.begin(), lines.end());
  }
  return event;
}

void Warp::Report(Check check, std::string message, int lane, const Instruction& instruction,
                  std::string action) const {
  throw Finding{.check = check,
                .message = std::move(message),
                .events = {EventOf(lane, instruction, std::move(action))}};
}

}  // namespace stridewise::cuda::interpreter
