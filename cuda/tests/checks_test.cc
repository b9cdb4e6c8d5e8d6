// Each check of the interpreter, on a kernel that is right and on the same kernel with a fault.

#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/memory.h"
#include "stridewise/cuda/interpreter/registry.h"
#include "stridewise/cuda/tests/samples.h"

namespace stridewise::cuda::interpreter {
namespace {

using enum Check;
using Ints = std::vector<int32_t>;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Ints Iota(int count, int first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct Case {
  const char* name;
  uint32_t blocks;
  uint32_t threads;
  Ints input;
  size_t shared_bytes = 4 * threads;
};

struct Result : Outcome {
  std::string text() const { return finding ? finding->ToString() : ""; }

  Ints data;
};

Result RunOn(void* data, const Case& sample, bool faulty, Launch launch, int architecture = 80) {
  samples::LinkMemorySamples();
  samples::LinkSynchronizationSamples();
  const Kernel& kernel =
      KernelAt(reinterpret_cast<void*>(samples::All().at(sample.name)), architecture);
  const int count = static_cast<int>(sample.input.size());
  const void* arguments[] = {&data, &count, &faulty};
  launch.grid[0] = sample.blocks;
  launch.block[0] = sample.threads;
  launch.shared_bytes = sample.shared_bytes;
  launch.parameters = kernel.Pack(arguments);
  return {Run(kernel, launch), {}};
}

Result RunSample(const Case& sample, bool faulty, const Launch& launch = {},
                 int architecture = 80) {
  const size_t nbytes = 4 * sample.input.size();
  void* const data = Allocate(nbytes, 0);
  EXPECT_FALSE(Copy(data, sample.input.data(), nbytes));
  Result result = RunOn(data, sample, faulty, launch, architecture);
  result.data.resize(sample.input.size());
  EXPECT_FALSE(Copy(result.data.data(), data, nbytes));
  EXPECT_FALSE(Free(data));
  return result;
}

template <typename Visit>
void ForEachRun(const Case& sample, bool faulty, Visit visit) {
  for (uint64_t schedule = 0; schedule < 6; ++schedule) {
    SCOPED_TRACE(testing::Message() << sample.name << " with schedule " << schedule);
    visit(RunSample(sample, faulty, {.schedule = schedule}, schedule % 3 == 2 ? 90 : 80));
  }
}

// The data afterwards, which must be the same under every schedule.
Ints Right(const Case& sample) {
  const Ints first = RunSample(sample, false).data;
  ForEachRun(sample, false, [&](const Result& result) {
    EXPECT_EQ(result.text(), "");
    EXPECT_EQ(result.data, first);
  });
  return first;
}

// The same, and the faulty kernel must have that finding under every schedule.
Ints Catches(const Case& sample, Check check, const char* text) {
  ForEachRun(sample, true, [&](const Result& result) {
    ASSERT_TRUE(result.finding);
    EXPECT_EQ(NameOf(result.finding->check), NameOf(check));
    EXPECT_THAT(result.text(), HasSubstr(text));
  });
  return Right(sample);
}

TEST(Interpreter, RunsEveryThreadOfEveryBlockOnce) {
  const Result result =
      RunSample({"Coordinates", 3, 5, Ints(720)}, false, {.grid = {0, 2, 2}, .block = {0, 3, 4}});
  EXPECT_EQ(result.data, Iota(720));
  EXPECT_EQ(Right({"Coordinates", 1, 1024, Ints(1024)}), Iota(1024));
  EXPECT_EQ(Right({"Coordinates", 150, 7, Ints(1050)}), Iota(1050));
}

TEST(Interpreter, FollowsEachLaneThroughLoopsAndCalls) {
  EXPECT_THAT(Right({"Collatz", 1, 5, {1, 2, 3, 27, 6171}}), ElementsAre(0, 1, 7, 111, 261));
  EXPECT_THAT(Right({"Calls", 1, 7, {10, 10, 1, 1, 13, 2, 0}}),
              ElementsAre(55, -10, 1, -1, 233, -2, 0));
}

TEST(Interpreter, ShufflesAndVotes) {
  const Ints got = Right({"Shuffles", 1, 32, Ints(160)});
  const auto lanes = [&](int row, int first) {
    return Ints(&got[row * 32 + first], &got[row * 32 + first + 8]);
  };
  EXPECT_THAT(lanes(0, 8), Each(11));
  EXPECT_THAT(lanes(1, 8), ElementsAre(8, 9, 10, 8, 9, 10, 11, 12));
  EXPECT_THAT(lanes(2, 8), ElementsAre(11, 12, 13, 14, 15, 13, 14, 15));
  // A butterfly may read from an earlier group, but not from a later one.
  EXPECT_EQ(lanes(3, 0), Iota(8));
  EXPECT_EQ(lanes(3, 8), Iota(8));
  EXPECT_THAT(lanes(4, 0), ElementsAre(3, 1, 7, 5, 11, 9, 15, 13));
  EXPECT_THAT(Right({"Votes", 1, 64, Ints(6)}), ElementsAre(0x20002, 0, 1, 22, 1, 0));
  EXPECT_THAT(Right({"MeetsFromTwoPlaces", 1, 4, Ints(4)}), ElementsAre(101, 0, 103, 2));
}

TEST(Interpreter, PrintsAndAsserts) {
  EXPECT_EQ(RunSample({"Prints", 2, 2, {0}}, false, {.schedule = 0}).printed,
            "0.0 is even| 0.50 10000000000%\n0.1 is odd | 0.50 10000000000%\n"
            "1.0 is even| 0.50 10000000000%\n1.1 is odd | 0.50 10000000000%\n");
  Catches({"Asserts", 1, 8, {0}}, kTrap,
          "thread (3, 0, 0): the assertion `x != 3` fails, at some.cu:7");
}

TEST(Checks, Bounds) {
  Catches({"ReadsLast", 1, 8, Ints(7)}, kOutOfBounds,
          "ReadsLast, block (0, 0, 0), thread (5, 0, 0): out-of-bounds read of 4 bytes at offset "
          "28 of a buffer of 28 bytes");
  Catches({"WritesFirst", 1, 8, Ints(8)}, kOutOfBounds,
          "write of 4 bytes at offset -4 of a buffer");
  Catches({"CopiesVector", 1, 1, Ints(11)}, kOutOfBounds,
          "read of 16 bytes at offset 32 of a buffer of 44");
  Catches({"IndexesShared", 1, 32, Ints(32)}, kOutOfBounds,
          "at offset 128 of the shared variable tile of 128 bytes");
  Catches({"IndexesDynamicShared", 1, 3, {0}}, kOutOfBounds,
          "at offset 12 of the dynamic shared memory of 12");
  EXPECT_EQ(Catches({"IndexesLocal", 1, 1, Iota(16)}, kOutOfBounds,
                    "at offset 64 of the thread's 64 bytes")[0],
            15);
  EXPECT_THAT(Catches({"IndexesConstant", 1, 4, Ints(4)}, kOutOfBounds, "kSquares of 16 bytes"),
              ElementsAre(0, 1, 4, 9));
  Ints on_host(8);
  EXPECT_THAT(RunOn(on_host.data(), {"WritesFirst", 1, 8, {}}, false, {}).text(),
              HasSubstr("far from any device memory"));
}

TEST(Checks, Alignment) {
  Catches({"AlignsVector", 1, 1, Ints(12)}, kMisaligned,
          "a read of 16 bytes needs a multiple of 16, and is 8 past one");
  Catches({"AlignsShared", 1, 1, {0}, 16}, kMisaligned,
          "a write of 8 bytes needs a multiple of 8, and is 4 past one");
}

TEST(Checks, UseAfterFree) {
  EXPECT_THAT(
      Catches({"UsesHeap", 1, 1, {0}}, kUseAfterFree, "at offset 0 of a freed buffer of 4 bytes"),
      ElementsAre(7));
  void* const freed = Allocate(32, 0);
  ASSERT_FALSE(Free(freed));
  void* const later = Allocate(32, 0);
  EXPECT_EQ(RunOn(freed, {"WritesFirst", 1, 8, {}}, false, {}).finding.value().check,
            kUseAfterFree);
  EXPECT_EQ(Fill(freed, 0, 1).value().check, kUseAfterFree);
  EXPECT_EQ(Free(freed).value().check, kInvalidFree);
  EXPECT_THAT(RunOn(later, {"WritesFirst", 1, 8, {}}, false, {.device = 1}).text(),
              HasSubstr("belongs to device 0"));
  EXPECT_FALSE(Free(later));
}

TEST(Checks, UndefinedValuesWhereTheyAreUsed) {
  const char* const origin =
      "thread (0, 0, 0): unwritten shared memory: a read of 4 bytes at offset 252";
  EXPECT_EQ(Catches({"StoresUnwritten", 1, 64, Ints(64)}, kUndefinedValue, origin)[1], 186);
  EXPECT_EQ(Catches({"BranchesOnUnwritten", 1, 64, Ints(64)}, kUndefinedValue,
                    "branches on the value")[0],
            57);
  Catches({"IndexesByUnwritten", 1, 64, Ints(64)}, kUndefinedValue, origin);
  Catches({"UsesPartOfWord", 1, 1, Ints(8)}, kUndefinedValue, "stores the value to global memory");
  EXPECT_EQ(Catches({"WritesBitField", 1, 1, {0}}, kUndefinedValue, "stores the value")[0], 5);
  EXPECT_THAT(Right({"CountsInReservedMemory", 3, 1, {7, 7, 7}}), Each(0));
  Catches({"WritesSharedInEachBlock", 3, 8, Ints(24)}, kUndefinedValue, "block (2, 0, 0)");
  Catches({"CountsInShared", 1, 40, {0}}, kUndefinedValue, "updates the value");
  EXPECT_THAT(
      Catches({"ShufflesFromAbsent", 1, 32, {0}}, kUndefinedValue, "a shuffle reads lane 16"),
      ElementsAre(16));
}

TEST(Checks, UnwrittenGlobalMemory) {
  const Case copy = {"CopiesSecondHalf", 1, 4, Ints(8)};
  auto* const data = static_cast<char*>(Allocate(32, 0));
  ASSERT_FALSE(Fill(data + 16, 1, 15));
  EXPECT_THAT(
      RunOn(data, copy, false, {}).text(),
      HasSubstr("thread (3, 0, 0): unwritten global memory: a read of 4 bytes at offset 28"));
  EXPECT_EQ(RunOn(data, copy, false, {.may_copy_unwritten = true}).text(), "");
  uint32_t last = 0;
  ASSERT_FALSE(Copy(&last, data + 12, 4));
  EXPECT_EQ(last, 0x010101U | kPoison >> 8 << 24);
  ASSERT_FALSE(Fill(data + 31, 1, 1));
  EXPECT_EQ(RunOn(data, copy, false, {}).text(), "");
  EXPECT_FALSE(Free(data));
}

TEST(Checks, AnUnwrittenValueThatAnotherBlockWritesLaterIsARace) {
  for (const uint32_t blocks : {2, 9}) {
    for (uint64_t schedule = 0; schedule < 6; ++schedule) {
      for (const bool written : {true, false}) {
        void* const data = Allocate(64, 0);
        const Result result =
            RunOn(data, {"ReadsFirstBlock", blocks, 1, {}}, written, {.schedule = schedule});
        EXPECT_THAT(result.text(), HasSubstr(written ? "data race in global" : "unwritten global"));
        EXPECT_EQ(result.finding.value().events.size(), 2);
        EXPECT_FALSE(Free(data));
      }
    }
  }
}

TEST(Interpreter, PassesAnyNumberOfBytesToAParameterWithoutASize) {
  Module module(R"(.version 8.0 .target sm_80 .address_size 64
    .func (.reg .b32 last) Last(.reg .b32 count, .param .align 4 .b8 rest[]) {
      .reg .pred p; .reg .b64 at;
      mov.b32 last, 1; setp.eq.u32 p, count, 0; @p ret;
      mov.u64 at, rest; mad.wide.u32 at, count, 4, at; ld.param.b32 last, [at + -4];
    }
    .entry Sum(.param .u64 out) {
      .reg .b32 a, b; .reg .b64 to; .param .align 4 .b8 two[8];
      st.param.b32 [two], 20; st.param.b32 [two + 4], 30;
      call (a), Last, (2, two); call (b), Last, (0);
      add.u32 a, a, b; ld.param.u64 to, [out]; st.b32 [to], a;
    })");
  int sum = 0;
  void* const out = MapHostMemory(&sum, sizeof(sum));
  const void* const arguments[] = {static_cast<const void*>(&out)};
  const Kernel& kernel = module.FindKernel("Sum");
  EXPECT_FALSE(interpreter::Run(kernel, {.parameters = kernel.Pack(arguments)}).finding);
  EXPECT_EQ(sum, 31);
  EXPECT_FALSE(Free(out));
}

TEST(Checks, RacesInSharedMemory) {
  const char* const race = "data race in shared memory";
  EXPECT_EQ(Catches({"ReadsAfterBarrier", 1, 128, Iota(128)}, kRace, race)[0], 127);
  EXPECT_THAT(Catches({"ReadsFreshTile", 1, 128, Ints(128)}, kRace, race), Each(1));
  EXPECT_THAT(Catches({"WritesAfterBarrier", 1, 64, Ints(64)}, kRace, race), Each(64));
  Catches({"OverwritesBroadcast", 1, 96, Ints(96)}, kRace, race);
  EXPECT_EQ(Catches({"RotatesInWarp", 1, 64, Ints(64)}, kRace, race)[63], 32);
  Catches({"SyncsHalfWarps", 1, 32, Ints(32)}, kRace, race);
  Catches({"SyncsPairsOfWarps", 1, 128, Ints(128)}, kRace, race);
  Catches({"HandsOver", 1, 64, Ints(64)}, kRace, race);
  Catches({"ThreadsShareFlag", 1, 96, Ints(96)}, kRace, race);
  EXPECT_EQ(Catches({"UsesBarrierObject", 1, 96, Ints(96)}, kRace, race)[0], 95);
  EXPECT_EQ(Right({"UsesBarrierObject", 1, 32, Ints(32)})[0], 31);
}

TEST(Checks, RacesInGlobalMemory) {
  const char* const race = "data race in global memory";
  EXPECT_THAT(Catches({"BlocksShareOutput", 3, 40, Ints(40)}, kRace, race), Each(7));
  EXPECT_THAT(Catches({"WritesBytes", 2, 4, Ints(2)}, kRace, race), Each(0x01010101));
  EXPECT_THAT(Catches({"Counts", 3, 40, {0}}, kRace, "atomically within its block"),
              ElementsAre(120));
  EXPECT_THAT(Catches({"CountsAndReads", 1, 40, Ints(41)}, kRace, race), Each(40));
  EXPECT_THAT(Catches({"Locks", 3, 40, Ints(2)}, kRace, race), ElementsAre(0, 120));
  EXPECT_EQ(Catches({"LastBlockSums", 5, 64, Ints(322)}, kRace, race)[1], 320);
  EXPECT_THAT(Catches({"ResetsTickets", 5, 1, {0}}, kRace, race), ElementsAre(-1));
  EXPECT_THAT(Right({"SwapsInALoop", 3, 40, {0}}), ElementsAre(240));
  EXPECT_EQ(Catches({"RaisesMaximum", 3, 40, Ints(2)}, kRace, race)[0], 119);
  EXPECT_THAT(Catches({"ReadsMaximum", 1, 40, Ints(41)}, kRace, race), Each(39));
  EXPECT_THAT(Catches({"TellsItsWarp", 2, 32, Ints(65)}, kRace, race), Each(2));
  EXPECT_THAT(Catches({"ShiftsInPlace", 5, 64, {1, 2, 3, 4, 5, 0, 0, 0, 0, 0}}, kRace, race),
              ElementsAre(3, 4, 5, 4, 5, 1, 1, 1, 1, 1));
}

TEST(Checks, AnExemptKernelHasNoRacesOrUndefinedValues) {
  for (const Case& sample :
       {Case{"BlocksShareOutput", 3, 40, Ints(40)}, Case{"CountsInShared", 1, 40, {0}},
        Case{"StoresUnwritten", 1, 64, Ints(64)}}) {
    EXPECT_EQ(RunSample(sample, true, {.exempt = true}).text(), "");
  }
  EXPECT_EQ(RunSample({"WritesFirst", 1, 1, {0}}, true, {.exempt = true}).finding.value().check,
            kOutOfBounds);
}

TEST(Checks, ARaceNamesBothSidesAndTheirCallers) {
  const Finding finding =
      RunSample({"ReadsAfterBarrier", 1, 64, Ints(64)}, true, {.schedule = 0}).finding.value();
  ASSERT_EQ(finding.events.size(), 2);
  const auto& [write, read] = std::tie(finding.events[0], finding.events[1]);
  EXPECT_EQ(write.action, "writes 4 bytes");
  EXPECT_EQ(read.action, "reads 4 bytes");
  EXPECT_EQ(write.thread[0] + read.thread[0], 63);
  ASSERT_EQ(write.lines.size(), 2);  // Publish, and the kernel that calls it.
  ASSERT_EQ(read.lines.size(), 1);
  EXPECT_THAT(read.lines[0].file, testing::EndsWith("cuda/tests/synchronization_samples.cu"));
  EXPECT_EQ(write.lines[1].line - write.lines[0].line, 5);
  EXPECT_EQ(read.lines[0].line - write.lines[1].line, 2);
}

TEST(Checks, DivergentBarriers) {
  Catches({"TwoBarriers", 1, 64, Ints(8)}, kDivergentBarrier,
          "threads of one warp wait at two barriers");
  Catches({"TwoBarriers", 1, 64, Ints(32)}, kDivergentBarrier,
          "threads of one block wait at two barriers");
  const Case skips = {"SkipsBarrier", 1, 64, Ints(64)};
  const Case returns = {"ReturnsBeforeBarrier", 1, 64, Ints(64)};
  Catches(skips, kDivergentBarrier, "has gone round it");
  EXPECT_EQ(RunSample(skips, true, {.early_exit = EarlyExit::kAllowed}).text(), "");
  EXPECT_EQ(RunSample(returns, true).text(), "");
  EXPECT_THAT(RunSample(returns, true, {.early_exit = EarlyExit::kForbidden}).text(),
              HasSubstr("but 24 threads have exited"));
}

TEST(Checks, DivergentMasks) {
  Catches({"MissesShuffle", 1, 32, Ints(32)}, kDivergentWarp,
          "lane 3 of the mask 0xffffffff never comes");
  Catches({"AgreesOnMask", 1, 32, Ints(32)}, kDivergentWarp,
          "lane 8 of the mask 0x0000ffff never comes");
  Catches({"IsInOwnMask", 1, 32, Ints(32)}, kDivergentWarp, "is not in its own mask 0x0000ffff");
}

TEST(Checks, AsynchronousCopies) {
  EXPECT_EQ(Catches({"WaitsForCopies", 1, 64, Iota(192), 512}, kMissingWait,
                    "has not ended before a read")[0],
            64);
  EXPECT_THAT(Catches({"CopiesTail", 1, 1, Iota(7, 1), 16}, kOutOfBounds, "at offset 28"),
              ElementsAre(5, 6, 7, 0, 5, 6, 7));
  // It is a race if the other thread has waited by the time of the read.
  const Case late = {"WaitsBeforeBarrier", 1, 64, Iota(128)};
  EXPECT_EQ(Right(late)[0], 127);
  ForEachRun(late, true, [](const Result& result) {
    EXPECT_THAT(result.finding.value().check, testing::AnyOf(kMissingWait, kRace));
  });
}

TEST(Checks, Deadlock) {
  EXPECT_EQ(Catches({"WaitsForNextBlock", 100, 1, Ints(101)}, kDeadlock, "spins")[0], 100);
  EXPECT_EQ(Catches({"WaitsForNextLane", 1, 2, Ints(2)}, kDeadlock, "spins")[0], 2);
  EXPECT_EQ(Right({"WaitsForNextLane", 1, 70, Ints(70)})[0], 70);
  Catches({"LoopsOnRegister", 1, 1, {0}}, kDeadlock, "spins");
  Catches({"WaitsAtNamedBarriers", 1, 64, {0}}, kDeadlock, "waits at barrier 2");
  // No GPU holds so many blocks at once.
  EXPECT_EQ(RunSample({"WaitsForNextBlock", 300, 1, Ints(301), 150 << 10}, false,
                      {.opted_shared_bytes = 150 << 10})
                .finding.value()
                .check,
            kDeadlock);
}

TEST(Checks, LaunchLimits) {
  const auto limit = [](const Case& sample, const Launch& launch = {}) {
    const Result result = RunSample(sample, false, launch);
    EXPECT_TRUE(!result.finding || result.finding->check == kLaunchLimit);
    return result.text();
  };
  EXPECT_THAT(limit({"Asserts", 0, 1, {0}}), HasSubstr("a grid of (0, 1, 1)"));
  EXPECT_THAT(limit({"Asserts", 1, 1025, {0}}), HasSubstr("a block of (1025, 1, 1)"));
  EXPECT_THAT(limit({"IndexesShared", 1, 32, Ints(32), 49152 - 255}),
              HasSubstr("shared memory exceeds 49152 bytes: 256 are static"));
  EXPECT_EQ(limit({"Asserts", 1, 1, {0}, 100000}, {.opted_shared_bytes = 100000}), "");
  EXPECT_THAT(limit({"Asserts", 1, 1, {0}, 200000}, {.opted_shared_bytes = 200000}),
              HasSubstr("exceeds 166912 bytes"));
  EXPECT_THAT(limit({"Asserts", 217, 1024, {0}}, {.cooperative = true}),
              HasSubstr("the 216 that fit at once"));
}

TEST(Schedules, DifferAndReplayOnAnyNumberOfCores) {
  const Case tickets = {"TakesTickets", 400, 256, Ints(1 + 400 * 256)};
  std::set<Ints> orders;
  for (uint64_t schedule = 0; schedule < 4; ++schedule) {
    const Ints order = RunSample(tickets, false, {.schedule = schedule, .threads = 1}).data;
    EXPECT_TRUE(RunSample(tickets, false, {.schedule = schedule, .threads = 3}).data == order);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 4);
}

TEST(Schedules, GiveTheSameFindingOnAnyNumberOfCores) {
  const Case race = {"ReadsAnotherBlock", 400, 128, Iota(400 * 128)};
  for (const bool faulty : {false, true}) {
    const Result in_order = RunSample(race, faulty, {.threads = 1});
    EXPECT_EQ(in_order.finding.has_value(), faulty);
    for (const int threads : {2, 3, 4}) {
      const Result result = RunSample(race, faulty, {.threads = threads});
      EXPECT_EQ(result.text(), in_order.text());
      EXPECT_TRUE(result.data == in_order.data);
    }
  }
}

}  // namespace
}  // namespace stridewise::cuda::interpreter
