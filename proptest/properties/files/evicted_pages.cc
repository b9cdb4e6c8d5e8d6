// Evicting a view of a mapped file takes its pages out of memory, except those that were written
// to, and changes no value.

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// From the top bit of its entry in proc_pid_pagemap(5).
bool IsPresent(std::ifstream& pagemap, const std::byte* address, int64_t page) {
  uint64_t entry = 0;
  pagemap.seekg(reinterpret_cast<intptr_t>(address) / page * 8);
  pagemap.read(reinterpret_cast<char*>(&entry), 8);
  return entry >> 63 == 1;
}

absl::Status EvictionKeepsWrites(Source& source) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t pages = source.OneIn(8) ? 1100 : source.Int(1, 9);
  const FileMapping mapping = source.Pick({FileMapping::kCopyOnWrite, FileMapping::kReadOnly});
  const auto path =
      std::filesystem::temp_directory_path() / absl::StrCat("stridewise_evicted_", getpid());
  const Tensor zeros = *Zeros(ReferenceContext(), {pages, page / 4}, DType::kInt32);
  SW_RETURN_IF_ERROR(WriteSafetensors(ReferenceContext(), path, {{"x", zeros}}));
  const absl::StatusOr<SafetensorsFile> file = SafetensorsFile::Open(path, mapping);
  std::remove(path.c_str());
  SW_RETURN_IF_ERROR(file.status());
  const Tensor x = *file->Read("x");
  SW_ASSIGN_OR_RETURN(const ReadPin pin, x.PinRead());
  std::byte* const bytes = const_cast<std::byte*>(pin.data());  // As an importer may.

  std::set<int64_t> written;
  while (mapping == FileMapping::kCopyOnWrite && source.Bool())
    written.insert(source.Int(0, pages - 1));
  for (const int64_t row : written) bytes[row * page] = std::byte{1};
  const auto values_hold = [&] {
    bool same = true;
    for (int64_t row = 0; row < pages; ++row)
      same &= bytes[row * page] == std::byte{written.contains(row)};
    return same;
  };
  SW_CLAIM(values_hold());
  const int64_t first = source.Int(0, pages - 1);
  const int64_t count = source.Int(1, pages - first);
  source.Log("evict ", count, " of ", pages, " pages from ", first, "; ", written.size(),
             " are written");
  source.Reached("written pages", !written.empty());
  file->Evict(*x.Narrow(0, first, count));
  std::ifstream pagemap;
  pagemap.rdbuf()->pubsetbuf(nullptr, 0);
  pagemap.open("/proc/self/pagemap", std::ios::binary);
  for (int64_t row = first; row < first + count && pagemap; ++row) {
    SW_CLAIM(written.contains(row) || !IsPresent(pagemap, bytes + row * page, page), "page ", row);
  }
  SW_CLAIM(values_hold());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(EvictionKeepsWrites, "written pages");

}  // namespace stridewise::proptest
