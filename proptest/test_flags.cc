#include "stridewise/proptest/test_flags.h"

#include <iostream>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace stridewise::proptest {

std::optional<int> ParseTestFlags(int argc, char** argv, absl::Span<const support::Flag> flags) {
  const auto usage = [&] { return "The flags are:\n" + support::DescribeFlags(flags); };
  const absl::StatusOr<support::CommandLine> line = support::ParseFlags(argc, argv, flags);
  if (!line.ok()) return RefuseToRun(absl::StrCat(line.status().message(), ". ", usage()));
  if (line->help) {
    std::cout << usage();
    return 0;
  }
  if (line->words.empty()) return std::nullopt;
  return RefuseToRun(absl::StrCat("Cannot use ", line->words[0], ". ", usage()));
}

int RefuseToRun(std::string_view reason) {
  std::cerr << reason << '\n';
  return 2;
}

}  // namespace stridewise::proptest
