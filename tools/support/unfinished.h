// Removes unfinished output, even when the process is about to end without running destructors.

#ifndef STRIDEWISE_TOOLS_SUPPORT_UNFINISHED_H_
#define STRIDEWISE_TOOLS_SUPPORT_UNFINISHED_H_

#include <filesystem>

namespace stridewise::support {

// Owns the file or folder at a path, which need not exist yet. At most one lives at a time.
class UnfinishedOutput {
 public:
  explicit UnfinishedOutput(std::filesystem::path path);
  UnfinishedOutput(const UnfinishedOutput&) = delete;
  UnfinishedOutput& operator=(const UnfinishedOutput&) = delete;
  ~UnfinishedOutput() { RemoveNow(); }

  const std::filesystem::path& path() const { return path_; }

  // It must not be owned while the path may lead to anything else.
  void set_owned(bool owned);

  // Removes what is owned, if anything. Allocates nothing, and is safe in a signal handler.
  static void RemoveNow();

 private:
  const std::filesystem::path path_;
};

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_UNFINISHED_H_
