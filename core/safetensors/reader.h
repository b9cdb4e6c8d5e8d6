// Reading a safetensors file, as views or as copies. For a model folder, see checkpoint.h.
//
//   SW_ASSIGN_OR_RETURN(const SafetensorsFile file, SafetensorsFile::Open("model.safetensors"));
//   for (const SafetensorsEntry& entry : file.entries()) {
//     SW_ASSIGN_OR_RETURN(const Tensor tensor, file.Read(entry.name));
//   }
//
// A SafetensorsFile is an immutable handle that any number of threads may use. Tensors keep the
// mapping alive, so they may outlive it. The file may be replaced or removed meanwhile. Once it has
// been cut short in place, their pins fail with DataLoss; through an earlier pin, as with any
// mapping, the lost part raises SIGBUS. ReadSafetensors maps nothing.

#ifndef STRIDEWISE_CORE_SAFETENSORS_READER_H_
#define STRIDEWISE_CORE_SAFETENSORS_READER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/memory/buffer.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/safetensors/mapping.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// Writable copies of every tensor, in the order of their payloads, from the allocator of `context`,
// which must be on the host. Fails as Open does, and with DataLoss if the file is cut short
// or written to meanwhile. An odd entry, which has no dtype(), comes as ReadBytes gives it, and is
// added to `odd` if that is not null.
absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadSafetensors(
    const Context& context, const std::filesystem::path& path,
    std::vector<SafetensorsEntry>* odd = nullptr);

class SafetensorsFile {
 public:
  // Maps the file and checks all of its header, reading no payload. InvalidArgument for a malformed
  // file, naming the tensor and the cause.
  static absl::StatusOr<SafetensorsFile> Open(const std::filesystem::path& path,
                                              FileMapping mapping = FileMapping::kCopyOnWrite);

  // The same for the contents of a file, at any alignment.
  static absl::StatusOr<SafetensorsFile> FromBuffer(Buffer contents);

  // As given to Open; empty for a buffer.
  const std::filesystem::path& path() const;
  // Of the whole file.
  int64_t nbytes() const;
  const SafetensorsMetadata& metadata() const;

  // In the order of their payloads.
  absl::Span<const SafetensorsEntry> entries() const;
  // Null if there is none.
  const SafetensorsEntry* Find(std::string_view name) const;

  // A row-major, read-only view of the payload, which may be misaligned for its type. Each call
  // makes a new Storage, so releasing or resizing one tensor affects no other. NotFound for an
  // unknown name; Unimplemented if the entry has no dtype(). A tensor that WriteSafetensors had to
  // store in another type has its own again.
  absl::StatusOr<Tensor> Read(std::string_view name) const;

  // The payload of any entry as uint8, of rank 1.
  absl::StatusOr<Tensor> ReadBytes(std::string_view name) const;

  // Says that `view`, a view of this file, is not needed soon. Its pages stop counting as this
  // process's memory and come back when next read, so no value changes.
  void Evict(const Tensor& view) const;

  // DataLoss if the file at path() has been cut short or written to in place since Open, so that
  // what was read from it cannot be trusted.
  absl::Status CheckUnchanged() const;

 private:
  friend class SafetensorsCheckpoint;
  struct Contents;
  struct State;

  explicit SafetensorsFile(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // The same file, as if it lacked these tensors.
  SafetensorsFile Without(absl::Span<const std::string> names) const;

  std::shared_ptr<const State> state_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SAFETENSORS_READER_H_
