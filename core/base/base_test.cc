#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>

#include "gtest/gtest.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/hash.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

TEST(CheckedInt, RemembersAnOverflowThatLaterStepsUndo) {
  EXPECT_EQ((CheckedInt(6) * 7 - 50 + 1).value(), -7);
  EXPECT_TRUE((CheckedInt(kMax) - 1 + 1).ok());
  EXPECT_FALSE((CheckedInt(kMax) + 1 - 1).ok());
  EXPECT_FALSE((CheckedInt(0) * (CheckedInt(kMax) * 2)).ok());
  EXPECT_FALSE((CheckedInt(0) - (-kMax - 1)).ok());
}

TEST(CeilDiv, DoesNotOverflow) {
  EXPECT_EQ(CeilDiv(0, 3), 0);
  EXPECT_EQ(CeilDiv(7, 3), 3);
  EXPECT_EQ(CeilDiv(kMax, kMax - 1), 2);
}

TEST(DType, NamesRoundTrip) {
  for (DType dtype : kAllDTypes) EXPECT_EQ(ParseDType(DTypeName(dtype)), dtype);
  EXPECT_EQ(DTypeName(DType::kFloat8E8M0), "float8_e8m0fnu");
  EXPECT_EQ(ParseDType("float"), std::nullopt);
}

TEST(DType, PromotesAsPyTorchDoes) {
  using enum DType;
  EXPECT_EQ(PromoteTypes(kInt8, kUInt8), kInt16);
  EXPECT_EQ(PromoteTypes(kBFloat16, kFloat16), kFloat32);
  EXPECT_EQ(PromoteTypes(kInt64, kFloat16), kFloat16);
  EXPECT_EQ(PromoteTypes(kBool, kUInt8), kUInt8);
  EXPECT_EQ(PromoteTypes(kFloat8E4M3, kFloat8E4M3), kFloat8E4M3);
  EXPECT_EQ(PromoteTypes(kFloat8E4M3, kFloat32), std::nullopt);
  EXPECT_EQ(PromoteTypes(kBool, kUInt16), std::nullopt);
}

absl::StatusOr<int> Doubled(const absl::StatusOr<int>& input, int& contexts) {
  SW_ASSIGN_OR_RETURN(const int value, input, (++contexts, "double"));
  SW_RETURN_IF_ERROR(value < 0 ? OutOfRange(value, " is negative") : absl::OkStatus());
  return 2 * value;
}

TEST(StatusMacros, KeepTheCodeAndAddContextOnlyOnFailure) {
  int contexts = 0;
  EXPECT_EQ(Ok(Doubled(4, contexts)), 8);
  EXPECT_THAT(Doubled(-4, contexts), Fails(kOutOfRange, "-4 is negative"));
  EXPECT_EQ(contexts, 0);
  EXPECT_THAT(Doubled(FailedPrecondition("no"), contexts),
              Fails(kFailedPrecondition, "double: no"));
}

TEST(CheckedInt, RoundsUpToAMultiple) {
  EXPECT_EQ(RoundUp(0, 16), 0);
  EXPECT_EQ(RoundUp(17, 16), 32);
  EXPECT_EQ(RoundUp(CheckedInt(32), 16).value(), 32);
  EXPECT_FALSE(RoundUp(CheckedInt(std::numeric_limits<int64_t>::max()), 16).ok());
}

TEST(HashBytes, DependsOnEveryBitTheSizeAndTheSeed) {
  std::set<uint64_t> seen;
  for (size_t size = 0; size <= 150; ++size) {
    std::string bytes(size, '\0');
    const auto is_new = [&](uint64_t seed) {
      return seen.insert(internal::HashBytes(bytes.data(), size, seed)).second;
    };
    ASSERT_TRUE(is_new(0) && is_new(1)) << size;
    for (size_t bit = 0; bit < 8 * size; ++bit) {
      bytes[bit / 8] = static_cast<char>(1 << bit % 8);
      ASSERT_TRUE(is_new(0)) << size << " bytes, bit " << bit;
      bytes[bit / 8] = 0;
    }
  }
}

}  // namespace
}  // namespace stridewise::testing
