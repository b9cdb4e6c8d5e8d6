#include "stridewise/core/memory/fingerprint.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string_view>

#include "absl/numeric/int128.h"
#include "stridewise/core/layout/dim_order.h"

namespace stridewise::internal {
namespace {

// Hashes runs of bytes in order. Short ones are gathered first, as each hash has a fixed cost.
class Hasher {
 public:
  void Add(const std::byte* run, size_t size) {
    if (size >= kLongRun) return Mix(run, size);
    if (used_ + size > sizeof gathered_) Flush();
    std::memcpy(gathered_ + used_, run, size);
    used_ += size;
  }

  uint64_t Finish() {
    Flush();
    return Hash(lanes_.data(), sizeof lanes_);
  }

 private:
  static constexpr size_t kLongRun = 256;

  // Four chains of wide multiplications keep up with memory, which std::hash alone does not. The
  // constant has no pattern, so that ordinary data makes no factor zero.
  void Mix(const std::byte* run, size_t size) {
    constexpr uint64_t kScramble = 0xA54FF53A5F1D36F1;  // The digits of the square root of 7.
    std::array<uint64_t, 4> lanes = lanes_;
    for (; size >= 2 * sizeof lanes; size -= 2 * sizeof lanes) {
      for (uint64_t& lane : lanes) {
        uint64_t words[2];
        std::memcpy(words, run, sizeof words);
        run += sizeof words;
        const absl::uint128 product = absl::uint128(words[0] ^ kScramble) * (words[1] ^ lane);
        lane = absl::Uint128High64(product) ^ absl::Uint128Low64(product);
      }
    }
    lanes_ = lanes;
    lanes_[0] += Hash(run, size);
  }

  static uint64_t Hash(const void* bytes, size_t size) {
    return std::hash<std::string_view>()({static_cast<const char*>(bytes), size});
  }

  void Flush() {
    Mix(gathered_, used_);
    used_ = 0;
  }

  // The digits of pi.
  std::array<uint64_t, 4> lanes_ = {0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0,
                                    0x082EFA98EC4E6C89};
  size_t used_ = 0;
  std::byte gathered_[4096];
};

}  // namespace

uint64_t Fingerprint(const std::byte* origin, const Layout& layout, int64_t element_size) {
  // The distinct elements as runs in ascending memory: any order serves, if it is always the same.
  int64_t run = 1;
  int64_t elements = 1;
  IntVector sizes;
  IntVector strides;
  for (const int64_t dim : DimOrder(layout)) {
    if (layout.size(dim) == 1 || layout.stride(dim) == 0) continue;
    elements *= layout.size(dim);
    if (const int64_t stride = std::abs(layout.stride(dim)); stride == run) {
      run *= layout.size(dim);
    } else {
      sizes.insert(sizes.begin(), layout.size(dim));
      strides.insert(strides.begin(), stride);
    }
  }
  const std::byte* lowest = origin + (layout.span_begin() - layout.offset()) * element_size;
  Hasher hasher;
  if (const int64_t span = layout.span_end() - layout.span_begin(); elements >= span) {
    hasher.Add(lowest, span * element_size);
  } else {
    ForEachOffset(*Layout::Make(sizes, strides), [&](int64_t offset) {
      hasher.Add(lowest + offset * element_size, run * element_size);
    });
  }
  return hasher.Finish();
}

}  // namespace stridewise::internal
