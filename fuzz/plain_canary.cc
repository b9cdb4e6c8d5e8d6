// A libFuzzer target that knows nothing of Stridewise. CANARY lists the faults that it has, so that
// tests can see the campaign meet each kind.

#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

volatile uint64_t sink = 0;
void* volatile pointer = nullptr;

bool Has(const char* fault) {
  const char* faults = std::getenv("CANARY");
  return faults != nullptr && std::strstr(faults, fault) != nullptr;
}

// libFuzzer's own timeout cannot end this.
[[noreturn]] void Freeze() {
  sigset_t all;
  sigfillset(&all);
  if (!Has("deaf")) sigdelset(&all, SIGABRT);
  std::signal(SIGALRM, SIG_IGN);
  while (true) sigsuspend(&all);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (Has("child") && fork() == 0) Freeze();  // It holds the pipe of our output.
  if (Has("start")) Freeze();
  if (Has("finish")) std::atexit(Freeze);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  for (const char letter : input) {
    if (letter == 'o' && Has("overflow")) sink = data[size];
    if (letter == 's' && Has("shift")) sink = uint64_t{1} << letter;
    if (letter == 'a' && Has("abort")) std::abort();
    if (letter == 'm' && Has("memory")) pointer = std::malloc(size_t{1} << 32);
    if (letter == 'l' && Has("leak")) {
      for (int i = 0; i < 8; ++i) pointer = std::malloc(8);
    }
    while (letter == 'h' && Has("hang")) pause();
    if (letter == 'f' && Has("freeze")) Freeze();
    if (letter == 'q' && Has("quit")) _exit(Has("badly") ? 3 : 0);
    if (letter == 'w' && Has("wait")) usleep(100'000);
    if (letter == 'd' && Has("dawdle")) usleep(1'100'000);
  }
  return 0;
}
