#include "stridewise/fuzz/campaign/history.h"

#include <algorithm>
#include "stridewise/fuzz/campaign/record.h"

namespace stridewise::fuzz {
namespace {

// With fewer inputs than this, the time to load a corpus is mostly that of starting the program.
constexpr int64_t kFewInputs = 32;

}  // namespace

History History::Read(const Path& file) {
  Record record = Record::Read(file);
  const auto count = [&](const char* key) {
    return std::min<int64_t>(record.counts[key], INT32_MAX);
  };
  History history = {record.strings["seeds"], count("edges"), count("dry_turns"),
                     count("merged_inputs")};
  if (const int64_t time = count("microseconds_per_input"); time > 0) {
    history.time_per_input = absl::Microseconds(time);
  }
  return history;
}

absl::Status History::Write(const Path& file) const {
  const Record record = {
      .strings = {{"seeds", seeds}},
      .counts = {{"edges", edges},
                 {"dry_turns", slices_without_coverage},
                 {"merged_inputs", merged_inputs},
                 {"microseconds_per_input", absl::ToInt64Microseconds(time_per_input)}}};
  return WriteFile(file, record.ToText());
}

void History::NoteLoad(int64_t inputs, absl::Duration time) {
  time_per_input = std::max(time / std::max(inputs, kFewInputs), absl::Microseconds(1));
}

bool History::MergeIsDue(int64_t inputs) const {
  return inputs > merged_inputs * 3 / 2 + kFewInputs;
}

}  // namespace stridewise::fuzz
