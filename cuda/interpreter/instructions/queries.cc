// What a kernel may ask of a texture, a surface or a sampler: txq, suq and istypep.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "stridewise/cuda/interpreter/instructions/images.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/instructions/texels.h"
#include "stridewise/cuda/interpreter/machine/warp.h"

namespace stridewise::cuda::interpreter {
namespace {

using Kind = Texture::Kind;

// In the order of kQueries. A sampler answers those from kFilterMode on.
enum class Query : uint8_t {
  kWidth,
  kHeight,
  kDepth,
  kDataType,
  kOrder,
  kLayers,
  kLayout,
  kNormalized,
  kLevels,
  kSamples,
  kFilterMode,
  kEdge0,
  kEdge1,
  kEdge2,
  kForcesUnnormalized,
};
constexpr std::string_view kQueries =
    "width height depth channel_data_type channel_order array_size memory_layout normalized_coords "
    "num_mipmap_levels num_samples filter_mode addr_mode_0 addr_mode_1 addr_mode_2 "
    "force_unnormalized_coords";

// PTX gives these two in OpenCL's numbers.
uint32_t DataTypeOf(const TexelFormat& format) {
  constexpr uint32_t kSnorm8 = 0x10D0, kUnorm8 = 0x10D2, kUnorm101010 = 0x10D6, kSigned8 = 0x10D7,
                     kUnsigned8 = 0x10DA, kHalf = 0x10DD;
  if (format.packing == TexelFormat::Packing::k1010102) return kUnorm101010;
  const uint32_t width = format.compressed() ? 0 : std::countr_zero(format.channel_bytes);
  if (format.channel == TexelFormat::Channel::kFloat) return kHalf + width - 1;
  const bool is_signed = format.channel == TexelFormat::Channel::kSigned;
  return width + (format.normalized ? (is_signed ? kSnorm8 : kUnorm8)
                                    : (is_signed ? kSigned8 : kUnsigned8));
}

uint32_t OrderOf(const TexelFormat& format) {
  constexpr uint32_t kR = 0x10B0, kRg = 0x10B2, kRgba = 0x10B5;
  return ChannelsOf(format) == 1 ? kR : ChannelsOf(format) == 2 ? kRg : kRgba;
}

uint32_t Answer(const Texture& object, Query query, uint32_t level) {
  const auto index = static_cast<int>(query);
  switch (query) {
    case Query::kWidth:
    case Query::kHeight:
    case Query::kDepth:
      return object.levels[level].size[index];
    case Query::kDataType:
      return DataTypeOf(object.format);
    case Query::kOrder:
      return OrderOf(object.format);
    case Query::kLayers:
      if (!object.layered) return 0;
      return object.levels[0].size[2] / (object.slices == Slices::kCubeFaces ? 6 : 1);
    case Query::kNormalized:
      return object.sampling.normalized_coordinates ? 1 : 0;
    case Query::kLevels:
      return object.mipmapped ? static_cast<uint32_t>(object.levels.size()) : 0;
    case Query::kFilterMode:
      return object.sampling.filters ? 1 : 0;
    case Query::kEdge0:
    case Query::kEdge1:
    case Query::kEdge2:
      return static_cast<uint32_t>(object.sampling.edges[index - static_cast<int>(Query::kEdge0)]);
    case Query::kForcesUnnormalized:
      return object.kind == Kind::kSampler && !object.sampling.normalized_coordinates ? 1 : 0;
    case Query::kLayout:  // A surface is always of an array, which is not linear memory.
    case Query::kSamples:
      break;
  }
  return 0;
}

const Texture* ObjectOf(const Warp& warp, const Instruction& in, int lane) {
  return FindObject(Join(warp[in.input(1)][lane], warp[in.input(0)][lane]));
}

// The inputs are a handle and a level. The mode is the Query, and the immediate the Kind.
const Instruction* Ask(Warp& warp, const Instruction& in) {
  const auto query = static_cast<Query>(in.mode);
  Row answers = {};
  for (Mask rest = warp.active(); rest != 0;) {
    const Texture* const named = ObjectOf(warp, in, FirstLane(rest));
    const bool of_sampler =
        query >= Query::kFilterMode && named != nullptr && named->kind == Kind::kSampler;
    const auto [object, lanes] = TakeObject(
        warp, in, 0, of_sampler ? Kind::kSampler : static_cast<Kind>(in.immediate), rest);
    for (const int lane : Each(lanes)) {
      const uint32_t level = warp[in.input(2)][lane];
      if (level > 0 && level >= object.levels.size()) {
        ReportMismatch(warp, in, Only(lane),
                       ptx::Text("the texture has no level ", static_cast<int32_t>(level)));
      }
      answers[lane] = Answer(object, query, level);
    }
  }
  warp.Set(in.output(0), answers);
  return in.next();
}

void DecodeQuery(Decoder& d) {
  const bool of_surface = d.opcode() == "suq";
  const bool of_level = !of_surface && d.Take("level");
  const auto query = static_cast<Query>(d.NeedIndexIn(kQueries));
  if (of_level     ? query > Query::kDepth
      : of_surface ? query > Query::kLayout
                   : query == Query::kLayout)
    d.Refuse("this instruction has no such query");
  const Words handle = d.Address(1, ptx::Space::kGeneric).base;
  d.Emit(Ask, d.Out(0), handle + (of_level ? d.In(2) : d.Constant(0)),
         {.flow = Flow::kUse,
          .mode = static_cast<uint32_t>(query),
          .immediate = static_cast<int64_t>(of_surface ? Kind::kSurface : Kind::kTexture)});
}

// The mode is the Kind.
const Instruction* IsOfKind(Warp& warp, const Instruction& in) {
  Row answers = {};
  for (const int lane : Each(warp.active())) {
    const Texture* const object = ObjectOf(warp, in, lane);
    answers[lane] = Predicate(object != nullptr && object->kind == static_cast<Kind>(in.mode));
  }
  warp.Set(in.output(0), answers);
  return in.next();
}

void DecodeIsOfKind(Decoder& d) {
  d.Emit(IsOfKind, d.Out(0, ptx::kPred), d.In(1, ptx::kB64),
         {.mode = d.NeedIndexIn("texref surfref samplerref")});
}

constexpr Opcode kOpcodes[] = {{"txq suq", "b32", DecodeQuery}, {"istypep", "", DecodeIsOfKind}};

}  // namespace

std::span<const Opcode> QueryOpcodes() { return kOpcodes; }

}  // namespace stridewise::cuda::interpreter
