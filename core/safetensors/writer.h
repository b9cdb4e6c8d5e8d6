// Writing a safetensors file, at once or piece by piece.
//
//   SW_RETURN_IF_ERROR(WriteSafetensors(context, "fc.safetensors", {{"weight", w}, {"bias", b}}));
//
//   SW_ASSIGN_OR_RETURN(auto writer, SafetensorsWriter::Create(path, {{"x", "F32", {2, 1024}}}));
//   SW_RETURN_IF_ERROR(writer.Write(context, "x", first_row));
//   SW_RETURN_IF_ERROR(writer.Write(context, "x", second_row, /*start=*/1024));
//   SW_RETURN_IF_ERROR(writer.Commit());
//
// Tensors may have any layout. Their elements are written in row-major order of the indices,
// through at most 8 MiB of scratch memory. The file appears atomically: until Commit has succeeded,
// whatever was at the path is untouched, and tensors read from it stay valid even afterwards.

#ifndef STRIDEWISE_CORE_SAFETENSORS_WRITER_H_
#define STRIDEWISE_CORE_SAFETENSORS_WRITER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// A tensor whose type the format cannot name is stored in a type that it can, with a key in the
// metadata from which our readers restore it.
absl::Status WriteSafetensors(const Context& context, const std::filesystem::path& path,
                              absl::Span<const std::pair<std::string, Tensor>> tensors,
                              SafetensorsMetadata metadata = {});

// Move-only. Destroying one before Commit leaves nothing on disk.
class SafetensorsWriter {
 public:
  // Is shown each run of bytes, with its offset in the file, by the thread that has just written
  // it. Unless a Write fails, it sees each byte once. That suits a checksum.
  using Observer = std::function<void(int64_t offset, std::string_view bytes)>;

  // Writes the header and reserves the whole file. Payloads keep the order of `entries`, except
  // that wider types come first, which aligns every one. InvalidArgument for a header that the
  // reader would refuse, and if `path` is something other than a regular file; PermissionDenied if
  // it is write-protected.
  static absl::StatusOr<SafetensorsWriter> Create(const std::filesystem::path& path,
                                                  std::vector<SafetensorsEntry> entries,
                                                  SafetensorsMetadata metadata = {},
                                                  Observer observer = nullptr);

  SafetensorsWriter(SafetensorsWriter&& other) noexcept;
  SafetensorsWriter& operator=(SafetensorsWriter&& other) noexcept;
  ~SafetensorsWriter();

  // Writes `piece`, whatever its sizes, as the elements of tensor `name` from number `start` on.
  // Pieces may come in any order and from several threads at once, but must not overlap. They have
  // the entry's type, or are uint8 for the bytes of any type, and then `start` counts bytes.
  absl::Status Write(const Context& context, std::string_view name, const Tensor& piece,
                     int64_t start = 0);

  // Puts the file at its path and ends the writer's use. FailedPrecondition, after which writing
  // may go on, if a tensor is incomplete. Must not run during a Write.
  absl::Status Commit();

 private:
  struct State;

  explicit SafetensorsWriter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SAFETENSORS_WRITER_H_
