#include "stridewise/tools/cli/files/staged_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/tools/cli/files/checksum.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using internal::LastSystemError;

constexpr mode_t kNewFolderMode = 0777;  // Less the umask.
constexpr char kCannotMove[] = "cannot move into place";

absl::Status Flush(const fs::path& path) {
  SW_ASSIGN_OR_RETURN(const auto file, internal::InputFile::Open(path));
  return fsync(file.descriptor()) == 0 ? absl::OkStatus() : LastSystemError("cannot write");
}

// Sets errno on failure. Some file systems, such as NFS, lack the flags of renameat2.
bool MoveToUnusedName(const char* from, const char* to) {
  if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
  return errno != EEXIST && std::rename(from, to) == 0;
}

}  // namespace

StagedOutput::StagedOutput(fs::path shown, fs::path path, OutputKind kind, EarlierOutput earlier)
    : shown_(std::move(shown)),
      path_(std::move(path)),
      kind_(kind),
      earlier_(std::move(earlier)),
      staging_(internal::TemporarySibling(path_)) {}

absl::StatusOr<std::unique_ptr<StagedOutput>> StagedOutput::Create(const fs::path& path,
                                                                   OutputKind kind) {
  SW_ASSIGN_OR_RETURN(fs::path target, internal::ResolveOutput(path), path.native());
  SW_ASSIGN_OR_RETURN(EarlierOutput earlier, EarlierOutput::Prove(target, kind), path.native());
  std::unique_ptr<StagedOutput> output(
      new StagedOutput(path, std::move(target), kind, std::move(earlier)));
  if (kind == OutputKind::kFolder && mkdir(output->staging_.path().c_str(), kNewFolderMode) != 0) {
    return Annotate(LastSystemError("cannot create a folder in its parent"), path.native());
  }
  return output;
}

fs::path StagedOutput::Staged(const fs::path& name) const {
  return name.empty() ? staging_.path() : staging_.path() / name;
}

absl::Status StagedOutput::Reveal(const absl::Status& status) const {
  return absl::Status(
      status.code(),
      absl::StrReplaceAll(status.message(), {{staging_.path().native(), shown_.native()}}));
}

void StagedOutput::Record(const fs::path& name, int64_t size, uint64_t checksum) {
  manifest_.AddFile(name.empty() ? path_.filename() : name, size, checksum);
  files_.push_back(Staged(name));
}

void StagedOutput::NoteSource(const fs::path& input) {
  std::error_code ignored;
  const fs::path way = fs::canonical(input, ignored).lexically_relative(path_);
  if (way.filename() == "..") manifest_.AddSource(way);
}

absl::Status StagedOutput::AddFolder(const fs::path& name) {
  manifest_.AddFolder(name);
  if (mkdir(Staged(name).c_str(), kNewFolderMode) == 0) return absl::OkStatus();
  const absl::Status status = LastSystemError("cannot create");
  return Annotate(status, (shown_ / name).native());
}

absl::Status StagedOutput::AddFile(const fs::path& name, int64_t size,
                                   absl::FunctionRef<absl::Status(PartSink)> produce) {
  const fs::path path = Staged(name);
  const auto named = [&](const absl::Status& status) {
    return Reveal(Annotate(status, path.native()));
  };
  const auto file = internal::AtomicFile::Create(path, size);
  SW_RETURN_IF_ERROR(named(file.status()));
  Checksum checksum;
  SW_RETURN_IF_ERROR(produce([&](int64_t offset, std::string_view bytes) {
    checksum.Add(offset, bytes);
    return named((*file)->WriteAt(offset, bytes.data(), std::ssize(bytes)));
  }));
  Record(name, size, checksum.value());
  return named((*file)->Commit());
}

absl::Status StagedOutput::AddText(const fs::path& name, std::string_view text) {
  return AddFile(name, std::ssize(text), [&](PartSink sink) { return sink(0, text); });
}

absl::Status StagedOutput::AddCopy(const fs::path& name, const internal::InputFile& source) {
  SW_RETURN_IF_ERROR(
      AddFile(name, source.size(), [&](PartSink sink) { return ReadThrough(source, sink); }));
  // Some file systems have no modes.
  chmod(Staged(name).c_str(), (source.info().st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> StagedOutput::AddShard(
    const fs::path& name, const std::vector<SafetensorsEntry>& entries,
    const SafetensorsMetadata& metadata, absl::FunctionRef<absl::Status(SafetensorsWriter&)> fill) {
  Checksum checksum;
  const auto observe = [&](int64_t offset, std::string_view bytes) { checksum.Add(offset, bytes); };
  absl::StatusOr<SafetensorsWriter> writer =
      SafetensorsWriter::Create(Staged(name), entries, metadata, observe);
  SW_RETURN_IF_ERROR(Reveal(writer.status()));
  SW_RETURN_IF_ERROR(Reveal(fill(*writer)));
  SW_RETURN_IF_ERROR(Reveal(writer->Commit()));
  std::error_code ignored;
  const auto size = static_cast<int64_t>(fs::file_size(Staged(name), ignored));
  Record(name, size, checksum.value());
  return size;
}

// All that takes time, so that the last look at the earlier output comes just before it is moved.
absl::Status StagedOutput::Prepare() {
  const EarlierOutput counterpart = earlier_.At(staging_.path());
  for (const auto& [path, info] : counterpart.entries()) {
    struct stat fresh = {};
    if (lstat(path.c_str(), &fresh) == 0 && S_ISDIR(fresh.st_mode) == S_ISDIR(info.st_mode)) {
      chmod(path.c_str(), info.st_mode & (S_ISDIR(info.st_mode) ? ALLPERMS : ACCESSPERMS));
    }
  }
  const auto holds_data = [](const EarlierOutput::Entry& entry) {
    return S_ISREG(entry.info.st_mode) && entry.info.st_size > 0;
  };
  if (std::ranges::any_of(earlier_.entries(), holds_data)) {
    for (const fs::path& file : files_) {
      SW_RETURN_IF_ERROR(support::CheckInterrupt());
      SW_RETURN_IF_ERROR(Flush(file));
    }
  }
  if (!earlier_.Unchanged()) {
    SW_ASSIGN_OR_RETURN(earlier_, EarlierOutput::Prove(path_, kind_));
    if (!earlier_.Unchanged()) return FailedPrecondition("another program is writing to it");
  }
  return support::CheckInterrupt();
}

absl::Status StagedOutput::MoveIntoPlace(std::vector<std::string>& warnings) {
  const char* const fresh = staging_.path().c_str();
  if (earlier_.entries().empty()) {
    return MoveToUnusedName(fresh, path_.c_str()) ? absl::OkStatus() : LastSystemError(kCannotMove);
  }
  if (kind_ == OutputKind::kFolder && earlier_.entries().size() == 1) {
    // This replaces a folder only while it is empty.
    return std::rename(fresh, path_.c_str()) == 0 ? absl::OkStatus() : LastSystemError(kCannotMove);
  }
  // Nothing is allocated between the first move and the last deletion.
  const EarlierOutput exchanged = earlier_.At(staging_.path());
  const EarlierOutput aside = earlier_.At(internal::TemporarySibling(path_));
  const EarlierOutput* old = &exchanged;
  staging_.set_owned(false);
  if (renameat2(AT_FDCWD, fresh, AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
    // Without an atomic exchange, as on NFS, the path is absent for a moment.
    staging_.set_owned(true);
    old = &aside;
    const char* const spare = aside.entries().front().path.c_str();
    if (std::rename(path_.c_str(), spare) != 0) return LastSystemError("cannot move it aside");
    if (std::rename(fresh, path_.c_str()) != 0) {
      const int cause = errno;
      std::rename(spare, path_.c_str());
      return absl::ErrnoToStatus(cause, kCannotMove);
    }
  }
  if (!old->Remove()) {
    warnings.push_back(
        absl::StrCat("part of the earlier output changed at the last moment or cannot be deleted, "
                     "and is kept in ",
                     old->entries().front().path.native()));
  }
  return absl::OkStatus();
}

absl::Status StagedOutput::Commit(std::vector<std::string>& warnings) {
  if (kind_ == OutputKind::kFile) {
    manifest_.AttachTo(staging_.path());
  } else {
    SW_RETURN_IF_ERROR(AddText(Manifest::kFileName, manifest_.ToText()));
  }
  SW_RETURN_IF_ERROR(Prepare(), shown_.native());
  return Annotate(MoveIntoPlace(warnings), shown_.native());
}

}  // namespace stridewise::cli
