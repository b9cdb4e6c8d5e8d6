// What is ordered is from the chapter "CUDA Dynamic Parallelism" of CUDA's guide.

#include "cuda/cudart/tests/device_launches.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "cuda/cudart/tests/fixture.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stridewise::cuda::cudart {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr int kInts = 64;

class DeviceLaunchTest : public CudartTest {
 protected:
  DeviceLaunchTest() {
    EXPECT_CUDA(cudaLibraryLoadFromFile(&library_, "cuda/cudart/tests/device_launches.ptx", nullptr,
                                        nullptr, 0, nullptr, nullptr, 0));
    EXPECT_CUDA(cudaMallocManaged(&data_, kInts * sizeof(int)));
  }

  std::string Launch(const char* name, int blocks, int threads, std::vector<void*> arguments) {
    cudaKernel_t kernel = nullptr;
    EXPECT_CUDA(cudaLibraryGetKernel(&kernel, library_, name));
    EXPECT_CUDA(cudaLaunchKernel(kernel, blocks, threads, arguments.data(), 0, nullptr));
    return Taken();
  }

  std::string Run(const char* name, int fault, int blocks = 1, int threads = 1) {
    std::fill_n(data_, kInts, 0);
    return Launch(name, blocks, threads, {&data_, &fault});
  }

  std::vector<int> First(int count) const { return {data_, data_ + count}; }

  cudaLibrary_t library_ = nullptr;
  int* data_ = nullptr;
};

TEST_F(DeviceLaunchTest, AChildFollowsOnlyWhatItsLauncherKnows) {
  for (uint64_t schedule = 0; schedule < 4; ++schedule) {
    SetSettings({.schedule = schedule, .may_leak = true, .quiet = true});
    EXPECT_EQ(Run("Generations", 0, 1, 64), "");
    for (int i = 0; i < kInts; ++i) EXPECT_EQ(data_[i], 1100 + i);
    EXPECT_THAT(
        Run("Generations", 1, 1, 64),
        AllOf(
            StartsWith("race: kernel Add"), HasSubstr("of another grid, Generations, writes"),
            ContainsRegex(
                "thread .0, 0, 0. of Generations launched this grid\n *at .*device_launches.cu:")));
    EXPECT_THAT(Run("Generations", 2, 1, 64),
                AllOf(HasSubstr("of another grid, Add, writes"), HasSubstr("launched that grid")));
    EXPECT_THAT(Run("Generations", 3, 1, 64), StartsWith("out-of-bounds: kernel Add"));
    EXPECT_THAT(Run("Generations", 4, 1, 64), StartsWith("race"));
  }
}

TEST_F(DeviceLaunchTest, FencesAndLocksWorkAcrossGrids) {
  EXPECT_EQ(Run("LastBlock", 0, 4), "");
  EXPECT_THAT(First(5), ElementsAre(2, 2, 2, 2, 0));
  EXPECT_THAT(Run("LastBlock", 1, 4), StartsWith("race: kernel Add"));
  EXPECT_EQ(Run("Siblings", 0, 2, 3), "");
  EXPECT_THAT(First(3), ElementsAre(0, 12, 5));
  EXPECT_THAT(Run("Siblings", 1, 2, 3), StartsWith("race: kernel CountUnderLock"));
  EXPECT_THAT(Run("Siblings", 2, 1, 3), StartsWith("race: kernel Set"));
}

TEST_F(DeviceLaunchTest, LaunchesNestToAnyDepth) {
  for (const int as_tail : {0, 1}) {
    data_[0] = 0;
    data_[1] = as_tail;
    int left = 3000;
    EXPECT_EQ(Launch("Countdown", 1, 1, {&data_, &left}), "");
    EXPECT_EQ(data_[0], 3001);
  }
}

TEST_F(DeviceLaunchTest, AChildGetsItsShapeAndArguments) {
  EXPECT_EQ(Run("Arguments", 0), "");
  EXPECT_THAT(First(3), ElementsAre(6321, 9, cudaSuccess));
}

TEST_F(DeviceLaunchTest, CopiesAndFillsAreCheckedAsKernelsAre) {
  EXPECT_EQ(Run("Transfers", 0), "");
  constexpr int kOnes = 0x01010101;
  EXPECT_THAT(First(12), ElementsAre(2 * kOnes, kOnes + 1, kOnes, kOnes, 3 * kOnes, kOnes,
                                     3 * kOnes, kOnes, 2 * kOnes, 3 * kOnes, 0x01030101, 0));
  EXPECT_THAT(Run("Transfers", 1), StartsWith("out-of-bounds: kernel cudaMemcpyAsync"));
  EXPECT_THAT(Run("Transfers", 2), AllOf(StartsWith("race"), HasSubstr("cudaMemsetAsync, writes")));
  EXPECT_THAT(Run("Transfers", 3),
              HasSubstr("cudaMemcpy3DAsync: a kernel can copy only from device"));
  EXPECT_THAT(Run("Transfers", 4), StartsWith("use-after-free"));
  EXPECT_THAT(Run("Transfers", 5), HasSubstr("frees memory that no kernel allocated"));
}

TEST_F(DeviceLaunchTest, AThreadHasItsOwnLastErrorAndTheHostsAnswers) {
  EXPECT_CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 20 << 20));
  ::testing::internal::CaptureStdout();
  const std::string finding = Run("Questions", 0, 1, 2);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "cudaErrorMemoryAllocation: out of memory\n");
  EXPECT_EQ(finding, "");
  EXPECT_THAT(First(10),
              ElementsAre(1, 108, 20, 1024, 4, cudaSuccess, cudaErrorMemoryAllocation, 0, 0, 0));
}

TEST_F(DeviceLaunchTest, WhatCudaForbidsIsAFinding) {
  EXPECT_EQ(Run("Misuses", 0), "");
  EXPECT_EQ(data_[0], 1);
  for (int fault = 0;
       const char* const text : {
           "cudaStreamCreateWithFlags: device code must pass cudaStreamNonBlocking",
           "cannot record an event",
           "cudaStreamWaitEvent: the event has been destroyed",
           "in a launch, the stream has been destroyed, or was not created by this grid",
           "argument 1 of Set points to shared or local memory",
           "launch-limit: kernel Misuses, block (0, 0, 0), thread (0, 0, 0): in a launch of Set,",
           "cudaGraphLaunch: in device code, this call is not supported",
       }) {
    EXPECT_THAT(Run("Misuses", ++fault), HasSubstr(text));
  }
}

constexpr int kGrids = 7;
constexpr int kPerGrid = Action::kBlocks * Action::kPerBlock;
using Actions = std::array<Action, size_t{kGrids} * kPerGrid>;

// Which steps CUDA orders, as a graph. Its first nodes are the actions.
class OrderOfScript {
 public:
  explicit OrderOfScript(const Actions& actions) : actions_(actions), next_(actions.size()) {
    AddGrid(0, After({}));
  }

  bool Reaches(int from, int to) const {
    std::vector<bool> seen(next_.size());
    for (std::vector<int> open = {from}; !open.empty();) {
      const int node = open.back();
      open.pop_back();
      if (!seen[node]) open.insert(open.end(), next_[node].begin(), next_[node].end());
      seen[node] = true;
    }
    return seen[to];
  }

 private:
  int After(const std::vector<int>& nodes) {
    for (const int node : nodes) next_[node].push_back(static_cast<int>(next_.size()));
    next_.emplace_back();
    return static_cast<int>(next_.size()) - 1;
  }

  // Returns the node at which the grid and all its descendants have ended.
  int AddGrid(int grid, int start) {
    std::vector<int> all, tails;
    for (int block = 0; block < Action::kBlocks; ++block) {
      int thread = start;
      std::array streams = {start, start, start};
      std::array events = {start, start};
      for (int i = 0; i < Action::kPerBlock; ++i) {
        const int node = grid * kPerGrid + block * Action::kPerBlock + i;
        const auto [kind, stream, number] = actions_[node];
        next_[thread].push_back(node);
        all.push_back(thread = node);
        if (kind == Action::kRecord)
          events[number] = streams[stream] = After({node, streams[stream]});
        if (kind == Action::kWait) streams[stream] = After({node, streams[stream], events[number]});
        if (kind != Action::kLaunch) continue;
        if (stream == Action::kTail) {
          tails.push_back(number);
        } else if (stream == Action::kFireAndForget) {
          all.push_back(AddGrid(number, After({node})));
        } else {
          all.push_back(streams[stream] = AddGrid(number, After({node, streams[stream]})));
        }
      }
    }
    int end = After(all);
    for (const int tail : tails) end = AddGrid(tail, end);
    return end;
  }

  const Actions& actions_;
  std::vector<std::vector<int>> next_;
};

TEST_F(DeviceLaunchTest, TwoAccessesRaceExactlyIfNothingOrdersThem) {
  SetSettings({.schedule = 0, .may_leak = true, .quiet = true});  // Block 0 adds its tails first.
  Actions* actions = nullptr;
  EXPECT_CUDA(cudaMallocManaged(&actions, sizeof(Actions)));
  std::mt19937 random(1);
  const auto below = [&](int count) { return static_cast<uint8_t>(random() % count); };
  constexpr int kRounds = 1500;
  int races = 0;
  for (int round = 0; round < kRounds; ++round) {
    *actions = {};
    // At an empty place among the first so many.
    const auto put = [&](int places, Action action) {
      int place = below(places);
      while ((*actions)[place].kind != Action::kNothing) place = (place + 1) % places;
      (*actions)[place] = action;
      return place;
    };
    // The siblings of one block are what streams and events order.
    for (uint8_t grid = 1; grid < kGrids; ++grid) {
      put(grid < 4 && round % 2 == 0 ? Action::kPerBlock : grid * kPerGrid,
          {Action::kLaunch, static_cast<Action::Stream>(below(5)), grid});
    }
    const int writer = put(kGrids * kPerGrid, {Action::kWrite, {}, 1});
    const int other =
        put(kGrids * kPerGrid, {below(2) == 0 ? Action::kWrite : Action::kRead, {}, 2});
    for (Action& action : *actions) {
      if (action.kind != Action::kNothing) continue;
      action = {below(2) == 0 ? Action::kRecord : Action::kWait,
                static_cast<Action::Stream>(below(3)), below(4) == 0};
    }
    const OrderOfScript order(*actions);
    const bool ordered = order.Reaches(writer, other) || order.Reaches(other, writer);
    int first = data_[0] = 0;
    const std::string finding = Launch("Script", Action::kBlocks, 1, {&data_, &actions, &first});
    ASSERT_EQ(finding.substr(0, 4), ordered ? "" : "race") << "round " << round << ": " << finding;
    races += ordered ? 0 : 1;
  }
  EXPECT_GT(races, kRounds / 5);
  EXPECT_LT(races, kRounds * 4 / 5);
}

}  // namespace
}  // namespace stridewise::cuda::cudart
