// A cast from or to a storage-only type gives what a model gives, which works on exact values and
// finds the nearest 8-bit float by trying them all.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;

// Holds every 64-bit integer and every double.
using Exact = long double;

struct Float8 {
  // The magnitude of a code, as if none stood for infinity or NaN.
  Exact Magnitude(int code) const {
    const int exponent = code / mantissas;
    const Exact fraction = Exact(code % mantissas) / mantissas;
    return std::ldexp(exponent == 0 ? fraction : 1 + fraction, std::max(exponent, 1) - bias);
  }

  int end() const { return has_infinity ? 128 - mantissas : 128; }

  Exact Decode(int bits) const {
    if (has_infinity ? bits % 128 > end() : bits == 128) return NAN;
    return (bits >= 128 ? -1 : 1) * (bits % 128 == end() ? INFINITY : Magnitude(bits % 128));
  }

  Exact Round(Exact value) const {
    if (std::isnan(value)) return NAN;
    int code = 0;
    for (; code < end(); ++code) {
      const Exact middle = (Magnitude(code) + Magnitude(code + 1)) / 2;
      if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) break;
    }
    if (code == end()) return has_infinity ? std::copysign(Exact(INFINITY), value) : NAN;
    return code == 0 && !has_infinity ? 0 : std::copysign(Magnitude(code), value);
  }

  DType dtype;
  int mantissas;
  int bias;
  bool has_infinity;
};

constexpr Float8 kFloat8s[] = {{kFloat8E4M3Fnuz, 8, 8, false},
                               {kFloat8E5M2Fnuz, 4, 16, false},
                               {kFloat8E4M3B11Fnuz, 8, 11, false},
                               {kFloat8E4M3Ieee, 8, 7, true},
                               {kFloat8E3M4, 16, 3, true}};

const Float8* FindFloat8(DType dtype) {
  const auto* found = std::ranges::find(kFloat8s, dtype, &Float8::dtype);
  return found == std::end(kFloat8s) ? nullptr : found;
}

bool IsFloat(DType dtype) { return IsFloating(dtype) || FindFloat8(dtype) != nullptr; }
bool IsSigned(DType dtype) { return DTypeName(dtype).starts_with("int"); }
Exact Modulus(DType dtype) {
  return std::ldexp(Exact(1), static_cast<int>(8 * ElementSize(dtype)));
}

Exact Wrap(Exact integer, DType dtype) {
  Exact low = std::fmod(integer, Modulus(dtype));
  if (low < 0) low += Modulus(dtype);
  return IsSigned(dtype) && low >= Modulus(dtype) / 2 ? low - Modulus(dtype) : low;
}

Exact ValueOf(const std::byte* element, DType dtype) {
  if (IsFloating(dtype)) return model::FloatFormat::Of(dtype).Load(element);
  uint64_t bits = 0;
  std::memcpy(&bits, element, ElementSize(dtype));
  if (const Float8* format = FindFloat8(dtype)) return format->Decode(static_cast<int>(bits));
  return dtype == kBool ? Exact(bits != 0) : Wrap(Exact(bits), dtype);
}

Exact Converted(Exact value, DType from, DType to) {
  if (to == kBool) return value != 0 ? 1 : 0;
  if (to == kFloat64) return static_cast<double>(value);
  if (IsFloat(to)) {
    const auto single = static_cast<float>(value);
    return IsFloating(to) ? model::FloatFormat::Of(to).Round(single)
                          : FindFloat8(to)->Round(single);
  }
  if (!IsFloat(from)) return Wrap(value, to);
  if (std::isnan(value)) return 0;
  const Exact half = Modulus(IsSigned(to) ? to : kInt64) / 2;
  return Wrap(std::clamp(std::trunc(value), -half, to == kUInt64 ? 2 * half - 1 : half - 1), to);
}

// Random bits are seldom a tie, or within the range of a narrow type.
void DrawValues(Source& source, const Operand& x) {
  const DType dtype = x.tensor.dtype();
  if (ElementSize(dtype) == 1 || source.OneIn(4)) return;
  Random random(source);
  const int top = source.Pick({12, 70});
  for (const int64_t offset : x.byte_offsets) {
    const auto digits = static_cast<double>(random.Next() % 128) - 64;
    if (IsFloating(dtype)) {
      const double value = std::ldexp(digits, static_cast<int>(random.Next() % (top + 22)) - 22);
      model::FloatFormat::Of(dtype).Store(&x.memory[offset], value);
    } else {
      const uint64_t bits =
          (static_cast<uint64_t>(static_cast<int64_t>(digits)) << random.Next() % 60) +
          random.Next() % 2;
      std::memcpy(&x.memory[offset], &bits, ElementSize(dtype));
    }
  }
}

absl::Status StorageOnlyCastsMatchModel(Source& source) {
  const Context& fast = DrawContext(source);
  const Context& context = source.OneIn(8) ? ReferenceContext() : fast;
  const DType odd =
      source.Bool() ? source.PickFrom(kFloat8s).dtype : source.Pick({kUInt16, kUInt32, kUInt64});
  const DType other =
      source.Pick({kFloat32, kFloat64, kInt64, kBFloat16, kFloat16, kBool, kUInt8, kInt8, kInt16,
                   kInt32, kFloat8E5M2, kUInt16, kUInt64, kFloat8E3M4, kFloat8E5M2Fnuz});
  const bool widens = source.Bool();
  const DType from = widens ? odd : other;
  const DType to = widens ? other : odd;
  const IntVector sizes = DrawSizes(source);
  const Operand x = DrawOperand(source, "x", sizes, from);
  DrawValues(source, x);
  const Operand out = DrawOperand(source, "out", sizes, to, Repeats::kNever);
  const std::vector<std::byte> before = out.Snapshot();
  source.Log("out.copy_(x)");
  SW_RETURN_IF_ERROR(Copy(context, out.tensor, x.tensor));
  SW_CLAIM(out.GapsMatch(before));
  for (size_t i = 0; i < x.byte_offsets.size(); ++i) {
    const Exact value = ValueOf(&x.memory[x.byte_offsets[i]], from);
    const Exact wanted = Converted(value, from, to);
    const Exact got = ValueOf(&out.memory[out.byte_offsets[i]], to);
    const bool same_sign = !IsFloat(to) || std::signbit(got) == std::signbit(wanted);
    SW_CLAIM(std::isnan(wanted) ? std::isnan(got) : got == wanted && same_sign,
             static_cast<double>(value), " became ", static_cast<double>(got), ", not ",
             static_cast<double>(wanted));
    source.Reached("overflow", std::isfinite(value) && !std::isfinite(wanted));
    source.Reached("above int64", !IsFloat(to) && wanted >= 0x1p63L);
  }
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(StorageOnlyCastsMatchModel, "overflow", "above int64", "permuted", "misaligned");

}  // namespace stridewise::proptest
