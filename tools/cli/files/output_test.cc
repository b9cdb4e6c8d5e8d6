#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(Cli, NeverReplacesAUsersFiles) {
  SaveModel();
  fs::create_symlink("m/1.safetensors", "link");
  ExpectFailure({"quantize", "m/1.safetensors", "-o", "link"}, 1, "would replace the input");
  ExpectFailure({"quantize", "m", "-o", "./m/"}, 1, "would replace the input");
  ExpectFailure({"quantize", "m", "-o", "."}, 1, "would replace the input");
  ExpectFailure({"quantize", "m", "-o", "m/config.json"}, 1, "is a file");
  const std::string shard = ReadFile("link");
  ExpectFailure({"quantize", "link", "-o", "absent/../m/1.safetensors"}, 1,
                "cannot find the folder");
  EXPECT_EQ(ReadFile("link"), shard);
  WriteFile("mine/config.json", "precious");
  ExpectFailure({"quantize", "m", "-o", "mine"}, 1, "\"config.json\", which stridewise did not");

  fs::create_directory("q");
  Succeed({"quantize", "m", "-o", "q"});
  ExpectFailure({"dequantize", "q", "-o", "absent/../q"}, 1, "cannot find the folder");
  EXPECT_EQ(Load("q", "up.weight").dtype(), DType::kFloat8E4M3);
  WriteFile("q/notes/today", "precious");
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "notes/today");
  fs::remove_all("q/notes");
  fs::last_write_time("q/config.json",
                      fs::last_write_time("q/.stridewise") + std::chrono::hours(1));
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "has changed");
  EXPECT_EQ(ReadFile("mine/config.json"), "precious");
  EXPECT_THAT(ListFiles(), ElementsAre("link", "m", "mine", "q"));
}

TEST_F(Cli, AFailedWriteLeavesOldOutputWhole) {
  SaveModel();
  Succeed({"quantize", "m", "-o", "folder"});
  const std::string old_shard = ReadFile("folder/1.safetensors");
  WriteFile("file", "old");
  const auto little_room = [] {
    const rlimit limit = {400, 400};
    setrlimit(RLIMIT_FSIZE, &limit);
  };
  for (const auto& [input, output] : {std::pair("m", "folder"), {"m/1.safetensors", "file"}}) {
    const Outcome outcome =
        Finish(Start({"quantize", input, "-o", output, "--exclude=up"}, little_room));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(": "s + output), HasSubstr("File too large")));
  }
  EXPECT_EQ(ReadFile("folder/1.safetensors"), old_shard);
  EXPECT_EQ(ReadFile("file"), "old");
  EXPECT_THAT(ListFiles(), ElementsAre("file", "folder", "m"));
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
