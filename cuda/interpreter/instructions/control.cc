// Branches, calls and the end of a thread.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/machine/block.h"

namespace stridewise::cuda::interpreter {
namespace {

using Kind = ptx::Operand::Kind;

void DecodeBranch(Decoder& d) {
  d.Take("uni");
  d.EmitBranch(d.operand(0).name, d.TakeGuard());
}

const Instruction* Trap(Warp& warp, const Instruction& in) {
  warp.Report(
      Check::kTrap,
      in.mode == 0 ? "the kernel traps" : "an index is past the end of its table of branches",
      FirstLane(warp.active()), in);
}

void DecodeIndexedBranch(Decoder& d) {
  d.NeedOneOf("idx");
  d.Take("uni");
  const Words index = d.In(0, ptx::kB32);
  uint32_t position = 0;
  for (const std::string_view label : d.BranchTargets(d.operand(1).name)) {
    d.EmitBranch(label,
                 Computed(d, Lanewise([](Mode wanted, uint32_t i) { return i == wanted.bits; }),
                          index, {.mode = position++}));
  }
  d.Emit(Trap, {}, {}, {.mode = 1, .control = Control::kNone});
}

bool Fit(std::span<const FrameBytes> given, std::span<const FrameBytes> wanted, bool variadic) {
  if (variadic) {
    if (given.size() == wanted.size() && given.back().nbytes <= wanted.back().nbytes)
      given = given.first(given.size() - 1);
    wanted = wanted.first(wanted.size() - 1);
  }
  return std::ranges::equal(given, wanted, [](FrameBytes a, FrameBytes b) {
    return WordsOf(a.nbytes) == WordsOf(b.nbytes);
  });
}

// The input is the function's address, and the mode the index of the Call.
const Instruction* RunCall(Warp& warp, const Instruction& in) {
  const int lane = FirstLane(warp.active());
  const Row& low = warp[in.input(0)];
  const Row& high = warp[in.input(1)];
  const Program& program = warp.program();
  const auto found = program.function_at.find(Join(high[lane], low[lane]));
  if (found == program.function_at.end() || found->second == 0) {
    warp.Report(Check::kOutOfBounds, "a call to an address that is not a function's of this module",
                lane, in, "calls");
  }
  const Function& callee = program.functions[found->second];
  const Call& call = program.calls[in.mode];
  if (!Fit(call.arguments, callee.parameters, callee.variadic) ||
      !Fit(call.results, callee.results, /*variadic=*/false)) {
    warp.Report(Check::kOutOfBounds,
                "a call does not fit the parameters of the function that it reaches", lane, in,
                "calls");
  }
  return warp.Call(in, callee, warp.active() & Equal(low, low[lane]) & Equal(high, high[lane]));
}

// Where each item of a list is in the frame. nvcc passes .param variables, but PTX allows
// registers.
std::vector<FrameBytes> PlacesOf(Decoder& d, const ptx::Operand* list,
                                 const std::vector<ptx::Variable>* declared) {
  std::vector<FrameBytes> places;
  for (size_t i = 0; list != nullptr && i < list->items.size(); ++i) {
    if (const std::optional<FrameBytes> place = d.CallParameter(list->items[i])) {
      places.push_back(*place);
      continue;
    }
    const std::optional<Type> type = declared != nullptr && i < declared->size()
                                         ? (*declared)[i].type
                                         : d.RegisterType(list->items[i]);
    if (!type) d.Refuse("the type of an argument is not known");
    places.push_back(d.NewFrameBytes(
        type->bytes() * (declared != nullptr && i < declared->size() ? (*declared)[i].vector : 1),
        8));
  }
  return places;
}

// call (results), function, (arguments), prototype: all but the function may be left out.
void DecodeCall(Decoder& d) {
  d.Take("uni");
  size_t next = 0;
  const auto list = [&] {
    return next < d.operand_count() && d.operand(next).kind == Kind::kList ? &d.operand(next++)
                                                                           : nullptr;
  };
  const ptx::Operand* const results = list();
  const ptx::Operand& target = d.operand(next++);
  const ptx::Operand* const arguments = list();
  const auto& functions = d.linker().module().functions;
  const ptx::Function* const callee =
      functions.contains(target.name) ? &functions.at(target.name) : nullptr;
  if (callee == nullptr) d.operand(next);
  // Under nvcc -G, these are not inlined.
  for (const std::string_view name : {"atomicCAS", "atomicMin", "atomicMax"}) {
    if (target.name.find(name) != std::string_view::npos) MarkGuesses(d);
  }

  const Call call = {PlacesOf(d, arguments, callee != nullptr ? &callee->parameters : nullptr),
                     PlacesOf(d, results, callee != nullptr ? &callee->results : nullptr)};
  const auto type_of = [](FrameBytes place) {
    return Type{Type::Kind::kBits, static_cast<int>(8 * place.nbytes)};
  };
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const ptx::Operand& argument = arguments->items[i];
    if (!d.CallParameter(argument))
      EmitFrameStore(d, call.arguments[i], d.In(argument, type_of(call.arguments[i])));
  }
  if (callee == nullptr || !callee->body.empty() || !EmitSystemCall(d, callee->name, call)) {
    callee == nullptr ? d.linker().ReachTargets() : static_cast<void>(d.linker().Reach(*callee));
    d.Emit(RunCall, {}, d.In(target, ptx::kB64),
           {.flow = Flow::kUse, .mode = static_cast<uint32_t>(d.program().calls.size())});
    d.program().calls.push_back(call);
  }
  for (size_t i = 0; i < call.results.size(); ++i) {
    const ptx::Operand& result = results->items[i];
    if (!d.CallParameter(result))
      EmitFrameLoad(d, d.Out(result, type_of(call.results[i])), call.results[i]);
  }
}

void DecodeReturn(Decoder& d) {
  d.Take("uni");
  d.EmitReturn();
}

const Instruction* Exit(Warp& warp, const Instruction&) { return warp.Exit(); }

void DecodeExit(Decoder& d) {
  d.Emit(d.opcode() == "exit" ? Exit : Trap, {}, {}, {.control = Control::kNone});
}

// A loop that sleeps is found to wait by what it reads, and a grid starts when the one before it
// has ended. So these have nothing to do.
void DecodeSleep(Decoder& d) { d.In(0); }
void DecodeGridDependency(Decoder& d) { d.NeedOneOf("wait launch_dependents"); }

// An event for a profiler.
void DecodeEvent(Decoder& d) {
  d.Take("mask");
  d.Immediate(0);
}

constexpr Opcode kOpcodes[] = {
    {"bra", "", DecodeBranch},
    {"brx", "", DecodeIndexedBranch},
    {"call", "", DecodeCall},
    {"ret", "", DecodeReturn},
    {"exit trap brkpt", "", DecodeExit},
    {"nanosleep", "u32", DecodeSleep},
    {"griddepcontrol", "", DecodeGridDependency},
    {"pmevent", "", DecodeEvent},
};

}  // namespace

std::span<const Opcode> ControlOpcodes() { return kOpcodes; }

const Instruction* Jump(Warp& warp, const Instruction& in) {
  return warp.Branch(in, warp.active());
}

const Instruction* BranchIf(Warp& warp, const Instruction& in) {
  return warp.Branch(in, warp.active() & MaskOf(warp[in.input(0)]));
}

const Instruction* BranchUnless(Warp& warp, const Instruction& in) {
  return warp.Branch(in, warp.active() & ~MaskOf(warp[in.input(0)]));
}

const Instruction* Return(Warp& warp, const Instruction&) { return warp.Return(); }

}  // namespace stridewise::cuda::interpreter
