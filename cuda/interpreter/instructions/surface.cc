// Loads, stores and reductions of surfaces.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "stridewise/cuda/interpreter/instructions/images.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/instructions/texels.h"
#include "stridewise/cuda/interpreter/machine/warp.h"

namespace stridewise::cuda::interpreter {
namespace {

enum class Outside : uint8_t { kTrap, kClamp, kZero };
enum class Reduction : uint8_t { kAdd, kMin, kMax, kAnd, kOr };

// An instruction's immediate. Its inputs are its data and then the ImageOperand.
struct alignas(int64_t) Form {
  Geometry geometry = {};
  Outside outside = Outside::kTrap;
  bool formatted = false;  // Then x counts texels, and not bytes.
  Reduction reduction = Reduction::kAdd;
  bool is_signed = false;
  uint8_t unused = 0;
};

int FirstOfImage(const Instruction& in) { return in.inputs - ImageOperand::kWords; }

ObjectLanes TakeSurface(const Warp& warp, const Instruction& in, Mask& lanes) {
  return TakeObject(warp, in, FirstOfImage(in), Texture::Kind::kSurface,
                    std::bit_cast<Form>(in.immediate).geometry, lanes);
}

// Sets the addresses of the lanes that access memory, and returns those.
Mask Locate(const Warp& warp, const Instruction& in, const Site& site, ObjectLanes surface,
            Addresses& addresses) {
  const auto form = std::bit_cast<Form>(in.immediate);
  const int slice =
      form.geometry.slices == Slices::kLayers ? +ImageOperand::kLayer : ImageOperand::kX + 2;
  const Image& image = surface.texture.levels[0];
  const int64_t row_bytes = int64_t{image.size[0]} * surface.texture.format.nbytes();
  const int64_t last[] = {(row_bytes / site.nbytes - 1) * site.nbytes, image.size[1] - 1,
                          image.size[2] - 1};
  Mask inside = 0;
  for (const int lane : Each(surface.lanes)) {
    const auto input = [&](int word) -> int64_t {
      return static_cast<int32_t>(warp[in.input(FirstOfImage(in) + word)][lane]);
    };
    std::array<int64_t, 3> at = {input(ImageOperand::kX) * (form.formatted ? site.nbytes : 1),
                                 input(ImageOperand::kX + 1), input(slice)};
    bool holds = true;
    for (int axis = 0; axis < 3; ++axis) {
      if (form.outside == Outside::kClamp)
        at[axis] = std::max<int64_t>(std::min(at[axis], last[axis]), 0);
      holds &= at[axis] >= 0 && at[axis] <= last[axis];
    }
    if (!holds && form.outside == Outside::kTrap) {
      warp.Report(
          Check::kOutOfBounds,
          ptx::Text("out-of-bounds ", site.writes() ? "write" : "read", " of ", int{site.nbytes},
                    " bytes at (", at[0], ", ", at[1], ", ", at[2], ") of a surface of ", row_bytes,
                    " bytes by ", image.size[1], " by ", image.size[2]),
          lane, in, site.writes() ? "writes" : "reads");
    }
    SetAddress(addresses, lane, image, at[0], at[1], at[2]);
    if (holds) inside |= Only(lane);
  }
  return inside;
}

// The same for all active lanes, of an instruction with one site.
Mask LocateAll(const Warp& warp, const Instruction& in, Addresses& addresses) {
  Mask inside = 0;
  for (Mask rest = warp.active(); rest != 0;)
    inside |=
        Locate(warp, in, warp.program().sites[in.mode], TakeSurface(warp, in, rest), addresses);
  return inside;
}

const Instruction* RunLoad(Warp& warp, const Instruction& in) {
  Addresses addresses = {};
  const Mask inside = LocateAll(warp, in, addresses);
  Payload payload;
  Load(warp, warp.program().sites[in.mode], addresses, inside, payload);
  for (int i = 0; i < in.outputs; ++i) Blend(payload.words[i], Row{}, PredicateOf(~inside));
  warp.Set(in, 0, in.outputs, payload);
  return in.next();
}

const Instruction* RunStore(Warp& warp, const Instruction& in) {
  Addresses addresses = {};
  const Mask inside = LocateAll(warp, in, addresses);
  Payload payload;
  warp.Get(in, 0, in.data, payload);
  Store(warp, warp.program().sites[in.mode], addresses, inside, payload);
  return in.next();
}

// PTX leaves a channel that is not given unpredictable, so here it becomes unwritten.
const Instruction* RunFormattedStore(Warp& warp, const Instruction& in) {
  Payload given;
  warp.Get(in, 0, in.data, given);
  for (Mask rest = warp.active(); rest != 0;) {
    const ObjectLanes surface = TakeSurface(warp, in, rest);
    const TexelFormat& format = surface.texture.format;
    const Site& site = SiteFor(warp, in, format);
    Addresses addresses = {};
    const Mask inside = Locate(warp, in, site, surface, addresses);
    const uint32_t used = std::min<uint32_t>(in.data, ChannelsOf(format));
    Payload payload = {};
    for (const int lane : Each(inside)) {
      Texel channels = {};
      for (uint32_t i = 0; i < used; ++i) {
        channels[i] = given.words[i][lane];
        if (Has(given.undefined, lane) && given.shadows[i][lane] != 0)
          ReportUndefined(warp, in, lane, given.origin(lane), "stores the value to a surface");
      }
      const Texel stored = Pack(format, channels);
      for (int i = 0; i < Payload::kMaxWords; ++i) payload.words[i][lane] = stored[i];
      for (uint32_t byte = used * format.nbytes() / ChannelsOf(format); byte < site.nbytes;
           ++byte) {
        payload.shadows[byte / 4][lane] |= 0xFFU << byte % 4 * 8;
        payload.undefined |= Only(lane);
      }
    }
    Store(warp, site, addresses, inside, payload);
  }
  return in.next();
}

// `sign` is the bit that has a negative weight, or 0.
uint64_t Reduced(Reduction reduction, uint64_t a, uint64_t b, uint64_t sign) {
  switch (reduction) {
    case Reduction::kAdd:
      return a + b;
    case Reduction::kMin:
      return (a ^ sign) < (b ^ sign) ? a : b;
    case Reduction::kMax:
      return (a ^ sign) > (b ^ sign) ? a : b;
    case Reduction::kAnd:
      return a & b;
    case Reduction::kOr:
      break;
  }
  return a | b;
}

// The first two inputs are the operand.
const Instruction* RunReduction(Warp& warp, const Instruction& in) {
  const auto form = std::bit_cast<Form>(in.immediate);
  const Site& site = warp.program().sites[in.mode];
  for (Mask rest = warp.active(); rest != 0;) {
    const ObjectLanes surface = TakeSurface(warp, in, rest);
    const TexelFormat& format = surface.texture.format;
    if (form.formatted && (format.gives_floats() || format.nbytes() != site.nbytes)) {
      ReportMismatch(warp, in, surface.lanes,
                     ptx::Text("this reduction needs texels that are integers of ",
                               int{site.nbytes}, " bytes"));
    }
    const bool is_signed =
        form.formatted ? format.channel == TexelFormat::Channel::kSigned : form.is_signed;
    Addresses addresses = {};
    const Mask inside = Locate(warp, in, site, surface, addresses);
    UpdateAtomically(
        warp, site, addresses, inside, /*overwrites=*/false, [&](int lane, std::byte* bytes) {
          uint64_t value = 0;
          std::memcpy(&value, bytes, site.nbytes);
          value =
              Reduced(form.reduction, value, Join(warp[in.input(1)][lane], warp[in.input(0)][lane]),
                      is_signed ? uint64_t{1} << (8 * site.nbytes - 1) : 0);
          std::memcpy(bytes, &value, site.nbytes);
        });
  }
  return in.next();
}

// What the three instructions share. `where` gets the words of their ImageOperand.
Form TakeForm(Decoder& d, Words& where) {
  const bool reads = d.opcode() == "suld";
  const ImageOperand image =
      ImageOperand::Take(d, reads ? 1 : 0, d.opcode() == "sured" ? "1d 2d 3d" : "1d 2d 3d a1d a2d");
  where = image.words;
  const std::string_view outside = d.NeedOneOf("trap clamp zero");
  return {.geometry = image.geometry,
          .outside = outside == "trap"    ? Outside::kTrap
                     : outside == "clamp" ? Outside::kClamp
                                          : Outside::kZero,
          .formatted = d.NeedOneOf(reads || d.type().bits < 32 ? "b" : "b p") == "p"};
}

// suld and sust.
void DecodeAccess(Decoder& d) {
  const bool writes = d.opcode() == "sust";
  d.TakeOneOf(writes ? "wb cg cs wt" : "ca cg cs cv");
  const auto vector = d.TakeOneOf("v2 v4");
  const int count = vector ? vector->back() - '0' : 1;
  if (count * d.type().bytes() > 16) d.Refuse("an access has at most 16 bytes");
  Words where;
  const Form form = TakeForm(d, where);
  Site site = {.space = ptx::Space::kGlobal,
               .kind = writes ? AccessKind::kWrite : AccessKind::kRead,
               .nbytes = static_cast<uint8_t>(count * d.type().bytes())};
  Traits traits = {.immediate = std::bit_cast<int64_t>(form)};
  if (!writes) {
    const Words value = d.Temporary(WordsOf(site.nbytes));
    d.EmitAccess(RunLoad, site, value, where, traits);
    return EmitUnpack(d, d.Out(0, d.type(), count), value, d.type());
  }
  const Words value = EmitPack(d, d.In(1, d.type(), count), d.type());
  traits.data = static_cast<int>(value.size());
  if (!form.formatted)
    return static_cast<void>(d.EmitAccess(RunStore, site, {}, value + where, traits));
  if (d.type().bits != 32) d.Refuse("a formatted store takes values of 32 bits");
  site.discards = true;
  EmitTexelAccess(d, RunFormattedStore, site, {}, value + where, traits);
}

void DecodeReduction(Decoder& d) {
  Words where;
  Form form = TakeForm(d, where);
  form.reduction = static_cast<Reduction>(d.NeedIndexIn("add min max and or"));
  form.is_signed = d.type().is_signed();
  d.EmitAccess(RunReduction,
               {.space = ptx::Space::kGlobal,
                .kind = AccessKind::kStrongWrite,
                .nbytes = static_cast<uint8_t>(d.type().bytes()),
                .updates = true},
               {}, (d.In(1) + d.Constant(0)).Part(0, 2) + where,
               {.immediate = std::bit_cast<int64_t>(form)});
}

constexpr Opcode kOpcodes[] = {
    {"suld sust", "b8 b16 b32 b64", DecodeAccess},
    {"sured", "u32 s32 b32 u64 s64 b64", DecodeReduction},
};

}  // namespace

std::span<const Opcode> SurfaceOpcodes() { return kOpcodes; }

}  // namespace stridewise::cuda::interpreter
