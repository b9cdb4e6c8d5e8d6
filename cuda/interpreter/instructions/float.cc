// Floating-point arithmetic.
//
// A product and a sum are never fused, though ptxas may fuse those that give no rounding. An
// approximate instruction gets the host library's result, which is within its stated error.

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "stridewise/cuda/interpreter/instructions/lanewise.h"
#include "stridewise/cuda/interpreter/instructions/narrow_float.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::kF32;
using ptx::kF64;

// A handler for floats, and one for doubles.
struct Handlers {
  Handler of_floats;
  Handler of_doubles = nullptr;
};

template <int kInputs, typename Function>
Handler OfFloats(Function) {
  if constexpr (kInputs == 1) return Lanewise([](float a) { return Canonical(Function()(a)); });
  if constexpr (kInputs == 2)
    return Lanewise([](float a, float b) { return Canonical(Function()(a, b)); });
  if constexpr (kInputs == 3)
    return Lanewise([](float a, float b, float c) { return Canonical(Function()(a, b, c)); });
}

template <int kInputs, typename Function>
Handlers OfBoth(Function function) {
  Handlers handlers = {OfFloats<kInputs>(function)};
  if constexpr (kInputs == 1)
    handlers.of_doubles = Lanewise([](double a) { return Function()(a); });
  if constexpr (kInputs == 2)
    handlers.of_doubles = Lanewise([](double a, double b) { return Function()(a, b); });
  if constexpr (kInputs == 3)
    handlers.of_doubles =
        Lanewise([](double a, double b, double c) { return Function()(a, b, c); });
  return handlers;
}

struct Options {
  Rounding rounding = Rounding::kNearestEven;
  bool flushes = false;
  bool saturates = false;
  bool relu = false;
  uint32_t mode = 0;
};

bool IsNarrow(const Decoder& d) { return d.type().element_bits() == 16; }

// bfloat16 has the subnormals of a float, and only ex2 flushes them.
bool TakeFlush(Decoder& d) {
  return d.type() != kF64 && (d.type().kind != Type::Kind::kBFloat || d.opcode() == "ex2") &&
         d.Take("ftz");
}

Words EmitFlush(Decoder& d, const Words& floats) {
  if (d.type().kind == Type::Kind::kFloat && IsNarrow(d)) return EmitFlushHalves(d, floats);
  Words flushed;
  for (const Word word : floats)
    flushed.push_back(Computed(d, Lanewise([](float a) { return FlushSubnormal(a); }), {word})[0]);
  return flushed;
}

// Any type goes through the handler for floats, one element at a time.
void EmitArithmetic(Decoder& d, Handlers handlers, size_t inputs, const Options& options) {
  const Type type = d.type();
  std::vector<Words> operands;
  for (size_t i = 1; i <= inputs; ++i) {
    const Words value = IsNarrow(d) ? EmitWiden(d, d.In(i), type) : d.In(i);
    operands.push_back(options.flushes ? EmitFlush(d, value) : value);
  }
  const int words = type == kF64 ? 2 : 1;
  Words result;
  for (int element = 0; element < type.count; ++element) {
    Words values;
    for (const Words& operand : operands) values = std::move(values) + operand.Part(element, words);
    const Words out = d.Temporary(words);
    EmitRounded(d, options.rounding, type == kF64 ? handlers.of_doubles : handlers.of_floats, out,
                values, {.mode = options.mode});
    result = std::move(result) + out;
  }
  if (options.flushes) {
    // It is the rounded result that is flushed.
    if (IsNarrow(d))
      result = EmitWiden(d, EmitNarrow(d, result, type, NarrowFormat::Of(type)), type);
    result = EmitFlush(d, result);
  }
  if (options.saturates) result = EmitSaturate(d, result);
  if (options.relu) result = EmitRelu(d, result);
  d.EmitCopy(d.Out(0), IsNarrow(d) ? EmitNarrow(d, result, type, NarrowFormat::Of(type)) : result);
}

Options TakeOptions(Decoder& d) {
  Options options = {
      .flushes = TakeFlush(d),
      .saturates = d.type().kind == Type::Kind::kFloat && d.type() != kF64 && d.Take("sat")};
  if (IsNarrow(d)) {
    d.Take("rn");
  } else {
    options.rounding = TakeRounding(d).value_or(Rounding::kNearestEven);
  }
  return options;
}

// A float has over twice the precision of a narrow type, so rounding these twice does no harm.
void DecodeBinary(Decoder& d) {
  EmitArithmetic(d,
                 d.opcode() == "add"   ? OfBoth<2>([](auto a, auto b) { return a + b; })
                 : d.opcode() == "sub" ? OfBoth<2>([](auto a, auto b) { return a - b; })
                                       : OfBoth<2>([](auto a, auto b) { return a * b; }),
                 2, TakeOptions(d));
}

// fma.oob gives 0 for the NaN with which the TMA fills what is outside a tensor, and is otherwise
// plain. NVIDIA does not say which NaN that is, so none is run. The inputs are floats.
const Instruction* RefuseNans(Warp& warp, const Instruction& in) {
  for (int i = 0; i < in.inputs; ++i) {
    for (const int lane : Each(warp.active())) {
      const bool defined = !warp.tracks_undefined() || warp.ShadowOf(in.input(i))[lane] == 0;
      if (!defined || !std::isnan(std::bit_cast<float>(warp[in.input(i)][lane]))) continue;
      warp.Report(Check::kUnsupported,
                  "fma.oob of a NaN is not supported, since its special NaN is not documented",
                  lane, in);
    }
  }
  return in.next();
}

void DecodeFma(Decoder& d) {
  if (IsNarrow(d) && d.Take("oob")) {
    for (size_t i = 1; i <= 3; ++i) d.Emit(RefuseNans, {}, EmitWiden(d, d.In(i), d.type()));
  }
  Options options = TakeOptions(d);
  options.relu = IsNarrow(d) && d.Take("relu");
  EmitArithmetic(
      d,
      IsNarrow(d)
          ? Handlers{OfFloats<3>([](float a, float b, float c) { return NarrowFma(a, b, c); })}
          : OfBoth<3>([](auto a, auto b, auto c) { return std::fma(a, b, c); }),
      3, options);
}

void DecodeDivide(Decoder& d) {
  Options options = {.flushes = TakeFlush(d)};
  const std::optional<std::string_view> kind =
      d.type() == kF32 ? d.TakeOneOf("approx full") : std::nullopt;
  if (kind == "approx") {
    // It multiplies by a reciprocal, which for the largest divisors is flushed to zero.
    return EmitArithmetic(d, {OfFloats<2>([](float a, float b) {
                            return std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
                          })},
                          2, options);
  }
  if (!kind) options.rounding = TakeRounding(d).value_or(Rounding::kNearestEven);
  EmitArithmetic(d, OfBoth<2>([](auto a, auto b) { return a / b; }), 2, options);
}

// rcp, sqrt and rsqrt.
void DecodeRoot(Decoder& d) {
  Options options = {.flushes = TakeFlush(d)};
  const bool approximate = (d.opcode() != "sqrt" || d.type() == kF32) && d.Take("approx");
  if (!approximate && d.opcode() != "rsqrt")
    options.rounding = TakeRounding(d).value_or(Rounding::kNearestEven);
  if (approximate && d.type() == kF64 && d.Take("ftz")) {
    // These two use only the high word, and give only that.
    const Words high = Computed(
        d, Lanewise([](Mode root, uint32_t word) {
          const auto a =
              std::bit_cast<double>(Join((word & 0x7FF00000) == 0 ? word & kSignBit : word, 0));
          const double result = 1 / (root.Has(1) ? std::sqrt(a) : a);
          const auto bits = static_cast<uint32_t>(std::bit_cast<uint64_t>(result) >> 32);
          return result != result           ? kCanonicalNan
                 : (bits & 0x7FF00000) == 0 ? bits & kSignBit
                                            : bits;
        }),
        d.In(1).Part(1, 1), {.mode = d.opcode() == "rsqrt"});
    return d.EmitCopy(d.Out(0), d.Constant(0) + high);
  }
  EmitArithmetic(
      d,
      d.opcode() == "rcp" ? OfBoth<1>([](auto a) { return 1 / a; })
      : d.opcode() == "sqrt"
          ? OfBoth<1>([](auto a) { return std::sqrt(a); })
          : OfBoth<1>([](auto a) { return static_cast<decltype(a)>(1 / std::sqrt(double{a})); }),
      1, options);
}

void DecodeTranscendental(Decoder& d) {
  d.NeedOneOf("approx");
  const std::string_view name = d.opcode();
  const Handler handler = name == "ex2"   ? OfFloats<1>([](float a) { return std::exp2(a); })
                          : name == "lg2" ? OfFloats<1>([](float a) { return std::log2(a); })
                          : name == "sin" ? OfFloats<1>([](float a) { return std::sin(a); })
                          : name == "cos" ? OfFloats<1>([](float a) { return std::cos(a); })
                                          : OfFloats<1>([](float a) { return std::tanh(a); });
  EmitArithmetic(d, {handler}, 1, {.flushes = name != "tanh" && TakeFlush(d)});
}

void DecodeSign(Decoder& d) {
  EmitArithmetic(d,
                 d.opcode() == "neg" ? OfBoth<1>([](auto a) { return -a; })
                                     : OfBoth<1>([](auto a) { return std::abs(a); }),
                 1, {.flushes = TakeFlush(d)});
}

enum : uint32_t { kLargest = 1, kKeepsNan = 2, kMagnitudes = 4 };

// A NaN loses to a number, and -0 is less than 0.
template <typename T>
T Extreme(Mode mode, T a, T b) {
  if (mode.Has(kMagnitudes)) a = std::abs(a), b = std::abs(b);
  const bool less = (a < b) | ((a == b) & std::signbit(a));
  const bool a_wins = std::isnan(a)   ? mode.Has(kKeepsNan)
                      : std::isnan(b) ? !mode.Has(kKeepsNan)
                                      : less != mode.Has(kLargest);
  return a_wins ? a : b;
}

void DecodeExtreme(Decoder& d) {
  Options options = {.flushes = TakeFlush(d), .mode = d.opcode() == "max" ? +kLargest : 0};
  if (d.type() != kF64 && d.Take("NaN")) options.mode |= kKeepsNan;
  // A NaN's sign counts too, so the signs are taken before a narrow value is widened.
  Words signs;
  if (d.type() != kF64 && d.Has("abs") && d.Take("xorsign") && d.Take("abs")) {
    options.mode |= kMagnitudes;
    signs = {EmitLogic(d, "xor", d.In(1)[0], d.In(2)[0])};
  }
  EmitArithmetic(d,
                 {Lanewise([](Mode m, float a, float b) { return Canonical(Extreme(m, a, b)); }),
                  Lanewise([](Mode m, double a, double b) { return Extreme(m, a, b); })},
                 2, options);
  if (signs.empty()) return;
  d.Emit(Lanewise([](Mode halves, uint32_t result, uint32_t sign) {
           if (!halves.Has(1)) return result == kCanonicalNan ? result : result | (sign & kSignBit);
           for (const uint32_t nan : {0x7FFFU, 0x7FFF0000U})
             result |= (result & nan) == nan ? 0 : sign & nan << 1 & ~nan;
           return result;
         }),
         d.Out(0), d.In(0) + signs, {.mode = IsNarrow(d)});
}

void DecodeCopySign(Decoder& d) {
  Words result = d.In(2);
  result.back() =
      Computed(d, Lanewise([](uint32_t a, uint32_t b) { return (a & kSignBit) | (b & ~kSignBit); }),
               {d.In(1).back(), result.back()}, {.flow = Flow::kMove, .data = 2})[0];
  d.EmitCopy(d.Out(0), result);
}

void DecodeTest(Decoder& d) {
  enum : uint32_t {
    kNan = 1,
    kInfinite = 2,
    kNormal = 4,
    kSubnormal = 8
  };  // Zero counts as normal.
  const std::string_view test = d.NeedOneOf("finite infinite number notanumber normal subnormal");
  const uint32_t classes = test == "finite"       ? kNormal | kSubnormal
                           : test == "infinite"   ? +kInfinite
                           : test == "number"     ? ~kNan
                           : test == "notanumber" ? +kNan
                           : test == "normal"     ? +kNormal
                                                  : +kSubnormal;
  static constexpr auto kIsAmong = [](Mode m, auto a) {
    return m.Has(std::isnan(a)                ? kNan
                 : std::isinf(a)              ? kInfinite
                 : a == 0 || std::isnormal(a) ? kNormal
                                              : kSubnormal);
  };
  d.Emit(d.type() == kF32 ? Lanewise([](Mode m, float a) { return kIsAmong(m, a); })
                          : Lanewise([](Mode m, double a) { return kIsAmong(m, a); }),
         d.Out(0, ptx::kPred), d.In(1), {.mode = classes});
}

constexpr std::string_view kFloats = "f32 f64 f16 f16x2 bf16 bf16x2";

constexpr Opcode kOpcodes[] = {
    {"add sub mul", kFloats, DecodeBinary},
    {"fma", kFloats, DecodeFma},
    {"mad", "f32 f64", DecodeFma},
    {"div", "f32 f64", DecodeDivide},
    {"rcp sqrt rsqrt", "f32 f64", DecodeRoot},
    {"ex2 tanh", "f32 f16 f16x2 bf16 bf16x2", DecodeTranscendental},
    {"lg2 sin cos", "f32", DecodeTranscendental},
    {"abs neg", kFloats, DecodeSign},
    {"min max", kFloats, DecodeExtreme},
    {"copysign", "f32 f64", DecodeCopySign},
    {"testp", "f32 f64", DecodeTest},
};

}  // namespace

std::span<const Opcode> FloatOpcodes() { return kOpcodes; }

}  // namespace stridewise::cuda::interpreter
