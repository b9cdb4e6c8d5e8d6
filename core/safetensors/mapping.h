// A whole file, mapped into memory.

#ifndef STRIDEWISE_CORE_SAFETENSORS_MAPPING_H_
#define STRIDEWISE_CORE_SAFETENSORS_MAPPING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/core/memory/buffer.h"

namespace stridewise {

// Stridewise never writes to a mapped file, but a library that imports a tensor may: PyTorch
// ignores DLPack's read-only flag.
enum class FileMapping : uint8_t {
  // Such a write changes a private copy of the page. Memory is reserved only where the system
  // insists on it: with vm.overcommit_memory=2, or a limit on the data segment.
  kCopyOnWrite,
  // Such a write kills the process. For programs that export nothing.
  kReadOnly,
};

namespace internal {

// The buffer's access is kReadOnly either way. `file` is not empty.
absl::StatusOr<Buffer> MapFile(const InputFile& file, FileMapping kind);

// Takes the pages around addresses [begin, end) out of this process's memory, as far as they lie in
// `mapping`, which MapFile made with `kind`. They come back when next read. Private copies stay.
void EvictPages(const Buffer& mapping, FileMapping kind, uintptr_t begin, uintptr_t end);

}  // namespace internal
}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SAFETENSORS_MAPPING_H_
