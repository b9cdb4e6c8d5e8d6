#include "stridewise/tools/cli/cuda_check/run.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/cuda/cudart/preload/libraries.h"
#include "stridewise/cuda/cudart/preload/session.h"
#include "stridewise/tools/support/process.h"
#include "stridewise/tools/support/user_path.h"

namespace stridewise::cli {
namespace {

using cuda::cudart::CountWords;
using cuda::cudart::Session;

constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

// A file that other processes can open while we live, and that leaves nothing behind. Its path has
// no space, which LD_PRELOAD could not take, and is on no file system that forbids running it.
class MemoryFile {
 public:
  explicit MemoryFile(const char* name) : descriptor_(memfd_create(name, MFD_CLOEXEC)) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  absl::Status Write(std::string_view bytes) const {
    if (descriptor_ >= 0 && write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes)) {
      return absl::OkStatus();
    }
    return internal::LastSystemError("cannot make a file in memory");
  }

  // What has been appended since we last wrote or read.
  std::string ReadOn() const {
    std::string bytes;
    char buffer[1 << 12];
    for (ssize_t size; (size = read(descriptor_, buffer, sizeof(buffer))) > 0;) {
      bytes.append(buffer, size);
    }
    return bytes;
  }

  int descriptor() const { return descriptor_; }
  std::string path() const { return absl::StrCat("/proc/", getpid(), "/fd/", descriptor_); }

 private:
  const int descriptor_;
};

// `first`, and then what the variable holds.
std::string Prepended(const std::string& first, const char* variable) {
  const char* const rest = std::getenv(variable);
  return rest == nullptr ? first : absl::StrCat(first, ":", rest);
}

}  // namespace

absl::StatusOr<CheckedRun> RunChecked(const CudaCheckOptions& options,
                                      absl::FunctionRef<void(const internal::Json&)> on_finding) {
  std::deque<MemoryFile> libraries;
  std::vector<std::string> paths;
  for (const cuda::cudart::Library& library : cuda::cudart::LibrariesToPreload()) {
    SW_RETURN_IF_ERROR(libraries.emplace_back(library.name).Write(library.bytes));
    paths.push_back(libraries.back().path());
  }
  Session session = {.settings = options.settings};
  const MemoryFile shared("cuda-check");
  SW_RETURN_IF_ERROR(shared.Write({reinterpret_cast<const char*>(&session), sizeof(session)}));

  support::Process program({
      .words = options.command,
      .environment = {{cuda::cudart::kSessionVariable, shared.path()},
                      {"LD_PRELOAD", Prepended(absl::StrJoin(paths, ":"), "LD_PRELOAD")},
                      // GCC's AddressSanitizer would refuse to come second.
                      {"ASAN_OPTIONS", Prepended("verify_asan_link_order=0", "ASAN_OPTIONS")}},
      .directory = support::UserPath("."),
      .foreground = options.json ? support::Foreground::kOutputToErrors : support::Foreground::kYes,
  });
  std::string unread;
  std::map<std::string, KernelCounts> kernels;
  for (bool ended = false; !ended;) {
    absl::SleepFor(kPollInterval);
    ended = program.Poll().has_value() && flock(shared.descriptor(), LOCK_EX | LOCK_NB) == 0;
    unread += shared.ReadOn();
    for (size_t end; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      const auto finding = internal::Json::parse(unread.substr(0, end), nullptr, false);
      if (!finding.is_object()) return absl::DataLossError("the program damaged its own report");
      if (!finding.contains("counts")) {
        on_finding(finding);
        continue;
      }
      KernelCounts& kernel = kernels[finding.value("kernel", "")];
      ++kernel.launches;
      kernel.counts += std::bit_cast<cuda::Counts>(finding["counts"].get<CountWords>());
    }
  }
  if (pread(shared.descriptor(), &session, sizeof(session), 0) != sizeof(session)) {
    return internal::LastSystemError("cannot read the report");
  }
  return CheckedRun{*program.Poll(), session.kernels_run, session.kernels_queued,
                    std::move(kernels)};
}

}  // namespace stridewise::cli
