// A trial is one call of the function under test: it lays out the operands, calls the function, and
// records what the call left behind. Deciding whether that is right is up to the judge.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_RUN_TRIAL_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_RUN_TRIAL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/proptest/layouts/cases/array.h"
#include "stridewise/proptest/layouts/cases/problem.h"

namespace stridewise::layouts {

// A tensor that the function returned.
struct Result {
  // Copies the elements, so `view` need not outlive the call.
  static Result Of(std::string name, const View& view, bool differentiable = false);

  std::string name = {};
  Array array = {};
  Ints strides = {};
  uintptr_t address = 0;
  bool differentiable = false;
  // The operand in whose buffer it lies, if any. RunTrial sets it.
  int64_t holder = -1;
};

// The arguments of one call, and the fields in which the front end returns its outcome.
struct Invocation {
  // The front end updates any view whose sizes, strides or address the function changed.
  std::vector<View> operands = {};
  // Keeps the operands' memory alive. A front end whose function may retain an operand attaches a
  // copy of this pointer to it.
  std::shared_ptr<const void> memory = nullptr;
  Ints dims = {};
  // Call the reference instead.
  bool reference = false;
  // The byte that should fill memory which the function allocates and does not initialise.
  uint8_t junk = 0;

  std::optional<std::string> refusal = std::nullopt;
  std::vector<Result> results = {};
  // Whatever the function returned besides tensors, as text that is equal for equal values.
  std::string others = {};
};

// The subject is the function under test, as a front end presents it.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual void Call(Invocation& invocation) = 0;

  // As fork(2). In the child, Prepare and every Call then run on one new thread.
  virtual int Fork();
  virtual void Prepare() {}

  // Polled while the checker works. Once it is true, the check winds up without a verdict.
  virtual bool Interrupted() { return false; }
};

// Everything that determines one trial.
struct Request {
  std::vector<Array> arrays = {};
  std::vector<OperandRole> roles = {};
  std::vector<Placement> placements = {};
  Ints dims = {};
  // Which Marker fills the gaps (0 to 2), and which fills the outputs and fresh allocations before
  // the call (0 or 1). The latter contents are called junk.
  uint8_t gaps = 0;
  uint8_t junk = 0;
  bool reference = false;
  // Whether to find out which operands the function stores to, even if no value changes.
  bool watch_stores = false;
};

// What one trial left behind.
struct Observation {
  enum End : uint8_t { kReturned, kRefused, kCrashed, kHung, kNoResources };

  struct OperandState {
    // The operand's type, sizes and values after the call. The bytes are null if they equal those
    // of the request.
    Array array = {};
    Ints strides = {};
    // Whether the function changed its type, sizes, strides or address.
    bool restrided = false;
    bool stored = false;
    // Offsets in its buffer that belong to no element and were written, and the first one's bytes.
    Ints strays = {};
    Bytes first_stray = {};
  };

  // The operands and then the results, under one index.
  int64_t size() const { return std::ssize(operands) + std::ssize(results); }
  const Array& array(int64_t index) const {
    const int64_t result = index - std::ssize(operands);
    return result < 0 ? operands[index].array : results[result].array;
  }

  End end = kReturned;
  std::string message = {};
  // These are empty unless it returned or refused.
  std::vector<OperandState> operands = {};
  std::vector<Result> results = {};
  std::string others = {};
};

inline constexpr size_t kMaxStrays = 1000;

// `expendable` says that this is a child process, whose allocator and limits may be changed.
Observation RunTrial(Subject& subject, const Request& request, bool expendable);

// What an operand of OperandRole::kOutput holds before the call.
Bytes JunkFor(const Request& request, int64_t operand);

// The values that the operands have once placed, which differ from those requested where elements
// share memory. Null if there is no room.
std::optional<std::vector<Array>> ValuesOncePlaced(const Request& request);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_RUN_TRIAL_H_
