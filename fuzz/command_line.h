// What //fuzz, //fuzz:coverage and //fuzz:regress share: flags, paths and exit statuses.

#ifndef STRIDEWISE_FUZZ_COMMAND_LINE_H_
#define STRIDEWISE_FUZZ_COMMAND_LINE_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "stridewise/fuzz/campaign/files.h"
#include "stridewise/fuzz/campaign/targets.h"
#include "stridewise/tools/support/flags.h"

namespace stridewise::fuzz {

struct Invocation {
  // The fuzzers that `arguments` and `only` choose: by default, all of the workspace.
  absl::StatusOr<std::vector<Target>> Targets() const;

  std::vector<std::string> arguments;
  std::vector<std::string> only;
  Workspace workspace;
  Path state;
  int jobs = 0;  // 0 unless the user chose.
};

// How many processors this process may use.
int Processors();

// Fuzzers run in other folders than we do, so every path that they are given must be absolute.
Path Absolute(const Path& path);

// Parses the shared flags and the program's own `flags`, and calls `body`, which says whether all
// is well. Returns 0 if so, 1 if not, and 2 after printing an error.
int Main(int argc, char** argv, const char* usage, std::vector<support::Flag> flags,
         absl::FunctionRef<absl::StatusOr<bool>(const Invocation&)> body);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_COMMAND_LINE_H_
