#include "stridewise/tools/support/unfinished.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <string_view>
#include <utility>

namespace stridewise::support {
namespace {

std::atomic<const char*> owned_path = nullptr;

// Uses system calls alone, because opendir allocates.
void RemoveTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  dirent64 storage[4];
  const char* const records = reinterpret_cast<char*>(storage);
  for (ssize_t size; (size = syscall(SYS_getdents64, folder, storage, sizeof(storage))) > 0;) {
    for (const char* record = records; record < records + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(record);
      const std::string_view child = entry->d_name;
      if (child != "." && child != "..") RemoveTree(folder, entry->d_name);
      record += entry->d_reclen;
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

}  // namespace

UnfinishedOutput::UnfinishedOutput(std::filesystem::path path) : path_(std::move(path)) {
  set_owned(true);
}

void UnfinishedOutput::set_owned(bool owned) { owned_path = owned ? path_.c_str() : nullptr; }

void UnfinishedOutput::RemoveNow() {
  // Two threads may fail at once, and the first to return ends the process. So both do the work.
  if (const char* path = owned_path) RemoveTree(AT_FDCWD, path);
  owned_path = nullptr;
}

}  // namespace stridewise::support
