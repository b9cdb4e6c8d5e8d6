// Slices saved findings into regression tests, or lists them.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/fuzz/campaign/finding.h"
#include "stridewise/fuzz/command_line.h"

namespace stridewise::fuzz {
namespace {

template <typename... Pieces>
void Say(const Pieces&... pieces) {
  std::cout << internal::Printable(absl::StrCat(pieces...)) << '\n';
}

absl::StatusOr<bool> Regress(const Invocation& invocation) {
  const FindingStore store(invocation.state, invocation.workspace);
  const std::vector<Finding> saved = store.Load();
  if (invocation.arguments.empty()) {
    if (saved.empty()) Say("There is no finding in ", invocation.state.string());
    for (const Finding& finding : saved) Say(finding.id, "  ", finding.fuzzer, ": ", finding.cause);
    return true;
  }
  if (invocation.arguments.size() > 1) return InvalidArgument("give one finding at a time");
  const std::string& id = invocation.arguments[0];
  const auto finding = std::ranges::find(saved, id, &Finding::id);
  if (finding == saved.end()) {
    return InvalidArgument("there is no finding ", id, " in ", invocation.state.string());
  }
  SW_ASSIGN_OR_RETURN(const Path file, store.AddRegressionTest(*finding));
  Say("It is in ", file.string(), ", the corpus of ", finding->fuzzer, ".");
  return true;
}

}  // namespace
}  // namespace stridewise::fuzz

int main(int argc, char** argv) {
  return stridewise::fuzz::Main(argc, argv,
                                "Makes a finding a test: bazel run //fuzz:regress -- [ID]", {},
                                stridewise::fuzz::Regress);
}
