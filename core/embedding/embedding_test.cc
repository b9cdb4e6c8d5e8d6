#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using enum EmbeddingFormat;
using enum EmbeddingSplit;
using State = std::vector<EmbeddingTables::NamedTensor>;

const Context& context = TestContext();

Tensor Floats(IntSpan sizes, const std::vector<float>& values) {
  return Ok(FromValues<float>(context, sizes, values));
}

Tensor Ints(const std::vector<int64_t>& values) {
  return Ok(FromValues<int64_t>(context, {std::ssize(values)}, values));
}

std::string Hex(const Tensor& bytes) {
  const std::vector<double> values = Values(bytes);
  const std::vector<uint8_t> narrow(values.begin(), values.end());
  return absl::BytesToHexString(std::string(narrow.begin(), narrow.end()));
}

absl::StatusOr<EmbeddingTables> OneRow(const std::vector<float>& row, EmbeddingFormat format) {
  return QuantizeEmbeddings(context, {Floats({1, std::ssize(row)}, row)}, {format}, {1, false});
}

std::string RowHex(const std::vector<float>& row, EmbeddingFormat format) {
  return Hex(Ok(OneRow(row, format)).buffer());
}

// Rows that 2 bits hold exactly.
EmbeddingTables ThreeRows(const EmbeddingOptions& options = {}) {
  return Ok(QuantizeEmbeddings(context, {Floats({3, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 0, 2, 4, 6})},
                               {kInt2}, options));
}

std::vector<double> Pool(const EmbeddingTables& tables, const std::vector<int64_t>& indices,
                         const std::vector<int64_t>& offsets, const LookupOptions& options = {}) {
  return Values(Ok(LookupEmbeddings(context, tables, Ints(indices), Ints(offsets), options)));
}

EmbeddingLayout MixedLayout(const EmbeddingOptions& options = {}) {
  return Ok(EmbeddingLayout::Make({{10, 8, kInt8}, {3, 8, kInt4}, {5, 4, kFp16}}, options));
}

EmbeddingTables MixedTables() {
  return Ok(QuantizeEmbeddings(context, {Counting({10, 8}), Counting({3, 8}), Counting({5, 4})},
                               {kInt8, kInt4, kFp16}));
}

TEST(EmbeddingLayout, PlacesTablesAsFbgemmDoes) {
  const auto places = [](const EmbeddingLayout& layout) {
    return std::vector{layout.table(1).offset, layout.table(2).offset, layout.nbytes()};
  };
  EXPECT_THAT(places(MixedLayout()), ElementsAre(256, 384, 512));
  EXPECT_THAT(places(MixedLayout({1})), ElementsAre(128, 256, 384));
  EXPECT_THAT(places(MixedLayout({1, false})), ElementsAre(120, 144, 184));
  EXPECT_THAT(MixedLayout({.feature_table_map = {2, 0, 1, 0}}).feature_columns(),
              ElementsAre(0, 4, 12, 20, 28));
}

TEST(EmbeddingLayout, RefusesWhatCannotBeLaidOut) {
  const auto refuses = [](const std::vector<EmbeddingSpec>& tables, const EmbeddingOptions& options,
                          const char* text) {
    EXPECT_THAT(EmbeddingLayout::Make(tables, options), Fails(kInvalidArgument, text));
  };
  const EmbeddingSpec small{1, 4, kInt8};
  refuses({}, {}, "empty");
  refuses({{1, 6, kInt2}}, {}, "multiple of 4, not 6");
  refuses({{-1, 4, kInt8}}, {}, "negative");
  refuses({{INT64_MAX / 8, 4, kInt8}}, {}, "overflows");
  refuses({{1, 4, static_cast<EmbeddingFormat>(5)}}, {}, "format 5");
  refuses({small}, {0}, "row_alignment 0");
  refuses({small}, {.fp8 = {7, 7}}, "exponent bits");
  refuses({small, small}, {.feature_table_map = {0, 0}}, "gives table 1 no feature");
  refuses({small}, {.feature_table_map = {1}}, "names table 1 of 1");
  refuses({small, small}, {.names = {"a\x1b", "a\x1b"}}, "two tables are named 'a\\033'");
}

TEST(QuantizeEmbeddings, WritesFbgemmsBytes) {
  const std::vector<float> row = {-1, -0.5, 0, 0.1F, 0.25, 0.5, 1, 2};
  EXPECT_EQ(RowHex(row, kInt8), "062200bc002a555e6a80aaff");
  EXPECT_EQ(RowHex(row, kInt4), "663200bc306586fa");
  EXPECT_EQ(RowHex(row, kInt2), "003c00bc50e9");
  EXPECT_EQ(RowHex({0, 0.5, 1.5, 2.5, 3, 3, 3, 3}, kInt2), "003c0000a0ff");  // Ties go to even.
  EXPECT_EQ(RowHex({3, 3}, kInt8), "000000420000");
  EXPECT_EQ(RowHex({3, 3}, kInt4), "003c004200");
  EXPECT_EQ(RowHex({0.3F, 0.3F}, kInt4), "3780cd34ff");  // The bias rounds up: a negative scale.
  EXPECT_EQ(RowHex({0x1p-9, 1, 240, 247.9F, -247.9F}, kFp8), "01387777f7");
}

TEST(QuantizeEmbeddings, NamesARowThatDoesNotFit) {
  EXPECT_THAT(OneRow({-1e5, -1e5}, kInt4), Fails(kInvalidArgument, "overflows float16"));
  EXPECT_THAT(OneRow({-4e4, 4e4}, kInt8), Fails(kInvalidArgument, "from -40000 to 40000"));
  EXPECT_THAT(OneRow({1, 7e4}, kFp16), Fails(kInvalidArgument, "overflows float16"));
  EXPECT_THAT(OneRow({1, NAN}, kFp8), Fails(kInvalidArgument, "has nan"));
  SW_EXPECT_OK(OneRow({1, INFINITY}, kFp16));

  const EmbeddingTables tables = ThreeRows({.names = {"users"}});
  const std::string before = Hex(tables.buffer());
  EXPECT_THAT(
      QuantizeEmbeddingsInto(context, tables, 0, Floats({2, 4}, {1, 1, 1, 1, 0, 0, 0, 1e9})),
      Fails(kInvalidArgument, "table 'users': row 1"));
  EXPECT_THAT(QuantizeEmbeddingsInto(context, tables, 0, Counting({2, 4}), 2),
              Fails(kOutOfRange, "from row 2"));
  EXPECT_EQ(Hex(tables.buffer()), before);
  SW_ASSERT_OK(QuantizeEmbeddingsInto(context, tables, 0, Counting({2, 4}), 1));
  EXPECT_THAT(Pool(tables, {2}, {0, 1}), ElementsAre(4, 5, 6, 7));
}

TEST(QuantizeEmbeddings, RefusesWhatFp8WouldClip) {
  struct Limit {
    EmbeddingFp8 fp8;
    float largest;
    float overflow;  // Halfway to the next power of two.
  };
  for (const auto& [fp8, largest, overflow] :
       {Limit{{4, 7}, 240, 248}, Limit{{5, 15}, 57344, 61440}, Limit{{2, 1}, 3.9375, 3.96875},
        Limit{{6, 63}, 0.75, 0.875}}) {
    // Shorter than any vector, and longer than two.
    for (const int64_t dim : {1, 35}) {
      const auto quantize = [&](float last) {
        std::vector<float> values(2 * dim);
        values.back() = last;
        return QuantizeEmbeddings(context, {Floats({2, dim}, values)}, {kFp8}, {.fp8 = fp8});
      };
      for (const float sign : {1, -1}) {
        const EmbeddingTables rounded = Ok(quantize(sign * std::nextafter(overflow, 0.0F)));
        EXPECT_EQ(Pool(rounded, {1}, {0, 1}).back(), sign * largest);
        EXPECT_THAT(quantize(sign * overflow), Fails(kInvalidArgument, "row 1 ranges from"));
      }
      EXPECT_THAT(quantize(3e38F), Fails(kInvalidArgument, absl::StrCat("value is ", largest)));
    }
  }
}

TEST(QuantizeEmbeddings, MakesNoFiniteFloat64Infinite) {
  const auto quantize = [](double last, EmbeddingFormat format) {
    return QuantizeEmbeddings(context, {Ok(FromValues<double>(context, {2, 2}, {0, 1, 2, last}))},
                              {format});
  };
  for (const EmbeddingFormat format : {kFp32, kFp16, kFp8, kInt8, kInt4}) {
    EXPECT_THAT(quantize(-1e300, format), Fails(kInvalidArgument, "row 1 ranges from -1e+300"));
  }
  SW_EXPECT_OK(quantize(3.4e38, kFp32));
  SW_EXPECT_OK(quantize(INFINITY, kFp32));
  SW_EXPECT_OK(quantize(NAN, kFp16));
}

TEST(Prepacked, MovesTheScaleAndBias) {
  const Tensor row = Floats({1, 8}, {-1, -0.5, 0, 0.1F, 0.25, 0.5, 1, 2});
  const EmbeddingTables tables = Ok(QuantizeEmbeddings(context, {row, row}, {kInt8, kInt4}));
  const Tensor bytes = Ok(EmbeddingsToPrepacked(context, tables, 0));
  const Tensor nibbles = Ok(EmbeddingsToPrepacked(context, tables, -1));
  EXPECT_EQ(Hex(bytes), "002a555e6a80aaff00c0403c000080bf");
  EXPECT_EQ(Hex(nibbles), "306586fa663200bc");
  EXPECT_EQ(Hex(Ok(EmbeddingsFromPrepacked(context, {bytes, nibbles}, {kInt8, kInt4})).buffer()),
            Hex(tables.buffer()));

  SW_ASSERT_OK(Fill(context, Ok(Ok(bytes.ViewAsDType(DType::kFloat32)).Select(1, -1)), -1e5));
  EXPECT_THAT(EmbeddingsFromPrepacked(context, {bytes}, {kInt8}),
              Fails(kInvalidArgument, "bias of row 0"));
  EXPECT_THAT(EmbeddingsFromPrepacked(context, {bytes}, {kFp8}),
              Fails(kInvalidArgument, "not fp8"));
}

TEST(Split, HasFbgemmsLayouts) {
  const EmbeddingTables tables = MixedTables();
  const auto text = [](const Tensor& view) { return view.layout().ToString(); };
  EXPECT_EQ(text(Ok(tables.Split(1, kWholeRows)).weights),
            "sizes (3, 16), strides (16, 1), offset 256");
  EXPECT_EQ(text(Ok(tables.Split())[1].scale.value()), "sizes (3, 4), strides (16, 1), offset 256");
  const std::vector<EmbeddingViews> views = Ok(tables.Split(kScaleAndBias));
  EXPECT_EQ(text(views[1].weights), "sizes (3, 4), strides (16, 1), offset 260");
  EXPECT_EQ(text(views[1].scale.value()), "sizes (3, 1), strides (8, 1), offset 128");
  EXPECT_EQ(text(views[1].bias.value()), "sizes (3, 1), strides (8, 1), offset 129");
  EXPECT_EQ(text(views[2].weights), "sizes (5, 8), strides (16, 1), offset 384");
  EXPECT_FALSE(views[2].scale || views[2].bias);
  EXPECT_THAT(tables.Split(3, kWholeRows), Fails(kOutOfRange, "no table 3"));
  EXPECT_THAT(tables.Split(EmbeddingSplit{3}), Fails(kInvalidArgument, "mode 3"));
}

TEST(Split, EveryViewWritesThroughToEveryRow) {
  const EmbeddingTables tables = ThreeRows();
  const EmbeddingViews views = Ok(tables.Split(0, kScaleAndBias));
  const auto rows = [&] { return Pool(tables, {0, 1, 2}, {0, 1, 2, 3}); };
  SW_ASSERT_OK(Fill(context, *views.scale, 10));
  EXPECT_THAT(rows(), ElementsAre(0, 10, 20, 30, 4, 14, 24, 34, 0, 10, 20, 30));
  SW_ASSERT_OK(Copy(context, *views.bias, Counting({3, 1})));
  EXPECT_THAT(rows(), ElementsAre(0, 10, 20, 30, 1, 11, 21, 31, 2, 12, 22, 32));
  SW_ASSERT_OK(Fill(context, views.weights, 0b01'00'00'11));
  EXPECT_THAT(rows(), ElementsAre(30, 0, 0, 10, 31, 1, 1, 11, 32, 2, 2, 12));
  SW_ASSERT_OK(Fill(context, *Ok(tables.Split(0, kScaleBiasBytes)).scale, 0));
  EXPECT_THAT(rows(), Each(0));
}

TEST(Split, AnOddPitchNamesRowAlignment) {
  const EmbeddingTables tables = ThreeRows({.row_alignment = 1});
  EXPECT_THAT(tables.Split(kScaleAndBias), Fails(kInvalidArgument, "row_alignment"));
  EXPECT_EQ(Ok(tables.StateDict())[1].first, "table_0.weight_qscaleshift");
}

using StateDict = ScratchFolder;

State WithoutFormats(State state) {
  std::erase_if(state, [](const auto& entry) { return entry.first.ends_with(".weight_format"); });
  return state;
}

// One row of 16 bytes, padding included, in each.
TEST_F(StateDict, IsRefusedByEveryOtherFormatOfTheSameSize) {
  std::vector<EmbeddingTables> all;
  const auto add = [&](int64_t dim, EmbeddingFormat format, EmbeddingFp8 fp8 = {}) {
    all.push_back(Ok(QuantizeEmbeddings(context, {Counting({1, dim})}, {format}, {.fp8 = fp8})));
  };
  for (const EmbeddingFormat format : {kFp32, kFp16, kFp8, kInt8, kInt4, kInt2}) add(4, format);
  for (const EmbeddingFormat format : {kFp16, kFp8, kInt8, kInt4, kInt2}) add(8, format);
  for (const EmbeddingFp8 fp8 : {EmbeddingFp8{5, 15}, {5, 7}, {4, 8}}) add(4, kFp8, fp8);
  for (const EmbeddingSplit mode : {kWholeRows, kScaleBiasBytes, kScaleAndBias}) {
    for (const EmbeddingTables& saved : all) {
      for (const EmbeddingTables& other : all) {
        const EmbeddingTables fresh = Ok(EmbeddingTables::Zeros(context, other.layout()));
        const absl::Status status = fresh.LoadStateDict(context, Ok(saved.StateDict(mode)), mode);
        if (&other == &saved) {
          SW_EXPECT_OK(status);
        } else {
          EXPECT_THAT(status, Fails(kInvalidArgument, "'table_0.weight_format': the table was"));
          EXPECT_THAT(Values(fresh.buffer()), Each(0));
        }
      }
    }
  }
}

TEST_F(StateDict, RecordsFormatsButNeedsNoRecord) {
  const EmbeddingTables saved =
      Ok(QuantizeEmbeddings(context, {Counting({2, 4}), Counting({1, 6})}, {kFp8, kInt4},
                            {.names = {"a", "b"}, .fp8 = {5, 15}}));
  const State state = Ok(saved.StateDict());
  ASSERT_EQ(state.size(), 6);
  EXPECT_EQ(state[4].first, "a.weight_format");
  EXPECT_THAT(Values(state[4].second), ElementsAre(6, 4, 5, 15));
  EXPECT_THAT(Values(state[5].second), ElementsAre(3, 6, 0, 0));

  const EmbeddingTables fresh = Ok(EmbeddingTables::Zeros(context, saved.layout()));
  const auto load = [&](const Tensor& record) {
    State changed = state;
    changed[4].second = record;
    return fresh.LoadStateDict(context, changed);
  };
  EXPECT_THAT(load(Ints({6, 4, 4, 7})),
              Fails(kInvalidArgument,
                    "saved as fp8 rows of 4 values with 4 exponent bits and a bias of 7, but this "
                    "one has fp8 rows of 4 values with 5 exponent bits and a bias of 15"));
  EXPECT_THAT(load(Ints({262, 4, 5, 15})), Fails(kInvalidArgument, "unknown format, number 262"));
  EXPECT_THAT(load(Ints({6, 4})), Fails(kInvalidArgument, "not int64 of sizes (4)"));
  SW_ASSERT_OK(fresh.LoadStateDict(context, WithoutFormats(state)));
  EXPECT_EQ(Hex(fresh.buffer()), Hex(saved.buffer()));
}

TEST_F(StateDict, RestoresEveryByteFromSafetensors) {
  const EmbeddingTables saved = MixedTables();
  for (const EmbeddingSplit mode : {kWholeRows, kScaleBiasBytes, kScaleAndBias}) {
    SW_ASSERT_OK(WriteSafetensors(context, "tables.safetensors", Ok(saved.StateDict(mode))));
    const SafetensorsFile file = Ok(SafetensorsFile::Open("tables.safetensors"));
    State state;
    for (const SafetensorsEntry& entry : file.entries()) {
      state.emplace_back(entry.name, Ok(file.Read(entry.name)));
    }
    const EmbeddingTables fresh = Ok(EmbeddingTables::Zeros(context, saved.layout()));
    SW_ASSERT_OK(fresh.LoadStateDict(context, state, mode));
    EXPECT_EQ(Hex(fresh.buffer()), Hex(saved.buffer()));
  }
}

TEST_F(StateDict, ALoadThatFailsChangesNothing) {
  const EmbeddingTables fresh = Ok(EmbeddingTables::Zeros(context, MixedLayout()));
  const uint64_t version = fresh.buffer().storage().version();
  // The fault is in the last entry, after all that could have been written.
  const auto load = [&](const std::string& name, const Tensor& tensor) {
    State state = WithoutFormats(Ok(MixedTables().StateDict()));
    state.back() = {name, tensor};
    return fresh.LoadStateDict(context, state);
  };
  const Tensor right = Counting({5, 8}, DType::kUInt8);
  EXPECT_THAT(load("other", right), Fails(kInvalidArgument, "'table_2.weight' is missing"));
  EXPECT_THAT(load("table_0.weight", right), Fails(kInvalidArgument, "comes twice"));
  EXPECT_THAT(load("table_2.weight", Counting({1, 8}, DType::kUInt8)),
              Fails(kInvalidArgument, "sizes (1, 8), not uint8 of sizes (5, 8)"));
  EXPECT_THAT(load("table_2.weight", Counting({5, 8})), Fails(kInvalidArgument, "is float32"));
  SW_ASSERT_OK(right.storage().Release());
  EXPECT_THAT(load("table_2.weight", right), Fails(kFailedPrecondition, "released"));
  EXPECT_THAT(Values(fresh.buffer()), Each(0));
  EXPECT_EQ(fresh.buffer().storage().version(), version);
}

TEST_F(StateDict, MaySwapItsOwnViews) {
  const EmbeddingTables tables = ThreeRows();
  State state = Ok(tables.StateDict());
  std::swap(state[1].second, state[2].second);
  SW_ASSERT_OK(tables.LoadStateDict(context, state));
  EXPECT_THAT(Pool(tables, {1}, {0, 1}), ElementsAre(1, 5, 9, 13));
}

TEST(Lookup, Pools) {
  const EmbeddingTables tables = ThreeRows();
  EXPECT_THAT(Pool(tables, {0, 1, 2}, {0, 3, 3}), ElementsAre(4, 8, 12, 16, 0, 0, 0, 0));
  EXPECT_THAT(Pool(tables, {0, 1, 2}, {0, 3}, {.per_sample_weights = Floats({3}, {1, 0.5, 2})}),
              ElementsAre(2, 7.5, 13, 18.5));
  EXPECT_THAT(Pool(tables, {0, 2, -1}, {1, 3}, {Pooling::kNone}),
              ElementsAre(0, 0, 0, 0, 0, 2, 4, 6, 0, 0, 0, 0));
  EXPECT_THAT(Pool(ThreeRows({.feature_table_map = {0, 0}}), {1, 2}, {0, 1, 2}),
              ElementsAre(4, 5, 6, 7, 0, 2, 4, 6));
  EXPECT_THAT(Values(Ok(DequantizeEmbeddings(context, tables, 0, DType::kBFloat16))),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 0, 2, 4, 6));
}

TEST(Lookup, IgnoresIndicesFromTheLastOffsetOn) {
  const EmbeddingTables tables = ThreeRows();
  for (const BoundsCheck check : {BoundsCheck::kError, BoundsCheck::kRepair}) {
    int64_t repairs = -1;
    EXPECT_THAT(
        Pool(tables, {1, 2, 99}, {0, 1}, {Pooling::kMean, Floats({3}, {1, 5, 5}), check, &repairs}),
        ElementsAre(4, 5, 6, 7));
    EXPECT_EQ(repairs, 0);
    EXPECT_THAT(Pool(tables, {1, 2}, {0, 1}, {Pooling::kNone, {}, check}),
                ElementsAre(4, 5, 6, 7, 0, 0, 0, 0));
  }
}

TEST(Lookup, PrunedRowsCountInAMean) {
  const EmbeddingTables pruned = Ok(ThreeRows().WithIndexRemapping(context, {Ints({2, -1, 0, 1})}));
  EXPECT_THAT(Pool(pruned, {0, 1, 2, -1}, {0, 4}, {Pooling::kMean}),
              ElementsAre(0, 0.75, 1.5, 2.25));
  EXPECT_THAT(ThreeRows().WithIndexRemapping(context, {Ints({3})}),
              Fails(kOutOfRange, "maps to 3"));
  EXPECT_THAT(LookupEmbeddings(context, pruned, Ints({4}), Ints({0, 1})),
              Fails(kOutOfRange, "[0, 4)"));
  SW_ASSERT_OK(Fill(context, pruned.index_remapping()[0], 7));
  EXPECT_THAT(LookupEmbeddings(context, pruned, Ints({1}), Ints({0, 1})),
              Fails(kOutOfRange, "maps to row 7 of 3"));
}

TEST(Lookup, ReadsWrappedMapsWhereTheyLie) {
  const EmbeddingTables whole = ThreeRows();
  const auto wrap = [&](const std::vector<Tensor>& maps) {
    return EmbeddingTables::Wrap(whole.layout(), whole.buffer(), maps);
  };
  const Tensor map = Ok(Zeros(context, {2}, DType::kInt32));
  const EmbeddingTables pruned = Ok(wrap({map}));
  SW_ASSERT_OK(Fill(context, map, 2));
  EXPECT_EQ(Pool(pruned, {1}, {0, 1}), Pool(whole, {2}, {0, 1}));
  EXPECT_THAT(wrap({map, map}), Fails(kInvalidArgument, "2 maps do not fit 1"));
  EXPECT_THAT(wrap({Counting({2})}), Fails(kInvalidArgument, "not float32"));
  EXPECT_THAT(wrap({Ok(map.Flip({0}))}), Fails(kInvalidArgument, "contiguous"));
}

TEST(Lookup, BadInputIsAnErrorAndWritesNothing) {
  const Tensor out = Ok(Zeros(context, {2, 4}, DType::kFloat32));
  const auto into = [&](const Tensor& indices, const Tensor& offsets,
                        const LookupOptions& options = {}) {
    return LookupEmbeddingsInto(context, out, ThreeRows(), indices, offsets, options);
  };
  EXPECT_THAT(into(Ints({1, 3}), Ints({0, 1, 2})), Fails(kOutOfRange, "index 3 at position 1"));
  EXPECT_THAT(into(Ints({1, -2}), Ints({0, 1, 2})), Fails(kOutOfRange, "index -2"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({1, 0, 2})), Fails(kInvalidArgument, "are 1 and 0"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({0, 1, 3})), Fails(kInvalidArgument, "last offset is 3"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({0, 1, 0})), Fails(kInvalidArgument, "last offset is 0"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({})), Fails(kInvalidArgument, "0 offsets"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({0, 2})),
              Fails(kInvalidArgument, "sizes (1, 4), not (2, 4)"));
  EXPECT_THAT(into(Counting({2}), Ints({0, 1, 2})), Fails(kInvalidArgument, "not float32"));
  EXPECT_THAT(into(Ints({1, 1}), Ints({0, 1, 2}), {.per_sample_weights = Counting({3})}),
              Fails(kInvalidArgument, "per_sample_weights"));
  EXPECT_THAT(Values(out), Each(0));
  EXPECT_THAT(LookupEmbeddings(context, MixedTables(), Ints({}), Ints({0}), {Pooling::kNone}),
              Fails(kInvalidArgument, "share one dim"));
}

TEST(Lookup, RepairsLeaveTheInputsAlone) {
  const Tensor indices = Ints({1, 9, 2, 1});
  const Tensor offsets = Ints({0, 3, 1, 9});
  int64_t repairs = 0;
  const Tensor pooled =
      Ok(LookupEmbeddings(context, ThreeRows(), indices, offsets,
                          {.bounds_check = BoundsCheck::kRepair, .repairs = &repairs}));
  EXPECT_THAT(Values(pooled), ElementsAre(4, 8, 12, 16, 0, 0, 0, 0, 4, 5, 6, 7));
  EXPECT_EQ(repairs, 3);
  EXPECT_THAT(Values(indices), ElementsAre(1, 9, 2, 1));
  EXPECT_THAT(Values(offsets), ElementsAre(0, 3, 1, 9));
}

TEST(Lookup, MayWriteOverItsOwnTable) {
  const EmbeddingTables tables = Ok(QuantizeEmbeddings(context, {Counting({2, 16})}, {kFp32}));
  const Tensor rows = Ok(Ok(tables.buffer().ViewAsDType(DType::kFloat32)).View({2, 16}));
  SW_ASSERT_OK(LookupEmbeddingsInto(context, rows, tables, Ints({1, 0}), Ints({0, 1, 2})));
  EXPECT_EQ(Values(rows), Values(Ok(Counting({2, 16}).Flip({0}))));
  SW_ASSERT_OK(tables.buffer().storage().Release());
  EXPECT_THAT(LookupEmbeddings(context, tables, Ints({0}), Ints({0, 1})),
              Fails(kFailedPrecondition, "released"));
}

// More rows than are staged or dequantized at once.
TEST(Embeddings, LargeTablesSurviveThreadsAndPieces) {
  const Context threaded({.threads = 3, .backend = CpuBackend({1})});
  const Tensor weights = Ok(Counting({2, 200'000}).Transpose(0, 1));
  const EmbeddingTables tables = Ok(QuantizeEmbeddings(threaded, {weights}, {kFp32}));
  EXPECT_TRUE(Values(Ok(DequantizeEmbeddings(threaded, tables, 0))) == Values(weights));
  const Tensor late = Ok(Zeros(context, {200'000, 2}, DType::kFloat64));
  SW_ASSERT_OK(Fill(context, Ok(late.Narrow(0, 199'000, 1000)), 1e6));
  EXPECT_THAT(QuantizeEmbeddings(threaded, {late}, {kInt8}), Fails(kInvalidArgument, "row 199000"));
}

TEST(Embeddings, EveryAllocationMayFail) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Context limited({.allocator = allocator});
  const auto run = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(auto tables,
                        QuantizeEmbeddings(limited, {Counting({3, 4}, DType::kFloat16)}, {kInt8}));
    SW_ASSIGN_OR_RETURN(const Tensor rows, EmbeddingsToPrepacked(limited, tables, 0));
    SW_ASSIGN_OR_RETURN(tables, EmbeddingsFromPrepacked(limited, {rows}, {kInt8}));
    SW_ASSIGN_OR_RETURN(tables, tables.WithIndexRemapping(limited, {Ints({1, 0})}));
    SW_RETURN_IF_ERROR(DequantizeEmbeddings(limited, tables, 0).status());
    return LookupEmbeddings(limited, tables, Ok(Ints({0, 1}).Flip({0})), Ints({0, 2})).status();
  };
  int failures = 0;
  for (absl::Status status; allocator->FailAfter(failures), !(status = run()).ok(); ++failures) {
    ASSERT_THAT(status, Fails(kResourceExhausted, "on request"));
    EXPECT_EQ(allocator->live_bytes(), 0);
  }
  EXPECT_GT(failures, 10);
}

}  // namespace
}  // namespace stridewise::testing
