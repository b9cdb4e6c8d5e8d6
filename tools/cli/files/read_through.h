// Reads a file of any size in bounded memory.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_READ_THROUGH_H_
#define STRIDEWISE_TOOLS_CLI_FILES_READ_THROUGH_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {

using PartSink = absl::FunctionRef<absl::Status(int64_t offset, std::string_view bytes)>;

// Passes each part to `sink`, in order. Stops at an interrupt.
inline absl::Status ReadThrough(const internal::InputFile& file, PartSink sink) {
  constexpr int64_t kPartBytes = 256 << 10;  // Stays in the core's own cache.
  std::string part;
  for (int64_t offset = 0; offset < file.size(); offset += kPartBytes) {
    SW_RETURN_IF_ERROR(support::CheckInterrupt());
    part.resize(std::min(kPartBytes, file.size() - offset));
    SW_RETURN_IF_ERROR(file.ReadAt(offset, part.data(), std::ssize(part)));
    SW_RETURN_IF_ERROR(sink(offset, part));
  }
  return absl::OkStatus();
}

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_READ_THROUGH_H_
