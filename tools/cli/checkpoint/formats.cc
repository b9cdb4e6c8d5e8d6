#include "stridewise/tools/cli/checkpoint/formats.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/status.h"

namespace stridewise::cli {
namespace {

template <typename Value>
using Word = std::pair<std::string_view, Value>;

constexpr Word<BlockFormat> kFormats[] = {{"mxfp8", kMxFp8},
                                          {"mxfp4", kMxFp4},
                                          {"nvfp4", kNvFp4Divided},
                                          {"fp8", kFp8Blocks},
                                          {"fp8_row", kFp8Rows}};
constexpr Word<Rounding> kRoundings[] = {
    {"rceil", Rounding::kRceil}, {"floor", Rounding::kFloor},     {"ceil", Rounding::kCeil},
    {"even", Rounding::kEven},   {"nearest", Rounding::kNearest}, {"search", Rounding::kSearch}};

// "a, b or c".
std::string Choices(const std::vector<std::string_view>& words) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : i + 1 < words.size() ? ", " : " or ", words[i]);
  }
  return text;
}

template <typename Value, size_t kSize>
absl::StatusOr<Value> Parse(const char* flag, const Word<Value> (&table)[kSize],
                            const std::string& word) {
  std::vector<std::string_view> words;
  for (const auto& [name, value] : table) {
    if (name == absl::AsciiStrToLower(word)) return value;
    words.push_back(name);
  }
  return InvalidArgument(flag, " must be ", Choices(words), ", not '", word, "'");
}

// The first is the default. docs/benchmarks.md has the perplexities that speak for it.
std::vector<Rounding> RoundingsOf(const BlockFormat& format) {
  using enum Rounding;
  if (format == kMxFp8) return {kRceil, kFloor, kCeil, kEven};
  if (format == kMxFp4) return {kEven, kRceil, kFloor, kCeil, kSearch};
  if (format == kNvFp4Divided) return {kSearch, kNearest};
  return {kNearest, kRceil};
}

MxRounding RuleOf(Rounding rounding) {
  switch (rounding) {
    case Rounding::kRceil:
    case Rounding::kNearest:  // The recipe's own rule.
      return MxRounding::kRceil;
    case Rounding::kFloor:
      return MxRounding::kFloor;
    case Rounding::kCeil:
      return MxRounding::kCeil;
    case Rounding::kEven:
      return MxRounding::kEven;
    case Rounding::kSearch:
      return MxRounding::kSearch;
  }
  __builtin_unreachable();
}

}  // namespace

absl::StatusOr<BlockFormat> ParseFormat(const std::string& word) {
  // The library's name for one of them will do too.
  const std::optional<BlockFormat> named = ParseBlockFormat(absl::AsciiStrToLower(word));
  if (named && std::ranges::count(kFormats, *named, &Word<BlockFormat>::second) > 0) return *named;
  return Parse("--format", kFormats, word);
}

absl::StatusOr<Rounding> ParseRounding(const std::string& word) {
  return Parse("--rounding", kRoundings, word);
}

std::string_view WordFor(const BlockFormat& format) {
  return std::ranges::find(kFormats, format, &Word<BlockFormat>::second)->first;
}

std::string_view WordFor(Rounding rounding) {
  return std::ranges::find(kRoundings, rounding, &Word<Rounding>::second)->first;
}

absl::Status CheckRounding(const BlockFormat& format, Rounding rounding) {
  std::vector<std::string_view> words;
  for (const Rounding known : RoundingsOf(format)) {
    if (known == rounding) return absl::OkStatus();
    words.push_back(WordFor(known));
  }
  return InvalidArgument("--rounding for ", WordFor(format), " must be ", Choices(words), ", not '",
                         WordFor(rounding), "'");
}

Rounding DefaultRounding(const BlockFormat& format) { return RoundingsOf(format).front(); }

MxOptions OptionsFor(const BlockFormat& format, Rounding rounding) {
  MxOptions options = MxOptions::For(format);
  options.rounding = RuleOf(rounding);
  if (format.microscaled()) return options;
  if (rounding == Rounding::kRceil) {
    options.scale_type = DType::kFloat8E8M0;
  } else {
    // It gives a bfloat16 weight scales that bfloat16 holds, so a loader that keeps them in the
    // model's type loses nothing.
    options.recipe = MxRecipe::kTorchao;
  }
  return options;
}

}  // namespace stridewise::cli
