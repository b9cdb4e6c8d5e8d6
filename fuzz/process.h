// Child processes. None outlives its owner, even one that is killed, and none can fill the disk or
// the memory with its output.

#ifndef STRIDEWISE_FUZZ_PROCESS_H_
#define STRIDEWISE_FUZZ_PROCESS_H_

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace stridewise::fuzz {

struct Command {
  std::vector<std::string> words;
  std::map<std::string, std::string> environment = {};  // On top of ours.
  std::filesystem::path directory = {};
  bool show_errors = false;  // Its standard error goes to ours, and not into its output.
};

struct Outcome {
  // 128 plus the number of a fatal signal; 127 if it could not be started.
  int status = 0;
  // The last MiB at least.
  std::string output;
  // Whether Run ended it.
  bool cut_short = false;
};

// Belongs to the thread that made it.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { Finish(); }

  // Waits some milliseconds for output, and passes on each whole line. False once it has ended.
  bool Follow(absl::FunctionRef<void(absl::string_view)> on_line);

  void Signal(int number) const;

  // Kills it, unless it has ended, and all that it started.
  const Outcome& Finish();

 private:
  bool Read(absl::FunctionRef<void(absl::string_view)> on_line);

  pid_t id_ = -1;
  int pipe_ = -1;
  size_t line_start_ = 0;
  Outcome outcome_;
};

// Until it ends, `deadline` passes or the user interrupts.
Outcome Run(const Command& command, absl::Time deadline = absl::InfiniteFuture());

// The same, passing on each line, and also until `give_up`, which does not count as cutting short.
Outcome Run(const Command& command, absl::Time deadline,
            absl::FunctionRef<void(absl::string_view)> on_line, absl::FunctionRef<bool()> give_up);

// Whether the user has, by Ctrl-C or a like signal. See cli::InterruptScope.
bool Interrupted();

// Calls `body` with 0 to `count` - 1, on `jobs` threads.
void ForEachInParallel(size_t count, int jobs, absl::FunctionRef<void(size_t)> body);

// One word of a shell's command line.
std::string ShellQuote(absl::string_view word);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_PROCESS_H_
