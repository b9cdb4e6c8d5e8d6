// The registers that say where and when a thread runs, such as %tid.x.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/interpreter/machine/block.h"

namespace stridewise::cuda::interpreter {
namespace {

// Of a function of the warp and the mode, whose result is the same for every lane.
template <typename Function>
Handler Uniform(Function) {
  return [](Warp& warp, const Instruction& in) {
    const uint64_t value = Function()(warp, in.mode);
    warp.Set(in.output(0), Broadcast(static_cast<uint32_t>(value)));
    if (in.outputs == 2) warp.Set(in.output(1), Broadcast(static_cast<uint32_t>(value >> 32)));
    return in.next();
  };
}

const Instruction* ThreadIndex(Warp& warp, const Instruction& in) {
  warp.Set(in.output(0), warp.thread_index(static_cast<int>(in.mode)));
  return in.next();
}

const Instruction* LaneIndex(Warp& warp, const Instruction& in) {
  warp.Set(in.output(0), MakeRow([](int lane) { return lane; }));
  return in.next();
}

const Launch& LaunchOf(const Warp& warp) { return warp.block().grid().launch(); }
int Multiprocessors(const Warp& warp) {
  const Grid& grid = warp.block().grid();
  return GpuOf(grid.kernel(), grid.launch()).multiprocessors;
}

// Null for any other name.
Handler AxisHandler(std::string_view name) {
  if (name == "%tid") return ThreadIndex;
  if (name == "%ntid")
    return Uniform([](Warp& warp, uint32_t axis) { return LaunchOf(warp).block[axis]; });
  // A launch without clusters has one block in each.
  if (name == "%ctaid" || name == "%clusterid")
    return Uniform([](Warp& warp, uint32_t axis) { return warp.block().coordinates()[axis]; });
  if (name == "%nctaid" || name == "%nclusterid")
    return Uniform([](Warp& warp, uint32_t axis) { return LaunchOf(warp).grid[axis]; });
  return nullptr;
}

Handler ScalarHandler(std::string_view name) {
  if (name == "%laneid") return LaneIndex;
  if (name == "%warpid") return Uniform([](Warp& warp, uint32_t) { return warp.index(); });
  if (name == "%smid")
    return Uniform(
        [](Warp& warp, uint32_t) { return warp.block().index() % Multiprocessors(warp); });
  if (name == "%nsmid") return Uniform([](Warp& warp, uint32_t) { return Multiprocessors(warp); });
  if (name == "%dynamic_smem_size")
    return Uniform([](Warp& warp, uint32_t) { return LaunchOf(warp).shared_bytes; });
  if (name == "%total_smem_size" || name == "%aggr_smem_size") {
    return Uniform([](Warp& warp, uint32_t) {
      return LaunchOf(warp).shared_bytes + warp.block().grid().kernel().static_shared_bytes;
    });
  }
  // Cooperative groups find the grid's barrier through these two.
  if (name == "%envreg1")
    return Uniform([](Warp& warp, uint32_t) { return warp.block().grid().workspace() >> 32; });
  if (name == "%envreg2")
    return Uniform([](Warp& warp, uint32_t) { return warp.block().grid().workspace(); });
  return nullptr;
}

bool IsNumbered(std::string_view name, std::string_view stem, int count) {
  for (int i = 0; i < count && name.starts_with(stem); ++i) {
    if (name.substr(stem.size()) == std::to_string(i)) return true;
  }
  return false;
}

Words EmitLaneMask(Decoder& d, std::string_view relation) {
  enum : uint32_t { kBelow = 1, kOwn = 2, kAbove = 4 };
  const uint32_t parts = (relation[0] == 'l' ? +kBelow : 0) | (relation[0] == 'g' ? +kAbove : 0) |
                         (relation[1] != 't' ? +kOwn : 0);
  return Computed(d, Lanewise([](Mode m, uint32_t lane) {
                    const Mask own = 1U << lane % kLanes;
                    return (m.Has(kBelow) ? own - 1 : 0) | (m.Has(kOwn) ? own : 0) |
                           (m.Has(kAbove) ? ~(2 * own - 1) : 0);
                  }),
                  Computed(d, LaneIndex, {}), {.mode = parts});
}

}  // namespace

Words EmitSpecialRegister(Decoder& d, std::string_view name) {
  if (const std::string_view vector = name.substr(0, name.size() - 2);
      Lists(".x .y .z .w .r .g .b .a", name.substr(vector.size())) &&
      Lists(kVectorRegisters, vector)) {
    const auto axis = static_cast<uint32_t>(std::string_view("xyzwrgba").find(name.back()) % 4);
    if (const Handler handler = AxisHandler(vector); handler != nullptr && axis < 3)
      return Computed(d, handler, {}, {.mode = axis});
    return d.Constant(vector == "%cluster_nctaid" && axis < 3 ? 1 : 0);
  }
  if (Lists(kVectorRegisters, name)) {
    Words vector;
    for (const char* axis : {".x", ".y", ".z"})
      vector = std::move(vector) + EmitSpecialRegister(d, std::string(name) + axis);
    return vector + d.Constant(0);
  }
  if (const Handler handler = ScalarHandler(name)) return Computed(d, handler, {});
  if (name == "%gridid")
    return Computed(d, Uniform([](Warp& warp, uint32_t) { return warp.block().grid().id(); }), {},
                    {}, 2);
  // No driver sets these, no counter counts, and no launch is a part of a device's graph.
  if (IsNumbered(name, "%envreg", 32) || IsNumbered(name, "%pm", 8) ||
      name == "%current_graph_exec" ||
      (name.ends_with("_64") && IsNumbered(name.substr(0, name.size() - 3), "%pm", 8))) {
    return d.Constant(0, 2);
  }
  if (Lists("%lanemask_eq %lanemask_lt %lanemask_le %lanemask_gt %lanemask_ge", name))
    return EmitLaneMask(d, name.substr(name.size() - 2));
  if (Lists("%clock %clock_hi %clock64 %globaltimer %globaltimer_lo %globaltimer_hi", name)) {
    const Words time = Computed(
        d, Uniform([](Warp& warp, uint32_t) { return warp.block().ReadClock(); }), {}, {}, 2);
    return name.ends_with("_hi") ? time.Part(1, 1) : time;
  }
  if (name == "%nwarpid") return d.Constant(64);
  if (name == "%cluster_nctarank") return d.Constant(1);
  if (name == "%cluster_ctarank" || name == "%is_explicit_cluster") return d.Constant(0);
  if (Lists("%reserved_smem_offset_begin %reserved_smem_offset_0 %reserved_smem_offset_1", name))
    return d.Constant(d.linker().ReservedSharedAddress());
  if (name == "%reserved_smem_offset_end")
    return d.Constant(d.linker().ReservedSharedAddress() + kReservedSharedBytes);
  if (name == "%reserved_smem_offset_cap") return d.Constant(kReservedSharedBytes);
  d.Refuse("the special register ", name, " is not supported");
}

}  // namespace stridewise::cuda::interpreter
