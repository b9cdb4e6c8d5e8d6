// Whatever someone does to an output folder, before the next run or during it, that run replaces it
// exactly if it holds nothing but unprotected parts of what was written. Otherwise it stays as it
// is.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/proptest/property.h"
#include "stridewise/tools/cli/files/staged_output.h"

namespace stridewise::proptest {
namespace {

namespace fs = std::filesystem;
using cli::OutputKind;
using cli::StagedOutput;

// What each path is, with a mark if it is write-protected.
using Tree = std::map<fs::path, std::string>;

Tree Look(const fs::path& folder) {
  Tree tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const fs::file_status status = entry.symlink_status();
    std::string& text = tree[entry];
    if ((status.permissions() & fs::perms::owner_write) == fs::perms::none) text = "protected ";
    text += fs::is_symlink(status) ? "link" : fs::is_directory(status) ? "folder" : "file ";
    if (!fs::is_regular_file(status)) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    text.append(std::istreambuf_iterator<char>(file), {});
  }
  return tree;
}

void Meddle(Source& source, const fs::path& out) {
  const fs::path path = out / source.Pick({"a", "b\n\"", "sub/c", ".stridewise", "sub", "new"});
  const bool file = fs::is_regular_file(fs::symlink_status(path));
  const int64_t action = source.Int(0, 6);
  SW_LOG(source, "action ", action, " on ", path.filename().string());
  std::error_code ignored;
  if (action == 0 && file && fs::file_size(path) > 0) {  // One bit, and the time is set back.
    const fs::file_time_type time = fs::last_write_time(path);
    std::fstream stream(path, std::ios::in | std::ios::out | std::ios::binary);
    const int64_t at = source.Int(0, static_cast<int64_t>(fs::file_size(path)) - 1);
    const int byte = stream.seekg(at).get();
    stream.seekp(at).put(static_cast<char>(byte ^ 1 << source.Int(0, 7))).flush();
    fs::last_write_time(path, time - std::chrono::seconds(1));
  } else if (action == 1) {
    std::ofstream(path, std::ios::app) << '\0';
  } else if (action == 2) {
    fs::create_directory(path, ignored);
  } else if (action == 3) {
    fs::remove(path, ignored);
    if (source.Bool()) fs::create_symlink("elsewhere", path, ignored);
  } else if (action == 4) {
    fs::rename(out / "a", path, ignored);
  } else if (action == 5 && file) {
    fs::permissions(path, fs::perms::owner_read);
  } else if (file) {
    fs::last_write_time(path, fs::last_write_time(path) + std::chrono::hours(1));
  }
}

absl::Status Check(Source& source, const fs::path& parent) {
  const fs::path out = parent / "out";
  std::vector<std::string> warnings;
  {
    SW_ASSIGN_OR_RETURN(const auto first, StagedOutput::Create(out, OutputKind::kFolder));
    SW_RETURN_IF_ERROR(first->AddFolder("sub"));
    for (const char* name : {"a", "b\n\"", "sub/c"}) {
      SW_RETURN_IF_ERROR(first->AddText(name, std::string(source.Pick({1, 0, 4096, 9000}), *name)));
    }
    SW_RETURN_IF_ERROR(first->Commit(warnings));
  }
  const Tree written = Look(out);
  Tree meddled;
  const auto meddle = [&] {
    for (int64_t count = source.Int(0, 2); count > 0; --count) Meddle(source, out);
    meddled = Look(out);
  };
  const bool during = source.Bool();
  if (!during) meddle();
  const absl::Status status = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const auto second, StagedOutput::Create(out, OutputKind::kFolder));
    SW_RETURN_IF_ERROR(second->AddText("fresh", ""));
    if (during) meddle();
    return second->Commit(warnings);
  }();

  const bool provable =
      meddled.contains(out / ".stridewise") && std::ranges::includes(written, meddled);
  source.Reached(status.ok() ? "replaced" : during ? "refused at the end" : "refused at the start");
  SW_CLAIM(status.ok() == provable, status.ToString());
  const Tree now = Look(out);
  SW_CLAIM(status.ok() ? now.size() == 2 && now.contains(out / "fresh") : now == meddled);
  SW_CLAIM(warnings.empty() && Look(parent).size() == now.size() + 1);
  return absl::OkStatus();
}

absl::Status OnlyProvedOutputIsReplaced(Source& source) {
  const fs::path parent = fs::temp_directory_path() / absl::StrCat("stridewise_output_", getpid());
  fs::create_directory(parent);
  const absl::Status status = Check(source, parent);
  fs::remove_all(parent);
  return status;
}

}  // namespace

SW_PROPERTY(OnlyProvedOutputIsReplaced, "replaced", "refused at the start", "refused at the end");

}  // namespace stridewise::proptest
