// The formats that `quantize` writes, and the ways in which each can choose its scales.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_FORMATS_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_FORMATS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_options.h"

namespace stridewise::cli {

// With kMxFp8, kMxFp4 and kNvFp4Divided, these are all.
inline constexpr BlockFormat kFp8Blocks = Fp8Format(kBlock128x128);
inline constexpr BlockFormat kFp8Rows = Fp8Format(kBlockRow);

// MxRounding's rules, and kNearest: the scale closest to the one that maps the block's largest
// magnitude to the largest element.
enum class Rounding : uint8_t { kRceil, kFloor, kCeil, kEven, kNearest, kSearch };

// The words of --format and --rounding.
absl::StatusOr<BlockFormat> ParseFormat(const std::string& word);
absl::StatusOr<Rounding> ParseRounding(const std::string& word);
std::string_view WordFor(const BlockFormat& format);
std::string_view WordFor(Rounding rounding);

// InvalidArgument, with the choices, if the format lacks this rule.
absl::Status CheckRounding(const BlockFormat& format, Rounding rounding);

Rounding DefaultRounding(const BlockFormat& format);

// For FP8 with kRceil the options have scales of E8M0, which the file holds as float32.
MxOptions OptionsFor(const BlockFormat& format, Rounding rounding);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_FORMATS_H_
