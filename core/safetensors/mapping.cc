#include "stridewise/core/safetensors/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "stridewise/core/internal/files.h"

namespace stridewise::internal {
namespace {

// Of an entry of /proc/self/pagemap; see proc_pid_pagemap(5).
bool IsPrivateCopy(uint64_t entry) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kOfAFile = uint64_t{1} << 61;
  return (entry & kPresentOrSwapped) != 0 && (entry & kOfAFile) == 0;
}

// MADV_DONTNEED would undo writes, so it goes only where the system says that there were none.
void EvictUnwrittenPages(absl::Span<std::byte> bytes, size_t page) {
  const absl::StatusOr<InputFile> table = InputFile::Open("/proc/self/pagemap");
  if (!table.ok()) return;
  std::array<uint64_t, 512> entries;
  while (!bytes.empty()) {
    const size_t count = std::min(entries.size(), (bytes.size() + page - 1) / page);
    const size_t first = reinterpret_cast<uintptr_t>(bytes.data()) / page;
    if (!table
             ->ReadAt(static_cast<int64_t>(first * sizeof(uint64_t)), entries.data(),
                      static_cast<int64_t>(count * sizeof(uint64_t)))
             .ok()) {
      return;
    }
    for (size_t begin = 0, end = 0; begin < count; begin = ++end) {
      while (end < count && !IsPrivateCopy(entries[end])) ++end;
      if (begin < end) madvise(bytes.data() + begin * page, (end - begin) * page, MADV_DONTNEED);
    }
    bytes.remove_prefix(std::min(count * page, bytes.size()));
  }
}

}  // namespace

absl::StatusOr<Buffer> MapFile(const InputFile& file, FileMapping kind) {
  const auto size = static_cast<size_t>(file.size());
  // Without MAP_NORESERVE, Linux refuses a writable mapping that is larger than its memory.
  void* memory = kind == FileMapping::kReadOnly
                     ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0)
                     : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                            file.descriptor(), 0);
  if (memory == MAP_FAILED) return LastSystemError("cannot map");
  return Buffer({static_cast<std::byte*>(memory), size}, Access::kReadOnly,
                [memory, size] { munmap(memory, size); });
}

void EvictPages(const Buffer& mapping, FileMapping kind, uintptr_t begin, uintptr_t end) {
  // A fault also maps the page's neighbours, up to the reach of one page table. Evicting any less
  // would leave those behind for good.
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t reach = page * (page / sizeof(uint64_t));
  const auto base = reinterpret_cast<uintptr_t>(mapping.data());
  begin = std::max(begin / reach * reach, base);
  end = std::min((end + reach - 1) / reach * reach, base + mapping.bytes().size());
  if (begin >= end) return;
  const absl::Span<std::byte> bytes = mapping.bytes().subspan(begin - base, end - begin);
  if (kind == FileMapping::kReadOnly) {
    madvise(bytes.data(), bytes.size(), MADV_DONTNEED);
  } else {
    EvictUnwrittenPages(bytes, page);
  }
}

}  // namespace stridewise::internal
