#include "stridewise/proptest/layouts/run/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "stridewise/proptest/layouts/run/wire.h"

namespace stridewise::layouts {
namespace {

constexpr int kPollMilliseconds = 20;
constexpr size_t kKeptOutput = 2048;  // From the start, and as much from the end.

// Appends what has arrived. False at the end of the stream.
bool Receive(int descriptor, std::string& bytes) {
  char block[1 << 16];
  const ssize_t count = read(descriptor, block, sizeof(block));
  if (count > 0) bytes.append(block, count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

// Removes what has been sent.
bool Send(int socket, std::string_view& bytes) {
  const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count > 0) bytes.remove_prefix(count);
  return count >= 0 || errno == EAGAIN || errno == EINTR;
}

struct Service {
  Subject& subject;
  int socket;
};

void* Serve(void* argument) {
  const auto [subject, socket] = *static_cast<Service*>(argument);
  subject.Prepare();
  const pid_t self = getpid();
  while (true) {
    std::string message;
    while (!IsComplete(message)) {
      if (!Receive(socket, message)) _exit(0);
    }
    message = Encode(RunTrial(subject, DecodeRequest(message), /*expendable=*/true));
    if (getpid() != self) _exit(0);  // The function forked, and returned twice.
    for (std::string_view rest = message; !rest.empty();) {
      if (!Send(socket, rest)) _exit(0);
    }
  }
}

[[noreturn]] void BecomeChild(Subject& subject, int socket, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  // A crash is routine here: it needs no core file, and none of the parent's handlers.
  const rlimit no_core = {1, 1};  // Unlike 0, this also stops a core that is piped to a program.
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM, SIGINT, SIGALRM}) {
    std::signal(number, SIG_DFL);
  }
  // Exit handlers run in reverse order, so this one keeps exit() from running the parent's
  // clean-up.
  on_exit(
      [](int status, void*) {
        std::fflush(stdout);
        _exit(status);
      },
      nullptr);

  // GNU OpenMP ties a team to the thread that first used it, and would wait for ever for the team
  // that stayed in the parent. A new thread gets a new team.
  Service service = {subject, socket};
  pthread_t thread;
  if (pthread_create(&thread, nullptr, Serve, &service) != 0) Serve(&service);
  pthread_join(thread, nullptr);
  _exit(0);
}

// How the child ended, or null if it has not. It stays a zombie, which keeps its id ours to kill.
std::optional<std::string> Fate(pid_t child) {
  siginfo_t info = {};
  if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "the process ended";
  if (info.si_pid == 0) return std::nullopt;
  const std::string status = std::to_string(info.si_status);
  if (info.si_code == CLD_EXITED) return "the process exited with status " + status;
  return "the process was killed by signal " + status + " (" + strsignal(info.si_status) + ")";
}

}  // namespace

double Now() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

Observation Worker::Run(const Request& request, double seconds) {
  Observation seen =
      isolate_ ? Exchange(request, seconds) : RunTrial(subject_, request, /*expendable=*/false);
  for (size_t i = 0; i < seen.operands.size(); ++i) {
    if (seen.operands[i].array.bytes == nullptr) seen.operands[i].array = request.arrays[i];
  }
  return seen;
}

bool Worker::Start() {
  int sockets[2];
  int pipe[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) return false;
  socket_ = sockets[0];
  if (pipe2(pipe, O_CLOEXEC) != 0) {
    close(sockets[1]);
    return false;
  }
  output_ = pipe[0];
  std::fflush(nullptr);
  child_ = subject_.Fork();
  if (child_ == 0) {
    close(socket_);
    close(output_);
    BecomeChild(subject_, sockets[1], pipe[1]);
  }
  close(sockets[1]);
  close(pipe[1]);
  fcntl(socket_, F_SETFL, O_NONBLOCK);
  fcntl(output_, F_SETFL, O_NONBLOCK);
  return child_ > 0;
}

void Worker::Stop() {
  if (child_ > 0) {
    kill(-child_, SIGKILL);
    kill(child_, SIGKILL);  // It may not have its group yet.
    while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  if (socket_ >= 0) close(socket_);
  if (output_ >= 0) close(output_);
  child_ = socket_ = output_ = -1;
}

void Worker::DrainOutput(std::string& printed) const {
  Receive(output_, printed);
  if (printed.size() > 2 * kKeptOutput) {
    printed.erase(kKeptOutput, printed.size() - 2 * kKeptOutput);
  }
}

Observation Worker::Exchange(const Request& request, double seconds) {
  const auto give_up = [&](Observation::End end, std::string message) {
    Stop();
    return Observation{.end = end, .message = std::move(message)};
  };
  if (subject_.Interrupted()) return give_up(Observation::kNoResources, "interrupted");
  if (child_ < 0 && !Start()) {
    return give_up(Observation::kNoResources,
                   std::string("cannot start a process: ") + std::strerror(errno));
  }
  const std::string message = Encode(request);
  std::string_view unsent = message;
  std::string answer;
  std::string printed;
  bool connected = true;
  bool printing = true;
  const double start = Now();
  for (double checked = start; !IsComplete(answer);) {
    const auto events = static_cast<short>(unsent.empty() ? POLLIN : POLLOUT);
    pollfd waits[] = {{connected ? socket_ : -1, events, 0}, {printing ? output_ : -1, POLLIN, 0}};
    poll(waits, 2, connected ? kPollMilliseconds : 1);
    if (waits[1].revents != 0) DrainOutput(printed);
    printing = printing && waits[1].revents != POLLHUP;
    if (waits[0].revents != 0) {
      connected = unsent.empty() ? Receive(socket_, answer) : Send(socket_, unsent);
      if (connected) continue;
    }
    // The socket stays open after a crash if the function has started a process of its own.
    if (connected && Now() - checked < kPollMilliseconds * 1e-3) continue;
    checked = Now();
    if (const std::optional<std::string> fate = Fate(child_)) {
      DrainOutput(printed);
      return give_up(Observation::kCrashed,
                     printed.empty() ? *fate : *fate + ", and had printed:\n" + printed);
    }
    if (subject_.Interrupted()) return give_up(Observation::kNoResources, "interrupted");
    if (checked - start > seconds) {
      char text[64];
      std::snprintf(text, sizeof(text), "it had not returned after %.1f s", seconds);
      return give_up(Observation::kHung, text);
    }
  }
  std::optional<Observation> seen = DecodeObservation(answer, request);
  if (!seen.has_value()) return give_up(Observation::kCrashed, "the process corrupted its memory");
  return *std::move(seen);
}

}  // namespace stridewise::layouts
