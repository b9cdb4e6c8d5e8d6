#include <sys/resource.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/tools/cli/cli_fixture.h"
#include "stridewise/tools/cli/files/output.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using testing::Fails;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Ok;

TEST_F(Cli, NeverReplacesAUsersFiles) {
  SaveModel();
  fs::create_symlink("m/1.safetensors", "link");
  ExpectFailure({"quantize", "m/1.safetensors", "-o", "link"}, 1, "would replace the input");
  ExpectFailure({"quantize", "m", "-o", "./m/"}, 1, "would replace the input");
  ExpectFailure({"quantize", "m", "-o", "."}, 1, "would replace the input");

  const std::string shard = ReadFile("link");
  ExpectFailure({"quantize", "link", "-o", "absent/../m/1.safetensors"}, 1,
                "cannot find the folder");
  EXPECT_EQ(ReadFile("link"), shard);
  WriteFile("mine/config.json", "precious");
  ExpectFailure({"quantize", "m", "-o", "mine"}, 1, "\"config.json\", which stridewise did not");

  ExpectFailure({"quantize", "m", "-o", "mine/config.json"}, 1, "is a file");

  fs::create_directory("q");
  Succeed({"quantize", "m", "-o", "q"});
  ExpectFailure({"dequantize", "q", "-o", "absent/../q"}, 1, "cannot find the folder");
  EXPECT_EQ(Load("q", "up.weight").dtype(), DType::kFloat8E4M3);
  WriteFile("q/notes/today", "precious");
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "\"notes\"");
  fs::remove_all("q/notes");
  WriteFile("q/config.json", std::string(fs::file_size("q/config.json"), ' '));
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "has changed");
  EXPECT_EQ(ReadFile("mine/config.json"), "precious");
  EXPECT_THAT(ListFiles(), ElementsAre("link", "m", "mine", "q"));
}

TEST_F(Cli, AFailedWriteLeavesOldOutputWhole) {
  SaveModel();
  Succeed({"quantize", "m", "-o", "folder"});
  const std::string old_shard = ReadFile("folder/1.safetensors");
  Succeed({"quantize", "m/2.safetensors", "-o", "file"});
  const std::string old_file = ReadFile("file");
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
  EXPECT_EQ(ReadFile("file"), old_file);
  EXPECT_THAT(ListFiles(), ElementsAre("file", "folder", "m"));
}

TEST_F(Cli, SparesAFileOfTheOutputThatTheInputLinksTo) {
  SaveModel();
  WriteFile("m/vocab.txt", "words");
  Succeed({"quantize", "m", "-o", "q"});
  fs::remove("m/vocab.txt");
  fs::create_symlink("../q/vocab.txt", "m/vocab.txt");
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "would replace the input");
}

TEST_F(Cli, ReplacesOneFileOnlyIfItWroteIt) {
  SaveModel();
  const Words words = {"quantize", "m/1.safetensors", "-o", "q"};
  WriteFile("q", "precious");
  ExpectFailure(words, 1, "q: the file exists, and stridewise cannot prove");
  EXPECT_EQ(ReadFile("q"), "precious");

  WriteFile("q", "");
  Succeed({"quantize", "m/1.safetensors", "-o", "q", "--format=mxfp4"});
  fs::permissions("q", fs::perms::owner_all);
  Succeed(words);
  EXPECT_EQ(Load("q", "up.weight").dtype(), DType::kFloat8E4M3);
  EXPECT_EQ(fs::status("q").permissions(), fs::perms::owner_all);

  fs::rename("q", "best");
  ExpectFailure({"quantize", "m/1.safetensors", "-o", "best"}, 1, "cannot prove");
  fs::rename("best", "q");
  std::fstream("q").seekp(-1, std::ios::end).put('?');
  ExpectFailure(words, 1, "cannot prove");
  EXPECT_TRUE(ReadFile("q").ends_with('?'));
  EXPECT_THAT(ListFiles(), ElementsAre("m", "q"));
}

TEST_F(Cli, SparesAProfileThatHasBeenEdited) {
  Succeed({"profile", "A100", "-o", "mine.json"});
  Succeed({"profile", "H100", "-o", "mine.json"});
  std::ofstream("mine.json", std::ios::app) << ' ';
  ExpectFailure({"profile", "B200", "-o", "mine.json"}, 1, "cannot prove");
  EXPECT_THAT(ReadFile("mine.json"), HasSubstr("H100"));
}

TEST_F(Cli, KeepsAFolderWhoseManifestHasNoChecksums) {
  SaveModel();
  WriteFile("q/a", "x");
  WriteFile("q/.stridewise",
            "Written by stridewise, which may replace this folder while it holds only these "
            "files:\n\"a\" 1\n");
  ExpectFailure({"quantize", "m", "-o", "q"}, 1, "is of an older version");
  EXPECT_EQ(ReadFile("q/a"), "x");
}

TEST_F(Cli, RefusesAWriteProtectedOutput) {
  SaveModel();
  WriteFile("m/pooling/config.json", "{}");
  fs::permissions("m/pooling/config.json", fs::perms::owner_read);  // Its copy is not protected.
  Succeed({"quantize", "m", "-o", "q"});
  Succeed({"quantize", "m/1.safetensors", "-o", "file"});
  fs::create_directory("empty");
  for (const Path path : {"q", "q/pooling", "q/1.safetensors", "q/.stridewise", "empty", "file"}) {
    const Words words = {"quantize", path == "file" ? "m/1.safetensors" : "m", "-o", *path.begin()};
    fs::permissions(path, fs::perms::owner_write, fs::perm_options::remove);
    ExpectFailure(words, 1, "is write-protected");
    fs::permissions(path, fs::perms::owner_all);
    Succeed(words);
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all) << path;
  }
  EXPECT_THAT(ListFiles(), ElementsAre("empty", "file", "m", "q"));
}

TEST_F(Cli, CopiesOrNamesAllOfTheInputFolder) {
  SaveModel();
  fs::copy("m", "encoder");
  Succeed({"quantize", "encoder", "-o", "m/encoder"});
  Succeed({"quantize", "m", "-o", "m/earlier"});
  for (const char* file : {".git/HEAD", "sub/.cache/x", "pytorch_model.bin", ".stridewise-1.tmp/x",
                           ".stridewise", ".stridewise_notes", "tf_model_cards/x"}) {
    WriteFile(Path("m") / file, "x");
  }
  fs::create_directories("m/empty/too");
  fs::create_directory_symlink("../encoder", "m/link");
  fs::create_symlink("absent", "m/broken");

  const Outcome outcome = Finish(Start({"quantize", "m", "-o", "q"}));
  for (const char* name : {".git", "sub/.cache", "pytorch_model.bin", ".stridewise-1.tmp",
                           ".stridewise", "earlier", "link", "broken"}) {
    EXPECT_THAT(outcome.err, HasSubstr(": "s + name + " is left out: "));
  }
  EXPECT_THAT(outcome.err, HasSubstr("encoder/1.safetensors is no shard"));
  EXPECT_THAT(ListFiles("q"), ElementsAre(".stridewise", ".stridewise_notes", "1.safetensors",
                                          "2.safetensors", "config.json", "empty", "encoder",
                                          "model.safetensors.index.json", "sub", "tf_model_cards"));
  EXPECT_EQ(ListFiles("q/encoder"), ListFiles("m/encoder"));
  EXPECT_TRUE(fs::is_directory("q/empty/too"));
  Succeed({"quantize", "m", "-o", "q"});
  EXPECT_THAT(Finish(Start({"dequantize", "q", "-o", "back"})).err, Not(HasSubstr("left out")));
}

TEST_F(Cli, WritesOnlyTheTensorThatTheIndexChooses) {
  SaveModel();
  Save("m/2.safetensors", {{"odd.weight", Wave({4, 33})}, {"embed.weight", Wave({1, 32})}});
  EXPECT_THAT(Finish(Start({"quantize", "m", "-o", "q"})).err,
              HasSubstr(R"(tensor "embed.weight" of 2.safetensors is left out)"));
  EXPECT_THAT(Load("q", "embed.weight").sizes(), ElementsAre(8, 32));
  EXPECT_EQ(Ok(SafetensorsFile::Open("q/2.safetensors")).entries().size(), 1);
}

// Writes a folder of empty shards, and calls `meanwhile` for each.
absl::Status WriteWhile(const std::function<void()>& meanwhile) {
  const auto input = Ok(SafetensorsCheckpoint::Open("m"));
  OutputContents contents;
  contents.shards.resize(input.shards().size());
  return WriteOutputFolder(input, "q", contents,
                           [&](size_t, SafetensorsWriter&) {
                             meanwhile();
                             return absl::OkStatus();
                           })
      .status();
}

TEST_F(Cli, NoticesAFileThatLosesOneByteDuringTheRun) {
  for (const char* file : {"m/1.safetensors", "m/vocab.txt"}) {
    SaveModel();
    WriteFile("m/vocab.txt", "words");
    EXPECT_THAT(WriteWhile([&] { fs::resize_file(file, fs::file_size(file) - 1); }),
                Fails(absl::StatusCode::kDataLoss, file + ": the file was cut short"s));
    EXPECT_THAT(ListFiles(), ElementsAre("m"));
  }
  SW_EXPECT_OK(WriteWhile([] { std::ofstream("m/vocab.txt", std::ios::app) << "more"; }));
}

TEST_F(Cli, SparesAnOutputThatAppearsDuringTheRun) {
  SaveModel();
  EXPECT_THAT(WriteWhile([] { WriteFile("q/notes", "precious"); }),
              Fails(absl::StatusCode::kFailedPrecondition, "\"notes\""));
  EXPECT_THAT(ListFiles("q"), ElementsAre("notes"));
  EXPECT_THAT(ListFiles(), ElementsAre("m", "q"));
}

}  // namespace
}  // namespace stridewise::cli
