#include "stridewise/tools/cli/files/checksum.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "stridewise/core/numeric/bits.h"

namespace stridewise::cli {
namespace {

// Output number `n` of the generator SplitMix64. No two numbers give the same.
constexpr uint64_t Mix(uint64_t n) {
  uint64_t x = (n + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace

// The inner step of XXH3: the halves of each word are multiplied, under a key for its place, and
// the words are summed as well, since a half may be zero. Compilers vectorise it. Abseil's only
// stable hash is CRC32C, which has 32 bits and, in a portable build, runs from tables.
uint64_t Checksum::HashBlock(const char* block, uint64_t index) {
  static constexpr auto kKeys = [] {
    std::array<uint64_t, kBlockBytes / sizeof(uint64_t)> keys = {};
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = Mix(i);
    return keys;
  }();
  uint64_t products = 0;
  uint64_t words = 0;
  for (size_t i = 0; i < kKeys.size(); ++i) {
    const uint64_t word = LoadUnaligned<uint64_t>(block + i * sizeof(uint64_t)) ^ kKeys[i];
    products += (word & 0xFFFFFFFF) * (word >> 32);
    words += word;
  }
  return Mix(Mix(Mix(index) + products) + words);
}

void Checksum::Add(int64_t offset, std::string_view bytes) {
  uint64_t sum = 0;
  uint64_t index = offset / kBlockBytes;
  for (size_t start = offset % kBlockBytes; !bytes.empty(); start = 0, ++index) {
    const std::string_view part = bytes.substr(0, kBlockBytes - start);
    bytes.remove_prefix(part.size());
    if (part.size() == kBlockBytes) {
      sum += HashBlock(part.data(), index);
      continue;
    }
    const std::lock_guard lock(mutex_);
    PartialBlock& block = partial_[index];
    block.filled += part.copy(&block.bytes[start], part.size());
    if (block.filled < kBlockBytes) continue;
    sum += HashBlock(block.bytes.data(), index);
    partial_.erase(index);
  }
  const std::lock_guard lock(mutex_);
  sum_ += sum;
}

uint64_t Checksum::value() const {
  uint64_t sum = sum_;
  for (const auto& [index, block] : partial_) sum += HashBlock(block.bytes.data(), index);
  return sum;
}

}  // namespace stridewise::cli
