// The inputs of one fuzzer: a folder with a file for each. Every change adds files before it
// removes any, so a process that is killed at any moment loses no coverage.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_CORPUS_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_CORPUS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stridewise/fuzz/campaign/files.h"

namespace stridewise::fuzz {

class Corpus {
 public:
  explicit Corpus(Path folder) : folder_(std::move(folder)) {}

  // The one that a campaign in `state` keeps for the fuzzer `name`.
  static Corpus Of(const Path& state, absl::string_view name) {
    return Corpus(state / "corpora" / name);
  }

  const Path& folder() const { return folder_; }
  std::vector<Path> inputs() const { return ListFolder(folder_); }

  // Adds the inputs of a corpus file, if it exists. Such a file has a tape (the bytes from which a
  // property draws one case) on each line, in hexadecimal: see proptest/corpus.h.
  absl::Status AddTapes(const Path& file) const;

  // Moves in the inputs of `other`, and removes any of `replaced` that is not among them.
  absl::Status Absorb(const Corpus& other, const std::vector<Path>& replaced = {}) const;

  // Copies `count` inputs, chosen at random.
  absl::Status Sample(int64_t count, const Corpus& into) const;

  // Removes every input with these contents.
  void Drop(absl::string_view bytes) const;

  // Removes the longest inputs until the rest take at most `bytes` of disk.
  void Trim(int64_t bytes) const;

  // Writes the inputs as a corpus file. Lines of the old file that have a comment, such as
  // regression tests, are kept.
  absl::Status WriteTapes(const Path& file) const;

 private:
  Path folder_;
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_CORPUS_H_
