// Showing text that came from a file.

#ifndef STRIDEWISE_CORE_SAFETENSORS_PRINTABLE_H_
#define STRIDEWISE_CORE_SAFETENSORS_PRINTABLE_H_

#include <string>
#include <string_view>

namespace stridewise::internal {

// `text` with a backslash escape for all that a terminal would obey rather than show: control
// characters, marks that reorder or break a line, and bytes that are not UTF-8.
std::string Printable(std::string_view text);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_SAFETENSORS_PRINTABLE_H_
