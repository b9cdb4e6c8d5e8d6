// Vector loads and stores through byte pointers, which promise no alignment.

#if defined(STRIDEWISE_CORE_CPU_BYTES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_CPU_BYTES_INL_H_
#undef STRIDEWISE_CORE_CPU_BYTES_INL_H_
#else
#define STRIDEWISE_CORE_CPU_BYTES_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/tile.h"

// HWY_INLINE for a long function with many callers. Under a sanitizer each copy takes seconds to
// compile.
#if HWY_IS_ASAN || HWY_IS_TSAN
#define SW_LARGE_INLINE HWY_NOINLINE
#else
#define SW_LARGE_INLINE HWY_INLINE
#endif

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kCacheLine = 64;

using ByteTag = hn::ScalableTag<uint8_t>;
using Bytes = hn::Vec<ByteTag>;
inline constexpr int64_t kVectorBytes = hn::MaxLanes(ByteTag());
HWY_INLINE Bytes Byte(int bits) { return hn::Set(ByteTag(), static_cast<uint8_t>(bits)); }

// How far `address` is below the next cache line.
HWY_INLINE int64_t BytesToLine(const std::byte* address) {
  return static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(address)) % kCacheLine);
}

// Whether whole vectors, stored back to back from `address`, may stream.
HWY_INLINE bool MayStream(Stores stores, const std::byte* address) {
  return stores == Stores::kStreaming && BytesToLine(address) % kVectorBytes == 0;
}

template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
}

// With `stream`, `to` must be aligned to the vector, which must be at least 16 bytes.
template <class V>
HWY_INLINE void StoreBytes(V v, std::byte* to, bool stream = false) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> d;
  if constexpr (hn::MaxLanes(d) >= 16) {
    if (stream) return hn::Stream(hn::BitCast(d, v), d, reinterpret_cast<uint8_t*>(to));
  }
  hn::StoreU(hn::BitCast(d, v), d, reinterpret_cast<uint8_t*>(to));
}

// Asks the second-level cache, or with 3 the first, for a line that may lie outside the buffer of
// `base`.
template <int kLocality = 2>
HWY_INLINE void PrefetchBeyond(const std::byte* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLocality);
}

// Keeps memory busy ahead of a loop that reads a run from start to end. Addresses are integers
// because they may lie past the end of the buffer.
class Prefetcher {
 public:
  // A short run may have a gap after it, which is not worth fetching.
  explicit Prefetcher(int64_t run_bytes) : far_(static_cast<uintptr_t>(run_bytes) >= 4 * kWindow) {}

  // Call once for each cache line that the loop reads.
  HWY_INLINE void After(const std::byte* line) const {
    const auto address = reinterpret_cast<uintptr_t>(line);
    Fetch<3>(address + kNear);
    if (far_) Fetch<2>(FarLine(address) + address / kCacheLine % 4 * kPage);
  }

  // The same for four lines at once, for a loop that has no issue slots to spare.
  HWY_INLINE void AfterFour(const std::byte* lines) const {
    const auto address = reinterpret_cast<uintptr_t>(lines);
    for (uintptr_t i = 0; i < 4; ++i) Fetch<3>(address + kNear + i * kCacheLine);
    if (!far_) return;
    for (uintptr_t i = 0; i < 4; ++i) Fetch<2>(FarLine(address) + i * kPage);
  }

 private:
  static constexpr uintptr_t kNear = 2048;
  static constexpr uintptr_t kPage = 4096;
  static constexpr uintptr_t kWindow = 4 * kPage;

  // The hardware prefetcher follows each page by itself, so we advance through the four pages of a
  // later window side by side. One core then has more lines in flight than a linear order gives it.
  // This is the position in the first of them.
  static HWY_INLINE uintptr_t FarLine(uintptr_t address) {
    return (address / kWindow + 2) * kWindow + address % kWindow / 4;
  }

  template <int kLocality>
  static HWY_INLINE void Fetch(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLocality);
  }

  const bool far_;
};

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_CPU_BYTES_INL_H_
