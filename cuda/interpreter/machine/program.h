// A kernel as the interpreter runs it. Each PTX statement has become a few instructions, which
// name their handler and their rows, so that running one looks nothing up.

#ifndef STRIDEWISE_CUDA_INTERPRETER_MACHINE_PROGRAM_H_
#define STRIDEWISE_CUDA_INTERPRETER_MACHINE_PROGRAM_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/interpreter/machine/row.h"
#include "stridewise/cuda/ptx/syntax.h"

namespace stridewise::cuda::interpreter {

class Warp;
struct Instruction;

// The high 32 bits of a generic address say which memory it is in. No host address has these.
inline constexpr uint32_t kSharedWindow = 0xFFF1;
inline constexpr uint32_t kLocalWindow = 0xFFF2;
inline constexpr uint32_t kParameterWindow = 0xFFF3;
inline constexpr uint32_t kFunctionWindow = 0xFFF4;

inline constexpr uint64_t Join(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

// Each shared variable lies in the middle of a megabyte of its own.
inline constexpr int kSharedSlotShift = 20;
inline constexpr uint32_t SharedAddressOf(uint32_t slot) {
  return (2 * slot + 1) << (kSharedSlotShift - 1);
}
inline constexpr uint32_t kReservedSlot = 0;  // CUDA's own, which cooperative groups use.
inline constexpr uint32_t kDynamicSlot = 1;
inline constexpr uint32_t kReservedSharedBytes = 1024;

// Names a row: its offset in bytes within a bank, plus the number of the bank.
using Word = uint32_t;
enum Bank : uint8_t { kRegisters, kConstants, kShadows };  // See undefined.h for shadows.

inline constexpr Word WordAt(uint32_t row, Bank bank) { return row * sizeof(Row) + bank; }
inline constexpr uint32_t RowOf(Word word) { return word / sizeof(Row); }
inline constexpr Bank BankOf(Word word) { return static_cast<Bank>(word % sizeof(Row)); }
inline constexpr Word kZero = WordAt(0, kConstants);

// How undefined bits of the inputs reach the outputs. Where it matters, the first inputs are data
// and the rest are controls, such as an address or the distance of a shift.
enum class Flow : uint8_t {
  kMix,   // One makes every bit undefined.
  kMove,  // They go where the handler moves the data. An undefined control is as for kMix.
  kEach,  // Each makes the same bit undefined.
  kAnd,   // The same, unless the other input decides that bit.
  kOr,
  kUse,  // Any is a finding.
  kOwn,  // An undefined control is a finding. The handler sees to the data and the outputs.
};

// Which instruction may follow. A target is `immediate` instructions away.
enum class Control : uint8_t { kNext, kNextOrTarget, kTarget, kNone };

inline bool MayJump(Control c) { return c == Control::kNextOrTarget || c == Control::kTarget; }
inline bool MayFallThrough(Control c) { return c == Control::kNext || c == Control::kNextOrTarget; }

// Acts for the warp's active lanes, and returns the instruction at which they go on.
using Handler = const Instruction* (*)(Warp & warp, const Instruction& instruction);

struct Instruction {
  Word output(int i) const { return words[i]; }
  Word input(int i) const { return words[outputs + i]; }
  const Instruction* next() const { return this + 1; }

  Handler run = nullptr;
  const Word* words = nullptr;  // An output may be an input too, so a handler reads first.
  int64_t immediate = 0;
  uint32_t mode = 0;  // Whatever the handler needs. For an access, the index of its site.
  uint8_t outputs = 0;
  uint8_t inputs = 0;
  uint8_t data = 0;
  uint8_t statements = 0;  // 1 for the first instruction of a statement.
  Flow flow = Flow::kMix;
  Control control = Control::kNext;
};

// PTX calls an access strong if it is atomic, volatile or relaxed. Two such do not race.
enum class AccessKind : uint8_t { kRead, kWrite, kStrongRead, kStrongWrite };

// An instruction that touches memory.
struct Site {
  bool writes() const { return kind == AccessKind::kWrite || kind == AccessKind::kStrongWrite; }
  bool strong() const {
    return kind == AccessKind::kStrongRead || kind == AccessKind::kStrongWrite;
  }

  ptx::Space space = ptx::Space::kGeneric;
  AccessKind kind = AccessKind::kRead;
  uint8_t nbytes = 0;         // A power of two up to 16, which is also the alignment.
  bool block_scope = false;   // It is strong only towards its own block.
  bool updates = false;       // It reads and writes in one step.
  bool releases = false;      // As if a fence came before it.
  bool asynchronous = false;  // What it writes is not there until the thread has waited for it.
  bool discards = false;      // It leaves memory unwritten on purpose.
  bool settles = false;       // It is an atomic compare-and-swap, minimum or maximum.
  bool guesses = false;       // It is a plain read that comes before one, with no barrier between.
  uint32_t instruction = 0;
};

// Part of a function's local memory.
struct FrameBytes {
  uint32_t offset = 0;
  uint32_t nbytes = 0;
};

struct Function {
  uint32_t entry = 0;
  uint32_t rows = 0;
  uint32_t local_bytes = 0;
  std::vector<Word> read_first = {};  // Registers that some path reads before it writes them.
  std::vector<FrameBytes> parameters = {};
  std::vector<FrameBytes> results = {};
  bool variadic =
      false;  // Its last parameter may be given fewer bytes than it has room for, or none.
};

struct Call {
  std::vector<FrameBytes> arguments;
  std::vector<FrameBytes> results;
};

struct SharedVariable {
  std::string name;
  uint32_t nbytes = 0;
};

// Where an instruction came from.
struct Place {
  int location = -1;
  int ptx_line = 0;
};

struct Program {
  uint32_t IndexOf(const Instruction& instruction) const {
    return static_cast<uint32_t>(&instruction - code.data());
  }

  // With the calls into which it was inlined.
  std::vector<SourceLine> LinesOf(const Instruction& instruction) const;

  // Whether control can pass from one to the other within a function.
  bool Reaches(uint32_t from, uint32_t to) const;

  std::vector<Instruction> code;
  std::vector<Word> words;
  std::vector<Row> constants;
  std::vector<Site> sites;
  std::vector<Call> calls;
  std::vector<Function> functions;           // The kernel first.
  std::map<uint64_t, uint32_t> function_at;  // By address.
  std::vector<SharedVariable> shared;        // By slot.

  // Whether its result may depend on the order of blocks without a race, and whether they may not
  // even start side by side.
  bool blocks_interact = false;
  bool allocates = false;
  std::vector<std::string> runtime_calls;  // The name at each call of CUDA's device runtime.
  bool copies_asynchronously = false;

  std::vector<Place> places;
  std::vector<ptx::Location> locations;
  std::map<int, std::string> files;
  uint64_t name_hash = 0;
  // For each instruction, whether a branch or a call has ever led to it.
  std::unique_ptr<std::atomic<bool>[]> entered;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MACHINE_PROGRAM_H_
