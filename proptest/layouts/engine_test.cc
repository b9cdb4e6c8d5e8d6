#include <cmath>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/proptest/layouts/cases/cases.h"
#include "stridewise/proptest/layouts/cases/perturbation_text.h"
#include "stridewise/proptest/layouts/cases/problem.h"
#include "stridewise/proptest/layouts/cases/values.h"
#include "stridewise/proptest/layouts/judge/expectation.h"
#include "stridewise/proptest/layouts/report/picture.h"
#include "stridewise/proptest/layouts/run/wire.h"
#include "stridewise/proptest/source.h"

namespace stridewise::layouts {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Array Of(ElementType type, const std::vector<double>& values) {
  return Tabulate(type, {std::ssize(values)}, [&](int64_t i) { return values[i]; });
}

Placement Placed(const Ints& sizes, const char* perturbations) {
  return Place(OperandSpec{.array = RandomArray(DType::kFloat32, sizes, 0)},
               ParsePerturbations(perturbations).value())
      .value();
}

TEST(Place, GivesTheStridesThatSlicingWould) {
  EXPECT_THAT(Placed({2, 3, 4}, "padded(1,1)").strides, ElementsAre(15, 5, 1));
  EXPECT_THAT(Placed({2, 3, 4}, "stepped(1,2)").strides, ElementsAre(24, 8, 1));
  EXPECT_THAT(Placed({2, 3, 4}, "permuted(1,0,2)").strides, ElementsAre(4, 8, 1));
  EXPECT_THAT(Placed({2, 3, 4, 5}, "channels_last()").strides, ElementsAre(60, 1, 15, 3));
  EXPECT_THAT(Placed({2, 3}, "broadcast(0)").strides, ElementsAre(0, 1));
  EXPECT_THAT(Placed({2, 3}, "overlapping(0)").strides, ElementsAre(1, 1));
  EXPECT_THAT(Placed({1, 3}, "unit_stride(0,7)").strides, ElementsAre(7, 1));
  EXPECT_EQ(Placed({2, 3}, "reversed(0)+offset(16)"),
            (Placement{.strides = {-3, 1}, .offset = 19}));
}

TEST(DrawCase, KeepsContractsAndNeverOverlapsAnOutput) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const Array tape = RandomArray(ElementType(), {64}, seed);
    proptest::Source source({reinterpret_cast<const uint8_t*>(tape.at(0)), 64});
    const Ints sizes = {source.Int(1, 3), source.Int(1, 3), source.Int(1, 4)};
    const Array array = RandomArray(DType::kFloat16, sizes, 0);
    const Problem problem = {
        {{.array = array, .role = OperandRole::kOutput},
         {.array = array, .contract = {.inner_contiguous = true, .row_alignment = 16}}}};
    const Case layouts = DrawCase(source, problem, ChoicesFor(problem));
    const std::vector<Placement> placements = Place(problem, layouts).value();
    std::set<int64_t> written;
    for (int64_t i = 0; i < array.count(); ++i) {
      written.insert(placements[0].offset + OffsetOf(i, sizes, placements[0].strides));
      const int64_t read = placements[1].offset + OffsetOf(i, sizes, placements[1].strides);
      EXPECT_EQ((read - i % sizes[2]) % 8, 0) << FormatPerturbations(layouts[1]);
    }
    EXPECT_EQ(std::ssize(written), array.count()) << FormatPerturbations(layouts[0]);
    EXPECT_GE(*written.begin(), 0);
    EXPECT_EQ(ParsePerturbations(FormatPerturbations(layouts[0])), layouts[0]);
  }
}

TEST(Expectation, FollowsTheType) {
  const auto misses = [](DType dtype, double got) {
    return Expectation(Of(dtype, {100, 100}), {}).WrongElements(Of(dtype, {100, got}));
  };
  EXPECT_THAT(misses(DType::kBFloat16, 101), IsEmpty());
  EXPECT_THAT(misses(DType::kBFloat16, 105), ElementsAre(1));
  EXPECT_THAT(misses(DType::kFloat32, 100.001), IsEmpty());
  EXPECT_THAT(misses(DType::kFloat32, 100.01), ElementsAre(1));
  EXPECT_THAT(misses(DType::kFloat64, 100.000001), ElementsAre(1));
  EXPECT_THAT(misses(DType::kInt8, 101), ElementsAre(1));
}

TEST(Expectation, TellsNanFromNumbersButNotFromNan) {
  const double infinity = std::numeric_limits<double>::infinity();
  const Expectation expectation(Of(DType::kFloat32, {NAN, NAN, infinity, 1, 0}), {});
  EXPECT_THAT(expectation.WrongElements(Of(DType::kFloat32, {-NAN, 1, -infinity, NAN, -0.0})),
              ElementsAre(1, 2, 3));
}

TEST(Expectation, ToleratesTheOtherSideOfAStepAndNothingNearIt) {
  Expectation expectation(Of(DType::kInt32, {5, 5, 5}), {});
  expectation.Tolerate(Of(DType::kInt32, {4, 4, 5}));
  EXPECT_THAT(expectation.WrongElements(Of(DType::kInt32, {4, 6, 4})), ElementsAre(1, 2));
}

TEST(DrawPicture, MarksElementsGapsAndStrayWrites) {
  EXPECT_EQ(DrawPicture({"y", 2, {2, 3}, {40, 2}, 1, {1}, {-1, 2}}),
            "y, 2 bytes a cell (o element, X wrong element, . gap, ! gap written):\n"
            "  byte -64  ........ ........ ........ .......!\n"
            "  byte   0  .o!X.o.. ........ ........ ........\n"
            "  byte  64  ........ .o.o.o.. ........ ........\n");
}

TEST(DecodeObservation, RejectsEveryTruncation) {
  const Array array = Of(DType::kInt8, {1, 2});
  const Request request = {.arrays = {array}};
  const std::string message =
      Encode(Observation{.operands = {{array, {1}}}, .results = {{"r", array, {1}}}});
  EXPECT_TRUE(DecodeObservation(message, request).value().results[0].array.SameBytes(array));
  for (size_t size = 8; size < message.size(); ++size) {
    EXPECT_FALSE(DecodeObservation(message.substr(0, size), request).has_value()) << size;
  }
}

}  // namespace
}  // namespace stridewise::layouts
