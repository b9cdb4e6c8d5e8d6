// An argument on either side of a stated limit is refused exactly if it lies outside.
// failed_calls_change_nothing cannot tell that, since it lets a call accept any invalid argument.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/flatten/bucket_plan.h"
#include "stridewise/core/grouped/group_layout.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/models/sharding.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

absl::Status CheckVerdict(Source& source, const absl::Status& status, bool valid) {
  source.Reached(valid ? "accepted" : "refused");
  SW_CLAIM(status.ok() == valid, status);
  return absl::OkStatus();
}

absl::Status FillTakesWhatFits(Source& source) {
  // Integers lie in [bottom, top), and finite floats in [bottom, top].
  const auto [dtype, top, is_signed] =
      source.Pick<std::tuple<DType, double, bool>>({{kInt8, 0x1p7, true},
                                                    {kUInt8, 0x1p8, false},
                                                    {kInt16, 0x1p15, true},
                                                    {kUInt16, 0x1p16, false},
                                                    {kInt32, 0x1p31, true},
                                                    {kUInt32, 0x1p32, false},
                                                    {kInt64, 0x1p63, true},
                                                    {kUInt64, 0x1p64, false},
                                                    {kFloat32, model::kFloat32.largest, true},
                                                    {kComplex64, model::kFloat32.largest, true},
                                                    {kBFloat16, model::kBFloat16.largest, true},
                                                    {kFloat16, 65504, true},
                                                    {kFloat8E4M3, 448, true},
                                                    {kFloat8E5M2, 57344, true},
                                                    {kFloat8E4M3Fnuz, 240, true},
                                                    {kFloat8E5M2Fnuz, 57344, true},
                                                    {kFloat8E4M3B11Fnuz, 30, true},
                                                    {kFloat8E4M3Ieee, 240, true},
                                                    {kFloat8E3M4, 15.5, true}});
  const bool integer =
      dtype == kInt8 || dtype == kInt16 || dtype == kInt32 || dtype == kInt64 || !is_signed;
  const double bottom = is_signed ? -top : 0;
  double value = source.Pick({top, bottom, top - 1, bottom - 1, double{INFINITY}, double{NAN}});
  if (const int64_t step = source.Int(-1, 1)) value = std::nextafter(value, step * HUGE_VAL);
  const bool as_integer = source.Bool() && std::abs(value) < 0x1p63 && value == std::trunc(value);
  source.Log("fill(", dtype, ", ", value, as_integer ? " as an integer)" : ")");
  const bool valid =
      integer ? value >= bottom && value < top : !std::isfinite(value) || std::abs(value) <= top;
  const Scalar scalar = as_integer ? Scalar(static_cast<int64_t>(value)) : Scalar(value);
  return CheckVerdict(source, Fill(ReferenceContext(), DenseOperand({2}, dtype).tensor, scalar),
                      valid);
}

absl::Status GroupsTakeWhatFits(Source& source) {
  const GroupKind kind =
      source.Pick({GroupKind::kVaryingFirst, GroupKind::kVaryingLast, GroupKind::kVaryingBoth});
  const bool both = kind == GroupKind::kVaryingBoth;
  const int64_t common = both ? 1 : source.HostileInt();
  IntVector counts(source.Int(0, 3));
  IntVector widths;
  bool valid = common >= 0;
  absl::int128 used = 0;  // In the unit of the capacity. It stops past every limit.
  const absl::int128 limit = std::numeric_limits<int64_t>::max();
  for (int64_t& count : counts) {
    count = source.HostileInt();
    widths.push_back(both ? source.HostileInt() : 1);
    valid &= count >= 0 && widths.back() >= 0;
    if (valid) used = std::min(used + absl::int128(count) * widths.back(), limit + 1);
  }
  std::optional<int64_t> capacity;
  if (source.Bool()) {
    const absl::int128 near = std::clamp(used + source.Int(-1, 1), -limit, limit);
    capacity = source.Bool() ? source.HostileInt() : static_cast<int64_t>(near);
  }
  const absl::int128 room = capacity ? *capacity : used;
  valid = valid && used <= room && room <= limit && room * common <= limit;
  source.Log("group(kind ", kind, ", ", FormatInts(counts), ", ", FormatInts(widths), ", ", common,
             ", capacity ", capacity ? absl::StrCat(*capacity) : "none", ")");
  const absl::StatusOr<GroupLayout> layout =
      both                               ? GroupLayout::VaryingBoth(counts, widths, capacity)
      : kind == GroupKind::kVaryingFirst ? GroupLayout::VaryingFirst(counts, common, capacity)
                                         : GroupLayout::VaryingLast(common, counts, capacity);
  SW_RETURN_IF_ERROR(CheckVerdict(source, layout.status(), valid));
  SW_CLAIM(!valid || (layout->capacity() == room * common && layout->numel() == used * common));
  return absl::OkStatus();
}

absl::Status CoordinatesLieOnTheMesh(Source& source) {
  const Mesh mesh = DrawMesh(source);
  const Placements placements = DrawPlacements(source, mesh, 2);
  IntVector coordinate;
  bool valid = true;
  for (const int64_t size : mesh.sizes()) {
    coordinate.push_back(source.OneIn(4) ? source.Pick<int64_t>({-1, size}) : size - 1);
    valid &= coordinate.back() == size - 1;
  }
  if (source.OneIn(8)) {
    coordinate.push_back(0);
    valid = false;
  }
  source.Log("at ", FormatInts(coordinate));
  const Layout global = *Layout::RowMajor({6, 5});
  SW_CLAIM(LocalRanges(global.sizes(), mesh, placements, coordinate).ok() == valid);
  return CheckVerdict(source, LocalLayout(global, mesh, placements, coordinate).status(), valid);
}

absl::Status BucketsTakeSoundOptions(Source& source) {
  const std::vector<Tensor> members(2, DenseOperand({3}, kFloat32).tensor);
  const auto draw = [&](std::initializer_list<int64_t> right,
                        std::initializer_list<int64_t> wrong) {
    const bool valid = !source.OneIn(6);
    return std::pair(source.Pick(valid ? right : wrong), valid);
  };
  const auto [alignment, aligns] = draw({1, 2, 64}, {0, 3, 24, -4});
  const auto [world_size, has_ranks] = draw({1, 3}, {0, -1});
  const auto [limit, limits] = draw({0, 100}, {-1});
  const auto [second, orders] = draw({0}, {1, 2, -1});
  const auto [alone, exists] = draw({0, 1}, {2, -1});
  source.Log("buckets", FormatInts({alignment, world_size, limit, second, alone}));
  BucketOptions options{.member_alignment = alignment, .world_size = world_size};
  options.size_limits = {limit};
  options.order = {1, second};
  options.alone = {alone};
  return CheckVerdict(source, BucketPlan::Make(members, options).status(),
                      aligns && has_ranks && limits && orders && exists);
}

// Kernels read a table's buffer and its maps as plain arrays.
absl::Status TablesTakeOnlyPlainArrays(Source& source) {
  SW_ASSIGN_OR_RETURN(const EmbeddingLayout layout,
                      EmbeddingLayout::Make({{2, 4, EmbeddingFormat::kInt8}}));
  bool valid = true;
  const auto array = [&](const char* name, int64_t length, DType dtype) {
    const DType drawn = source.OneIn(8) ? kInt8 : dtype;
    const IntVector sizes = source.OneIn(8) ? IntVector{1, length} : IntVector{length};
    const Operand operand =
        source.OneIn(4) ? DrawOperand(source, name, sizes, drawn) : DenseOperand(sizes, drawn);
    valid &=
        drawn == dtype && sizes.size() == 1 && operand.tensor.address() % ElementSize(dtype) == 0;
    for (int64_t i = 1; i < length; ++i) {
      valid &= operand.byte_offsets[i] == operand.byte_offsets[i - 1] + ElementSize(dtype);
    }
    return operand.tensor;
  };
  const int64_t extra = source.OneIn(8) ? source.Pick({1, -1}) : 0;
  const Tensor buffer = array("buffer", layout.nbytes() + extra, kUInt8);
  std::vector<Tensor> maps;
  for (int64_t count = source.Pick({1, 1, 0, 2}); count > 0; --count) {
    maps.push_back(array("map", 3, kInt32));
  }
  return CheckVerdict(source, EmbeddingTables::Wrap(layout, buffer, maps).status(),
                      valid && extra == 0 && maps.size() < 2);
}

}  // namespace

SW_PROPERTY(FillTakesWhatFits, "accepted", "refused");
SW_PROPERTY(GroupsTakeWhatFits, "accepted", "refused");
SW_PROPERTY(CoordinatesLieOnTheMesh, "accepted", "refused");
SW_PROPERTY(BucketsTakeSoundOptions, "accepted", "refused");
SW_PROPERTY(TablesTakeOnlyPlainArrays, "accepted", "refused");

}  // namespace stridewise::proptest
