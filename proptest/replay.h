// Runs one tape and prints it as a readable program. Both engines report failures this way.

#ifndef STRIDEWISE_PROPTEST_REPLAY_H_
#define STRIDEWISE_PROPTEST_REPLAY_H_

#include <iosfwd>
#include <string>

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

// These return an exit status: 0 if the property held, 1 if it failed, and 2 for unreadable input.
// The first replays one tape, given in hexadecimal. The second checks every tape of a corpus file,
// and replays the first that fails.
int ReplayHex(const Property& property, absl::string_view hex, absl::string_view suffix,
              std::ostream& out);
int ReplayCorpus(const Property& property, const std::string& path, absl::string_view suffix,
                 std::ostream& out);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_REPLAY_H_
