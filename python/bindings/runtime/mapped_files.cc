#include "stridewise/python/bindings/runtime/mapped_files.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/memory/observer.h"
#include "stridewise/core/memory/spin_lock.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::python {
namespace {

using internal::AddressRange;

thread_local MappedReads* current_reads = nullptr;

// The handler takes the lock too. That is safe, as no thread reads a mapping while it holds it.
struct Registry {
  internal::SpinLock lock;
  std::set<const MappedFile*> files;
  const uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
  struct sigaction earlier = {};
};

Registry& Files() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

void* PointerTo(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

class MappedFile final : public StorageObserver, public std::enable_shared_from_this<MappedFile> {
 public:
  // `payloads` are those of `file`, and `size_check` is the observer that it gives them.
  MappedFile(SafetensorsFile file, AddressRange payloads,
             std::shared_ptr<StorageObserver> size_check)
      : file_(std::move(file)),
        size_check_(std::move(size_check)),
        payloads_(payloads),
        lost_from_(payloads.end) {
    const std::lock_guard lock(Files().lock);
    Files().files.insert(this);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override {
    const std::lock_guard lock(Files().lock);
    Files().files.erase(this);
  }

  absl::Status CheckInPlace() const override {
    if (current_reads != nullptr) BeginReading(current_reads->files_);
    return Check();
  }

  void NoteWrite(absl::Span<const std::byte> /*bytes*/) const override {}

  absl::Status Check() const {
    SW_RETURN_IF_ERROR(size_check_->CheckInPlace());
    const std::lock_guard lock(Files().lock);
    if (!lost()) return absl::OkStatus();
    return MakeError(absl::StatusCode::kDataLoss, file_.path().native(),
                     ": the file was cut short, or could not be read, while it was in use");
  }

  // Another library's view must not take the zeros for the file's values.
  void EndReading() const {
    const std::lock_guard lock(Files().lock);
    if (--readers_ == 0 && lost()) {
      mprotect(PointerTo(lost_from_), payloads_.end - lost_from_, PROT_NONE);
    }
  }

  // From the page of `address` to the end, if a call is reading that. Needs the lock.
  bool ReplaceByZeros(uintptr_t address) const {
    if (readers_ == 0 || address < payloads_.begin || address >= payloads_.end) return false;
    lost_from_ = std::min(lost_from_, address - address % Files().page_bytes);
    return mmap(PointerTo(lost_from_), payloads_.end - lost_from_, PROT_READ,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }

 private:
  bool lost() const { return lost_from_ < payloads_.end; }

  void BeginReading(std::vector<std::shared_ptr<const MappedFile>>& files) const {
    if (std::ranges::count(files, shared_from_this()) > 0) return;
    files.push_back(shared_from_this());
    const std::lock_guard lock(Files().lock);
    ++readers_;
  }

  const SafetensorsFile file_;  // Keeps the addresses from being used again.
  const std::shared_ptr<StorageObserver> size_check_;
  const AddressRange payloads_;

  // Guarded by the registry's lock.
  mutable int64_t readers_ = 0;
  mutable uintptr_t lost_from_;
};

namespace {

void OnBusError(int number, siginfo_t* info, void* context) {
  Registry& registry = Files();
  if (info->si_code == BUS_ADRERR) {
    const std::lock_guard lock(registry.lock);
    for (const MappedFile* file : registry.files) {
      if (file->ReplaceByZeros(reinterpret_cast<uintptr_t>(info->si_addr))) return;
    }
  }
  if ((registry.earlier.sa_flags & SA_SIGINFO) != 0) {
    return registry.earlier.sa_sigaction(number, info, context);
  }
  sigaction(number, &registry.earlier, nullptr);
  raise(number);
}

int InstallHandler() {
  struct sigaction action = {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  return sigaction(SIGBUS, &action, &Files().earlier);
}

}  // namespace

absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadProtected(
    const SafetensorsFile& file) {
  [[maybe_unused]] static const int installed = InstallHandler();
  std::vector<std::pair<std::string, Tensor>> tensors;
  AddressRange payloads = {UINTPTR_MAX, 0};
  std::shared_ptr<StorageObserver> size_check;
  for (const SafetensorsEntry& entry : file.entries()) {
    SW_ASSIGN_OR_RETURN(Tensor view,
                        entry.dtype() ? file.Read(entry.name) : file.ReadBytes(entry.name));
    if (!view.empty()) {
      const AddressRange range = AddressRange::Of(view, view.address());
      payloads = {std::min(payloads.begin, range.begin), std::max(payloads.end, range.end)};
      size_check = view.storage().observer();
    }
    tensors.emplace_back(entry.name, std::move(view));
  }
  if (size_check == nullptr) return tensors;
  const auto observer = std::make_shared<MappedFile>(file, payloads, std::move(size_check));
  for (const auto& [name, view] : tensors) {
    if (!view.empty()) view.storage().Observe(observer);
  }
  return tensors;
}

MappedReads::MappedReads() : outer_(std::exchange(current_reads, this)) {}

MappedReads::~MappedReads() {
  current_reads = outer_;
  for (const std::shared_ptr<const MappedFile>& file : files_) file->EndReading();
}

absl::Status MappedReads::Check() const {
  for (const std::shared_ptr<const MappedFile>& file : files_) SW_RETURN_IF_ERROR(file->Check());
  return absl::OkStatus();
}

}  // namespace stridewise::python
