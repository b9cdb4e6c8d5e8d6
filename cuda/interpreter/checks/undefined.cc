#include "stridewise/cuda/interpreter/checks/undefined.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "stridewise/cuda/interpreter/machine/block.h"
#include "stridewise/cuda/interpreter/machine/warp.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Text;

constexpr int kMaxMovedWords = 12;

Row JoinedShadows(const Warp& warp, const Instruction& instruction, int first_input) {
  Row any = {};
  for (int i = first_input; i < instruction.inputs; ++i) {
    const Row& shadow = warp.ShadowOf(instruction.input(i));
    any = MakeRow([&](int lane) { return any[lane] | shadow[lane]; });
  }
  return any;
}

Mask UndefinedLanes(const Warp& warp, const Instruction& instruction, int first_input) {
  return ~Equal(JoinedShadows(warp, instruction, first_input), 0) & warp.active();
}

// That of the last undefined input, since a control comes after the data.
Origin OriginOf(const Warp& warp, const Instruction& instruction, int lane) {
  int i = instruction.inputs - 1;
  while (warp.ShadowOf(instruction.input(i))[lane] == 0) --i;
  return warp.OriginOf(instruction.input(i), lane);
}

void RequireDefined(const Warp& warp, const Instruction& instruction, int first_input) {
  const Mask undefined = UndefinedLanes(warp, instruction, first_input);
  if (undefined == 0) return;
  const int lane = FirstLane(undefined);
  ReportUndefined(warp, instruction, lane, OriginOf(warp, instruction, lane),
                  instruction.control == Control::kNextOrTarget
                      ? "branches on the value"
                      : "uses the value as an address or an argument");
}

void SetShadows(Warp& warp, const Instruction& instruction, const Row& shadow) {
  for (int i = 0; i < instruction.outputs; ++i) warp.Set(ShadowWord(instruction.output(i)), shadow);
}

// Runs the handler with shadows in the places of its data and its outputs.
void MoveShadows(Warp& warp, const Instruction& instruction) {
  const Mask lost = UndefinedLanes(warp, instruction, instruction.data);
  std::array<Word, kMaxMovedWords> words;
  for (int i = 0; i < instruction.outputs + instruction.inputs; ++i) {
    const Word word = instruction.words[i];
    words.at(i) = i < instruction.outputs + instruction.data ? ShadowWord(word) : word;
  }
  Instruction on_shadows = instruction;
  on_shadows.words = words.data();
  instruction.run(warp, on_shadows);
  for (int i = 0; i < instruction.outputs && lost != 0; ++i) {
    warp.Set(words[i],
             MakeRow([&](int lane) { return warp[words[i]][lane] | Predicate(Has(lost, lane)); }));
  }
}

// Of an operation on the same bit of two inputs. `leaves_open` gives the bits of one input
// that do not settle the result by themselves.
template <typename Open>
Row BitwiseShadow(const Warp& warp, const Instruction& instruction, Open leaves_open) {
  const Word a = instruction.input(0);
  const Word b = instruction.input(1);
  return MakeRow([&](int lane) {
    const uint32_t of_a = warp.ShadowOf(a)[lane];
    const uint32_t of_b = warp.ShadowOf(b)[lane];
    return (of_a & (of_b | leaves_open(warp[b][lane]))) | (of_b & leaves_open(warp[a][lane]));
  });
}

}  // namespace

void PropagateUndefined(Warp& warp, const Instruction& instruction) {
  if (instruction.flow == Flow::kOwn) return RequireDefined(warp, instruction, instruction.data);
  const Mask undefined = UndefinedLanes(warp, instruction, 0);
  if (undefined == 0) return SetShadows(warp, instruction, Row{});
  for (const int lane : Each(undefined)) {
    const Origin origin = OriginOf(warp, instruction, lane);
    for (int i = 0; i < instruction.outputs; ++i)
      warp.SetOrigin(instruction.output(i), lane, origin);
  }
  const auto bitwise = [&](auto leaves_open) {
    SetShadows(warp, instruction, BitwiseShadow(warp, instruction, leaves_open));
  };
  switch (instruction.flow) {
    case Flow::kMix:
      return SetShadows(warp, instruction, PredicateOf(undefined));
    case Flow::kMove:
      return MoveShadows(warp, instruction);
    case Flow::kEach:
      return SetShadows(warp, instruction, JoinedShadows(warp, instruction, 0));
    case Flow::kAnd:
      return bitwise([](uint32_t other) { return other; });
    case Flow::kOr:
      return bitwise([](uint32_t other) { return ~other; });
    case Flow::kUse:
    case Flow::kOwn:
      return RequireDefined(warp, instruction, 0);
  }
}

void ReportUndefined(const Warp& warp, const Instruction& instruction, int lane,
                     const Origin& origin, std::string_view use) {
  const Block& block = warp.block();
  const auto read = [&] {
    return Text("a read of ", int{origin.nbytes}, " bytes at ", block.Describe(origin.where));
  };
  Finding finding{.check = Check::kUndefinedValue, .message = {}};
  switch (origin.cause) {
    case Origin::Cause::kUnwrittenMemory:
      if (origin.where >> 32 != kSharedWindow) block.grid().NoteUseOfUnwritten();
      finding.message =
          Text("unwritten ", origin.where >> 32 == kSharedWindow ? "shared" : "global",
               " memory: ", read());
      break;
    case Origin::Cause::kCopyInFlight:
      finding.check = Check::kMissingWait;
      finding.message = Text("missing wait: an asynchronous copy has not ended before ", read());
      break;
    case Origin::Cause::kAbsentLane:
      finding.message = Text("a shuffle reads lane ", origin.where, ", which takes no part in it");
      break;
  }
  finding.events = {block.grid().EventOf(block.index(), origin.thread, *origin.instruction,
                                         "gets an undefined value"),
                    warp.EventOf(lane, instruction, std::string(use))};
  throw finding;
}

}  // namespace stridewise::cuda::interpreter
