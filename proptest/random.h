// Generates bulk data from one byte of tape, so that large tensors do not need long tapes.

#ifndef STRIDEWISE_PROPTEST_RANDOM_H_
#define STRIDEWISE_PROPTEST_RANDOM_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/types/span.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// SplitMix64. A saved tape must mean the same everywhere, and the standard's 64-bit engine takes
// longer to seed than a case takes to run.
class Random {
 public:
  explicit Random(Source& source) : state_(source.Int(0, 255)) {}

  uint64_t Next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  void Fill(absl::Span<std::byte> bytes) {
    for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
      const uint64_t word = Next();
      std::memcpy(bytes.data(), &word, sizeof(word));
    }
    if (bytes.empty()) return;
    const uint64_t last = Next();
    std::memcpy(bytes.data(), &last, bytes.size());
  }

 private:
  uint64_t state_;
};

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_RANDOM_H_
