// Loads and stores.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "stridewise/cuda/interpreter/checks/access.h"
#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/machine/block.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Space;

const Instruction* RunLoad(Warp& warp, const Instruction& in) {
  const Site& site = warp.program().sites[in.mode];
  Payload payload;
  Load(warp, site, AddressesOf(warp, in, 0, in.immediate, site.space), warp.active(), payload);
  warp.Set(in, 0, in.outputs, payload);
  return in.next();
}

const Instruction* RunStore(Warp& warp, const Instruction& in) {
  const Site& site = warp.program().sites[in.mode];
  Payload payload;
  warp.Get(in, 0, in.data, payload);
  Store(warp, site, AddressesOf(warp, in, in.data, in.immediate, site.space), warp.active(),
        payload);
  return in.next();
}

template <typename Element>
const Instruction* LoadParameter(Warp& warp, const Instruction& in) {
  const std::byte* const bytes = warp.block().grid().launch().parameters.data() + in.immediate;
  for (int i = 0, count = in.outputs; i < count; ++i) {
    Element element;
    std::memcpy(&element, bytes + sizeof(element) * i, sizeof(element));
    warp.Set(in.output(i), Broadcast(element));
  }
  return in.next();
}

const Instruction* FrameAddress(Warp& warp, const Instruction& in) {
  warp.Set(in.output(0), Broadcast(static_cast<uint32_t>(warp.local_begin() + in.immediate)));
  return in.next();
}

struct Shape {
  int count = 1;
  Site site;
};

// All of a load's or a store's modifiers.
Shape TakeShape(Decoder& d, bool writes) {
  Shape shape;
  if (const auto vector = d.TakeOneOf("v2 v4 v8")) shape.count = vector->back() - '0';
  if (shape.count * d.type().bytes() > 16) d.Refuse("an access has at most 16 bytes");
  const auto order =
      d.TakeOneOf(writes ? "weak volatile relaxed release" : "weak volatile relaxed acquire");
  if (order == "relaxed") d.Take("mmio");
  // .cv fetches again each time, as a volatile load does.
  const auto cache = d.TakeOneOf(writes ? "wb cg cs wt" : "ca cg cs lu cv");
  const bool strong = (order && order != "weak") || cache == "cv";
  shape.site = {.space = TakeSpace(d),
                .kind = writes ? (strong ? AccessKind::kStrongWrite : AccessKind::kWrite)
                               : (strong ? AccessKind::kStrongRead : AccessKind::kRead),
                .nbytes = static_cast<uint8_t>(shape.count * d.type().bytes()),
                .block_scope = strong && TakeBlockScope(d),
                .releases = order == "release"};
  if (!writes) d.Take("nc");
  TakeCacheHints(d);
  return shape;
}

void DecodeLoad(Decoder& d) {
  const auto [count, site] = TakeShape(d, /*writes=*/false);
  const Words out = d.Out(0, d.type(), count);
  const bool whole = d.type().bits >= 32 || (count == 1 && !d.type().is_signed());
  const Words packed = whole ? out : d.Temporary(WordsOf(site.nbytes));
  if (const std::optional<uint32_t> offset = d.KernelParameter(1, site.nbytes)) {
    d.Emit(site.nbytes == 1   ? LoadParameter<uint8_t>
           : site.nbytes == 2 ? LoadParameter<uint16_t>
                              : LoadParameter<uint32_t>,
           packed, {}, {.immediate = *offset});
  } else {
    const MemoryOperand address = d.Address(1, site.space);
    d.plain_reads()[{address.base[0], address.base[1], address.offset}] =
        EmitLoad(d, site, packed, address);
  }
  if (!whole) EmitUnpack(d, out, packed, d.type());
}

void DecodeStore(Decoder& d) {
  const auto [count, site] = TakeShape(d, /*writes=*/true);
  const Words packed = EmitPack(d, d.In(1, d.type(), count), d.type());
  EmitStore(d, site, d.Address(0, site.space), packed);
}

// These move data only between caches, and their addresses may be anything.
void DecodePrefetch(Decoder& d) {
  d.TakeOneOf("L1 L2 L2::evict_last L2::evict_normal");
  d.Address(0, TakeSpace(d));
  if (d.opcode() == "applypriority") d.Immediate(1);
}

constexpr int kCacheLineBytes = 128;

const Instruction* Discard(Warp& warp, const Instruction& in) {
  const Site& site = warp.program().sites[in.mode];
  const Addresses line = AddressesOf(warp, in, 0, in.immediate, site.space);
  Payload undefined = {};
  undefined.undefined = kAllLanes;
  std::ranges::fill(undefined.shadows, Broadcast(~0U));
  for (const int lane : Each(warp.active())) {
    if (line.low[lane] % kCacheLineBytes == 0) continue;
    warp.Report(Check::kMisaligned, "misaligned access: discard needs a multiple of 128", lane, in);
  }
  for (int offset = 0; offset < kCacheLineBytes; offset += site.nbytes)
    Store(warp, site, AddressesOf(warp, in, 0, in.immediate + offset, site.space), warp.active(),
          undefined);
  return in.next();
}

void DecodeDiscard(Decoder& d) {
  d.NeedOneOf("L2");
  d.Take("global");
  if (d.Immediate(1) != kCacheLineBytes) d.Refuse("the size must be ", kCacheLineBytes);
  const MemoryOperand address = d.Address(0, Space::kGlobal);
  d.EmitAccess(
      Discard,
      {.space = Space::kGlobal, .kind = AccessKind::kWrite, .nbytes = 16, .discards = true}, {},
      address.base, {.immediate = address.offset});
}

// A policy only advises the cache, so every one is the same here.
void DecodeCreatePolicy(Decoder& d) {
  d.NeedOneOf("fractional range cvt");
  while (
      d.TakeOneOf("global L2 L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged"))
    continue;
  for (size_t i = 1; i < d.operand_count(); ++i) d.operand(i);
  d.EmitCopy(d.Out(0), d.Constant(0, 2));
}

constexpr std::string_view kTypes = "f32 u32 u64 b32 b64 u16 u8 s32 s64 f64 b16 s16 b8 s8 b128";

constexpr Opcode kOpcodes[] = {
    {"ld ldu", kTypes, DecodeLoad},
    {"st", kTypes, DecodeStore},
    {"prefetch prefetchu applypriority", "", DecodePrefetch},
    {"discard", "", DecodeDiscard},
    {"createpolicy", "b64", DecodeCreatePolicy},
};

}  // namespace

std::span<const Opcode> LoadStoreOpcodes() { return kOpcodes; }

Space TakeSpace(Decoder& d) {
  // Without clusters, a cluster is one block.
  if (d.TakeOneOf("shared shared::cta shared::cluster")) return Space::kShared;
  if (d.TakeOneOf("param param::entry param::func")) return Space::kParameter;
  if (d.Take("global")) return Space::kGlobal;
  if (d.Take("local")) return Space::kLocal;
  return d.Take("const") ? Space::kConstant : Space::kGeneric;
}

bool TakeBlockScope(Decoder& d) {
  const auto scope = d.TakeOneOf("cta cluster gpu sys");
  return scope == "cta" || scope == "cluster";
}

size_t TakeCacheHints(Decoder& d) {
  while (d.TakeOneOf(
      "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
      "L2::evict_normal L2::evict_first L2::evict_last L2::64B L2::128B L2::256B"))
    continue;
  if (!d.Take("L2::cache_hint")) return d.operand_count();
  d.In(d.operand_count() - 1, ptx::kB64);
  return d.operand_count() - 1;
}

Words EmitHandleParameter(Decoder& d, uint32_t offset) {
  return Computed(d, LoadParameter<uint32_t>, {}, {.immediate = offset}, 2);
}

Words EmitFrameAddress(Decoder& d, int64_t offset) {
  return Computed(d, FrameAddress, {}, {.immediate = offset}) + d.Constant(0);
}

void EmitFrameLoad(Decoder& d, const Words& to, FrameBytes from) {
  const Words base = EmitFrameAddress(d, from.offset);
  for (int i = 0; i < std::ssize(to); ++i)
    EmitLoad(d, {.nbytes = 4}, {to[i]}, {base, 4 * i, Space::kLocal});
}

void EmitFrameStore(Decoder& d, FrameBytes to, const Words& from) {
  const Words base = EmitFrameAddress(d, to.offset);
  for (int i = 0; i < std::ssize(from); ++i)
    EmitStore(d, {.kind = AccessKind::kWrite, .nbytes = 4}, {base, 4 * i, Space::kLocal},
              {from[i]});
}

uint32_t EmitLoad(Decoder& d, Site site, const Words& to, const MemoryOperand& from) {
  site.space = from.space;
  return d.EmitAccess(RunLoad, site, to, from.base, {.immediate = from.offset});
}

void EmitStore(Decoder& d, Site site, const MemoryOperand& to, const Words& from) {
  site.space = to.space;
  d.EmitAccess(RunStore, site, {}, from + to.base,
               {.data = static_cast<int>(from.size()), .immediate = to.offset});
}

}  // namespace stridewise::cuda::interpreter
