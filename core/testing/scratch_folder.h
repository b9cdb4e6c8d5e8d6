// A fixture for tests that use files. Each test runs inside an empty folder of its own.

#ifndef STRIDEWISE_CORE_TESTING_SCRATCH_FOLDER_H_
#define STRIDEWISE_CORE_TESTING_SCRATCH_FOLDER_H_

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace stridewise::testing {

class ScratchFolder : public ::testing::Test {
 protected:
  using Path = std::filesystem::path;

  ScratchFolder() {
    std::filesystem::create_directories(folder_);
    std::filesystem::current_path(folder_);
  }
  ~ScratchFolder() override {
    std::filesystem::current_path(previous_);
    std::filesystem::remove_all(folder_);
  }

  // Makes a new file, and any missing folder, so that a mapping of the old one stays whole.
  static void WriteFile(const Path& path, const std::string& contents) {
    std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << contents;
  }

  static std::string ReadFile(const Path& path) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
  }

  // The sorted names in a folder, hidden ones included.
  static std::vector<std::string> ListFiles(const Path& folder = ".") {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      names.push_back(entry.path().filename().string());
    }
    std::sort(names.begin(), names.end());
    return names;
  }

 private:
  const Path previous_ = std::filesystem::current_path();
  const Path folder_ = Path(::testing::TempDir()) / "stridewise_scratch";
};

}  // namespace stridewise::testing

#endif  // STRIDEWISE_CORE_TESTING_SCRATCH_FOLDER_H_
