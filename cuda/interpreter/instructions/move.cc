// Moves between registers: copying, packing, selecting, and changing an address's space.

#include <cstdint>
#include <span>

#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/machine/block.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::kB32;
using ptx::kB64;
using ptx::Space;

template <int kCount>
const Instruction* CopyWords(Warp& warp, const Instruction& in) {
  Row rows[kCount];
  for (int i = 0; i < kCount; ++i) rows[i] = warp[in.words[kCount + i]];
  for (int i = 0; i < kCount; ++i) warp.Set(in.output(i), rows[i]);
  return in.next();
}

void DecodeMove(Decoder& d) {
  if (const auto vector = d.TakeOneOf("v2 v4")) {
    const int count = vector == "v2" ? 2 : 4;
    if (count * WordsOf(d.type()) > 4) d.Refuse("a vector has at most 128 bits");
    return d.EmitCopy(d.Out(0, d.type(), count), d.In(1, d.type(), count));
  }
  const ptx::Operand& to = d.operand(0);
  const ptx::Operand& from = d.operand(1);
  const auto count = static_cast<int>(std::max(to.items.size(), from.items.size()));
  if (count <= 1) return d.EmitCopy(d.Out(0), d.In(1));
  const Type element = {Type::Kind::kBits, d.type().bits / count};
  if ((count != 2 && count != 4) || element.bits < 8)
    d.Refuse("the value cannot have ", count, " parts");
  if (to.items.empty()) return d.EmitCopy(d.Out(0), EmitPack(d, d.In(1, element, count), element));
  EmitUnpack(d, d.Out(0, element, count), d.In(1), element);
}

void EmitSelect(Decoder& d, const Words& predicate) {
  const Words a = d.In(1);
  const Words b = d.In(2);
  const Words out = d.Out(0);
  for (size_t i = 0; i < out.size(); ++i) {
    d.Emit(Lanewise([](uint32_t x, uint32_t y, uint32_t p) { return (x & p) | (y & ~p); }),
           {out[i]}, {a[i], b[i], predicate[0]}, {.flow = Flow::kMove, .data = 2});
  }
}

void DecodeSelect(Decoder& d) { EmitSelect(d, d.In(3, ptx::kPred)); }

void DecodeSelectBySign(Decoder& d) {
  const Type type = d.NeedType("s32 f32");
  const bool flushes = type == ptx::kF32 && d.Take("ftz");
  const Handler test = type == ptx::kS32 ? Lanewise([](int32_t c) { return c >= 0; })
                       : flushes         ? Lanewise([](float c) { return c > -0x1p-126F; })
                                         : Lanewise([](float c) { return c >= 0; });
  EmitSelect(d, Computed(d, test, d.In(3, type)));
}

// The window of a space whose addresses are not generic already.
std::optional<uint32_t> WindowOf(Space space) {
  if (space == Space::kShared) return kSharedWindow;
  return space == Space::kLocal ? std::optional(kLocalWindow) : std::nullopt;
}

void DecodeConvertAddress(Decoder& d) {
  const bool to_space = d.Take("to");
  const Space space = TakeSpace(d);
  if (space == Space::kGeneric) d.Refuse("it needs a state space");
  const std::optional<Words> variable = to_space ? std::nullopt : d.GenericAddress(d.operand(1));
  Words address = variable ? *variable : d.In(1);
  if (const std::optional<uint32_t> window = WindowOf(space))
    address[1] = d.Constant(to_space ? 0 : *window)[0];
  d.EmitCopy(d.Out(0), address);
}

// The mode is a Space. Constants lie among the global buffers, and are those that are read-only.
const Instruction* IsInSpace(Warp& warp, const Instruction& in) {
  const auto space = static_cast<Space>(in.mode);
  Row result = {};
  for (const int lane : Each(warp.active())) {
    const uint32_t window = warp[in.input(1)][lane];
    const Buffer* const buffer = warp.block().Find(Join(window, warp[in.input(0)][lane]));
    const Space actual = window == kSharedWindow                  ? Space::kShared
                         : window == kLocalWindow                 ? Space::kLocal
                         : window == kParameterWindow             ? Space::kParameter
                         : buffer != nullptr && buffer->read_only ? Space::kConstant
                                                                  : Space::kGlobal;
    result[lane] =
        Predicate(actual == space || (actual == Space::kParameter && space == Space::kGlobal));
  }
  warp.Set(in.output(0), result);
  return in.next();
}

void DecodeIsInSpace(Decoder& d) {
  const Space space = TakeSpace(d);
  if (space == Space::kGeneric) d.Refuse("it needs a state space");
  d.Emit(IsInSpace, d.Out(0, ptx::kPred), d.In(1, kB64), {.mode = static_cast<uint32_t>(space)});
}

constexpr std::string_view kValues = "b32 u32 s32 f32 b64 u64 s64 f64 b16 u16 s16";

constexpr Opcode kOpcodes[] = {
    {"mov", kValues, DecodeMove},          {"mov", "pred b128", DecodeMove},
    {"selp", kValues, DecodeSelect},       {"slct", kValues, DecodeSelectBySign},
    {"cvta", "u64", DecodeConvertAddress}, {"isspacep", "", DecodeIsInSpace},
};

}  // namespace

std::span<const Opcode> MoveOpcodes() { return kOpcodes; }

Handler CopyHandler(size_t words) {
  constexpr Handler kHandlers[] = {CopyWords<1>, CopyWords<2>, CopyWords<3>, CopyWords<4>};
  if (words - 1 >= std::size(kHandlers)) ptx::Refuse("a value has at most 128 bits");
  return kHandlers[words - 1];
}

void EmitExtension(Decoder& d, const Words& words, Type type) {
  for (const Word high : words.Part(1, words.size() - 1)) {
    if (type.is_signed()) {
      d.Emit(Lanewise([](int32_t low) { return low >> 31; }), {high}, {words[0]},
             {.flow = Flow::kMove, .data = 1});
    } else {
      d.EmitCopy({high}, d.Constant(0));
    }
  }
}

Words EmitIndex(Decoder& d, const Words& first, const Words& index, uint32_t element_bytes) {
  return Computed(d, Lanewise([](Mode size, uint64_t base, int32_t i) {
                    return base + static_cast<uint64_t>(int64_t{i} * size.bits);
                  }),
                  first + index, {.mode = element_bytes}, 2);
}

void EmitExtract(Decoder& d, const Words& to, Word from, Type type, int index) {
  // The mode has the distances by which to shift left, and then right.
  const Handler handler =
      type.is_signed()
          ? Lanewise([](Mode m, int32_t word) { return word << m.bits / 32 >> m.bits % 32; })
          : Lanewise([](Mode m, uint32_t word) { return word << m.bits / 32 >> m.bits % 32; });
  const auto mode = static_cast<uint32_t>((32 - type.bits * (index + 1)) * 32 + 32 - type.bits);
  d.Emit(handler, to, {from}, {.flow = Flow::kMove, .data = 1, .mode = mode});
}

Words EmitPack(Decoder& d, const Words& elements, Type type) {
  if (type.bits >= 32 || elements.size() == 1) return elements;
  const Handler join = Lanewise([](Mode bits, uint32_t low, uint32_t high) {
    return (low & ((1U << bits.bits) - 1)) | high << bits.bits;
  });
  Words pairs;
  for (size_t i = 0; i < elements.size(); i += 2) {
    pairs.push_back(
        Computed(d, join, elements.Part(i, 2),
                 {.flow = Flow::kMove, .data = 2, .mode = static_cast<uint32_t>(type.bits)})[0]);
  }
  return EmitPack(d, pairs, {type.kind, 2 * type.bits});
}

void EmitUnpack(Decoder& d, const Words& elements, const Words& packed, Type type) {
  if (type.bits >= 32) return d.EmitCopy(elements, packed);
  const int per_word = 32 / type.bits;
  for (int i = 0; i < std::ssize(elements); ++i)
    EmitExtract(d, {elements[i]}, packed[i / per_word], type, i % per_word);
}

Words EmitOffset(Decoder& d, const Words& value, int64_t offset) {
  if (value.size() == 1)
    return Computed(d, Lanewise([](uint32_t a, uint32_t b) { return a + b; }),
                    value + d.Constant(offset));
  return Computed(d, Lanewise([](uint64_t a, uint64_t b) { return a + b; }),
                  value.Part(0, 2) + d.Constant(offset, 2), {}, 2);
}

Words EmitNot(Decoder& d, const Words& value) {
  Words result;
  for (const Word word : value)
    result.push_back(
        Computed(d, Lanewise([](uint32_t a) { return ~a; }), {word}, {.flow = Flow::kEach})[0]);
  return result;
}

}  // namespace stridewise::cuda::interpreter
