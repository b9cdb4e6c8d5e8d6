#include "stridewise/cuda/interpreter/instructions/images.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "stridewise/cuda/interpreter/machine/heap.h"
#include "stridewise/cuda/interpreter/machine/warp.h"

namespace stridewise::cuda::interpreter {
namespace {

using Kind = Texture::Kind;

const char* NameOf(Slices slices) {
  switch (slices) {
    case Slices::kDepth:
      return "a plain image";
    case Slices::kLayers:
      return "a layered image";
    case Slices::kCubeFaces:
      break;
  }
  return "a cubemap";
}

const char* NameOf(Kind kind) {
  return kind == Kind::kTexture ? "texture" : kind == Kind::kSurface ? "surface" : "sampler";
}

}  // namespace

Words TakeVector(Decoder& d, const ptx::Operand& vector, Type type, size_t count) {
  Words words;
  if (vector.kind != ptx::Operand::Kind::kList)
    words = d.In(vector, type, static_cast<int>(d.RegisterElements(vector)));
  // A layer is an integer among floats.
  for (const ptx::Operand& item : vector.items)
    words = words + d.In(item, item.kind == ptx::Operand::Kind::kFloat64 ? ptx::kF32 : type);
  words.resize(count, kZero);
  return words;
}

ImageOperand ImageOperand::Take(Decoder& d, size_t index, std::string_view geometries) {
  const std::string_view name = d.NeedOneOf(geometries);
  const bool layered = name.starts_with('a');
  const bool cube = name.ends_with("cube");
  const uint8_t axes = cube ? 3 : name[layered ? 1 : 0] - '0';
  const ptx::Operand& brackets = d.operand(index);
  const bool has_sampler = brackets.items.size() == 3 && d.opcode().starts_with('t');
  if (brackets.kind != ptx::Operand::Kind::kAddress || (brackets.items.size() != 2 && !has_sampler))
    d.Refuse("operand ", index + 1, " must be an object and its coordinates");
  Words words = d.In(brackets.items[0], ptx::kB64) + d.Constant(0, layered ? 0 : 1) +
                TakeVector(d, brackets.items.back(), ptx::kB32, axes + (layered ? 1 : 0));
  words.resize(kWords, kZero);
  using enum Slices;
  return {{cube      ? kCubeFaces
           : layered ? kLayers
                     : kDepth,
           axes, name.ends_with("ms")},
          words,
          has_sampler ? d.In(brackets.items[1], ptx::kB64) : Words()};
}

const Texture* FindObject(uint64_t handle) {
  const auto& textures = Heap::Get().textures();
  const auto found = textures.find(handle);
  return found == textures.end() ? nullptr : &found->second;
}

ObjectLanes TakeObject(const Warp& warp, const Instruction& in, int first, Kind kind, Mask& lanes) {
  const int lane = FirstLane(lanes);
  const Row& low = warp[in.input(first)];
  const Row& high = warp[in.input(first + 1)];
  const Texture* const object = FindObject(Join(high[lane], low[lane]));
  if (object == nullptr) {
    ReportMismatch(
        warp, in, lanes,
        ptx::Text("the ", NameOf(kind), " object has been destroyed, or was never created"));
  }
  if (object->kind != kind)
    ReportMismatch(warp, in, lanes,
                   ptx::Text("a ", NameOf(object->kind), " is used as a ", NameOf(kind)));
  if (kind != Kind::kSampler && object->levels.empty()) {
    ReportMismatch(warp, in, lanes,
                   ptx::Text("the ", NameOf(kind),
                             " reference is bound to nothing, and CUDA's runtime cannot bind one"));
  }
  const Mask same = lanes & Equal(low, low[lane]) & Equal(high, high[lane]);
  lanes &= ~same;
  return {*object, same};
}

ObjectLanes TakeObject(const Warp& warp, const Instruction& in, int first, Kind kind,
                       Geometry geometry, Mask& lanes) {
  const ObjectLanes object = TakeObject(warp, in, first, kind, lanes);
  const Slices slices = object.texture.slices;
  // To a surface, a cube's faces are layers.
  const bool faces_as_layers =
      kind == Kind::kSurface && slices == Slices::kCubeFaces && geometry.slices == Slices::kLayers;
  if (geometry.multisampled || (slices != geometry.slices && !faces_as_layers)) {
    ReportMismatch(
        warp, in, object.lanes,
        ptx::Text(NameOf(slices), " is used as ",
                  geometry.multisampled ? "a multisampled one, which CUDA's runtime cannot make"
                                        : NameOf(geometry.slices)));
  }
  return object;
}

void ReportMismatch(const Warp& warp, const Instruction& in, Mask lanes, std::string_view why) {
  warp.Report(Check::kRuntimeMisuse, std::string(why), FirstLane(lanes), in, "uses it");
}

// The instruction's site and the next four have 1, 2, 4, 8 and 16 bytes.
void EmitTexelAccess(Decoder& d, Handler handler, Site site, const Words& outputs,
                     const Words& inputs, const Traits& traits) {
  site.space = ptx::Space::kGlobal;
  site.nbytes = 1;
  d.EmitAccess(handler, site, outputs, inputs, traits);
  for (const uint8_t nbytes : {2, 4, 8, 16}) d.AddSite(nbytes);
}

const Site& SiteFor(const Warp& warp, const Instruction& in, const TexelFormat& format) {
  return warp.program().sites[in.mode + std::countr_zero(format.nbytes())];
}

}  // namespace stridewise::cuda::interpreter
