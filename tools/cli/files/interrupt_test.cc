#include "stridewise/tools/support/interrupt.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/tools/cli/cli_fixture.h"
#include "stridewise/tools/support/unfinished.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void ForgoCoreFiles() {
  const rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

class Interrupt : public Cli {
 protected:
  // Returns once a long conversion, in which signal `number` has this action, has begun to write.
  static pid_t StartWriting(int number, sighandler_t action, const char* option = "--threads=1") {
    SaveGibibyteWeight("m/model.safetensors");
    const pid_t child = Start({"quantize", "m", "-o", "q", option}, [&] {
      ForgoCoreFiles();
      signal(number, action);
    });
    siginfo_t ended = {};
    while (ListFiles().size() == 1 && ended.si_pid == 0)
      waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
    return child;
  }
};

TEST_F(Interrupt, EverySignalThatEndsTheProcessCleansUp) {
  std::set<int> numbers = {SIGHUP,  SIGINT,  SIGQUIT,   SIGILL,   SIGTRAP,   SIGABRT,
                           SIGBUS,  SIGFPE,  SIGUSR1,   SIGSEGV,  SIGUSR2,   SIGPIPE,
                           SIGALRM, SIGTERM, SIGSTKFLT, SIGXCPU,  SIGVTALRM, SIGPROF,
                           SIGIO,   SIGPWR,  SIGSYS,    SIGRTMIN, SIGRTMAX};
  for (const int number : numbers) {
    const pid_t child = StartWriting(number, SIG_DFL);
    kill(child, number);
    EXPECT_EQ(Finish(child).status, 128 + number);
    ASSERT_THAT(ListFiles(), ElementsAre("m")) << number;
  }
}

TEST_F(Interrupt, AHarmlessOrIgnoredSignalChangesNothing) {
  const auto survive = [] {
    signal(SIGHUP, SIG_IGN);
    const support::InterruptScope interrupts;
    for (const int number : {SIGHUP, SIGWINCH, SIGCHLD, SIGCONT, SIGURG}) raise(number);
    _exit(support::CheckInterrupt().ok() ? 0 : 1);
  };
  EXPECT_EXIT(survive(), ::testing::ExitedWithCode(0), "");
}

TEST_F(Interrupt, ACrashCleansUp) {
  const auto crash = [](void (*fail)()) {
    ForgoCoreFiles();
    const support::InterruptScope interrupts;
    const support::UnfinishedOutput output("unfinished");
    for (int i = 0; i < 100; ++i) WriteFile("unfinished/sub/" + std::to_string(i), "x");
    fail();
  };
  EXPECT_EXIT(crash(std::abort), ::testing::KilledBySignal(SIGABRT), "");
  EXPECT_THAT(ListFiles(), IsEmpty());
  EXPECT_DEATH(crash([] { __builtin_trap(); }), "");
  EXPECT_THAT(ListFiles(), IsEmpty());
}

TEST_F(Interrupt, AShardThatIsCutShortIsAnError) {
  for (const char* option : {"--threads=2", "--exclude=a"}) {
    const pid_t child = StartWriting(SIGBUS, SIG_DFL, option);
    fs::resize_file("m/model.safetensors", 1000);
    const Outcome outcome = Finish(child);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("m/model.safetensors: the file was cut short"));
    EXPECT_THAT(ListFiles(), ElementsAre("m"));
  }
}

TEST_F(Cli, ShowsProgressOnATerminalAndLeavesNothingAfterCtrlC) {
  SaveGibibyteWeight("m/model.safetensors");
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || unlockpt(terminal) != 0) GTEST_SKIP() << "no pseudo-terminal";
  const pid_t child = Start({"quantize", "m", "-o", "q", "--threads=1"}, [&] {
    signal(SIGINT, SIG_DFL);
    dup2(open(ptsname(terminal), O_WRONLY | O_NOCTTY), STDERR_FILENO);
  });
  char shown[256] = {};
  EXPECT_GT(read(terminal, shown, sizeof(shown) - 1), 0);
  kill(child, SIGINT);
  EXPECT_EQ(Finish(child).status, 128 + SIGINT);
  close(terminal);
  EXPECT_THAT(shown, HasSubstr("% of 1.0 GiB"));
  EXPECT_THAT(ListFiles(), ElementsAre("m"));
}

}  // namespace
}  // namespace stridewise::cli
