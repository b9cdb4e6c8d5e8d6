// Respells JSON for nlohmann/json, which refuses two things that the grammar allows and Python
// writes or reads, and is slow to refuse a third.

#ifndef STRIDEWISE_CORE_INTERNAL_JSON_SPELLING_H_
#define STRIDEWISE_CORE_INTERNAL_JSON_SPELLING_H_

#include <string>
#include <string_view>

namespace stridewise::internal {

// A respelled number has this letter if, and only if, it was too large for a double.
inline constexpr char kJsonOverflowMark = 'E';

// Text of the same length, which is JSON exactly if `text` is:
// - An escaped surrogate without its partner becomes \ufffd.
// - A number that is too large becomes 1E0 or -1E0.
// - Line breaks and tabs between tokens become spaces. An error message of the parser spells out
//   every one since the last string or number, which for 100 MB takes gigabytes.
std::string RespellJson(std::string_view text);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_JSON_SPELLING_H_
