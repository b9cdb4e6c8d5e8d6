#include "stridewise/proptest/layouts/run/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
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

[[noreturn]] void ServeAsChild(Subject& subject, int socket) {
  // A crash is routine here, and must run none of the parent's handlers.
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
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) return false;
  socket_ = sockets[0];
  std::fflush(nullptr);  // Otherwise the child would inherit buffered output, and print it again.
  const auto serve = [&] {
    close(socket_);
    ServeAsChild(subject_, sockets[1]);
  };
  const bool started = child_.Start(serve, {}, [&] { return subject_.Fork(); });
  close(sockets[1]);
  fcntl(socket_, F_SETFL, O_NONBLOCK);
  return started;
}

void Worker::Stop() {
  child_.Stop();
  if (socket_ >= 0) close(std::exchange(socket_, -1));
}

void Worker::DrainOutput(std::string& printed) const {
  Receive(child_.output(), printed);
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
  if (!child_.started() && !Start()) {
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
    pollfd waits[] = {{connected ? socket_ : -1, events, 0},
                      {printing ? child_.output() : -1, POLLIN, 0}};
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
    if (const std::optional<support::Termination> termination = child_.Poll()) {
      DrainOutput(printed);
      return give_up(Observation::kCrashed,
                     "the process " + termination->ToString() +
                         (printed.empty() ? "" : ", and had printed:\n" + printed));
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
