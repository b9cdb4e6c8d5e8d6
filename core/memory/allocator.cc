#include "stridewise/core/memory/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/base/no_destructor.h"
#include "stridewise/core/base/status.h"

// A clang that was installed without its sanitizers lacks this header.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#endif

namespace stridewise {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// glibc reuses freed blocks below this size. It maps larger ones anew, so aligning those to a huge
// page costs only addresses.
constexpr size_t kAlwaysMapped = size_t{32} << 20;

class HeapAllocator final : public Allocator {
 public:
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    // An overcommitting kernel would grant more, and kill the process on first use.
    if (nbytes > physical_bytes_) {
      return ResourceExhausted("allocate: ", nbytes, " bytes exceed the machine's ",
                               physical_bytes_);
    }
    const auto size = static_cast<size_t>(nbytes);
    // posix_memalign would split and merge blocks at every call, which small operations notice.
    const size_t alignment = size >= kAlwaysMapped ? kHugePage : kBufferAlignment;
    auto* const block = static_cast<std::byte*>(std::malloc(size + alignment));
    if (block == nullptr)
      return ResourceExhausted("allocate: out of memory for ", nbytes, " bytes");
    std::byte* const memory = block + (0 - reinterpret_cast<uintptr_t>(block)) % alignment;
    ASAN_POISON_MEMORY_REGION(block, memory - block);
    ASAN_POISON_MEMORY_REGION(memory + size, block + alignment - memory);
#ifdef MADV_HUGEPAGE
    if (size >= 2 * kHugePage) {  // Advice: a refusal costs only speed.
      const size_t head = (0 - reinterpret_cast<uintptr_t>(memory)) % kHugePage;
      madvise(memory + head, size - head, MADV_HUGEPAGE);
    }
#endif
    return Buffer({memory, size}, Access::kReadWrite, [block] { std::free(block); });
  }

 private:
  const int64_t physical_bytes_ = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
};

}  // namespace

absl::Status Allocator::Initialize(absl::Span<std::byte> fresh, absl::Span<const std::byte> kept) {
  std::fill(std::copy(kept.begin(), kept.end(), fresh.begin()), fresh.end(), std::byte{0});
  return absl::OkStatus();
}

std::shared_ptr<Allocator> HostAllocator() {
  static absl::NoDestructor<HeapAllocator> allocator;
  // Owns nothing, so copies touch no shared counter.
  return {std::shared_ptr<Allocator>(), allocator.get()};
}

}  // namespace stridewise
