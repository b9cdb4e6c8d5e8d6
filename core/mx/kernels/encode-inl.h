// The arithmetic of MX quantization, in 16-bit integer lanes: twice as many as float would give.
//
// Every input first becomes bfloat16 bits. float and float16 round to odd, which keeps a trace of
// the dropped bits, so the later rounding to at most three mantissa bits is the one that the
// original would get. Dividing by the scale is then a subtraction from the exponent field.
//
// That fails only for a block that is not finite or lies at either end of float's range. Such a
// block is Rare, and must be done again by QuantizeMxBlock.

#if defined(STRIDEWISE_CORE_MX_KERNELS_ENCODE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MX_KERNELS_ENCODE_INL_H_
#undef STRIDEWISE_CORE_MX_KERNELS_ENCODE_INL_H_
#else
#define STRIDEWISE_CORE_MX_KERNELS_ENCODE_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/numeric/mx_block.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

inline constexpr int64_t kBf16Bytes = 2;

HWY_INLINE Halves Magnitude(Halves v) { return hn::And(v, Half(0x7FFF)); }

// max(a - b, 0), with the lanes read as unsigned.
HWY_INLINE Halves SubToZero(Halves a, Halves b) {
  const hn::RebindToUnsigned<HalfTag> du;
  return hn::BitCast(HalfTag(), hn::SaturatedSub(hn::BitCast(du, a), hn::BitCast(du, b)));
}

// LoadFloats without its care for the payload of a NaN, which quantizing drops anyway.
template <typename Value>
HWY_INLINE Floats LoadValues(const std::byte* from) {
  if constexpr (kConvertsInHardware<Value>) {
    return hn::PromoteTo(FloatTag(), LoadBytes(Float16Tag(), from));
  } else if constexpr (std::is_same_v<Value, BFloat16>) {
    return hn::PromoteTo(FloatTag(), LoadBytes(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from));
  } else {
    return LoadFloats<Value>(from);
  }
}

// The bfloat16 bits of two vectors, with the last one set if any that were dropped was.
HWY_INLINE Halves RoundToOdd(Floats lower, Floats upper) {
  // The sum carries into bit 16 unless the low half is zero.
  const auto round = [](Floats floats) HWY_ATTR {
    const auto bits = hn::BitCast(WordTag(), floats);
    return hn::ShiftRight<16>(hn::Or(bits, hn::Add(hn::And(bits, Word(0xFFFF)), Word(0xFFFF))));
  };
  return hn::OrderedDemote2To(HalfTag(), round(lower), round(upper));
}

// Loads one vector of values as bfloat16 bits.
template <typename Value>
HWY_INLINE Halves LoadRoundedToOdd(const std::byte* from) {
  if constexpr (std::is_same_v<Value, BFloat16>) return LoadBytes(HalfTag(), from);
  return RoundToOdd(LoadValues<Value>(from), LoadValues<Value>(from + kFloatLanes * sizeof(Value)));
}

template <typename Element>
class MxEncoder {
 public:
  static constexpr int64_t kPerByte = Element::kSignShift == 3 ? 2 : 1;

  // What to add to the bits of a block's maximum, so that they carry into the exponent exactly when
  // `rounding` picks the next larger scale.
  static HWY_INLINE Halves Carry(MxRounding rounding) {
    switch (rounding) {
      case MxRounding::kSearch:
      case MxRounding::kRceil:  // Above the significand of the largest element, 1.5 or 1.75.
        return Half(kMantissa == 1 ? 0x3F : 0x1F);
      case MxRounding::kCeil:
        return Half(0x7F);
      case MxRounding::kEven:
        return Half(0x40 >> kMantissa);
      case MxRounding::kFloor:
        break;
    }
    return Half(0);
  }

  static HWY_INLINE Halves Scales(Halves maxima, Halves carry) {
    return SubToZero(hn::ShiftRight<7>(hn::Add(maxima, carry)), Half(Element::kMaxExponent));
  }

  // What Encode subtracts from the magnitudes of blocks with these scales: one more than the
  // bfloat16 pattern from which exponents are counted.
  static HWY_INLINE Halves Floors(Halves scales) {
    return hn::Add(hn::ShiftLeft<7>(SubToZero(scales, Half(kLeastScale))), Half(1));
  }

  // A mask of the blocks that Encode cannot handle, and that need the scalar code.
  static HWY_INLINE uint64_t Rare(Halves maxima, Halves scales) {
    const auto tiny = hn::And(hn::Lt(scales, Half(kLeastScale)), hn::Gt(maxima, Half(0)));
    return hn::BitsFromMask(HalfTag(), hn::Or(tiny, hn::Ge(maxima, Half(0x7F00))));
  }

  // Encode takes this many elements at a time: a whole number of blocks, and of cache lines.
  static constexpr int64_t kStep = 4 * kMxBlockSize;

  // Writes the codes of kStep bfloat16. `floor_at(i)` gives Floors for the vector from element i.
  template <typename FloorAt>
  static SW_LARGE_INLINE void Encode(std::byte* codes, const std::byte* bf16,
                                     const FloorAt& floor_at, bool stream) {
    if constexpr (kPerByte == 1) {
      EncodeBytes(codes, bf16, floor_at, stream);
    } else {
      EncodeNibbles(codes, bf16, floor_at, stream);
    }
  }

 private:
  static constexpr bool kInterleaves = HWY_ARCH_X86 ? kVectorBytes > 16 : false;
  static constexpr int64_t kPair = 2 * kHalfLanes;
  static constexpr int kMantissa = Element::kMantissaBits;
  static constexpr int kDropped = 7 - kMantissa;
  // Exponents are counted so that 0 rounds to zero and kFirstNormal is the element's first normal
  // one. Those between give subnormal elements.
  static constexpr int kFirstNormal = kMantissa + 2;
  // Under a smaller scale, bfloat16's own subnormals would matter.
  static constexpr int kLeastScale = Element::kBias + kFirstNormal - 1;

  static HWY_INLINE Halves At(const std::byte* bf16, int64_t i) {
    return LoadBytes(HalfTag(), bf16 + i * kBf16Bytes);
  }

  template <typename FloorAt>
  static HWY_INLINE void EncodeBytes(std::byte* codes, const std::byte* bf16,
                                     const FloorAt& floor_at, bool stream) {
    const auto store = [&](int64_t i, Bytes magnitudes) HWY_ATTR {
      const Bytes saturated = hn::Min(magnitudes, Byte(Element::kMaxCode));
      StoreBytes(InOrder(hn::OrAnd(saturated, Signs(bf16, i), Byte(0x80))), codes + i, stream);
    };
    // Only one in ten thousand normally distributed values comes out subnormal in E4M3, and all
    // others need just a shift. That is half the work.
    Bytes rounded[kStep / kPair];
    Bytes least = Byte(0xFF);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kStep; i += kPair) {
      const int64_t j = i + kHalfLanes;
      rounded[i / kPair] = Narrow(ByteTag(), RoundAsNormal(At(bf16, i), floor_at(i)),
                                  RoundAsNormal(At(bf16, j), floor_at(j)));
      least = hn::Min(least, hn::Sub(rounded[i / kPair], Byte(1 << kMantissa)));
    }
    const Bytes subnormals = Byte((kFirstNormal - 1) << kMantissa);
    if (HWY_LIKELY(hn::AllTrue(ByteTag(), hn::Ge(least, subnormals)))) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kStep; i += kPair) {
        store(i, hn::SaturatedSub(rounded[i / kPair], subnormals));
      }
      return;
    }
    HWY_UNROLL(1)
    for (int64_t i = 0; i < kStep; i += kPair) {
      const int64_t j = i + kHalfLanes;
      store(i, Narrow(ByteTag(), RoundAny(At(bf16, i), floor_at(i)),
                      RoundAny(At(bf16, j), floor_at(j))));
    }
  }

  // Every point halfway between two E2M1 values has two mantissa bits, so the quarter of a binade
  // in which a value lies decides its code. Quarter 4 begins at 0.25, and quarter 10 at 0.75.
  template <typename FloorAt>
  static HWY_INLINE void EncodeNibbles(std::byte* codes, const std::byte* bf16,
                                       const FloorAt& floor_at, bool stream) {
    const Bytes above_one =
        hn::Dup128VecFromValues(ByteTag(), 0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 6, 6);
    const auto quarters = [&](int64_t i) HWY_ATTR {
      return hn::ShiftRight<5>(TiesToEven(At(bf16, i), floor_at(i)));
    };
    const auto pairs = [&](int64_t i) HWY_ATTR {
      const Bytes quarter = Narrow(ByteTag(), quarters(i), quarters(i + kHalfLanes));
      const auto past = [&](int first, int most) HWY_ATTR {
        return hn::Min(hn::SaturatedSub(quarter, Byte(first)), Byte(most));
      };
      const Bytes magnitudes = hn::Add(past(3, 1), hn::TableLookupBytes(above_one, past(9, 15)));
      const auto signs = hn::ShiftRight<4>(hn::BitCast(HalfTag(), Signs(bf16, i)));
      const Bytes nibbles =
          InOrder(hn::OrAnd(magnitudes, hn::BitCast(ByteTag(), signs), Byte(0x08)));
      const auto weights = hn::BitCast(hn::RebindToSigned<ByteTag>(), Half(0x1001));
      return hn::SatWidenMulPairwiseAdd(HalfTag(), nibbles, weights);
    };
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kStep; i += 2 * kPair) {
      StoreBytes(InOrder(Narrow(ByteTag(), pairs(i), pairs(i + kPair))), codes + i / 2, stream);
    }
  }

  // Saturates to bytes. x86 interleaves the two in runs of eight, which InOrder then undoes once.
  template <class D>
  static HWY_INLINE hn::Vec<D> Narrow(D d, Halves a, Halves b) {
    return kInterleaves ? hn::ReorderDemote2To(d, a, b) : hn::OrderedDemote2To(d, a, b);
  }
  static HWY_INLINE Bytes InOrder(Bytes narrowed) {
    if constexpr (kInterleaves) {
      const hn::Repartition<uint64_t, HalfTag> d;
      const auto runs = hn::BitCast(d, narrowed);
      return hn::BitCast(ByteTag(), hn::ConcatLowerLower(d, hn::ConcatOdd(d, runs, runs),
                                                         hn::ConcatEven(d, runs, runs)));
    }
    return narrowed;
  }

  // The scaled magnitude, minus 1 and plus the last bit that will be kept. Rounding that with ties
  // up rounds the original with ties to even.
  static HWY_INLINE Halves TiesToEven(Halves bf16, Halves floor) {
    const Halves odd = hn::And(hn::ShiftRight<kDropped>(bf16), Half(1));
    return hn::Add(SubToZero(Magnitude(bf16), floor), odd);
  }

  // Rounds as if the element were normal, and returns the exponent (counted as for kFirstNormal)
  // and the mantissa. The multiply is a shift that rounds ties up.
  static HWY_INLINE Halves RoundAsNormal(Halves bf16, Halves floor) {
    return hn::MulFixedPoint15(TiesToEven(bf16, floor), Half(0x8000 >> kDropped));
  }

  // Rounds magnitudes to their codes, whether those are normal or subnormal.
  static HWY_INLINE Halves RoundAny(Halves bf16, Halves floor) {
    const Halves scaled = SubToZero(Magnitude(bf16), hn::Sub(floor, Half(1)));
    const Halves exponent = hn::Min(hn::ShiftRight<7>(scaled), Half(kFirstNormal));

    // A subnormal keeps its leading 1 and shifts further. Few targets can shift each 16-bit lane by
    // its own count, but all can multiply by a power of two from a table.
    constexpr auto kPower = [](int e) {
      return uint8_t(e <= kFirstNormal ? 128 >> (kFirstNormal - e) : 0);
    };
    const auto powers = hn::Dup128VecFromValues(ByteTag(), 0, kPower(1), kPower(2), kPower(3),
                                                kPower(4), kPower(5), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    const Halves power = hn::TableLookupBytes(hn::BitCast(HalfTag(), powers), exponent);
    const Halves unrounded =
        hn::ShiftLeft<kMantissa + 1>(hn::Sub(scaled, hn::ShiftLeft<7>(exponent)));

    // As in TiesToEven, with the last kept bit found by a multiply too.
    const Halves below = hn::Add(unrounded, Half((0x80 << (kMantissa + 1)) - 1));
    const Halves minus_odd = hn::BroadcastSignBit(hn::Mul(below, power));
    return hn::MulFixedPoint15(hn::Sub(below, minus_odd), power);
  }

  // The signs of the two vectors from element `i` on, in the top bit of each byte. Narrowing with
  // saturation keeps the sign.
  static HWY_INLINE Bytes Signs(const std::byte* bf16, int64_t i) {
    const hn::RebindToSigned<ByteTag> d;
    return hn::BitCast(ByteTag(), Narrow(d, At(bf16, i), At(bf16, i + kHalfLanes)));
  }
};

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MX_KERNELS_ENCODE_INL_H_
