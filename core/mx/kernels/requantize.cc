// Turns rowwise MX codes into columnwise ones in 8-bit lanes, without making their values.
//
// Scales are powers of two, so an element keeps its mantissa unless it becomes subnormal. Its
// *key* is its exponent and mantissa under the largest scale of its square of 32 x 32 elements,
// counted so that keys order as magnitudes do and 0 is zero. A column's largest key gives its
// scale, and a subtraction and a table then give each code.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/runs.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/mx/kernels/encode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

using Table = std::array<uint8_t, 16>;

template <typename Entry>
constexpr Table TableOf(const Entry& entry) {
  Table table{};
  for (int i = 0; i < 16; ++i) table[i] = static_cast<uint8_t>(entry(i));
  return table;
}

HWY_INLINE Bytes LookUp(const Table& table, Bytes indices) {
  return hn::TableLookupBytes(hn::LoadDup128(ByteTag(), table.data()), indices);
}

// The arithmetic of keys. A byte of codes has a *plane* for each element that it holds.
template <typename Element>
struct Keys {
  static constexpr int kPlanes = MxEncoder<Element>::kPerByte;
  static constexpr int kMantissa = Element::kMantissaBits;
  static constexpr int kBinade = 1 << kMantissa;
  // The binades by which a key lies above its code, which is the room for smaller scales.
  static constexpr int kLift = 15;
  // How far a normal element's code lies below the key that Rounded takes.
  static constexpr int kBelow = kMantissa * kBinade;

  // The key of a code under its own scale. A subnormal one is normalised.
  static constexpr int Lifted(int code) {
    if (code == 0) return 0;
    return code >= kBinade ? code + kLift * kBinade : Lifted(2 * code) - kBinade;
  }

  // The code nearest to `key`, where 0 is half the least element. Ties go to even.
  static constexpr int Rounded(int key) {
    const int dropped = kMantissa + 1 - key / kBinade;
    if (dropped <= 0) return std::min<int>(key - kBelow, Element::kMaxCode);
    const int significand = kBinade + key % kBinade;
    return (significand + (1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  }

  static HWY_INLINE Bytes Lift(Bytes codes, int plane) {
    if constexpr (kPlanes == 2) {
      static constexpr Table kKeys = TableOf([](int code) { return Lifted(code % 8); });
      return LookUp(kKeys, plane == 0 ? hn::And(codes, Byte(0x0F)) : hn::ShiftRight<4>(codes));
    } else {
      static constexpr Table kSteps = TableOf([](int code) { return Lifted(code) - code; });
      const Bytes magnitudes = hn::And(codes, Byte(0x7F));
      return hn::Add(magnitudes, LookUp(kSteps, hn::Min(magnitudes, Byte(15))));
    }
  }

  // The bits of a byte of codes that these keys give, which are counted as for Rounded.
  static HWY_INLINE Bytes Round(Bytes keys, int plane) {
    static constexpr Table kLow = TableOf(Rounded);
    if constexpr (kPlanes == 2) {
      static constexpr Table kSecond = TableOf([](int key) { return Rounded(key) << 4; });
      return LookUp(plane == 0 ? kLow : kSecond, keys);
    } else {
      // Each of these is right for its own range of keys, and no larger elsewhere.
      Bytes codes =
          hn::Max(LookUp(kLow, hn::Min(keys, Byte(15))), hn::SaturatedSub(keys, Byte(kBelow)));
      if constexpr (kBelow + kBinade > 16) {
        static constexpr Table kHigh = TableOf([](int i) { return i == 0 ? 0 : Rounded(16 + i); });
        codes = hn::Max(codes, LookUp(kHigh, hn::Min(hn::SaturatedSub(keys, Byte(16)), Byte(15))));
      }
      return hn::Min(codes, Byte(Element::kMaxCode));
    }
  }
};

template <typename Element>
class Recoder {
 public:
  Recoder(InputTile codes, TileShape shape)
      : codes_(codes), rows_(shape.rows), bytes_(shape.cols / kPlanes) {}

  bool Run(OutputTile out, std::byte* out_scales, const std::byte* scales, MxRounding rounding,
           Stores stores) {
    if (bytes_ < kVectorBytes) return false;
    MeasureScales(scales);
    MakeKeys();
    if (!ChooseScales(out_scales, rounding)) return false;
    const bool whole_lines = (BytesToLine(out.data) | out.row_stride | bytes_) % kCacheLine == 0;
    Encode(out, stores == Stores::kStreaming && whole_lines);
    return true;
  }

 private:
  using K = Keys<Element>;
  static constexpr int kPlanes = K::kPlanes;
  static constexpr int64_t kMostBytes = kMaxRecodedCols / kPlanes;
  static constexpr int64_t kBlockBytes = kMxBlockSize / kPlanes;
  static constexpr int64_t kMostBlocks = kMaxRecodedCols / kMxBlockSize;
  // Prefetchers follow only so many rows side by side.
  static constexpr int64_t kBandRows = 4;

  // Calls `visit(byte)` for vectors that cover a row. The last may overlap the one before it.
  template <typename Visit>
  HWY_INLINE void ForEachVector(const Visit& visit) const {
    const int64_t last = bytes_ - kVectorBytes;
    for (int64_t at = 0; at < last; at += kVectorBytes) visit(at);
    visit(last);
  }

  // The entry of each lane's block, for the vector at `byte`.
  static HWY_INLINE Bytes OfBlocks(const uint8_t* entries, uint64_t byte) {
    if constexpr (kVectorBytes <= kBlockBytes) return Byte(entries[byte / kBlockBytes]);
    return hn::TableLookupBytes(hn::LoadDup128(ByteTag(), entries + byte / kBlockBytes),
                                hn::ShiftRight < kPlanes == 1 ? 5 : 4 > (hn::Iota(ByteTag(), 0)));
  }

  // Finds each square's largest scale, and by how much the keys of each block lie lower for it.
  void MeasureScales(const std::byte* scales) {
    const hn::Full128<uint8_t> d;
    const int64_t blocks = bytes_ / kBlockBytes;
    for (int64_t b = 0; b < blocks; b += 16) {
      const auto of_row = [&](int64_t row)
                              HWY_ATTR { return LoadBytes(d, scales + row * blocks + b); };
      auto largest = hn::Zero(d);
      for (int64_t row = 0; row < rows_; ++row) largest = hn::Max(largest, of_row(row));
      hn::StoreU(largest, d, largest_scales_ + b);
      for (int64_t row = 0; row < rows_; ++row) {
        const auto binades = hn::Min(hn::Sub(largest, of_row(row)), hn::Set(d, 255 / K::kBinade));
        hn::StoreU(hn::ShiftLeft<K::kMantissa>(binades), d, lowerings_[row] + b);
      }
    }
  }

  void MakeKeys() {
    const ByteTag d;
    for (int plane = 0; plane < kPlanes; ++plane) {
      std::fill_n(maxima_[plane], bytes_, 0);
      std::fill_n(lifted_maxima_[plane], bytes_, 0);
    }
    for (int64_t band = 0; band < rows_; band += kBandRows) {
      int64_t rows[kBandRows];
      for (int64_t i = 0; i < kBandRows; ++i) rows[i] = std::min(band + i, rows_ - 1);
      const InputTile codes = codes_;
      ForEachVector([&](int64_t at) HWY_ATTR {
        HWY_UNROLL(2)
        for (int plane = 0; plane < kPlanes; ++plane) {
          Bytes largest = hn::LoadU(d, maxima_[plane] + at);
          Bytes largest_lifted = hn::LoadU(d, lifted_maxima_[plane] + at);
          HWY_UNROLL(4)
          for (const int64_t row : rows) {
            const Bytes lifted = K::Lift(LoadBytes(d, codes.at(row, 0) + at), plane);
            const Bytes keys = hn::SaturatedSub(lifted, OfBlocks(lowerings_[row], at));
            hn::StoreU(keys, d, keys_[row][plane] + at);
            largest = hn::Max(largest, keys);
            largest_lifted = hn::Max(largest_lifted, lifted);
          }
          hn::StoreU(largest, d, maxima_[plane] + at);
          hn::StoreU(largest_lifted, d, lifted_maxima_[plane] + at);
        }
      });
    }
  }

  // Also sets what each column's keys lose before they are rounded. Returns whether keys will do.
  bool ChooseScales(std::byte* scales, MxRounding rounding) {
    // The binade of a column's largest key under which nothing need be subtracted. In a lower one,
    // keys that were cut off at 0 might matter.
    constexpr int kLeastBinade = Element::kBias + Element::kMaxExponent + K::kMantissa;
    // Between these, old and new scales are far from the ends of float32's range.
    constexpr int kLeastScale = 40;
    constexpr int kLargestScale = 230;
    const ByteTag d;
    const Bytes carry =
        Byte(hn::GetLane(MxEncoder<Element>::Carry(rounding)) >> (7 - K::kMantissa));
    Bytes excess = hn::Zero(d);
    ForEachVector([&](int64_t at) HWY_ATTR {
      const Bytes old_scales = OfBlocks(largest_scales_, at);
      excess = hn::Or(excess, hn::SaturatedSub(old_scales, Byte(kLargestScale)));
      Bytes chosen[kPlanes];
      for (int plane = 0; plane < kPlanes; ++plane) {
        const Bytes lifted = hn::LoadU(d, lifted_maxima_[plane] + at);
        const auto zeros = hn::Eq(lifted, hn::Zero(d));
        const Bytes binades =
            hn::ShiftRight<K::kMantissa>(hn::Add(hn::LoadU(d, maxima_[plane] + at), carry));
        const Bytes too_low = hn::Or(hn::SaturatedSub(Byte(kLeastBinade), binades),
                                     hn::SaturatedSub(Byte(kLeastScale), old_scales));
        excess = hn::Or3(excess, hn::IfThenZeroElse(zeros, too_low),
                         hn::SaturatedSub(lifted, Byte(K::Lifted(Element::kMaxCode))));
        const Bytes above = hn::Sub(binades, Byte(kLeastBinade));
        hn::StoreU(hn::ShiftLeft<K::kMantissa>(above), d, losses_[plane] + at);
        chosen[plane] = hn::IfThenZeroElse(
            zeros, hn::Add(hn::Add(old_scales, above), Byte(K::kMantissa - K::kLift)));
      }
      auto* const to = reinterpret_cast<uint8_t*>(scales) + at * kPlanes;
      if constexpr (kPlanes == 1) hn::StoreU(chosen[0], d, to);
      if constexpr (kPlanes == 2) hn::StoreInterleaved2(chosen[0], chosen[1], d, to);
    });
    return hn::AllTrue(d, hn::Eq(excess, hn::Zero(d)));
  }

  void Encode(OutputTile out, bool stream) const {
    const ByteTag d;
    // The next tile probably lies to the right, unless this one has whole rows.
    const int64_t ahead = codes_.row_stride > bytes_ ? bytes_ : rows_ * codes_.row_stride;
    for (int64_t row = 0; row < rows_; ++row) {
      const std::byte* const from = codes_.at(row, 0);
      std::byte* const to = out.at(row, 0);
      ForEachVector([&](int64_t at) HWY_ATTR {
        PrefetchBeyond(from, ahead + at);
        Bytes result = hn::And(LoadBytes(d, from + at), Byte(kPlanes == 1 ? 0x80 : 0x88));
        HWY_UNROLL(2)
        for (int plane = 0; plane < kPlanes; ++plane) {
          const Bytes keys = hn::SaturatedSub(hn::LoadU(d, keys_[row][plane] + at),
                                              hn::LoadU(d, losses_[plane] + at));
          result = hn::Or(result, K::Round(keys, plane));
        }
        StoreBytes(result, to + at, stream);
      });
    }
  }

  alignas(kCacheLine) uint8_t keys_[kMxBlockSize][kPlanes][kMostBytes];
  // These three have an entry for each column.
  alignas(kCacheLine) uint8_t maxima_[kPlanes][kMostBytes];
  alignas(kCacheLine) uint8_t lifted_maxima_[kPlanes][kMostBytes];
  alignas(kCacheLine) uint8_t losses_[kPlanes][kMostBytes];
  // OfBlocks reads past these.
  uint8_t lowerings_[kMxBlockSize][kMostBlocks + kRecodedScaleSlack];
  uint8_t largest_scales_[kMostBlocks + kRecodedScaleSlack];
  const InputTile codes_;
  const int64_t rows_;
  const int64_t bytes_;  // Of a row.
};

bool RecodeMxColumnsImpl(OutputTile codes, std::byte* scales, InputTile row_codes,
                         const std::byte* row_scales, TileShape shape, MxOptions options,
                         Stores stores) {
  return VisitMxElement(options.element, [&]<typename Element>() HWY_ATTR {
    return Recoder<Element>(row_codes, shape)
        .Run(codes, scales, row_scales, options.rounding, stores);
  });
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(RecodeMxColumnsImpl);

bool RecodeMxColumns(OutputTile codes, std::byte* scales, InputTile row_codes,
                     const std::byte* row_scales, TileShape shape, MxOptions options,
                     Stores stores) {
  const auto run = HWY_DYNAMIC_DISPATCH(RecodeMxColumnsImpl);
  return run(codes, scales, row_codes, row_scales, shape, options, stores);
}

}  // namespace stridewise::cpu
#endif
