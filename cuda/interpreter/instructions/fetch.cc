// Reads of textures: tex and tld4.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "stridewise/cuda/interpreter/instructions/footprint.h"
#include "stridewise/cuda/interpreter/instructions/images.h"
#include "stridewise/cuda/interpreter/instructions/narrow_float.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/instructions/texels.h"
#include "stridewise/cuda/interpreter/machine/warp.h"

namespace stridewise::cuda::interpreter {
namespace {

constexpr int kChannels = 4;

// The inputs that follow the ImageOperand: a level or two gradients, and a sampler if there is one.
enum : uint8_t { kOffset = ImageOperand::kWords, kDetail = kOffset + 3, kSampler = kDetail + 6 };

enum class Detail : uint8_t { kBase, kLevel, kGradients };

// An instruction's immediate.
struct alignas(int64_t) Form {
  Geometry geometry;
  bool integer_coordinates;
  int8_t gathered;  // The channel that tld4 reads, or -1.
  Detail detail;
  bool has_sampler;
  bool compares;
};

Lookup LookupOf(const Form& form, const Texture& texture, const Texture* sampler) {
  Lookup lookup = {texture, texture.sampling, form.geometry.axes};
  Sampling& sampling = lookup.sampling;
  if (sampler != nullptr) {
    sampling.edges = sampler->sampling.edges;
    sampling.filters = sampler->sampling.filters;
    sampling.normalized_coordinates &= sampler->sampling.normalized_coordinates;
  }
  if (texture.slices == Slices::kCubeFaces) {
    lookup.axes = 2;
    sampling.normalized_coordinates = true;
    sampling.edges.fill(Sampling::Edge::kClamp);
  }
  sampling.filters |= form.gathered >= 0;
  if (form.integer_coordinates)
    sampling.normalized_coordinates = sampling.filters = sampling.filters_levels = false;
  if (!sampling.filters) sampling.anisotropy = 1;
  return lookup;
}

// Reads the lanes that use one texture.
class Reader {
 public:
  Reader(Warp& warp, const Instruction& in, const Lookup& lookup, Mask lanes, Payload& result)
      : warp_(warp), in_(in), lookup_(lookup), lanes_(lanes), result_(result) {
    FindTargets();
  }

  void Nearest() {
    Aim();
    const Payload texels = Read(0, lanes_);
    for (int i = 0; i < kChannels; ++i) Give(texels, i, i);
  }

  void Gather(int channel) {
    Aim();
    for (int output = 0; const int corner : {2, 3, 1, 0})
      Give(Read(corner, lanes_), channel, output++);
  }

  void Filter() {
    Sums sums = {};
    for (int probe = 0; probe < probes_; ++probe) {
      AddLevel(probe, /*smaller=*/false, sums);
      if (lookup_.sampling.filters_levels) AddLevel(probe, /*smaller=*/true, sums);
    }
    for (int i = 0; i < kChannels; ++i) {
      const Row row = MakeRow(
          [&](int lane) { return std::bit_cast<uint32_t>(static_cast<float>(sums[i][lane])); });
      Blend(result_.words[i], row, PredicateOf(lanes_));
    }
  }

 private:
  using Sums = double[kChannels][kLanes];

  void FindTargets() {
    const auto form = std::bit_cast<Form>(in_.immediate);
    const auto number = [](uint32_t bits, bool is_integer) {
      return is_integer ? static_cast<double>(static_cast<int32_t>(bits))
                        : std::bit_cast<float>(bits);
    };
    for (int axis = 0; axis < form.geometry.axes; ++axis) {
      const Row& coordinates = warp_[in_.input(ImageOperand::kX + axis)];
      const Row& offsets = warp_[in_.input(kOffset + axis)];
      for (const int lane : Each(lanes_)) {
        targets_[lane].at[axis] = number(coordinates[lane], form.integer_coordinates);
        const int32_t offset = targets_[lane].offset[axis] = static_cast<int32_t>(offsets[lane]);
        if (offset >= -8 && offset <= 7) continue;
        ReportMismatch(warp_, in_, Only(lane),
                       ptx::Text("an offset of ", offset, " texels is not from -8 to 7"));
      }
    }
    if (form.geometry.slices == Slices::kDepth && form.detail == Detail::kBase) return;
    for (const int lane : Each(lanes_)) {
      Target& target = targets_[lane];
      const auto input = [&](int index) { return warp_[in_.input(index)][lane]; };
      const Point at = target.at;
      if (form.geometry.slices != Slices::kDepth)
        ChooseSlice(lookup_, input(ImageOperand::kLayer), target);
      if (form.detail == Detail::kLevel)
        ChooseLevel(lookup_, number(input(kDetail), form.integer_coordinates), target);
      if (form.detail != Detail::kGradients) continue;
      std::array<Point, 2> gradients;
      for (int i = 0; i < 6; ++i) gradients[i / 3][i % 3] = number(input(kDetail + i), false);
      ChooseLevel(lookup_, at, gradients, target);
      probes_ = std::max(probes_, target.probes);
    }
  }

  void Aim() {
    for (const int lane : Each(lanes_))
      footprints_[lane].Aim(lookup_, targets_[lane], 0,
                            static_cast<uint32_t>(targets_[lane].level));
  }

  // Adds one of the two levels that each target lies between. A texel of no weight is not read.
  void AddLevel(int probe, bool smaller, Sums& sums) {
    double shares[kLanes];
    Mask sharing = 0;
    for (const int lane : Each(lanes_)) {
      const Target& target = targets_[lane];
      const auto level = static_cast<uint32_t>(target.level);
      shares[lane] = (smaller ? target.level - level : level + 1 - target.level) / target.probes;
      if (probe >= target.probes || shares[lane] == 0) continue;
      footprints_[lane].Aim(lookup_, target, probe, level + (smaller ? 1 : 0));
      sharing |= Only(lane);
    }
    for (int corner = 0; corner < 1 << lookup_.axes; ++corner) {
      Mask lanes = 0;
      for (const int lane : Each(sharing))
        lanes |= footprints_[lane].WeightOf(corner) != 0 ? Only(lane) : 0;
      if (lanes == 0) continue;
      const Payload texels = Read(corner, lanes);
      for (int i = 0; i < channels_; ++i) {
        for (const int lane : Each(lanes)) {
          sums[i][lane] += shares[lane] * footprints_[lane].WeightOf(corner) *
                           std::bit_cast<float>(texels.words[i][lane]);
        }
        Depend(texels, i, i);
      }
    }
  }

  // Each channel goes to a word of its own.
  Payload Read(int corner, Mask lanes) const {
    const TexelFormat& format = lookup_.texture.format;
    const int shift = format.compressed() ? 2 : 0;
    Addresses addresses = {};
    Row places;
    Mask inside = 0;
    for (const int lane : Each(lanes)) {
      const auto [x, y, slice] = footprints_[lane].TexelOf(corner);
      if ((x | y | slice) == Footprint::kBorder) continue;
      SetAddress(addresses, lane, footprints_[lane].image(), (x >> shift) * format.nbytes(),
                 y >> shift, slice);
      places[lane] = (y & 3) * 4 + (x & 3);
      inside |= Only(lane);
    }
    Payload raw;
    std::ranges::fill(raw.words, Row{});
    Load(warp_, SiteFor(warp_, in_, format), addresses, inside, raw);
    Payload texels;
    std::ranges::fill(texels.words, Row{});
    Unpack(format, raw.words, places, inside, texels.words);
    for (int i = 0; i < channels_ && inside != lanes; ++i)
      Blend(texels.words[i], Broadcast(lookup_.sampling.border[i]), PredicateOf(~inside));
    texels.undefined = raw.undefined;
    if (raw.undefined != 0) Separate(format, raw.shadows, texels.shadows);
    for (const int lane : Each(raw.undefined)) texels.origin(lane) = raw.origin(lane);
    return texels;
  }

  // An output is undefined wherever this channel is.
  void Depend(const Payload& texels, int channel, int output) {
    for (const int lane : Each(channel < channels_ ? texels.undefined : 0)) {
      if (texels.shadows[channel][lane] == 0) continue;
      result_.shadows[output][lane] = ~0U;
      result_.origin(lane) = texels.origin(lane);
      result_.undefined |= Only(lane);
    }
  }

  void Give(const Payload& texels, int channel, int output) {
    Blend(result_.words[output], texels.words[channel], PredicateOf(lanes_));
    Depend(texels, channel, output);
  }

  Warp& warp_;
  const Instruction& in_;
  const Lookup& lookup_;
  const Mask lanes_;
  Payload& result_;
  const int channels_ = static_cast<int>(ChannelsOf(lookup_.texture.format));
  int probes_ = 1;  // The most of any lane.
  std::array<Target, kLanes> targets_;
  std::array<Footprint, kLanes> footprints_;
};

const Instruction* Fetch(Warp& warp, const Instruction& in) {
  const auto form = std::bit_cast<Form>(in.immediate);
  Payload result = {};
  for (Mask rest = warp.active(); rest != 0;) {
    auto [texture, lanes] = TakeObject(warp, in, 0, Texture::Kind::kTexture, form.geometry, rest);
    if (form.compares) {
      ReportMismatch(warp, in, lanes,
                     "a comparison needs a depth texture, which CUDA's runtime cannot make");
    }
    const Texture* sampler = nullptr;
    if (form.has_sampler) {
      const ObjectLanes given = TakeObject(warp, in, kSampler, Texture::Kind::kSampler, lanes);
      rest |= std::exchange(lanes, given.lanes);
      sampler = &given.texture;
    }
    const Lookup lookup = LookupOf(form, texture, sampler);
    Reader reader(warp, in, lookup, lanes, result);
    if (form.gathered >= 0) {
      reader.Gather(form.gathered);
    } else if (!lookup.sampling.filters && !lookup.sampling.filters_levels) {
      reader.Nearest();
    } else if (texture.format.gives_floats()) {
      reader.Filter();
    } else {
      ReportMismatch(warp, in, lanes, "a texture that is read as integers cannot be filtered");
    }
  }
  warp.Set(in, 0, kChannels, result);
  return in.next();
}

void DecodeFetch(Decoder& d) {
  const bool gathers = d.opcode() == "tld4";
  const Type type = d.NeedType(gathers ? "u32 s32 f32" : "u32 s32 f32 f16 f16x2");
  const Type coordinate = d.NeedType(gathers ? "f32" : "s32 f32");
  d.NeedOneOf(type.count == 2 ? "v2" : "v4");
  const ImageOperand where = ImageOperand::Take(
      d, 1, gathers ? "2d a2d cube acube" : "1d 2d 3d a1d a2d cube acube 2dms a2dms");
  const size_t axes = where.geometry.axes;
  const auto vector = [&](size_t index, Type of, size_t count) {
    return TakeVector(d, d.operand(index), of, count) + d.Constant(0, static_cast<int>(3 - count));
  };

  const auto mode = d.TakeOneOf(gathers ? "" : "base level grad");
  const Detail detail = mode == "level"  ? Detail::kLevel
                        : mode == "grad" ? Detail::kGradients
                                         : Detail::kBase;
  size_t next = 2;
  Words details;
  if (detail == Detail::kLevel) details = vector(next++, coordinate, 1);
  while (detail == Detail::kGradients && next < 4)
    details = details + vector(next++, ptx::kF32, axes);
  details.resize(kSampler - kDetail, kZero);
  // The offset is a vector, and the depth to compare with is not.
  const bool has_offset =
      next < d.operand_count() && (d.operand(next).kind == ptx::Operand::Kind::kList ||
                                   d.RegisterElements(d.operand(next)) > 1);
  const Words offset = has_offset ? vector(next++, ptx::kS32, axes) : d.Constant(0, 3);
  const bool compares = next < d.operand_count();
  if (compares) d.In(next, ptx::kF32);

  const Form form = {
      where.geometry,
      coordinate == ptx::kS32,
      static_cast<int8_t>(gathers ? std::string_view("rgba").find(d.NeedOneOf("r g b a")) : -1),
      detail,
      !where.sampler.empty(),
      compares};
  const auto [value, resident] = d.Pair(0);
  const Words out = d.Out(*value, type, kChannels / type.count);
  const bool halves = type.element_bits() == 16;
  const Words texel = halves ? d.Temporary(kChannels) : out;
  EmitTexelAccess(d, Fetch, {}, texel, where.words + offset + details + where.sampler,
                  {.immediate = std::bit_cast<int64_t>(form)});
  for (size_t i = 0; i < out.size() && halves; ++i) {
    d.EmitCopy({out[i]},
               EmitNarrow(d, texel.Part(i * type.count, type.count), type, NarrowFormat::Of(type)));
  }
  // Only the driver's API can leave a part of an array without memory.
  if (resident != nullptr) d.EmitCopy(d.Out(*resident, ptx::kPred), d.Constant(Predicate(true)));
}

constexpr Opcode kOpcodes[] = {{"tex tld4", "", DecodeFetch}};

}  // namespace

std::span<const Opcode> FetchOpcodes() { return kOpcodes; }

}  // namespace stridewise::cuda::interpreter
