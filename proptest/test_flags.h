// The command line of a NAME_test program, for a property or for the layout checker.

#ifndef STRIDEWISE_PROPTEST_TEST_FLAGS_H_
#define STRIDEWISE_PROPTEST_TEST_FLAGS_H_

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "stridewise/tools/support/flags.h"

namespace stridewise::proptest {

// Returns null if the program should go on. Otherwise it has printed the help or a mistake, and
// returns the exit status.
std::optional<int> ParseTestFlags(int argc, char** argv, absl::Span<const support::Flag> flags);

// Prints why the test cannot run, and returns the exit status for that.
int RefuseToRun(std::string_view reason);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_TEST_FLAGS_H_
