#include "stridewise/tools/gpu_check/steps.h"

#include <set>
#include <sstream>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/status_matchers.h"
#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/kernels/all_kernels.h"
#include "stridewise/proptest/corpus.h"
#include "stridewise/proptest/rapidcheck_engine.h"
#include "stridewise/tools/gpu_check/check.h"

namespace stridewise::gpu_check {
namespace {

using namespace stridewise::testing;
using ::testing::Contains;
using ::testing::HasSubstr;

bool faulted = false;
std::string first_culprit;

absl::Status FaultsOnALargeByte(proptest::Source& source) {
  if (source.Int(0, 255) >= 100 && !std::exchange(faulted, true) && first_culprit.empty())
    first_culprit = proptest::FormatTape(proptest::CurrentTape());
  return absl::OkStatus();
}

std::string Report(bool fault_stays) {
  faulted = false;
  first_culprit.clear();
  const auto synchronize = [&] {
    return std::exchange(faulted, faulted && fault_stays) ? absl::InternalError("illegal address")
                                                          : absl::OkStatus();
  };
  std::ostringstream out;
  EXPECT_FALSE(CheckWhileDeviceWorks({"Sample", "//:sample", FaultsOnALargeByte, {}}, 100, 1,
                                     synchronize, out));
  EXPECT_THAT(out.str(), HasSubstr("First failing tape: " + first_culprit + "\n"));
  EXPECT_THAT(out.str(), HasSubstr("Sample FAILED: illegal address"));
  return out.str();
}

TEST(Steps, KeepTheTapeThatRuinedTheDevice) {
  const std::string report = Report(/*fault_stays=*/true);
  EXPECT_THAT(report, HasSubstr("--replay=" + first_culprit + "\n"));
}

TEST(Steps, ShrinkWhileTheDeviceWorks) {
  EXPECT_THAT(Report(/*fault_stays=*/false), HasSubstr("--replay=64\n"));
}

TEST(Steps, DoNotStartOnAGpuThatWillNotOpen) {
  Plan plan{};
  plan.program = {"/bin/sh", "-c", "echo 'gpu_check: the kernels do not load'; exit 2"};
  plan.properties = {"sample"};
  plan.seconds = plan.grace = 30;
  plan.scratch = ::testing::TempDir();
  EXPECT_EQ(RunSteps(plan).status(), absl::UnavailableError("the kernels do not load"));
}

TEST(Steps, TimingsLaunchEveryKernel) {
  std::set<std::string> launched;
  const Context device =
      cuda::ExecutorContext({.on_launch = [&](absl::string_view name) { launched.emplace(name); }});
  SW_ASSERT_OK(TimingsAsJson(device, 128, 1, 1));
  const cuda::KernelTable table = cuda::AllKernels(cuda::ForHost());
  for (const auto& function : table.functions()) EXPECT_THAT(launched, Contains(function.name));
}

}  // namespace
}  // namespace stridewise::gpu_check
