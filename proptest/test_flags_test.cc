#include "stridewise/proptest/test_flags.h"

#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "stridewise/tools/support/flags.h"

namespace stridewise::proptest {
namespace {

std::optional<int> Parse(std::string word, int& runs) {
  std::string program = "claim_test";
  char* argv[] = {program.data(), word.data(), nullptr};
  const support::Flag flags[] = {{"--runs", "N", &runs}};
  return ParseTestFlags(2, argv, flags);
}

TEST(ParseTestFlags, GoesOnOnlyIfEveryWordIsAKnownFlag) {
  int runs = 0;
  EXPECT_EQ(Parse("--runs=7", runs), std::nullopt);
  EXPECT_EQ(runs, 7);
  EXPECT_EQ(Parse("--help", runs), 0);
  for (const char* mistake : {"--runs=many", "--laps=7", "7"}) {
    EXPECT_EQ(Parse(mistake, runs), 2) << mistake;
  }
}

}  // namespace
}  // namespace stridewise::proptest
