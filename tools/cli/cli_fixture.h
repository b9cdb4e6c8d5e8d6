// A fixture for tests that run the command, each in an empty folder of its own.

#ifndef STRIDEWISE_TOOLS_CLI_CLI_FIXTURE_H_
#define STRIDEWISE_TOOLS_CLI_CLI_FIXTURE_H_

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/tools/cli/main.h"

namespace stridewise::cli {

using Words = std::vector<std::string>;
using Tensors = std::vector<std::pair<std::string, Tensor>>;

struct Outcome {
  int status;  // As a shell gives it.
  std::string out;
  std::string err;
  int64_t peak_bytes;
};

class Cli : public testing::ScratchFolder {
 protected:
  // In a child process, which `prepare` may set up.
  static pid_t Start(Words words, const std::function<void()>& prepare = [] {}) {
    std::fflush(nullptr);
    if (const pid_t child = fork(); child != 0) return child;
    dup2(creat("../out.txt", 0600), STDOUT_FILENO);
    dup2(creat("../err.txt", 0600), STDERR_FILENO);
    unsetenv("BUILD_WORKING_DIRECTORY");
    prepare();
    words.insert(words.begin(), "stridewise");
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    _exit(Main(static_cast<int>(words.size()), argv.data()));
  }

  static Outcome Finish(pid_t child) {
    int status = 0;
    rusage usage = {};
    wait4(child, &status, 0, &usage);
    return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
            ReadFile("../out.txt"), ReadFile("../err.txt"), usage.ru_maxrss * 1024};
  }

  static std::string Succeed(const Words& words) {
    const Outcome outcome = Finish(Start(words));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  static void ExpectFailure(const Words& words, int status, const char* cause) {
    const Outcome outcome = Finish(Start(words));
    EXPECT_EQ(outcome.status, status) << cause;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause));
  }

  // Starts no threads, which a forked child would lack.
  static const Context& Serial() {
    static const Context context({.threads = 1});
    return context;
  }

  static Tensor Wave(IntSpan sizes, DType dtype = DType::kBFloat16) {
    std::vector<float> values(testing::Ok(Layout::RowMajor(sizes)).numel());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = std::sin(static_cast<float>(i)) * static_cast<float>(i % 1001);
    }
    return testing::Ok(
        Cast(Serial(), testing::Ok(FromValues<float>(Serial(), sizes, values)), dtype));
  }

  static void Save(const Path& path, const Tensors& tensors) {
    std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
    SW_ASSERT_OK(WriteSafetensors(Serial(), path, tensors, {{"format", "pt"}}));
  }

  static std::string Bytes(const Tensor& tensor) {
    const ReadPin pin = testing::Ok(tensor.PinRead());
    return {reinterpret_cast<const char*>(pin.data()),
            static_cast<size_t>(tensor.numel() * ElementSize(tensor.dtype()))};
  }

  static Tensor Load(const Path& path, const char* name) {
    return testing::Ok(testing::Ok(SafetensorsCheckpoint::Open(path)).Read(name));
  }

  // A file with this header and a payload of zeros, which takes no room on disk.
  static void SaveZeros(const Path& path, const std::string& header, int64_t payload_bytes) {
    WriteFile(path, static_cast<char>(header.size()) + std::string(7, '\0') + header);
    std::filesystem::resize_file(path, std::filesystem::file_size(path) + payload_bytes);
  }

  static void SaveGibibyteWeight(const Path& path) {
    SaveZeros(path,
              R"({"a.weight":{"dtype":"F32","shape":[1,268435456],"data_offsets":[0,1073741824]}})",
              int64_t{1} << 30);
  }

  static constexpr char kConfig[] =
      "{\r\n  \"limit\": [1e-05, Infinity],\r\n  \"x\": \"},\"\r\n}\r\n";

  static void SaveModel() {
    Save("m/1.safetensors", {{"embed.weight", Wave({8, 32})}, {"up.weight", Wave({4, 64})}});
    Save("m/2.safetensors", {{"odd.weight", Wave({4, 33})}});
    WriteFile(
        "m/model.safetensors.index.json",
        R"({"weight_map": {"embed.weight": "1.safetensors", "odd.weight": "2.safetensors"}})");
    WriteFile("m/config.json", kConfig);
  }
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CLI_FIXTURE_H_
