#include "stridewise/core/numeric/small_float.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "gtest/gtest.h"
#include "stridewise/core/numeric/element.h"

namespace stridewise {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// The oracle: the format's definition in real arithmetic. Each finite code must decode to its
// value, and the floats on either side of every midpoint must round to their own neighbour.
template <typename T>
void CheckEveryCode(int mantissa_bits, int bias, uint32_t last_code, double largest) {
  const auto value_of = [&](uint32_t code) {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  };
  ASSERT_EQ(value_of(last_code), largest);
  const uint32_t sign = 1U << (8 * sizeof(T) - 1);
  for (uint32_t code = 0; code <= last_code; ++code) {
    const auto value = static_cast<float>(value_of(code));
    ASSERT_EQ(T{static_cast<typename T::Bits>(code)}.ToFloat(), value);
    ASSERT_EQ(T{static_cast<typename T::Bits>(code | sign)}.ToFloat(), -value);
    ASSERT_EQ(T::FromFloat(value).bits, code);
    ASSERT_EQ(T::FromFloat(-value).bits, code | sign);
    if (code == last_code) break;
    const auto middle = static_cast<float>((value_of(code) + value_of(code + 1)) / 2);
    ASSERT_EQ(T::FromFloat(middle).bits, code + code % 2);
    ASSERT_EQ(T::FromFloat(std::nextafter(middle, 0.0F)).bits, code);
    ASSERT_EQ(T::FromFloat(std::nextafter(middle, kInf)).bits, code + 1);
  }
  EXPECT_TRUE(std::isnan(T::FromFloat(kNan).ToFloat()));
  EXPECT_TRUE(std::signbit(T::FromFloat(-kNan).ToFloat()));
  EXPECT_EQ(T::FromFloatSaturating(-kInf).ToFloat(), -largest);
}

TEST(SmallFloat, E4M3) { CheckEveryCode<Float8E4M3>(3, 7, 0x7E, 448); }
TEST(SmallFloat, E5M2) { CheckEveryCode<Float8E5M2>(2, 15, 0x7B, 57344); }
TEST(SmallFloat, Float16) { CheckEveryCode<Float16>(10, 15, 0x7BFF, 65504); }
TEST(SmallFloat, BFloat16) { CheckEveryCode<BFloat16>(7, 127, 0x7F7F, 0x1.FEp127); }

TEST(SmallFloat, OverflowsToInfinityWhereThereIsOne) {
  EXPECT_EQ(Float8E4M3::FromFloat(465).bits, 0x7E);
  EXPECT_EQ(Float8E4M3::FromFloat(-kInf).bits, 0xFE);
  EXPECT_EQ(Float8E5M2::FromFloat(61439).bits, 0x7B);
  EXPECT_EQ(Float8E5M2::FromFloat(61440).ToFloat(), kInf);
  EXPECT_EQ(Float16::FromFloat(65520).ToFloat(), kInf);
  EXPECT_EQ(BFloat16::FromFloat(std::numeric_limits<float>::max()).ToFloat(), kInf);
}

TEST(Float8E8M0, IsAPowerOfTwoAtBothEnds) {
  for (int code = 0; code < 255; ++code) {
    const float power = std::ldexp(1.0F, code - 127);
    EXPECT_EQ(Float8E8M0{static_cast<uint8_t>(code)}.ToFloat(), power);
    EXPECT_EQ(Float8E8M0::FromFloat(power).bits, code);
  }
  EXPECT_TRUE(std::isnan(Float8E8M0{255}.ToFloat()));
  EXPECT_EQ(Float8E8M0::FromFloat(1.4F).bits, 127);
  EXPECT_EQ(Float8E8M0::FromFloat(-1.5F).bits, 128);
  EXPECT_EQ(Float8E8M0::FromFloat(0).bits, 0);
  EXPECT_EQ(Float8E8M0::FromFloat(kInf).bits, 255);
}

TEST(ConvertElement, DefinesEveryFloatToInteger) {
  EXPECT_EQ(ConvertElement<int8_t>(-2.7F), -2);
  EXPECT_EQ(ConvertElement<int8_t>(127.9), 127);
  EXPECT_EQ(ConvertElement<int8_t>(-128.5), -128);
  EXPECT_EQ(ConvertElement<int32_t>(1e10F), std::numeric_limits<int32_t>::max());
  EXPECT_EQ(ConvertElement<int64_t>(-kInf), std::numeric_limits<int64_t>::min());
  EXPECT_EQ(ConvertElement<int64_t>(kNan), 0);
  EXPECT_EQ(ConvertElement<uint8_t>(-1.0), 255);
  EXPECT_EQ(ConvertElement<int8_t>(int32_t{200}), -56);
  EXPECT_TRUE(ConvertElement<bool>(kNan));
}

TEST(VisitDType, AgreesWithTheTableOfSizes) {
  for (DType dtype : kComputeDTypes) {
    VisitDType(dtype, [&]<typename T>() {
      EXPECT_EQ(kDTypeOf<T>, dtype);
      EXPECT_EQ(static_cast<int64_t>(sizeof(T)), ElementSize(dtype));
    });
  }
}

}  // namespace
}  // namespace stridewise
