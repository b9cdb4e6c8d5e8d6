// Floating-point arithmetic. Approximate instructions may be off by what PTX states.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/cuda/interpreter/tests/case.h"
#include "stridewise/cuda/interpreter/tests/float_rules.h"

namespace stridewise::cuda::instruction_tests {
namespace {

// `exact(a, b, c, rounding)` is the result before it is rounded.
template <typename Exact>
void Add(Cases& cases, const std::string& patterns, int operands, Exact exact) {
  for (const Form& form : Forms(patterns)) {
    const FloatRules rules(form, form.type());
    cases.push_back(
        Statement(form, form.type(), std::vector(operands, form.type()), [=](Operands x) {
          Number values[3];
          for (int i = 0; i < operands; ++i) values[i] = rules.Read(x[i]);
          return rules.Write(exact(values[0], values[1], values[2], rules.rounding));
        }));
  }
}

std::string BinaryForms(const char* name) {
  return absl::StrCat(name, "{,.rn,.rz,.rm,.rp}{,.ftz}{,.sat}.f32 ", name,
                      "{,.rn,.rz,.rm,.rp}.f64 ", name, "{,.rn}{,.ftz}{,.sat}.f16{,x2} sm_90 ", name,
                      "{,.rn}.bf16{,x2}");
}

void AddExact(Cases& cases) {
  using N = const Number&;
  Add(cases, BinaryForms("add"), 2, [](N a, N b, N, Rounding r) { return Sum(a, b, r); });
  Add(cases, BinaryForms("sub"), 2,
      [](N a, N b, N, Rounding r) { return Sum(a, b.WithSign(!b.negative), r); });
  Add(cases, BinaryForms("mul"), 2, [](N a, N b, N, Rounding) { return Product(a, b); });
  Add(cases,
      "{fma,mad}.{rn,rz,rm,rp}{,.ftz}{,.sat}.f32 {fma,mad}.{rn,rz,rm,rp}.f64 "
      "fma.rn{,.ftz}{,.sat,.relu}.f16{,x2} fma.rn{,.relu}.bf16{,x2}",
      3, [](N a, N b, N c, Rounding r) { return Sum(Product(a, b), c, r); });
  const size_t plain = cases.size();
  Add(cases, "sm_90 fma.rn.oob{,.relu}.{f16,bf16}{,x2}", 3,
      [](N a, N b, N c, Rounding r) { return Sum(Product(a, b), c, r); });
  for (size_t i = plain; i < cases.size(); ++i) {
    cases[i].constrain = [](Registers& x) {
      for (auto& operand : x) {
        for (uint64_t& bits : operand) bits &= ~uint64_t{0x04000400};  // So that none is a NaN.
      }
    };
  }
  Add(cases, "div.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 2,
      [](N a, N b, N, Rounding) { return Quotient(a, b); });
  Add(cases, "rcp.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 1,
      [](N a, N, N, Rounding) { return Quotient(Number::OfInteger(1), a); });
  Add(cases, "sqrt.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 1,
      [](N a, N, N, Rounding) { return SquareRoot(a); });
  Add(cases, "abs{,.ftz}.{f32,f16,f16x2} abs.{f64,bf16,bf16x2}", 1,
      [](N a, N, N, Rounding) { return a.WithSign(false); });
  Add(cases, "neg{,.ftz}.{f32,f16,f16x2} neg.{f64,bf16,bf16x2}", 1,
      [](N a, N, N, Rounding) { return a.WithSign(!a.negative); });
  Add(cases, "copysign.f{32,64}", 2, [](N a, N b, N, Rounding) { return b.WithSign(a.negative); });
}

void AddExtremes(Cases& cases) {
  for (const Form& form : Forms(
           "{min,max}{,.ftz}{,.NaN}.{f32,f16,f16x2} {min,max}{,.NaN}.bf16{,x2} {min,max}.f64 sm_90 "
           "{min,max}{,.ftz}{,.NaN}.xorsign.abs.{f32,f16,f16x2} "
           "{min,max}{,.NaN}.xorsign.abs.bf16{,x2}")) {
    const FloatRules rules(form, form.type());
    const bool greater = form.opcode() == "max";
    const bool keeps_nan = form.Has("NaN");
    const bool xors = form.Has("xorsign");
    cases.push_back(Statement(form, form.type(), {form.type(), form.type()}, [=](Operands x) {
      const Number a = rules.Read(x[0]);
      const Number b = rules.Read(x[1]);
      if (keeps_nan && (a.is_nan() || b.is_nan())) return rules.Write(Number::Nan());
      if (!xors) return rules.Write(Extreme(a, b, greater));
      return rules.Write(Extreme(a.WithSign(false), b.WithSign(false), greater)
                             .WithSign(a.negative != b.negative));
    }));
  }
}

void AddTests(Cases& cases) {
  for (const Form& form :
       Forms("testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}")) {
    const Format type = form.type();
    cases.push_back(Statement(form, Format::Named("pred"), {type}, [=](Operands x) {
      const Number a = Number::Of(type, x[0]);
      const bool finite = !a.is_nan() && !a.is_infinite();
      return form.Has("finite")       ? finite
             : form.Has("infinite")   ? a.is_infinite()
             : form.Has("number")     ? !a.is_nan()
             : form.Has("notanumber") ? a.is_nan()
             : form.Has("normal")     ? finite && !a.IsSubnormalIn(type)
                                      : a.IsSubnormalIn(type);
    }));
  }
}

struct Approximation {
  long double value;
  double relative = 0;
  double absolute = 0;
};

// Zeros, infinities and NaNs have exact results.
template <typename Function>
void AddApproximate(Cases& cases, const char* patterns, int operands, Function function) {
  for (const Form& form : Forms(patterns)) {
    const Format type = form.type();
    const FloatRules rules(form, type);
    // The spacing of subnormals, or the gap that .ftz leaves.
    const double least =
        std::ldexp(1.0, 1 - type.bias() - (rules.flushes ? 0 : type.mantissa_bits - 1));
    cases.push_back(Statement(form, type, std::vector(operands, type), [=](Operands x) {
      const long double a = rules.Read(x[0]).ToReal();
      const Approximation result = function(a, rules.Read(x[operands - 1]).ToReal());
      const long double magnitude = std::abs(result.value);
      if (std::isinf(result.absolute) && !std::isnan(result.value)) return Expected::Unspecified();
      double error = 0;
      if (a != 0 && std::isfinite(a) && magnitude < std::ldexp(1.0L, type.bias() + 2)) {
        // The expected value is itself rounded.
        error = static_cast<double>(magnitude) *
                    (result.relative + std::ldexp(0.5, -type.mantissa_bits)) +
                result.absolute + (magnitude < std::ldexp(1.0, 2 - type.bias()) ? least : 0);
      }
      return rules.Write(Number::OfReal(result.value), error);
    }));
  }
}

void AddApproximations(Cases& cases) {
  using Real = long double;
  using A = Approximation;
  AddApproximate(cases, "div.full{,.ftz}.f32", 2, [](Real a, Real b) { return A{a / b, 0x1p-22}; });
  AddApproximate(cases, "div.approx{,.ftz}.f32", 2, [](Real a, Real b) {
    if (b != 0 && std::abs(b) < 0x1p-126) return A{1, 0, INFINITY};
    return A{a / (std::abs(b) > 0x1p126 ? b * INFINITY : b), 0x1p-22};
  });
  AddApproximate(cases, "rcp.approx{,.ftz}.f32", 1, [](Real a, Real) { return A{1 / a, 0x1p-23}; });
  AddApproximate(cases, "sqrt.approx{,.ftz}.f32", 1,
                 [](Real a, Real) { return A{std::sqrt(a), 0x1p-23}; });
  AddApproximate(cases, "rsqrt.approx{,.ftz}.f32", 1,
                 [](Real a, Real) { return A{1 / std::sqrt(a), std::exp2(-22.9)}; });
  AddApproximate(cases, "rsqrt.approx.f64", 1,
                 [](Real a, Real) { return A{1 / std::sqrt(a), 0x1p-51}; });
  AddApproximate(cases, "ex2.approx{,.ftz}.f32", 1,
                 [](Real a, Real) { return A{std::exp2(a), 0x1p-22}; });
  AddApproximate(cases, "ex2.approx.f16{,x2}", 1,
                 [](Real a, Real) { return A{std::exp2(a), std::exp2(-9.9)}; });
  AddApproximate(cases, "sm_90 ex2.approx.ftz.bf16{,x2}", 1,
                 [](Real a, Real) { return A{std::exp2(a), 0x1p-7}; });
  AddApproximate(cases, "lg2.approx{,.ftz}.f32", 1, [](Real a, Real) {
    return a > 0.5 && a < 2 ? A{std::log2(a), 0, 0x1p-22} : A{std::log2(a), 0x1p-22};
  });
  static constexpr auto kErrorAt = [](Real angle) {
    const Real turns = std::abs(angle) / (2 * std::numbers::pi);
    return turns <= 1 ? std::exp2(-20.5) : turns <= 50 ? std::exp2(-14.7) : INFINITY;
  };
  AddApproximate(cases, "sin.approx{,.ftz}.f32", 1,
                 [](Real a, Real) { return A{std::sin(a), 0, kErrorAt(a)}; });
  AddApproximate(cases, "cos.approx{,.ftz}.f32", 1,
                 [](Real a, Real) { return A{std::cos(a), 0, kErrorAt(a)}; });
  AddApproximate(cases, "tanh.approx.f32", 1,
                 [](Real a, Real) { return A{std::tanh(a), 0x1p-11}; });
  AddApproximate(cases, "tanh.approx.f16{,x2}", 1,
                 [](Real a, Real) { return A{std::tanh(a), 0, std::exp2(-10.987)}; });
  AddApproximate(cases, "sm_90 tanh.approx.bf16{,x2}", 1,
                 [](Real a, Real) { return A{std::tanh(a), 0, 0x1p-8}; });
}

// These read and write only the high word of a double.
void AddGrossApproximations(Cases& cases) {
  for (const Form& form : Forms("{rcp,rsqrt}.approx.ftz.f64")) {
    const FloatRules rules(form, {Format::Kind::kFloat, 64, 11, 20});
    const bool root = form.opcode() == "rsqrt";
    cases.push_back(Lanewise(form, form.text + " y0, x0; cvt.u32.u64 y1, y0;", {form.type()},
                             {form.type(), Format::Named("b32")}, [=](Operands x, Expected* y) {
                               const long double a = rules.Read(x[0]).ToReal();
                               const long double exact = 1 / (root ? std::sqrt(a) : a);
                               const bool ordinary = exact != 0 && std::isfinite(exact);
                               y[0] = rules.Write(
                                   Number::OfReal(exact),
                                   ordinary ? static_cast<double>(std::abs(exact)) * 0x1p-19 : 0);
                               y[1] = 0;
                             }));
  }
}

}  // namespace

Cases FloatCases() {
  Cases cases;
  AddExact(cases);
  AddExtremes(cases);
  AddTests(cases);
  AddApproximations(cases);
  AddGrossApproximations(cases);
  return cases;
}

}  // namespace stridewise::cuda::instruction_tests
