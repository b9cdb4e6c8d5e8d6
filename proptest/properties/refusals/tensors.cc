// Layouts, views, buckets and meshes take exactly the arguments that their headers allow.

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/core/ops/pad.h"
#include "stridewise/core/sharding/placement.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

absl::Status LayoutsHaveTheirIndices(Source& source) {
  Arguments args(source);
  IntVector order = {1, args.Draw({0}, {1, 2, -1}, "is not an order")};
  if (args.Spoil("is not an order")) order.resize(source.Pick({1, 3}));
  const auto layout = Layout::Packed({2, 3}, order);
  if (!layout.ok()) return args.Check(layout);
  IntVector index = {args.Draw({1, -2}, {2, -3}, "out of range"), 0};
  if (args.Spoil("out of range")) index.push_back(0);
  return args.Check(layout->OffsetOf(index));
}

absl::Status ViewsStayInTheirStorage(Source& source) {
  Arguments args(source);
  const Tensor x = ZerosOf({6});
  const int64_t kind = source.Int(0, 3);
  if (kind == 0) return args.Check(x.AsStrided({args.Draw({6}, {7}, "")}, {1}));
  if (kind == 1) return args.Check(x.Expand({2, 1, args.Draw({6}, {5}, "dimension 0 has size 6")}));
  if (kind == 2) return args.Check(ZerosOf({}).Transpose(args.Draw({0, -1}, {1, -2}, ""), 0));
  IntVector lengths = {2, args.Draw({4}, {3, 5}, ""), 0};
  if (args.Spoil("")) lengths = source.Pick<IntVector>({{7, -1}, {INT64_MAX, INT64_MAX, 8}});
  return args.Check(x.SplitWithSizes(lengths));
}

absl::Status RowsMustFitTheirPadding(Source& source) {
  Arguments args(source);
  constexpr char kCause[] = "do not fit those";
  const Tensor rows =
      args.OfRank({args.Draw({2}, {3}, kCause), args.Draw({0, 4}, {5}, kCause)}, kFloat32, kCause);
  if (args.Spoil(kCause))
    return args.Check(CopyPadded(ReferenceContext(), ZerosOf({}), ZerosOf({})));
  return args.Check(CopyPadded(ReferenceContext(), ZerosOf({2, 4}), rows));
}

absl::Status BucketsTakeTheirMembers(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  SW_ASSIGN_OR_RETURN(const BucketPlan plan, BucketPlan::Make({ZerosOf({2, 2})}, {}));
  const int64_t length = plan.buckets()[0].numel;
  const auto buckets = Buckets::Wrap(context, plan, {args.Exactly({length}, kFloat32, "buffer 0")});
  if (!buckets.ok()) return args.Check(buckets);
  const Tensor member = args.Exactly({2, 2}, kFloat32, "tensor 0 is");
  return args.Check(buckets->Pack(context, {member}, args.Draw({0}, {1, -1}, "no bucket $")));
}

absl::Status MeshesKeepTheirLimits(Source& source) {
  Arguments args(source);
  const auto mesh = Mesh::Make({1024, args.Draw({1, 1024}, {1025}, "exceed the limit")});
  if (!mesh.ok()) return args.Check(mesh);
  return args.Check(WrapPlacements(
      {Replicate(), Shard(args.Draw({1, -2}, {2, -3}, "names no dimension"))}, *mesh, 2));
}

absl::Status PlacementsAreReadAsWritten(Source& source) {
  Arguments args(source);
  using Reduction = Placement::Reduction;
  std::string text;
  Placements wanted;
  for (int64_t count = source.Int(0, 3); count > 0; --count) {
    auto [word, placement] = source.Pick<std::pair<std::string, Placement>>(
        {{"R", Replicate()},
         {"Replicate()", Replicate()},
         {"S1", Shard(1)},
         {"Shard(-2)", Shard(-2)},
         {"_S(1, 4)", StridedShard(1, 4)},
         {"StridedShard(0,2)", StridedShard(0, 2)},
         {"P", Partial()},
         {"P(max)", Partial(Reduction::kMax)},
         {"partial(avg)", Partial(Reduction::kAvg)}});
    if (args.Spoil("is not R, S(dim)"))
      word = source.Pick({"R1", "S", "X1", "1", "P(mean)", "_S(1, 4", "1,4)", "Sx", " "});
    absl::StrAppend(&text, wanted.empty() ? "" : source.Pick({",", ", "}),
                    source.Bool() ? word : absl::AsciiStrToUpper(word));
    wanted.push_back(placement);
  }
  source.Log(text);
  const auto got = ParsePlacements(text);
  SW_CLAIM(!got.ok() || (*got == wanted && ParsePlacements(FormatPlacements(wanted)) == got));
  return args.Check(got);
}

}  // namespace

SW_PROPERTY(LayoutsHaveTheirIndices, "accepted", "refused");
SW_PROPERTY(ViewsStayInTheirStorage, "accepted", "refused");
SW_PROPERTY(RowsMustFitTheirPadding, "accepted", "refused");
SW_PROPERTY(BucketsTakeTheirMembers, "accepted", "refused");
SW_PROPERTY(MeshesKeepTheirLimits, "accepted", "refused");
SW_PROPERTY(PlacementsAreReadAsWritten, "accepted", "refused");

}  // namespace stridewise::proptest
