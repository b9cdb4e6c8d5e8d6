// Every rank runs every test. BUILD starts 2, 3 and 4 of them.

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/distributed/coalesced.h"
#include "stridewise/core/distributed/gather.h"
#include "stridewise/core/distributed/tokens.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/counting_new.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::distributed {
namespace {

using namespace stridewise::testing;  // NOLINT(google-build-using-namespace)
using ::testing::Each;
using ::testing::ElementsAre;
using enum DType;
using Numbers = std::vector<double>;

const Context context({.threads = 1});
// The ranks of MPI_COMM_WORLD in reverse, so that using the wrong communicator shows.
MPI_Comm comm = MPI_COMM_NULL;
int rank = 0;
int ranks = 0;
absl::Status before_init;

class Mpi : public ::testing::Environment {
  // Else the others would wait for a rank that has left a test early.
  class AbortOnFailure : public ::testing::EmptyTestEventListener {
    void OnTestEnd(const ::testing::TestInfo& test) override {
      if (test.result()->Failed()) MPI_Abort(MPI_COMM_WORLD, 1);
    }
  };

  void SetUp() override {
    before_init = AllReduce(context, MPI_COMM_WORLD, std::vector<Tensor>());
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    ASSERT_GE(ranks, 2);
    ::testing::UnitTest::GetInstance()->listeners().Append(new AbortOnFailure);
  }
  void TearDown() override {
    MPI_Comm_free(&comm);
    MPI_Finalize();
  }
};
const auto* const environment = ::testing::AddGlobalTestEnvironment(new Mpi);

// first, first + step, ...
Numbers Ramp(int64_t count, double first, double step = 1) {
  Numbers numbers;
  for (int64_t i = 0; i < count; ++i) numbers.push_back(first + static_cast<double>(i) * step);
  return numbers;
}

// A matrix that holds a ramp, in one of six layouts.
Tensor Matrix(int64_t rows, int64_t cols, DType dtype, int style, double first) {
  const IntVector strides[] = {{cols, 1},         {1, rows},      {-cols, -1},
                               {2 * cols + 3, 2}, {-1, rows + 1}, {cols, 1}};
  Tensor matrix = Ok(EmptyStrided(context, {rows, cols}, strides[style % 6], dtype));
  if (style % 6 == 5) {  // Misaligned.
    const Storage own = Ok(Storage::Allocate(HostAllocator(), matrix.storage().nbytes() + 1));
    WritePin pin = Ok(own.PinWrite());
    const absl::Span<std::byte> bytes(pin.data() + 1, own.nbytes() - 1);
    matrix = Ok(
        Tensor::Make(Storage::Borrow(Buffer(bytes, Access::kReadWrite, [held = std::move(pin)] {})),
                     matrix.layout(), dtype));
  }
  SW_EXPECT_OK(Copy(context, matrix,
                    Ok(FromValues<double>(context, {rows, cols}, Ramp(rows * cols, first)))));
  return matrix;
}

// With `stride` 0 every rank has the same layouts, and otherwise each has its own.
std::vector<Tensor> Mixture(int stride) {
  std::vector<Tensor> tensors = {Counting({0, 3})};
  for (const DType dtype : {kFloat32, kBFloat16, kInt64, kFloat16, kInt8, kFloat64, kInt32}) {
    for (int style = 0; style < 6; ++style) {
      tensors.push_back(Matrix(1 + style % 4, 3, dtype, style + stride * rank, rank));
    }
  }
  return tensors;
}

double SumOfRanks() { return ranks * (ranks - 1) / 2.0; }

Tensor Choices(IntSpan sizes, const std::vector<int64_t>& experts) {
  return Ok(FromValues<int64_t>(context, sizes, experts));
}

TEST(Coalesced, WorksInPlaceWhateverTheStrides) {
  for (const int stride : {0, 1}) {
    for (const int64_t bucket_bytes : {kDefaultBucketBytes, int64_t{40}, int64_t{0}}) {
      const std::vector<Tensor> copied = Mixture(stride);
      const std::vector<Tensor> summed = Mixture(stride);
      SW_ASSERT_OK(Broadcast(context, comm, copied, ranks - 1, bucket_bytes));
      SW_ASSERT_OK(AllReduce(context, comm, summed, Reduction::kSum, bucket_bytes));
      for (size_t i = 0; i < copied.size(); ++i) {
        EXPECT_EQ(Values(copied[i]), Ramp(copied[i].numel(), ranks - 1)) << "tensor " << i;
        EXPECT_EQ(Values(summed[i]), Ramp(summed[i].numel(), SumOfRanks(), ranks))
            << "tensor " << i;
      }
    }
  }
}

TEST(Coalesced, LeavesGapsAloneAndCountsARepeatOnce) {
  const Tensor gapped = Counting({4});
  const Tensor twice = Counting({3});
  SW_ASSERT_OK(AllReduce(context, comm,
                         {twice, Ok(gapped.Slice(0, 1, 4, 2)), twice, Ok(twice.Narrow(0, 1, 1))},
                         Reduction::kSum, 0));
  EXPECT_THAT(Values(gapped), ElementsAre(0, ranks, 2, 3 * ranks));
  EXPECT_EQ(Values(twice), Ramp(3, 0, ranks));
}

TEST(Coalesced, AveragesAndAddsEveryKindOfType) {
  const std::vector<Tensor> floats = {Matrix(1, 2, kFloat16, 0, 60000),
                                      Matrix(1, 1, kFloat64, 0, 6 * rank)};
  SW_ASSERT_OK(AllReduce(context, comm, floats, Reduction::kMean));
  EXPECT_THAT(Values(floats[0]), Each(::testing::DoubleNear(60000, 64)));
  EXPECT_DOUBLE_EQ(Values(floats[1])[0], 3 * (ranks - 1));

  const std::vector<Tensor> others = {
      Matrix(1, 2, kBool, 0, -rank), Matrix(1, 1, kFloat8E4M3, 0, 1), Matrix(1, 1, kUInt8, 0, 255)};
  SW_ASSERT_OK(AllReduce(context, comm, others));
  EXPECT_THAT(Values(others[0]), ElementsAre(1, 1));
  EXPECT_THAT(Values(others[1]), ElementsAre(ranks));
  EXPECT_THAT(Values(others[2]), ElementsAre(256 - ranks));
  EXPECT_THAT(AllReduce(context, comm, others, Reduction::kMean),
              Fails(kInvalidArgument, "not bool"));
}

TEST(Coalesced, MovesStorageOnlyTypesAndAddsNone) {
  const Tensor parts = Matrix(1, 2, kFloat64, 0, rank + 1);
  const Tensor pairs = Ok(Ok(Contiguous(context, parts)).ViewAsDType(kComplex128));
  EXPECT_THAT(AllReduce(context, comm, {pairs}), Fails(kInvalidArgument, "complex128"));
  SW_ASSERT_OK(Broadcast(context, comm, {pairs}));
  EXPECT_THAT(Values(Ok(pairs.ViewAsDType(kFloat64))), ElementsAre(1, 2));
}

// The tensors are long enough for an MPI's vector instructions, some of which saturate.
TEST(Coalesced, IntegersWrap) {
  for (const DType dtype : {kInt8, kUInt8, kInt16, kInt32, kInt64}) {
    const auto terms = [&](uint64_t of_rank, uint64_t i) {
      return i % 3 == 0 ? (of_rank == 0 ? -1 : 3) : (i + of_rank) * 0x9E3779B97F4A7C15;
    };
    const auto tensor = [&](const std::vector<int64_t>& values) {
      return Ok(
          Cast(context, Ok(FromValues<int64_t>(context, {std::ssize(values)}, values)), dtype));
    };
    for (const int64_t count : {1, 67, 40'000}) {
      std::vector<int64_t> own(count);
      std::vector<int64_t> sums(count);
      for (int64_t i = 0; i < count; ++i) {
        own[i] = static_cast<int64_t>(terms(rank, i));
        for (int r = 0; r < ranks; ++r) sums[i] = static_cast<int64_t>(sums[i] + terms(r, i));
      }
      const Tensor summed = tensor(own);
      SW_ASSERT_OK(AllReduce(context, comm, {summed}));
      EXPECT_TRUE(Values(summed) == Values(tensor(sums))) << count << " of " << DTypeName(dtype);
    }
  }
}

TEST(Coalesced, TheRootIsOnlyRead) {
  const Tensor tensor = rank == 0 ? Ok(Counting({3}).Expand({2, 3})) : Counting({2, 3});
  const Tensor dense = Counting({2});
  const uint64_t version = dense.storage().version();
  SW_ASSERT_OK(Broadcast(context, comm, {tensor, dense}, 0, 0));
  EXPECT_THAT(Values(tensor), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_EQ(dense.storage().version() == version, rank == 0);
}

TEST(Coalesced, AStepWithKeptBucketsAllocatesNothing) {
  const std::vector<Tensor> gradients = {Matrix(2, 3, kFloat32, 1, rank),
                                         Matrix(2, 2, kBFloat16, 3, rank)};
  const Buckets buckets = Ok(Buckets::Zeros(context, Ok(BucketPlan::Make(gradients))));
  const auto step = [&] {
    SW_EXPECT_OK(buckets.Pack(context, gradients));
    SW_EXPECT_OK(AllReduce(context, comm, buckets, Reduction::kSum, 1));
    SW_EXPECT_OK(Broadcast(context, comm, buckets, 1));
    SW_EXPECT_OK(buckets.Unpack(context, gradients));
  };
  step();
  EXPECT_EQ(Values(gradients[0]), Ramp(6, 1));
  EXPECT_EQ(Values(gradients[1]), Ramp(4, SumOfRanks(), ranks));
  EXPECT_EQ(AllocationsOf(step), 0);
}

TEST(Replicate, TwoEmptyTensorsShareNothing) {
  std::vector<Tensor> originals;
  if (rank == 1)
    originals = {Counting({2}), Counting({0}), Counting({0}), Matrix(2, 3, kFloat32, 1, 5)};
  std::vector<Tensor> copies = Ok(Replicate(context, comm, originals, 1));
  ASSERT_EQ(copies.size(), 4);
  EXPECT_THAT(copies[3].strides(), ElementsAre(1, 2));
  for (const int other : {0, 2, 3}) EXPECT_NE(copies[1].storage(), copies[other].storage());
  for (const int i : {1, 2}) {
    SW_ASSERT_OK(Resize(context, copies[i], {20}));
    SW_ASSERT_OK(Fill(context, copies[i], -i));
  }
  EXPECT_EQ(MemoryOverlap(copies[1], copies[2]), Overlap::kNo);
  EXPECT_THAT(Values(copies[1]), Each(-1));
  EXPECT_EQ(Values(copies[0]), Ramp(2, 0));
  EXPECT_EQ(Values(copies[3]), Ramp(6, 5));
}

TEST(Agreement, EveryRankHearsOfADifference) {
  const bool odd = rank == 1;
  const Tensor first = Matrix(1, 2, kFloat32, 0, rank);
  const auto reduce = [&](const Tensor& usual, const Tensor& other) {
    return AllReduce(context, comm, {first, odd ? other : usual});
  };
  EXPECT_EQ(reduce(Counting({2, 3}), Counting({3, 2})),
            absl::InvalidArgumentError(
                "all_reduce: rank 1: tensor 1 is float32 of sizes (3, 2), but on rank 0 "
                "tensor 1 is float32 of sizes (2, 3)"));
  EXPECT_THAT(reduce(Counting({2}), Counting({2}, kInt32)), Fails(kInvalidArgument, "is int32"));
  EXPECT_THAT(reduce(Counting({2}), Ok(Counting({1}).Expand({2}))),
              Fails(kInvalidArgument, "rank 1: tensor 1: cannot write"));
  const Tensor released = Counting({2});
  SW_ASSERT_OK(released.storage().Release());
  EXPECT_THAT(reduce(Counting({2}), released), Fails(kFailedPrecondition, "released"));
  EXPECT_THAT(Broadcast(context, comm, std::vector(odd ? 0 : 1, first)),
              Fails(kInvalidArgument, "there are 0 tensors"));
  EXPECT_THAT(Broadcast(context, comm, {first}, rank), Fails(kInvalidArgument, "the root is 1"));
  EXPECT_THAT(Replicate(context, comm, {first}, ranks), Fails(kInvalidArgument, "is not one of"));
  EXPECT_THAT(odd ? GatherShards(context, comm, Counting({ranks}), Counting({1}))
                  : Broadcast(context, comm, {first}),
              Fails(kInvalidArgument, "the operation is gather_shards"));
  const Buckets buckets =
      Ok(Buckets::Zeros(context, Ok(BucketPlan::Make({Matrix(2, 2, kFloat32, odd, 0)}))));
  EXPECT_THAT(AllReduce(context, comm, buckets), Fails(kInvalidArgument, "strides (1, 2)"));
  EXPECT_THAT(AllReduce(context, comm, buckets, Reduction::kSum, odd),
              Fails(kOutOfRange, "no bucket 1"));
  EXPECT_EQ(Values(first), Ramp(2, rank));
}

TEST(Agreement, NeedsACommunicator) {
  EXPECT_THAT(before_init, Fails(kFailedPrecondition, "MPI_Init"));
  EXPECT_THAT(Broadcast(context, MPI_COMM_NULL, {Counting({1})}),
              Fails(kInvalidArgument, "MPI_COMM_NULL"));
  const Tensor alone = Counting({2});
  SW_EXPECT_OK(AllReduce(context, MPI_COMM_SELF, {alone}, Reduction::kMean));
  EXPECT_THAT(Values(alone), ElementsAre(0, 1));
}

TEST(Agreement, EveryAllocationOfOneRankMayFail) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Context limited({.threads = 1, .allocator = allocator});
  const Tensor flat = Ok(Empty(limited, {2 * ranks}, kFloat32));
  const auto run = [&]() -> absl::Status {
    const Tensor tokens = Matrix(2, 2, kFloat32, 3, 0);
    SW_RETURN_IF_ERROR(AllReduce(limited, comm, {tokens}));
    SW_RETURN_IF_ERROR(Replicate(limited, comm, {tokens}).status());
    SW_ASSIGN_OR_RETURN(const auto routes,
                        TokenRoutes::Make(limited, comm, Choices({2}, {0, 1}), 2));
    SW_ASSIGN_OR_RETURN(const GroupedTensor received, routes.Dispatch(limited, tokens));
    SW_RETURN_IF_ERROR(routes.Combine(limited, received).status());
    SW_RETURN_IF_ERROR(flat.storage().Release());
    return GatherShards(limited, comm, flat, Ok(tokens.Select(0, 0)));
  };
  int failures = 0;
  for (absl::Status status; allocator->FailAfter(rank == 1 ? failures : -1), !(status = run()).ok();
       ++failures) {
    ASSERT_THAT(status, Fails(kResourceExhausted, "rank 1: "));
  }
  EXPECT_EQ(failures, 8);
}

TEST(Gather, RevivesTheViewsOfReleasedStorage) {
  const std::vector<Tensor> parameters = {Matrix(2, 3, kFloat32, 1, 0),
                                          Matrix(1, 5, kFloat32, 0, 9)};
  const Buckets buckets =
      Ok(Buckets::Zeros(context, Ok(BucketPlan::Make(parameters, {{}, 16, ranks}))));
  SW_ASSERT_OK(buckets.Pack(context, parameters));
  const Tensor& flat = buckets.flats()[0];
  const Tensor shard = Ok(Clone(context, Ok(buckets.Shard(0, rank))));
  const uint64_t version = flat.storage().version();
  SW_ASSERT_OK(flat.storage().Release());

  EXPECT_THAT(GatherShards(context, comm, flat, rank == 1 ? Counting({1}) : shard),
              Fails(kInvalidArgument, "rank 1: the shard"));
  EXPECT_THAT(GatherShards(context, comm, rank == 1 ? Counting({ranks}) : flat,
                           rank == 1 ? Counting({1}) : shard),
              Fails(kInvalidArgument, "but on rank 0"));
  EXPECT_THAT(GatherShards(context, comm, Ok(flat.Narrow(0, 0, ranks)), Counting({1})),
              Fails(kInvalidArgument, "covers"));
  EXPECT_THAT(buckets.views()[0].PinRead(), Fails(kFailedPrecondition, "released"));

  SW_ASSERT_OK(GatherShards(context, comm, flat, shard));
  EXPECT_EQ(Values(buckets.views()[0]), Ramp(6, 0));
  EXPECT_EQ(Values(buckets.views()[1]), Ramp(5, 9));
  EXPECT_EQ(flat.storage().version(), version);
}

TEST(Gather, MayReadItsShardFromTheWhole) {
  const Tensor flat = Ok(Matrix(1, 2 * ranks, kInt16, 0, 2 * rank).View({-1}));
  SW_ASSERT_OK(GatherShards(context, comm, flat, Ok(flat.Narrow(0, 0, 2))));
  EXPECT_EQ(Values(flat), Ramp(2 * ranks, 0));
  SW_EXPECT_OK(GatherShards(context, comm, Counting({0}), Counting({0})));
}

// Of five experts, the last two are idle, and so is the last rank's share of them: with four ranks
// it is none. Rank 1 has no tokens.
constexpr int64_t kExperts = 5;
constexpr int64_t kCols = 64;
int64_t TokensOf(int sender) { return sender == 1 ? 0 : 5 + sender; }
int64_t ChoiceOf(int sender, int64_t slot) { return (slot * slot / 2 + sender) % 4 - 1; }

TokenRoutes TopTwoRoutes() {
  std::vector<int64_t> experts;
  for (int64_t slot = 0; slot < 2 * TokensOf(rank); ++slot) experts.push_back(ChoiceOf(rank, slot));
  return Ok(TokenRoutes::Make(context, comm, Choices({TokensOf(rank), 2}, experts), kExperts));
}

Tensor TokensFrom(int sender) {
  return Matrix(TokensOf(sender), kCols, kFloat32, sender + 1, 1000 * sender);
}

void AppendRow(Numbers& numbers, const Tensor& matrix, int64_t row, bool dropped = false) {
  for (const double value : Values(Ok(matrix.Select(0, row))))
    numbers.push_back(dropped ? 0 : value);
}

// What `expert` must receive, if each sender has the rows of `matrix_of(sender)`.
template <typename MatrixOf>
Numbers RowsFor(int64_t expert, const MatrixOf& matrix_of) {
  Numbers numbers;
  for (int sender = 0; sender < ranks; ++sender) {
    for (int64_t slot = 0; slot < 2 * TokensOf(sender); ++slot) {
      if (ChoiceOf(sender, slot) == expert) AppendRow(numbers, matrix_of(sender), slot / 2);
    }
  }
  return numbers;
}

// What must come back, if the experts return what they got.
Numbers Echo(const Tensor& matrix) {
  Numbers numbers;
  for (int64_t slot = 0; slot < 2 * TokensOf(rank); ++slot)
    AppendRow(numbers, matrix, slot / 2, ChoiceOf(rank, slot) < 0);
  return numbers;
}

TEST(Tokens, ReachTheirExpertsAndReturn) {
  const TokenRoutes routes = TopTwoRoutes();
  const GroupedTensor received = Ok(routes.Dispatch(context, TokensFrom(rank)));
  const std::vector<int64_t> shares[] = {{3, 2}, {2, 2, 1}, {2, 2, 1, 0}};
  ASSERT_EQ(received.members(), shares[ranks - 2][rank]);
  for (int64_t i = 0; i < received.members(); ++i) {
    EXPECT_EQ(Values(Ok(received.Member(i))), RowsFor(routes.first_expert() + i, TokensFrom));
  }
  const Tensor returned = Ok(routes.Combine(context, received));
  EXPECT_THAT(returned.sizes(), ElementsAre(TokensOf(rank), 2, kCols));
  EXPECT_EQ(Values(returned), Echo(TokensFrom(rank)));

  // As in a backward pass: a row for each choice, here with other columns.
  const Tensor gradient = Counting({TokensOf(rank), 2, 1}, kInt16);
  Numbers wanted;
  for (int64_t slot = 0; slot < gradient.numel(); ++slot)
    wanted.push_back(ChoiceOf(rank, slot) < 0 ? 0 : slot);
  EXPECT_EQ(Values(Ok(routes.Combine(context, Ok(routes.Dispatch(context, gradient))))), wanted);
}

TEST(Tokens, MxDataAndScalesArriveAsSent) {
  const TokenRoutes routes = TopTwoRoutes();
  const auto bytes = [](const Tensor& tensor) { return Ok(tensor.ViewAsDType(kUInt8)); };
  for (const MxElement element : {MxElement::kE4M3, MxElement::kE2M1}) {
    const MxScaleLayout layouts[] = {MxScaleLayout::kSwizzled, MxScaleLayout::kCompact,
                                     MxScaleLayout::kPadded};
    const auto mx_of = [&](int sender, MxScaleLayout layout = MxScaleLayout::kCompact) {
      return Ok(QuantizeMx(context, TokensFrom(sender), {element}, MxDirection::kRowwise, layout));
    };
    const auto data_of = [&](int sender) { return bytes(mx_of(sender).data); };
    const auto scales_of = [&](int sender) { return bytes(mx_of(sender).scales); };
    const GroupedTensor received = Ok(routes.Dispatch(context, mx_of(rank, layouts[rank % 3])));
    for (int64_t i = 0; i < received.members(); ++i) {
      const MxTensor member = Ok(received.MxMember(i));
      EXPECT_EQ(Values(bytes(member.data)), RowsFor(routes.first_expert() + i, data_of));
      EXPECT_EQ(Values(bytes(member.scales)), RowsFor(routes.first_expert() + i, scales_of));
    }
    const MxTensor returned = Ok(routes.CombineMx(context, received));
    SW_EXPECT_OK(returned.Check());
    EXPECT_EQ(Values(bytes(returned.data)), Echo(data_of(rank)));
    EXPECT_EQ(Values(bytes(returned.scales)), Echo(scales_of(rank)));
    EXPECT_THAT(routes.Combine(context, received), Fails(kInvalidArgument, "CombineMx"));
  }
}

TEST(Tokens, NobodyNeedHaveAny) {
  const TokenRoutes routes = Ok(TokenRoutes::Make(context, comm, Choices({0}, {}), ranks));
  const GroupedTensor received = Ok(routes.Dispatch(context, Counting({0, 8})));
  EXPECT_EQ(received.layout().ToString(), "1 members of (0) x 8 in (0, 8)");
  EXPECT_THAT(Ok(routes.Combine(context, received)).sizes(), ElementsAre(0, 8));
}

TEST(Tokens, EveryRankHearsOfADifference) {
  const bool odd = rank == 1;
  const auto route = [&](int64_t expert, int64_t count) {
    return TokenRoutes::Make(context, comm, Choices({1}, {expert}), count);
  };
  EXPECT_THAT(route(odd ? 2 : 0, 2), Fails(kOutOfRange, "rank 1: token 0 chooses expert 2"));
  EXPECT_THAT(route(0, odd ? 3 : 2), Fails(kInvalidArgument, "there are 3 experts"));
  const TokenRoutes routes = Ok(route(0, 2));
  const TokenRoutes others = Ok(route(1, 2));
  const Tensor token = Counting({1, 32});
  EXPECT_THAT(routes.Dispatch(context, Counting({1, odd ? 5 : 4})),
              Fails(kInvalidArgument, "a row has 5 float32"));
  EXPECT_THAT(routes.Dispatch(context, Counting({odd ? 2 : 1, 4})),
              Fails(kInvalidArgument, "do not fit"));
  EXPECT_THAT((odd ? others : routes).Dispatch(context, token),
              Fails(kInvalidArgument, "the routes"));
  const MxTensor mx = Ok(QuantizeMx(context, token));
  EXPECT_THAT(odd ? routes.Dispatch(context, mx) : routes.Dispatch(context, mx.data),
              Fails(kInvalidArgument, "and scales"));
  EXPECT_THAT(others.Combine(context, Ok(routes.Dispatch(context, token))),
              Fails(kInvalidArgument, "the experts received"));
}

// Marks stand on both sides of byte 2^31, and at the ends.
constexpr int64_t kHugeBytes = (int64_t{1} << 31) + 4096;
constexpr int64_t kMarks[] = {0, (int64_t{1} << 31) - 1, int64_t{1} << 31, kHugeBytes - 1};

// Only the marks are written, so the rest takes no memory.
Tensor HugeBytes(uint8_t first_mark) {
  const Tensor bytes = Ok(Empty(context, {kHugeBytes}, kUInt8));
  for (const int64_t at : kMarks) SW_EXPECT_OK(Set<uint8_t>(bytes, {at}, first_mark++));
  return bytes;
}

Numbers MarksOf(const Tensor& bytes) {
  Numbers marks;
  for (const int64_t at : kMarks) marks.push_back(Ok(Get<uint8_t>(bytes, {at})));
  return marks;
}

TEST(Huge, BroadcastAndAllReduce) {
  const Tensor bytes = HugeBytes(10 * rank);
  SW_ASSERT_OK(Broadcast(context, comm, {bytes}, 1));
  EXPECT_EQ(MarksOf(bytes), Ramp(4, 10));
  SW_ASSERT_OK(AllReduce(context, comm, {bytes}));
  EXPECT_EQ(MarksOf(bytes), Ramp(4, 20, 2));
}

TEST(Huge, Dispatch) {
  const int64_t tokens = rank == 0 ? kHugeBytes / 4096 : 0;
  const TokenRoutes routes =
      Ok(TokenRoutes::Make(context, comm, Ok(Choices({1}, {1}).Expand({tokens})), 2));
  const Tensor rows = Ok(Ok(HugeBytes(1).View({-1, 4096})).Narrow(0, 0, tokens));
  const GroupedTensor received = Ok(routes.Dispatch(context, rows));
  if (rank == 1) {
    EXPECT_EQ(MarksOf(*received.values()), Ramp(4, 1));
  }
}

TEST(Huge, Gather) {
  const Tensor flat = Ok(Empty(context, {kHugeBytes}, kUInt8));
  SW_ASSERT_OK(flat.storage().Release());
  const Tensor half = Ok(HugeBytes(10 * rank).Narrow(0, rank * kHugeBytes / 2, kHugeBytes / 2));
  SW_ASSERT_OK(GatherShards(context, comm, flat, half));
  EXPECT_THAT(MarksOf(flat), ElementsAre(0, 11, 12, 13));
}

}  // namespace
}  // namespace stridewise::distributed
