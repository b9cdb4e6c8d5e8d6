// The blocks of docs/distributed.md, on one rank.

#include <mpi.h>

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/distributed/coalesced.h"
#include "stridewise/core/distributed/gather.h"
#include "stridewise/core/distributed/tokens.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using distributed::GatherShards;
using distributed::TokenRoutes;
using ::testing::ElementsAre;

class Manual : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { MPI_Init(nullptr, nullptr); }
  static void TearDownTestSuite() { MPI_Finalize(); }

  absl::StatusOr<GroupedTensor> RunMyExperts(const GroupedTensor& received) const {
    return DequantizeMx(context, received);
  }

  const Context context{{.threads = 1}};
  const MPI_Comm comm = MPI_COMM_WORLD;
  const int rank = 0;
};

TEST_F(Manual, BroadcastAndAllReduce) {
  const std::vector<Tensor> parameters = {Counting({2})};
  const std::vector<Tensor> gradients = {Counting({3})};
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/distributed_1.inc"
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
  EXPECT_THAT(Values(parameters[0]), ElementsAre(0, 1));
  EXPECT_THAT(Values(gradients[0]), ElementsAre(0, 1, 2));
}

TEST_F(Manual, Tokens) {
  const Tensor choices = Ok(FromValues<int32_t>(context, {2}, {63, 0}));
  const Tensor tokens = Ok(Counting({2, 1}).Expand({2, 32}));
  const MxTensor mx_tokens = Ok(QuantizeMx(context, tokens));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/distributed_2.inc"
    EXPECT_EQ(received.members(), 64);
    EXPECT_EQ(Values(returned), Values(tokens));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

TEST_F(Manual, Gather) {
  const std::vector<Tensor> members = {Counting({3})};
  const Buckets buckets = Ok(Buckets::Zeros(context, Ok(BucketPlan::Make(members))));
  SW_EXPECT_OK(buckets.Pack(context, members));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/distributed_3.inc"
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
  EXPECT_THAT(Values(buckets.views()[0]), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace stridewise::testing
