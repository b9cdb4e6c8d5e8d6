#include "stridewise/fuzz/campaign/shrink.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "stridewise/core/base/status.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::fuzz {
namespace {

// Starting a process costs as much as running this many inputs.
constexpr size_t kBatch = 64;

struct Edit {
  size_t offset;
  size_t length;
  std::string replacement = {};
};

// The largest cuts come first. Each edit makes the input shorter or lowers a byte, so shrinking
// ends.
std::vector<Edit> Edits(const std::string& input) {
  constexpr size_t kLongestStep = 4;
  constexpr int kSmallChoices = 4;
  const size_t size = input.size();
  std::vector<Edit> edits;
  for (size_t length = size / 2; length > kLongestStep; length /= 2) {
    for (size_t end = size; end >= length; end -= length) edits.push_back({end - length, length});
  }
  for (size_t length = std::min(size, kLongestStep); length > 0; --length) {
    for (size_t end = size; end >= length; --end) edits.push_back({end - length, length});
  }
  for (size_t offset = 0; offset < size; ++offset) {
    const int byte = static_cast<uint8_t>(input[offset]);
    for (int less = 0; less < byte; less = less < kSmallChoices ? less + 1 : 2 * less) {
      edits.push_back({offset, 1, {static_cast<char>(less)}});
    }
  }
  return edits;
}

}  // namespace

absl::StatusOr<std::string> Shrink(const Engine& engine, std::string input, absl::Time deadline) {
  constexpr auto kQuickly = Engine::Symbols::kWithout;
  SW_ASSIGN_OR_RETURN(const auto original, engine.FirstToFail({input}, kQuickly, deadline));
  for (bool shrank = original.has_value(); std::exchange(shrank, false);) {
    std::vector<Edit> edits = Edits(input);
    for (size_t next = 0;
         next < edits.size() && absl::Now() < deadline && !support::Interrupted();) {
      std::vector<std::string> batch;
      for (size_t i = next; i < std::min(edits.size(), next + kBatch); ++i) {
        batch.push_back(input);
        batch.back().replace(edits[i].offset, edits[i].length, edits[i].replacement);
      }
      SW_ASSIGN_OR_RETURN(const auto failing, engine.FirstToFail(batch, kQuickly, deadline));
      if (!failing.has_value()) {
        next += batch.size();
      } else if (failing->failure.cause != original->failure.cause) {
        next += failing->index + 1;
      } else {
        // After a long cut, the larger cuts are worth trying again.
        const bool long_cut = 8 * edits[next + failing->index].length > input.size();
        next = long_cut ? 0 : next + failing->index;
        input = batch[failing->index];
        edits = Edits(input);
        shrank = true;
      }
    }
  }
  return input;
}

}  // namespace stridewise::fuzz
