// Enums that Python spells as strings. Specialize Option for each.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_OPTIONS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_OPTIONS_H_

#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/arguments.h"

namespace stridewise::python {

template <typename Enum>
struct Choice {
  std::string_view name;
  Enum value;
};

// A specialization has kName, which errors call the option, and kChoices, an array of Choice.
template <typename Enum>
struct Option;

template <typename Enum>
std::string_view NameOf(Enum value) {
  for (const Choice<Enum>& choice : Option<Enum>::kChoices) {
    if (choice.value == value) return choice.name;
  }
  Raise(FailedPrecondition("this ", Option<Enum>::kName, " has no name in Python"));
}

template <typename Enum>
Like<Enum> ParseOption(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) RaiseWrongType("a str", object);
  const std::string_view name = Utf8Of(object);
  for (const Choice<Enum>& choice : Option<Enum>::kChoices) {
    if (choice.name == name) return {choice.value};
  }
  const auto append_name = [](std::string* out, const Choice<Enum>& choice) {
    *out += choice.name;
  };
  Raise(InvalidArgument(Option<Enum>::kName, " '", name.substr(0, 64), "' is not one of ",
                        absl::StrJoin(Option<Enum>::kChoices, ", ", append_name)));
}

template <typename Enum>
using OptionCaster = ParsingCaster<Like<Enum>, ParseOption<Enum>>;

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_OPTIONS_H_
