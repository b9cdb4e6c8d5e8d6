// Checking and showing text that came from a file or from a user.

#ifndef STRIDEWISE_CORE_INTERNAL_TEXT_H_
#define STRIDEWISE_CORE_INTERNAL_TEXT_H_

#include <string>
#include <string_view>

namespace stridewise::internal {

// Whether `text` is well-formed UTF-8: no overlong form, no surrogate, nothing above U+10FFFF.
bool IsUtf8(std::string_view text);

// `text` with a backslash escape for all that a terminal would obey rather than show: control
// characters, marks that reorder or break a line, and bytes that are not UTF-8.
std::string Printable(std::string_view text);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_TEXT_H_
