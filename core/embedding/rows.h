// What the sources of this package share.

#ifndef STRIDEWISE_CORE_EMBEDDING_ROWS_H_
#define STRIDEWISE_CORE_EMBEDDING_ROWS_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/core/embedding/kernels/args.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/transfer.h"

namespace stridewise::internal {

// A caller's name, fit to be shown on a terminal.
std::string Quoted(absl::string_view name);

// "lookup: table 'users'"
inline std::string About(absl::string_view operation, const EmbeddingLayout::Table& table) {
  return absl::StrCat(operation, ": table ", Quoted(table.name));
}

// One table of the pinned `buffer`.
template <typename Byte>
EmbeddingRows<Byte> RowsOf(const EmbeddingLayout& layout, int64_t index, Byte* buffer) {
  const EmbeddingLayout::Table& table = layout.table(index);
  return {buffer + table.offset, table.rows, table.dim, table.pitch, table.format, layout.fp8()};
}

inline const Context& SerialHost() {
  static const absl::NoDestructor<Context> host(ContextOptions{.threads = 1});
  return *host;
}

// The elements of a tensor as T, row-major, in host memory. A tensor may lie where only its backend
// can read it, so all that the host inspects comes through here.
template <typename T>
struct HostCopy {
  static absl::StatusOr<HostCopy> Of(const Context& context, const Tensor& tensor) {
    SW_ASSIGN_OR_RETURN(const Tensor copy, Empty(SerialHost(), tensor.sizes(), kDTypeOf<T>));
    SW_ASSIGN_OR_RETURN(const Tensor here, ToHost(context, tensor));
    SW_RETURN_IF_ERROR(Copy(SerialHost(), copy, here));
    SW_ASSIGN_OR_RETURN(WritePin pin, copy.PinWrite());
    return HostCopy{absl::MakeSpan(reinterpret_cast<T*>(pin.data()), copy.numel()), std::move(pin)};
  }

  absl::Span<T> values;
  WritePin pin;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_EMBEDDING_ROWS_H_
