#include "stridewise/fuzz/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "stridewise/tools/cli/files/interrupt.h"

namespace stridewise::fuzz {
namespace {

constexpr int kCannotStart = 127;
constexpr size_t kKeptOutput = 1 << 20;
constexpr int kPollMilliseconds = 20;

std::vector<std::string> Environment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(const Command& command) {
  // The child of a program with threads must not allocate.
  const std::vector<std::string> environment = Environment(command.environment);
  const std::vector<char*> argv = Pointers(command.words);
  const std::vector<char*> envp = Pointers(environment);
  const std::string failure = absl::StrCat("cannot start ", command.words[0], "\n");
  const pid_t parent = getpid();

  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) == 0) id_ = fork();
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(kCannotStart);
    setpgid(0, 0);  // Ctrl-C reaches the parent alone.
    const rlimit no_core_files = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core_files);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    if (!command.show_errors) dup2(ends[1], STDERR_FILENO);
    if (command.directory.empty() || chdir(command.directory.c_str()) == 0) {
      execvpe(argv[0], argv.data(), envp.data());
    }
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, failure.data(), failure.size());
    _exit(kCannotStart);
  }
  if (id_ < 0) outcome_ = {.status = kCannotStart, .output = failure};
  close(ends[1]);
  pipe_ = ends[0];
  fcntl(pipe_, F_SETFL, O_NONBLOCK);
}

bool Process::Read(absl::FunctionRef<void(absl::string_view)> on_line) {
  char buffer[1 << 16];  // All that a pipe holds.
  const ssize_t size = read(pipe_, buffer, sizeof(buffer));
  if (size <= 0) return false;
  std::string& output = outcome_.output;
  output.append(buffer, size);
  for (size_t end; (end = output.find('\n', line_start_)) != std::string::npos;) {
    on_line(absl::string_view(output).substr(line_start_, end - line_start_));
    line_start_ = end + 1;
  }
  if (output.size() > 2 * kKeptOutput) {
    output.erase(0, kKeptOutput);
    line_start_ -= std::min(line_start_, kKeptOutput);
  }
  return true;
}

bool Process::Follow(absl::FunctionRef<void(absl::string_view)> on_line) {
  if (id_ < 0) return false;
  pollfd readable = {.fd = pipe_, .events = POLLIN, .revents = 0};
  poll(&readable, 1, kPollMilliseconds);
  // Left unreaped, so that its number names no other process until Finish.
  siginfo_t info = {};
  const bool ended =
      waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
  // A closed pipe is always readable.
  if (!Read(on_line) && !ended) absl::SleepFor(absl::Milliseconds(1));
  return !ended;
}

void Process::Signal(int number) const {
  if (id_ > 0) kill(id_, number);
}

const Outcome& Process::Finish() {
  if (id_ > 0) {
    kill(-id_, SIGKILL);
    Signal(SIGKILL);  // It may not have made its group yet.
    int raw = 0;
    while (waitpid(id_, &raw, 0) < 0 && errno == EINTR) continue;
    outcome_.status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    id_ = -1;
  }
  if (pipe_ >= 0) close(std::exchange(pipe_, -1));
  return outcome_;
}

Outcome Run(const Command& command, absl::Time deadline) {
  return Run(command, deadline, [](absl::string_view) {}, [] { return false; });
}

Outcome Run(const Command& command, absl::Time deadline,
            absl::FunctionRef<void(absl::string_view)> on_line, absl::FunctionRef<bool()> give_up) {
  Process process(command);
  bool cut_short = false;
  while (!cut_short && process.Follow(on_line) && !give_up()) {
    cut_short = Interrupted() || absl::Now() > deadline;
  }
  Outcome outcome = process.Finish();
  outcome.cut_short = cut_short;
  return outcome;
}

bool Interrupted() { return !cli::CheckInterrupt().ok(); }

void ForEachInParallel(size_t count, int jobs, absl::FunctionRef<void(size_t)> body) {
  std::atomic<size_t> next = 0;
  std::vector<std::thread> threads(std::min<size_t>(count, jobs));
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (size_t index; (index = next++) < count;) body(index);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

std::string ShellQuote(absl::string_view word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("+-./:=@_", c);
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace stridewise::fuzz
