#include "stridewise/core/cost/profile_json.h"

#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/cost/test_specs.h"
#include "stridewise/core/testing/scratch_folder.h"

namespace stridewise::cost {
namespace {

using namespace std::string_literals;
using ProfileJson = ScratchFolder;

TEST_F(ProfileJson, BuiltinsAreSoundAndSurviveAFile) {
  ASSERT_EQ(BuiltinDevices().size(), 4);
  for (const DeviceProfile& profile : BuiltinDevices()) {
    SW_ASSERT_OK(WriteDeviceProfile("device.json", profile));
    EXPECT_EQ(Ok(ReadDeviceProfile("device.json")), profile);
    EXPECT_EQ(profile.tflops[Precision::kFp8] > 0, profile.name != "A100");
  }
  EXPECT_THAT(ReadDeviceProfile("absent.json"), Fails(kNotFound, "absent.json: cannot open"));
  EXPECT_THAT(WriteDeviceProfile("bad.json", {}), Fails(kInvalidArgument, "name is missing"));
  EXPECT_THAT(ListFiles(), ::testing::ElementsAre("device.json"));
}

TEST_F(ProfileJson, ReadsAFileAsPeopleTypeIt) {
  const DeviceProfile typed = Ok(ParseDeviceProfile(
      "\xEF\xBB\xBF{\r\n\t\"name\": \"mine\", \"rules\": \"CPU\", \"memory_gb_per_s\": 2e3,\r\n"
      "\"tflops\": {\"BF16\": 100.5, \"fp8\": null}, \"devices_per_node\": 4.0}\r\n"));
  DeviceProfile wanted{
      .name = "mine", .rules = LayoutRules::kCpu, .memory_gb_per_s = 2000, .devices_per_node = 4};
  wanted.tflops[Precision::kBFloat16] = 100.5;
  EXPECT_EQ(typed, wanted);
}

TEST_F(ProfileJson, MembersOverrideTheBaseWhereverItStands) {
  DeviceProfile wanted = H100();
  wanted.source = "Based on the built-in H100";
  wanted.node_link.gb_per_s = 50;
  wanted.kernels[Kernel::kAttention].compute = 0.5;
  EXPECT_EQ(Ok(ParseDeviceProfile(R"({"node_link": {"gb_per_s": 50}, "base": "h100",
                                      "kernels": {"attention": {"compute": 0.5}}})")),
            wanted);
}

TEST_F(ProfileJson, NamesTheKeyThatIsWrong) {
  for (const auto& [members, cause] : {
           std::pair(R"("memory_gbps": 1)", R"(unknown key "memory_gbps"; use one of base, name)"),
           {R"("tflops": {"int8": 1})", R"("tflops.int8"; use one of float32, float16)"},
           {R"("tflops.fp8": 1)", "unknown key"},
           {R"("tflops": {"bf16": 1, "bfloat16": 2})", R"("tflops.bfloat16" appears twice)"},
           {R"("tflops": 989)", "tflops must be an object"},
           {R"("tflops": {"fp8": [1]})", "tflops.fp8 must be a number"},
           {R"("launch_us": "7")", R"(launch_us must be a number, not the string "7")"},
           {R"("launch_us": -1)", "launch_us must be from 0 to"},
           {R"("memory_gb_per_s": 3.35e12)", "memory_gb_per_s must be from"},
           {R"("memory_gb_per_s": null)", "memory_gb_per_s is missing"},
           {R"("efficiency": {"compute": 70})",
            "efficiency.compute must be from 1e-06 to 1, not 70"},
           {R"("devices_per_node": 2.5)", "devices_per_node must be a whole number"},
           {R"("overlaps": 1)", "overlaps must be true or false"},
           {R"("rules": "tpu")", R"(rules must be "gpu" or "cpu", not the string "tpu")"},
           {R"("name": {})", "name must be a string"},
           {R"("launch_us": 7,)", "not JSON: parse error at line 1"},
       }) {
    EXPECT_THAT(ParseDeviceProfile(R"({"base": "H100", )"s + members + "}"),
                Fails(kInvalidArgument, cause));
  }
  EXPECT_THAT(ParseDeviceProfile(R"({"base": "V100"})"), Fails(kInvalidArgument, "base: device"));
  EXPECT_THAT(ParseDeviceProfile(std::string(kMaxProfileBytes + 1, ' ')),
              Fails(kInvalidArgument, "limit"));
}

}  // namespace
}  // namespace stridewise::cost
