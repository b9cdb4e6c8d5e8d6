// The side of session.h that is inside a checked process.

#include "stridewise/cuda/cudart/preload/session.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "nlohmann/json.hpp"
#include "stridewise/cuda/cudart/observer.h"
#include "stridewise/cuda/interpreter/finding.h"

namespace stridewise::cuda::cudart {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const interpreter::Finding& finding) {
  Json events = Json::array();
  for (const interpreter::Event& event : finding.events) {
    Json lines = Json::array();
    for (const interpreter::SourceLine& line : event.lines) {
      lines.push_back({{"file", line.file}, {"line", line.line}});
    }
    events.push_back({{"action", event.action},
                      {"block", event.block},
                      {"thread", event.thread},
                      {"lines", lines},
                      {"ptx_line", event.ptx_line}});
  }
  return {{"check", NameOf(finding.check)},
          {"kernel", finding.kernel.empty() ? Json() : Json(finding.kernel)},
          {"message", finding.message},
          {"events", events},
          {"text", finding.ToString()}};
}

class SessionObserver final : public Observer {
 public:
  explicit SessionObserver(const char* path) : path_(path) {}

  Settings Start() override {
    const int file = Open();
    void* const mapped =
        mmap(nullptr, sizeof(Session), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED || TEMP_FAILURE_RETRY(flock(file, LOCK_SH)) != 0) Die();
    close(file);  // The mapping keeps the lock, in children too.
    session_ = static_cast<Session*>(mapped);
    return session_->settings;
  }

  void KernelQueued() override { ++session_->kernels_queued; }

  void KernelDequeued(bool ran) override {
    --session_->kernels_queued;
    if (ran) ++session_->kernels_run;
  }

  void Found(const interpreter::Finding& finding) override { Append(ToJson(finding)); }

  void Counted(const std::string& kernel, const Counts& counts) override {
    Append({{"kernel", kernel}, {"counts", std::bit_cast<CountWords>(counts)}});
  }

 private:
  void Append(const Json& record) const {
    const std::string line = record.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    const int file = Open();  // The program may close descriptors that are not its own.
    if (write(file, line.data(), line.size()) != std::ssize(line)) Die();
    close(file);
  }

  int Open() const { return open(path_.c_str(), O_RDWR | O_APPEND | O_CLOEXEC); }

  // To go on would be to run unchecked.
  [[noreturn]] void Die() const {
    std::fprintf(stderr, "stridewise: cannot reach cuda-check through %s: %s\n", path_.c_str(),
                 std::strerror(errno));
    _exit(1);
  }

  const std::string path_;
  Session* session_ = nullptr;
};

// Every descendant of the command loads this library, so it does little until CUDA is used.
[[gnu::constructor]] void JoinSession() {
  if (const char* path = std::getenv(kSessionVariable)) SetObserver(new SessionObserver(path));
}

}  // namespace
}  // namespace stridewise::cuda::cudart
