#include "stridewise/core/internal/json.h"

#include <limits>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise::testing {
namespace {

using internal::JsonPath;
using internal::JsonValue;
using ::testing::ElementsAre;

struct Leaves {
  absl::Status status;
  std::vector<double> numbers;
  std::vector<std::string> strings;
};

Leaves Walk(const std::string& value) {
  Leaves leaves;
  leaves.status =
      internal::WalkJsonObject("{\"a\":" + value + "}", [&](JsonPath, const JsonValue& leaf) {
        if (leaf.number) leaves.numbers.push_back(*leaf.number);
        if (leaf.kind == JsonValue::kString) leaves.strings.emplace_back(leaf.string);
        return absl::OkStatus();
      });
  return leaves;
}

TEST(Json, ReadsAnyAmountOfWhiteSpace) {
  std::string list = "[";
  for (int i = 0; i < 100'000; ++i) list += "\r\n\t7,";
  EXPECT_EQ(Walk(list + std::string(100'000, '\n') + "7]").numbers,
            std::vector<double>(100'001, 7));
}

TEST(Json, ReadsAnyDepth) {
  const std::string open(1'000'000, '[');
  const std::string close(open.size(), ']');
  const Leaves leaves = Walk("[1," + open + R"({"b":2})" + close + ",3]");
  SW_EXPECT_OK(leaves.status);
  EXPECT_THAT(leaves.numbers, ElementsAre(1, 3));
  EXPECT_THAT(Walk(open + "2 2" + close).status, Fails(kInvalidArgument, "column 1000008:"));
}

TEST(Json, ReadsNumbersOfAnySize) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_THAT(
      Walk("[1e999,-0.2E+310,1E2,1e-999,1.7e308,0e999," + std::string(400, '9') + "]").numbers,
      ElementsAre(kInfinity, -kInfinity, 100, 0, 1.7e308, 0, kInfinity));
  for (const char* bad :
       {"01e999", "1.e999", "1e999.5", "1e999e1", "1e", "1e+", "+1e999", ".1e999", "1e1e999"}) {
    EXPECT_THAT(Walk(bad).status, Fails(kInvalidArgument, "not JSON")) << bad;
  }
}

TEST(Json, ReadsHalfASurrogatePair) {
  EXPECT_THAT(
      Walk(R"(["\ud83d\ude42","\ude42\ud83d","\\ud83d","\"\uD83D\ud83d\ude42 1E999"])").strings,
      ElementsAre("🙂", "\uFFFD\uFFFD", "\\ud83d", "\"\uFFFD🙂 1E999"));
}

TEST(Json, SaysWhereAnErrorIs) {
  EXPECT_THAT(Walk("[1,\r\n\n\t2,]").status, Fails(kInvalidArgument, "line 3, column 4: syntax"));
  EXPECT_THAT(Walk("\"a\nb\"").status, Fails(kInvalidArgument, "line 1, column 8: syntax"));
}

}  // namespace
}  // namespace stridewise::testing
