// A 64-bit checksum of a file whose bytes arrive in any order and from any thread, so that it can
// be taken while they are written and still in the cache.
//
// It is the sum of a hash of each block of 4 KiB and its index, with the last block padded by
// zeros. It detects accidents and edits; it is not meant to resist forgery.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_CHECKSUM_H_
#define STRIDEWISE_TOOLS_CLI_FILES_CHECKSUM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>

namespace stridewise::cli {

class Checksum {
 public:
  // Each byte of the file must come once. Thread-safe.
  void Add(int64_t offset, std::string_view bytes);

  // For after the last Add.
  uint64_t value() const;

 private:
  static constexpr size_t kBlockBytes = 4096;

  struct PartialBlock {
    std::array<char, kBlockBytes> bytes = {};
    size_t filled = 0;
  };

  static uint64_t HashBlock(const char* block, uint64_t index);

  std::mutex mutex_;
  uint64_t sum_ = 0;
  std::map<uint64_t, PartialBlock> partial_;  // By index.
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_CHECKSUM_H_
