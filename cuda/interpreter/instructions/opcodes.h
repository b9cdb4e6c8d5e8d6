// The table of PTX's opcodes, and what their families lend to each other and to the decoder.

#ifndef STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_OPCODES_H_
#define STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_OPCODES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "stridewise/cuda/interpreter/decode/decoder.h"

namespace stridewise::cuda::interpreter {

// An opcode with one of some types, or with any modifiers if none is listed.
struct Opcode {
  std::string_view names;
  std::string_view types;
  void (*decode)(Decoder& decoder);
};

// Each is the table of the file of that name.
std::span<const Opcode> AsyncCopyOpcodes();
std::span<const Opcode> AtomicOpcodes();
std::span<const Opcode> BarrierOpcodes();
std::span<const Opcode> BitOpcodes();
std::span<const Opcode> CompareOpcodes();
std::span<const Opcode> ControlOpcodes();
std::span<const Opcode> ConvertOpcodes();
std::span<const Opcode> FetchOpcodes();
std::span<const Opcode> FloatOpcodes();
std::span<const Opcode> IntegerOpcodes();
std::span<const Opcode> LoadStoreOpcodes();
std::span<const Opcode> MatrixMoveOpcodes();
std::span<const Opcode> MatrixProductOpcodes();
std::span<const Opcode> MemoryBarrierOpcodes();
std::span<const Opcode> MoveOpcodes();
std::span<const Opcode> QueryOpcodes();
std::span<const Opcode> StackOpcodes();
std::span<const Opcode> SurfaceOpcodes();
std::span<const Opcode> VideoOpcodes();
std::span<const Opcode> WarpOpcodes();

std::span<const Opcode> FindOpcode(std::string_view name);

// control.cc

const Instruction* Jump(Warp& warp, const Instruction& instruction);
const Instruction* BranchIf(Warp& warp, const Instruction& instruction);
const Instruction* BranchUnless(Warp& warp, const Instruction& instruction);
const Instruction* Return(Warp& warp, const Instruction& instruction);

// atomic.cc
// An operation that settles guesses comes next; see Site.
void MarkGuesses(Decoder& decoder);

// bits.cc

// `name` is "and", "or" or "xor".
Word EmitLogic(Decoder& decoder, std::string_view name, Word a, Word b);
// As prmt does, from the bytes of two words.
Words EmitPermute(Decoder& decoder, const Words& bytes, Word selector);

// move.cc

Handler CopyHandler(size_t words);
// Sets the other words of a register from its first, which holds the top of a value of `type`.
void EmitExtension(Decoder& decoder, const Words& words, Type type);
// Element `index` of those of `type`, of 8 or 16 bits, that a word holds. It is extended to 32.
void EmitExtract(Decoder& decoder, const Words& to, Word from, Type type, int index);
// Elements of `type`, a word or more each, and as they lie in memory.
Words EmitPack(Decoder& decoder, const Words& elements, Type type);
void EmitUnpack(Decoder& decoder, const Words& elements, const Words& packed, Type type);
Words EmitOffset(Decoder& decoder, const Words& value, int64_t offset);
// The address of an element. `index` has one word, with a sign.
Words EmitIndex(Decoder& decoder, const Words& first, const Words& index, uint32_t element_bytes);
Words EmitNot(Decoder& decoder, const Words& value);

// load_store.cc

ptx::Space TakeSpace(Decoder& decoder);
// Whether the scope is a block. It is not, by default.
bool TakeBlockScope(Decoder& decoder);
// The modifiers that only advise a cache. It takes their operand too, which comes last. Returns how
// many operands are left.
size_t TakeCacheHints(Decoder& decoder);
// The value of a kernel's parameter that is a texture, a sampler or a surface.
Words EmitHandleParameter(Decoder& decoder, uint32_t offset);
Words EmitFrameAddress(Decoder& decoder, int64_t offset);
void EmitFrameLoad(Decoder& decoder, const Words& to, FrameBytes from);
void EmitFrameStore(Decoder& decoder, FrameBytes to, const Words& from);
// These take the site's space from the address.
uint32_t EmitLoad(Decoder& decoder, Site site, const Words& to, const MemoryOperand& from);
void EmitStore(Decoder& decoder, Site site, const MemoryOperand& to, const Words& from);

// special_registers.cc

inline constexpr std::string_view kVectorRegisters =
    "%tid %ntid %ctaid %nctaid %clusterid %nclusterid %cluster_ctaid %cluster_nctaid";

Words EmitSpecialRegister(Decoder& decoder, std::string_view name);

// system_calls.cc

// False if `name` is not one of the functions that the driver or the device runtime provides.
bool EmitSystemCall(Decoder& decoder, std::string_view name, const Call& call);

// warp.cc

// The rest of bar.warp.sync.
void EmitWarpBarrier(Decoder& decoder);
// All 32 lanes must come to this instruction. With `orders_memory`, it is a warp's barrier too.
void EmitConverge(Decoder& decoder, bool orders_memory);

// mbarrier.cc

// The rest of cp.async.mbarrier.arrive.
void EmitArrivalOfCopies(Decoder& decoder);

// async_copy.cc

// Ends the copies of a lane that were committed in groups before `group`.
void FinishCopies(Warp& warp, int lane, uint32_t group);

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_OPCODES_H_
