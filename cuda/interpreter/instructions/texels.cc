#include "stridewise/cuda/interpreter/instructions/texels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "stridewise/cuda/interpreter/instructions/narrow_float.h"

namespace stridewise::cuda::interpreter {
namespace {

using Channel = TexelFormat::Channel;
using Packing = TexelFormat::Packing;

// Where a channel of a texel that is not compressed lies, and its range as an integer.
struct Field {
  Field(const TexelFormat& format, uint32_t channel)
      : is_signed(format.channel == Channel::kSigned) {
    const bool packed = format.packing == Packing::k1010102;
    first = channel * (packed ? 10 : 8 * format.channel_bytes);
    width = packed ? std::min(10U, 32 - first) : 8 * format.channel_bytes;
  }

  uint32_t mask() const { return ~0U >> (32 - width); }
  int64_t largest() const { return mask() >> (is_signed ? 1 : 0); }
  Row In(const Row* stored) const {
    return MakeRow([&](int lane) { return stored[first / 32][lane] >> first % 32 & mask(); });
  }

  bool is_signed;
  uint32_t first;
  uint32_t width;
};

uint32_t Bits(double x) { return std::bit_cast<uint32_t>(static_cast<float>(x)); }

Row Widened(const TexelFormat& format, Field field, Row bits) {
  if (field.width == 32) return bits;
  if (format.channel == Channel::kFloat) {
    const NarrowFormat half = NarrowFormat::Of(ptx::kF16);
    return MakeRow([&](int lane) { return std::bit_cast<uint32_t>(half.Widen(bits[lane])); });
  }
  const uint32_t spare = field.is_signed ? 32 - field.width : 0;
  bits = MakeRow([&](int lane) { return static_cast<int32_t>(bits[lane] << spare) >> spare; });
  if (!format.normalized) return bits;
  const auto largest = static_cast<float>(field.largest());
  return MakeRow([&](int lane) {
    return std::bit_cast<uint32_t>(
        std::max(static_cast<float>(static_cast<int32_t>(bits[lane])) / largest, -1.0F));
  });
}

uint32_t Narrowed(const TexelFormat& format, Field field, uint32_t bits) {
  const auto x = std::bit_cast<float>(bits);
  if (format.channel == Channel::kFloat)
    return field.width == 32 ? bits : NarrowFormat::Of(ptx::kF16).Narrow(x);
  const int64_t largest = field.largest();
  if (format.normalized) {
    const double clamped = x == x ? std::clamp(x, field.is_signed ? -1.0F : 0.0F, 1.0F) : 0;
    return static_cast<uint32_t>(std::lrint(clamped * static_cast<double>(largest)));
  }
  if (!field.is_signed) return static_cast<uint32_t>(std::min<int64_t>(bits, largest));
  return static_cast<uint32_t>(
      std::clamp<int64_t>(static_cast<int32_t>(bits), -largest - 1, largest));
}

// Eight bytes: two colours of 5, 6 and 5 bits, and two bits for each texel that choose one of them
// or a mixture. In BC1 alone, colours that do not descend leave one choice for transparent black.
Texel ColourOf(uint32_t ends, uint32_t choices, int place, bool may_be_transparent) {
  const uint32_t choice = choices >> 2 * place & 3;
  const bool halves = may_be_transparent && (ends & 0xFFFF) <= ends >> 16;
  if (halves && choice == 3) return {};
  const double weight = choice < 2 ? choice : halves ? 0.5 : (choice - 1) / 3.0;
  const auto mixed = [&](int shift, uint32_t largest) {
    return Bits(
        ((1 - weight) * (ends >> shift & largest) + weight * (ends >> (16 + shift) & largest)) /
        largest);
  };
  return {mixed(11, 31), mixed(5, 63), mixed(0, 31), Bits(1)};
}

// Eight bytes: two values, and three bits for each texel that choose one of them or a mixture.
// Values that do not descend leave two choices for the ends of the whole range.
uint32_t ShadeOf(uint64_t block, int place, bool is_signed) {
  const auto end = [&](int shift) {
    return is_signed ? int{static_cast<int8_t>(block >> shift)}
                     : static_cast<uint8_t>(block >> shift);
  };
  const auto value = [&](int code) {
    return is_signed ? std::max(code / 127.0, -1.0) : code / 255.0;
  };
  const auto choice = static_cast<int>(block >> (16 + 3 * place) & 7);
  const int steps = end(0) > end(8) ? 7 : 5;
  if (choice > steps) return Bits(choice == 7 ? 1 : is_signed ? -1 : 0);
  const double weight = choice < 2 ? choice : (choice - 1.0) / steps;
  return Bits((1 - weight) * value(end(0)) + weight * value(end(8)));
}

Texel Decompressed(const TexelFormat& format, const Texel& stored, int place) {
  const uint64_t front = Join(stored[1], stored[0]);
  const bool is_signed = format.channel == Channel::kSigned;
  if (format.packing == Packing::kBc1) return ColourOf(stored[0], stored[1], place, true);
  if (format.packing == Packing::kBc4) return {ShadeOf(front, place, is_signed)};
  if (format.packing == Packing::kBc5)
    return {ShadeOf(front, place, is_signed),
            ShadeOf(Join(stored[3], stored[2]), place, is_signed)};
  Texel texel = ColourOf(stored[2], stored[3], place, false);
  texel[3] = format.packing == Packing::kBc2
                 ? Bits(static_cast<double>(front >> 4 * place & 15) / 15)
                 : ShadeOf(front, place, false);
  return texel;
}

double Linear(double srgb) {
  return srgb <= 0.04045 ? srgb / 12.92 : std::pow((srgb + 0.055) / 1.055, 2.4);
}

}  // namespace

uint32_t ChannelsOf(const TexelFormat& format) {
  if (format.packing == Packing::kNone) return format.channels;
  return format.packing == Packing::kBc4 ? 1 : format.packing == Packing::kBc5 ? 2 : 4;
}

void Separate(const TexelFormat& format, const Row* stored, Row* channels) {
  for (uint32_t i = 0; i < ChannelsOf(format); ++i) {
    channels[i] = format.packing == Packing::kNone ? Field(format, i).In(stored) : Row{};
    for (uint32_t word = 0; word < format.channels && format.packing != Packing::kNone; ++word)
      channels[i] = MakeRow([&](int lane) { return channels[i][lane] | stored[word][lane]; });
  }
}

void Unpack(const TexelFormat& format, const Row* stored, const Row& places, Mask lanes,
            Row* channels) {
  const uint32_t count = ChannelsOf(format);
  for (uint32_t i = 0; i < count && !format.compressed(); ++i) {
    const Field field(format, i);
    channels[i] = Widened(format, field, field.In(stored));
  }
  for (const int lane : Each(format.compressed() ? lanes : 0)) {
    Texel block = {};
    for (uint32_t i = 0; i < format.channels; ++i) block[i] = stored[i][lane];
    const Texel texel = Decompressed(format, block, static_cast<int>(places[lane]));
    for (uint32_t i = 0; i < count; ++i) channels[i][lane] = texel[i];
  }
  for (const int lane : Each(format.srgb ? lanes : 0)) {
    for (uint32_t i = 0; i < std::min(count, 3U); ++i)
      channels[i][lane] = Bits(Linear(std::bit_cast<float>(channels[i][lane])));
  }
}

Texel Pack(const TexelFormat& format, const Texel& channels) {
  Texel stored = {};
  for (uint32_t i = 0; i < ChannelsOf(format); ++i) {
    const Field field(format, i);
    stored[field.first / 32] |= (Narrowed(format, field, channels[i]) & field.mask())
                                << field.first % 32;
  }
  return stored;
}

}  // namespace stridewise::cuda::interpreter
