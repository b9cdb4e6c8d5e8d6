// Runs one tape and prints it as a readable program. Both engines report failures this way.

#ifndef STRIDEWISE_PROPTEST_REPLAY_H_
#define STRIDEWISE_PROPTEST_REPLAY_H_

#include <iosfwd>
#include <optional>

#include "absl/strings/string_view.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// Prints the command that replays `tape` in the target with `suffix`, then each step as it runs, so
// that both are there if it crashes, then the verdict. Returns whether the property held.
bool Replay(const Property& property, Tape tape, absl::string_view suffix, std::ostream& out);

// Sets what that command starts with, for a project that has no ./bazelw. `command` must outlive
// every replay.
void SetBazelCommand(absl::string_view command);

// Handles --replay=HEX and --corpus=FILE, and returns the exit status. Null for any other argument.
std::optional<int> ReplayFromFlag(const Property& property, absl::string_view argument,
                                  absl::string_view suffix, std::ostream& out);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_REPLAY_H_
