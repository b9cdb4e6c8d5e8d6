// Enums that Python spells as strings. Specialize kOptionNames for each.

#ifndef STRIDEWISE_PYTHON_BINDINGS_OPTIONS_H_
#define STRIDEWISE_PYTHON_BINDINGS_OPTIONS_H_

#include <cstddef>
#include <string_view>

#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/arguments.h"

namespace stridewise::python {

// The name of the option, then those of its values in the order of the enum.
template <typename Enum>
inline constexpr std::string_view kOptionNames[] = {""};
template <typename Enum>
std::string_view NameOf(Enum value) {
  return kOptionNames<Enum>[1 + static_cast<size_t>(value)];
}

template <typename Enum>
Like<Enum> ParseOption(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) RaiseWrongType("a str", object);
  const std::string_view name = Utf8Of(object);
  const auto choices = absl::MakeConstSpan(kOptionNames<Enum>).subspan(1);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == name) return {static_cast<Enum>(i)};
  }
  Raise(InvalidArgument(kOptionNames<Enum>[0], " '", name.substr(0, 64), "' is not one of ",
                        absl::StrJoin(choices, ", ")));
}

template <typename Enum>
using OptionCaster = ParsingCaster<Like<Enum>, ParseOption<Enum>>;

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_OPTIONS_H_
