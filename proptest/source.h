// A Source supplies the choices of a property. It reads them from a tape: the string of bytes from
// which one case is drawn.
//
//   const int64_t rank = source.Int(0, 6);
//   source.Log("x = empty(rank ", rank, ")");
//
// libFuzzer mutates the tape; RapidCheck generates and shrinks it. A zero byte makes the simplest
// choice and a finished tape gives zeros, so a shorter or smaller tape is a simpler case.

#ifndef STRIDEWISE_PROPTEST_SOURCE_H_
#define STRIDEWISE_PROPTEST_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace stridewise::proptest {

using Tape = absl::Span<const uint8_t>;

class Source {
 public:
  // Callbacks for Log, for Reached, and for a description of each choice. Any may be null.
  struct Listeners {
    std::function<void(absl::string_view)> on_log = nullptr;
    std::function<void(absl::string_view)> on_reached = nullptr;
    std::function<void(absl::string_view)> on_choice = nullptr;
  };

  explicit Source(Tape tape) : tape_(tape) {}
  Source(Tape tape, Listeners listeners) : tape_(tape), listeners_(std::move(listeners)) {}

  // Draws from [low, high]. The simplest choice is the one nearest to 0. It reads as few bytes as
  // the range needs.
  int64_t Int(int64_t low, int64_t high);

  // False is the simpler choice.
  bool Bool() { return Int(0, 1) == 1; }
  bool OneIn(int64_t n) { return Int(0, n - 1) == n - 1; }

  // Draws one of `choices`, which must not be empty. The first is the simplest.
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return Picked(choices.begin()[Int(0, std::ssize(choices) - 1)]);
  }
  template <typename Range>
  auto PickFrom(const Range& choices) {
    return Picked(choices[Int(0, std::ssize(choices) - 1)]);
  }

  // Any int64, favouring small ones and those at which arithmetic overflows.
  int64_t HostileInt();

  // Up to `count` bytes, exactly as they stand on the tape: the input of a parser.
  Tape Bytes(size_t count);

  // Whether any tape is left. A property that draws a sequence of steps stops when none is.
  bool More() const { return !tape_.empty(); }

  // Adds a step to the program that is printed for a failing case. Formats nothing otherwise. A
  // regression test compares the steps, so put what depends on the machine after a `#`.
  template <typename... Pieces>
  void Log(const Pieces&... pieces) {
    if (logging()) listeners_.on_log(absl::StrCat(pieces...));
  }
  bool logging() const { return listeners_.on_log != nullptr; }

  // Notes that this case is of an interesting kind. See SW_PROPERTY.
  void Reached(absl::string_view kind, bool condition = true) {
    if (condition && listeners_.on_reached != nullptr) listeners_.on_reached(kind);
  }

  // Keeps `value` until the case ends, for a generator that returns a reference.
  template <typename T>
  T& Keep(T value) {
    return *static_cast<T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }

 private:
  // A list may change under a position, so a number or a text is part of the choice.
  template <typename T>
  T Picked(T value) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (listeners_.on_choice != nullptr) Describe(static_cast<double>(value));
    } else if constexpr (std::is_convertible_v<T, absl::string_view> && std::is_class_v<T>) {
      if (listeners_.on_choice != nullptr) listeners_.on_choice(value);
    } else if constexpr (std::is_same_v<T, const char*>) {
      if (listeners_.on_choice != nullptr) listeners_.on_choice(absl::NullSafeStringView(value));
    }
    return value;
  }
  void Describe(double value);

  Tape tape_;
  Listeners listeners_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace stridewise::proptest

// Source::Log, without evaluating the pieces unless they will be printed.
#define SW_LOG(source, ...)                            \
  do {                                                 \
    if ((source).logging()) (source).Log(__VA_ARGS__); \
  } while (false)

#endif  // STRIDEWISE_PROPTEST_SOURCE_H_
