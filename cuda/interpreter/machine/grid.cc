#include "stridewise/cuda/interpreter/machine/grid.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/family.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

constexpr uint64_t kCancelled = ~uint64_t{0};

// Less work than this, in thread-instructions, takes less time than starting a thread.
constexpr uint64_t kWorthAThread = 1 << 20;

constexpr size_t kWorkspaceBytes = 16;

// Round to nearest and keep subnormals, whatever the host's program has chosen.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatingPoint() { _mm_setcsr(before_); }

 private:
  const unsigned before_ = _mm_getcsr();
};

Event EventIn(const Program& program, const Dim3& grid, const Dim3& shape, uint64_t block,
              int thread, const Instruction& instruction, std::string action) {
  return {.action = std::move(action),
          .block = Unflatten(block, grid),
          .thread = Unflatten(thread, shape),
          .lines = program.LinesOf(instruction),
          .ptx_line = program.places[program.IndexOf(instruction)].ptx_line};
}

}  // namespace

uint64_t Grid::NextRun() {
  static uint64_t runs = 0;  // The heap's mutex guards it.
  return ++runs;
}

Grid::Grid(const Kernel& kernel, const Launch& launch, int threads, bool careful,
           std::span<const Buffer* const> rewritten, Family* family)
    : kernel_(kernel),
      launch_(launch),
      family_(family),
      first_block_(family == nullptr ? 0 : family->current().first_block),
      block_count_(Product(launch.grid)),
      threads_per_block_(static_cast<int>(Product(launch.block))),
      can_undo_(block_count_ > 2 && !program().allocates && family == nullptr),
      careful_(careful || !can_undo_),
      threads_(careful_ ? 1 : threads),
      rewritten_(rewritten),
      id_(NextRun()),
      run_(family == nullptr ? id_ : family->run()),
      stamp_format_(family == nullptr ? StampFormat(block_count_, program().sites.size())
                                      : family->current().format),
      parameters_(Buffer::Over(Join(kParameterWindow, 0), launch.parameters.size(),
                               const_cast<std::byte*>(launch.parameters.data()))),
      releases_(family == nullptr ? own_releases_ : family->releases()) {
  if (parameters_ == nullptr) throw std::bad_alloc();
  parameters_->what = "the kernel's parameters";
  parameters_->read_only = true;
  if (!launch.cooperative) return;
  Buffer* const workspace = Heap::Get().Allocate(kWorkspaceBytes, launch.device);
  if (workspace == nullptr) throw std::bad_alloc();
  workspace_ = workspace->address();
  workspace->PageAt(workspace_).SetStates(0, kWorkspaceBytes, kWritten);
}

Grid::~Grid() {
  if (workspace_ != 0) Heap::Get().Free(workspace_);
}

Outcome Grid::Run() {
  // The first block shows how much work the others are.
  Block* const block = Work(NewBlock(), 1);
  const uint64_t worth =
      blocks_[0]->counts().thread_instructions * (block_count_ - 1) / kWorthAThread;
  const auto helpers =
      static_cast<int>(std::min({worth, block_count_ - 2, static_cast<uint64_t>(threads_ - 1)}));
  if (error_ == nullptr) {
    parallel_ = helpers > 0;
    std::vector<std::jthread> threads;
    try {
      while (std::ssize(threads) < helpers)
        threads.emplace_back([this] { Work(nullptr, block_count_); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    Work(block, block_count_);
  }

  Outcome outcome;
  std::map<uint64_t, std::string> printed;
  for (const auto& used : blocks_) {
    outcome.counts += used->counts();
    printed.insert(used->printed().begin(), used->printed().end());
  }
  for (const auto& [position, text] : printed) outcome.printed += text;
  try {
    if (error_ != nullptr) std::rethrow_exception(error_);
  } catch (Finding& finding) {
    outcome.finding = std::move(finding);
  }
  if (first_unwritten_ && (!outcome.finding || outcome.finding->check != Check::kRace))
    outcome.finding = std::move(first_unwritten_);
  return outcome;
}

void Grid::Undo() {
  for (const auto& block : blocks_) block->undo_log().Restore();
}

Block* Grid::NewBlock() {
  auto block = std::make_unique<Block>(*this);
  const std::lock_guard lock(mutex_);
  return blocks_.emplace_back(std::move(block)).get();
}

// Runs blocks until none is left before `end`. `block` is an object to use for that, or null, and
// so is the result.
Block* Grid::Work(Block* block, uint64_t end) noexcept {
  const DefaultFloatingPoint floating_point;
  // Neighbouring blocks use the same pages, so a thread takes several. Turns come one at a time.
  const uint64_t batch =
      program().blocks_interact ? 1 : std::clamp<uint64_t>(end / (8 * threads_), 1, 64);
  try {
    for (uint64_t first = next_position_; first < end;) {
      const uint64_t last = std::min(end, first + batch);
      if (!next_position_.compare_exchange_weak(first, last)) continue;
      for (; first < last; ++first) block = RunBlock(block != nullptr ? block : NewBlock(), first);
      first = next_position_;
    }
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): another thread has the reason.
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (error_ == nullptr) error_ = std::current_exception();
    turn_ = kCancelled;
    turn_.notify_all();
  }
  return block;
}

// Returns an object that is free for the next block, or null.
Block* Grid::RunBlock(Block* block, uint64_t position) {
  block->Start(position);
  const bool ended = Advance(*block);
  if (!program().blocks_interact) return block;

  block->TakeTurn();
  if (!ended) waiting_.push_back(std::exchange(block, nullptr));
  ResumeWaiting(/*last=*/position + 1 == block_count_);
  if (block == nullptr && !spare_.empty()) {
    block = spare_.back();
    spare_.pop_back();
  }
  if (uint64_t turn = position; turn_.compare_exchange_strong(turn, position + 1))
    turn_.notify_all();
  return block;
}

// Says whether the block has ended, or has been given up; see used_unwritten.
bool Grid::Advance(Block& block) try {
  const bool ended = block.Run();
  if (ended && family_ != nullptr) family_->Learn(block.order().KnownToAny());
  return ended;
} catch (Finding& finding) {
  if (!careful_ || !used_unwritten_ || finding.check != Check::kUndefinedValue) throw;
  if (!first_unwritten_) first_unwritten_ = std::move(finding);
  return true;
}

// Lets each waiting block try again: once, or for as long as no further block could start.
void Grid::ResumeWaiting(bool last) {
  if (waiting_.empty()) return;
  const GpuModel gpu = GpuOf(kernel_, launch_);
  const size_t resident =
      size_t{1} * gpu.multiprocessors *
      gpu.BlocksPerMultiprocessor(threads_per_block_,
                                  kernel_.static_shared_bytes + launch_.shared_bytes);
  do {
    uint64_t least_idle = kCancelled;
    for (auto block = waiting_.begin(); block != waiting_.end();) {
      const bool ended = Advance(**block);
      least_idle = std::min(least_idle, (*block)->idle_rounds());
      if (ended) spare_.push_back(*block);
      block = ended ? waiting_.erase(block) : std::next(block);
    }
    const bool full = last || waiting_.size() >= resident;
    if (!full) return;
    if (least_idle * waiting_.size() > Block::kMaxIdleRounds) waiting_.front()->ReportDeadlock();
  } while (!waiting_.empty());
}

void Grid::WaitForTurn(uint64_t position) const {
  for (uint64_t turn = turn_; turn != position; turn = turn_) {
    if (turn == kCancelled) throw Cancelled();
    turn_.wait(turn);
  }
}

void Grid::StopIfCancelled() const {
  if (turn_.load(std::memory_order_relaxed) == kCancelled) throw Cancelled();
}

Buffer* Grid::Find(uint64_t address) const {
  if (parameters_->Holds(address, 1)) return parameters_.get();
  Buffer* const buffer = Heap::Get().Find(address);
  return buffer != nullptr && (buffer->device == kAnyDevice || buffer->device == launch_.device)
             ? buffer
             : nullptr;
}

void Grid::ForgetBuffers() {
  for (const auto& block : blocks_) block->ForgetBuffers();
}

Finding Grid::Explain(uint64_t address, std::string_view access) const {
  if (address >> 32 != kParameterWindow)
    return Heap::Get().Explain(address, launch_.device, access);
  return {Check::kOutOfBounds,
          ptx::Text("out-of-bounds ", access, " at ", parameters_->Describe(address))};
}

Event Grid::EventOf(uint64_t block, int thread, const Instruction& instruction,
                    std::string action) const {
  return EventIn(program(), launch_.grid, launch_.block, block, thread, instruction,
                 std::move(action));
}

const Site& Grid::SiteOf(Stamp stamp) const {
  const uint64_t block = stamp_format_.BlockOf(stamp);
  if (block >= first_block_) return program().sites[stamp_format_.SiteOf(stamp)];
  const Family::Member& member = family_->MemberOf(block);
  return member.kernel->program->sites[member.format.SiteOf(stamp)];
}

void Grid::AddEvents(Stamp stamp, std::string action, Finding& finding) const {
  const uint64_t block = stamp_format_.BlockOf(stamp);
  const int thread = StampFormat::ThreadOf(stamp);
  const uint32_t instruction = SiteOf(stamp).instruction;
  if (block >= first_block_) {
    return finding.events.push_back(
        EventOf(block - first_block_, thread, program().code[instruction], std::move(action)));
  }
  const Family::Member& other = family_->MemberOf(block);
  const Program& code = *other.kernel->program;
  finding.events.push_back(EventIn(
      code, other.grid, other.block, block - other.first_block, thread, code.code[instruction],
      ptx::Text("of another grid, ", other.kernel->name, ", ", action)));
  if (other.launch) finding.events.emplace_back(*other.launch).action += " launched that grid";
}

DeviceRuntime* Grid::device_runtime() {
  if (device_runtime_ == nullptr && launch_.device_runtime != nullptr)
    device_runtime_ = launch_.device_runtime();
  return device_runtime_.get();
}

}  // namespace stridewise::cuda::interpreter
