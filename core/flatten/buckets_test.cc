#include "stridewise/core/flatten/buckets.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/counting_new.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using enum DType;
using Lists = std::vector<std::vector<int64_t>>;

const Context& context = TestContext();

std::vector<Tensor> Vectors(IntSpan lengths, DType dtype = kFloat32) {
  std::vector<Tensor> tensors;
  for (const int64_t length : lengths) tensors.push_back(Counting({length}, dtype));
  return tensors;
}

Lists Assignment(const std::vector<Tensor>& tensors, const BucketOptions& options) {
  Lists lists;
  const BucketPlan plan = Ok(BucketPlan::Make(tensors, options));
  for (const BucketPlan::Bucket& bucket : plan.buckets()) lists.push_back(bucket.members);
  return lists;
}

Buckets BucketsFor(const std::vector<Tensor>& tensors, const BucketOptions& options = {}) {
  return Ok(Buckets::Zeros(context, Ok(BucketPlan::Make(tensors, options))));
}

TEST(BucketPlan, AssignsAsDdpDoes) {
  const std::vector<Tensor> floats = Vectors({2, 2, 2, 5, 1});
  EXPECT_EQ(Assignment(floats, {{20}}), (Lists{{0, 1, 2}, {3}, {4}}));
  EXPECT_EQ(Assignment(floats, {.size_limits = {}, .alone = {1}}), (Lists{{0, 2, 3, 4}, {1}}));
  EXPECT_EQ(Assignment(floats, {.size_limits = {20}, .order = {4, 3, 2, 1, 0}}),
            (Lists{{4, 3}, {2, 1, 0}}));
  std::vector<Tensor> mixed = Vectors({2, 2, 2, 8, 2, 2});
  for (const int i : {1, 3}) mixed[i] = Ok(Cast(context, mixed[i], kFloat16));
  EXPECT_EQ(Assignment(mixed, {{8, 16}}), (Lists{{0}, {1, 3}, {2, 4}, {5}}));
  EXPECT_EQ(Assignment({}, {}), Lists{});
}

TEST(BucketPlan, AlignsAndPadsAsFsdpDoes) {
  const auto places = [](DType dtype, int64_t alignment) {
    const BucketPlan plan = Ok(BucketPlan::Make(Vectors({3, 5, 2}, dtype), {{}, alignment, 4}));
    return std::vector{plan.members()[1].layout.offset(), plan.members()[2].layout.offset(),
                       plan.buckets()[0].numel};
  };
  EXPECT_THAT(places(kFloat32, 16), ElementsAre(4, 12, 16));
  EXPECT_THAT(places(kFloat16, 16), ElementsAre(8, 16, 20));
  EXPECT_THAT(places(kFloat32, 1), ElementsAre(3, 8, 12));
}

TEST(BucketPlan, IsMadeAgainFromItsMembersAndOptions) {
  const BucketPlan plan = Ok(BucketPlan::Make(Vectors({3, 5, 2}), {{24}, 16, 3, {2, 0, 1}, {0}}));
  const std::vector<BucketPlan::Spec> specs(plan.members().begin(), plan.members().end());
  const BucketPlan again = Ok(BucketPlan::FromSpecs(specs, plan.options()));
  ASSERT_EQ(again.buckets().size(), 2);
  EXPECT_THAT(again.buckets()[1].members, ElementsAre(2, 1));
  EXPECT_EQ(again.buckets()[1].numel, 9);
  for (const int i : {0, 1, 2}) EXPECT_EQ(again.members()[i].layout, plan.members()[i].layout);
}

TEST(BucketPlan, RefusesBadOptions) {
  const auto refuses = [](const BucketOptions& options, const char* text) {
    EXPECT_THAT(BucketPlan::Make(Vectors({1, 1}), options), Fails(kInvalidArgument, text));
  };
  refuses({{-1}}, "limit -1");
  refuses({.member_alignment = 12}, "12 is not a power of two");
  refuses({.world_size = 0}, "world_size 0");
  refuses({.world_size = INT64_MAX / 2}, "overflow");
  refuses({.order = {0}}, "1 members of 2");
  refuses({.order = {1, 1}}, "member 1 twice");
  refuses({.alone = {2}}, "member 2 of 2");
}

TEST(Buckets, ViewsKeepTheDimensionOrder) {
  const std::vector<Tensor> tensors = {Counting({3}), Ok(Counting({2, 3}).Transpose(0, 1)),
                                       Ok(Counting({2, 2, 2, 3}).Permute({0, 3, 1, 2})),
                                       Ok(Counting({8}).AsStrided({2, 2}, {-2, 4}, 2))};
  const Buckets buckets = BucketsFor(tensors);
  EXPECT_EQ(buckets.views()[1].layout().ToString(), "sizes (3, 2), strides (1, 3), offset 3");
  EXPECT_THAT(buckets.views()[2].strides(), ElementsAre(12, 1, 6, 3));
  EXPECT_EQ(buckets.views()[3].layout().ToString(), "sizes (2, 2), strides (1, 2), offset 33");
  SW_ASSERT_OK(buckets.Pack(context, tensors));
  EXPECT_THAT(Values(Ok(buckets.flats()[0].Narrow(0, 3, 6))), ElementsAre(0, 1, 2, 3, 4, 5));
  SW_ASSERT_OK(Fill(context, Ok(buckets.flats()[0].Select(0, 34)), 9));
  SW_ASSERT_OK(buckets.Unpack(context, tensors));
  EXPECT_THAT(Values(tensors[3]), ElementsAre(2, 6, 9, 4));
}

TEST(Buckets, ShardsSplitThePaddedBucket) {
  const std::vector<Tensor> tensors = Vectors({3, 5, 2});
  const Buckets buckets = BucketsFor(tensors, {.world_size = 4});
  SW_ASSERT_OK(buckets.Pack(context, tensors));
  EXPECT_THAT(Values(Ok(buckets.Shard(0, 3))), ElementsAre(1, 0, 0));
  EXPECT_THAT(buckets.Shard(0, 4), Fails(kOutOfRange, "no rank 4"));
  EXPECT_THAT(buckets.Shard(1, 0), Fails(kOutOfRange, "no bucket 1"));
}

TEST(Buckets, AStepAllocatesNothing) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Context counted({.threads = 2, .allocator = allocator});
  std::vector<Tensor> tensors = Vectors(IntVector(100, 7), kBFloat16);
  tensors.push_back(Ok(Counting({700, 1000}).Slice(1, 0, 1000, 2)));  // Large enough for threads.
  const Buckets buckets = BucketsFor(tensors, {{64}});
  tensors[5] = buckets.views()[5];
  Ok(Clone(counted, tensors.back()));  // Starts the threads.
  allocator->FailAfter(0);
  EXPECT_EQ(AllocationsOf([&] {
              SW_EXPECT_OK(buckets.Pack(counted, tensors));
              SW_EXPECT_OK(buckets.Pack(counted, tensors, 3));
              SW_EXPECT_OK(buckets.Unpack(counted, tensors));
            }),
            0);
  EXPECT_EQ(buckets.flats()[0].storage().pin_count(), 0);
}

TEST(Buckets, ACallThatFailsWritesNothing) {
  std::vector<Tensor> tensors = Vectors({2, 2});
  const Buckets buckets = BucketsFor(tensors, {{8}});
  EXPECT_THAT(buckets.Pack(context, {tensors[0]}), Fails(kInvalidArgument, "1 tensors"));
  EXPECT_THAT(buckets.Pack(context, tensors, 2), Fails(kOutOfRange, "no bucket 2"));
  EXPECT_THAT(buckets.Pack(context, {tensors[0], Counting({1})}),
              Fails(kInvalidArgument, "tensor 1 is float32 of sizes (1)"));
  EXPECT_THAT(buckets.Unpack(context, {tensors[0], Ok(Counting({1}).Expand({2}))}),
              Fails(kInvalidArgument, "overlaps itself"));
  SW_ASSERT_OK(buckets.flats()[1].storage().Release());
  EXPECT_THAT(buckets.Pack(context, tensors), Fails(kFailedPrecondition, "bucket 1"));
  EXPECT_THAT(Values(buckets.flats()[0]), Each(0));
  EXPECT_THAT(Values(tensors[0]), ElementsAre(0, 1));
  SW_EXPECT_OK(buckets.Pack(context, tensors, 0));
}

TEST(Buckets, MaySwapItsOwnViews) {
  const Buckets buckets =
      Ok(Buckets::Wrap(context, Ok(BucketPlan::Make(Vectors({2, 2}))), {Counting({4})}));
  const std::vector<Tensor> swapped = {buckets.views()[1], buckets.views()[0]};
  SW_ASSERT_OK(buckets.Pack(context, swapped));
  EXPECT_THAT(Values(buckets.flats()[0]), ElementsAre(2, 3, 0, 1));
  SW_ASSERT_OK(buckets.Unpack(context, swapped));
  EXPECT_THAT(Values(buckets.flats()[0]), ElementsAre(0, 1, 2, 3));
}

TEST(Buckets, WrapsOnlyWhatFits) {
  const BucketPlan plan = Ok(BucketPlan::Make(Vectors({2, 2}), {{8}}));
  const Tensor memory = Counting({5});
  const auto wrap = [&](const Tensor& second) {
    return Buckets::Wrap(context, plan, {Ok(memory.Narrow(0, 3, 2)), second});
  };
  EXPECT_THAT(Values(Ok(wrap(Ok(memory.Narrow(0, 1, 2)))).views()[1]), ElementsAre(1, 2));
  EXPECT_THAT(wrap(Ok(memory.Narrow(0, 2, 2))), Fails(kInvalidArgument, "overlap"));
  EXPECT_THAT(wrap(Ok(memory.Slice(0, 0, 3, 2))), Fails(kInvalidArgument, "not contiguous"));
  EXPECT_THAT(Buckets::Wrap(context, plan, {memory}), Fails(kInvalidArgument, "1 buffers"));
}

}  // namespace
}  // namespace stridewise::testing
