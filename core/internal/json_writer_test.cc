#include "stridewise/core/internal/json_writer.h"

#include <cmath>
#include <cstdio>
#include <string>
#include <utility>

#include "gtest/gtest.h"

namespace stridewise::internal {
namespace {

const Json kDocument = {{"é\"{", {{"b", Json::array()}}}, {"a", "\xFF\n"}};

TEST(JsonWriter, AFileIsAsciiAndKeepsTheOrderOfMembers) {
  EXPECT_EQ(FormatJson(kDocument), R"({
  "\u00e9\"{": {
    "b": []
  },
  "a": "\ufffd\n"
}
)");
}

TEST(JsonWriter, WholeNumbersAreIntegers) {
  EXPECT_EQ(
      FormatCompactJson({JsonNumber(128), JsonNumber(0.1), JsonNumber(1e30), JsonNumber(NAN)}),
      "[128,0.1,1e+30,null]");
}

TEST(JsonWriter, AnObjectInPiecesHasTheSameText) {
  EXPECT_EQ(JsonObjectWriter("").Finish(), "{}");
  JsonObjectWriter writer("prefix");
  for (const auto& [key, value] : kDocument.items()) writer.Add(key, value);
  EXPECT_EQ(std::move(writer).Finish(), "prefix" + FormatCompactJson(kDocument));
}

TEST(JsonWriter, AListInPiecesReadsBackWhole) {
  for (const Json& list : {Json::array(), Json{1, {{"é", 2}}, "x"}}) {
    ::testing::internal::CaptureStdout();
    JsonListPrinter printer(stdout, "list");
    for (const Json& element : list) printer.Add(element);
    std::move(printer).Finish({{"after", 3}});
    EXPECT_EQ(Json::parse(::testing::internal::GetCapturedStdout()),
              (Json{{"list", list}, {"after", 3}}));
  }
}

}  // namespace
}  // namespace stridewise::internal
