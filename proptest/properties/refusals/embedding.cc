// Embedding tables take exactly the arguments that their headers allow, and name the one at fault.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using absl::StrCat;
using enum DType;
using Format = EmbeddingFormat;

EmbeddingTables TablesOf(absl::Span<const EmbeddingSpec> specs,
                         const EmbeddingOptions& options = {}) {
  return EmbeddingTables::Zeros(ReferenceContext(), EmbeddingLayout::Make(specs, options).value())
      .value();
}

Tensor ListOf(const std::vector<int64_t>& values) {
  return FromValues<int64_t>(ReferenceContext(), {std::ssize(values)}, values).value();
}

absl::Status TableLayoutsTakeSoundOptions(Source& source) {
  Arguments args(source);
  EmbeddingOptions options{args.Draw({1, 16}, {0}, "row_alignment $"), false};
  options.fp8.exponent_bits = static_cast<int>(args.Draw({2, 6}, {1, 7}, "63, not $ and"));
  options.fp8.exponent_bias = static_cast<int>(args.Draw({0, 63}, {-1, 64}, " and $"));
  options.feature_table_map = {1, args.Draw({0}, {-1, 2}, "names table $ of 2")};
  std::vector<EmbeddingSpec> specs = {
      {args.Draw({0, 3}, {-1}, "negative"), args.Draw({0, 4}, {2, 5}, "a multiple of 4, not $"),
       Format::kInt2},
      {2, args.Draw({0, 3}, {-1}, "negative"), Format::kInt8}};
  // Two tables that each fit, and a row whose bits do not.
  if (args.Spoil("overflows")) {
    specs[0] = specs[1] = source.Pick<EmbeddingSpec>(
        {{int64_t{1} << 58, 4, Format::kFp32}, {0, int64_t{1} << 58, Format::kInt2}});
  }
  absl::StatusOr<EmbeddingLayout> layout = EmbeddingLayout::Make(specs, options);
  if (!layout.ok()) return args.Check(layout);
  return args.Check(layout->WrapTable(args.Draw({1, -2}, {2, -3}, "no table $ among 2")));
}

absl::Status QuantizingNamesTheRow(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  const Format format = source.Pick({Format::kFp32, Format::kFp16, Format::kInt8, Format::kFp8});
  const bool holds_infinity = format == Format::kFp32 || format == Format::kFp16;
  const int64_t row = source.Int(0, 2);
  source.Log(EmbeddingFormatName(format), ", row ", row);
  std::vector<double> values(3 * 4, 1);
  if (holds_infinity && source.Bool()) values[source.Int(0, 11)] = INFINITY;
  if (args.Spoil(StrCat("row ", row, " ranges from -2 to 1e+39"))) {
    values[4 * row + 1] = -2;
    values[4 * row + 2] = 1e39;
  } else if (!holds_infinity && args.Spoil(StrCat("row ", row, " has -inf"))) {
    values[4 * row + 3] = -INFINITY;
  }
  Tensor weights = FromValues<double>(context, {3, 4}, values).value();
  if (args.Spoil("a matrix of floats"))
    weights = source.Bool() ? ZerosOf({4}) : ZerosOf({3, 4}, kInt32);
  const EmbeddingTables tables =
      TablesOf({{5, args.Draw({4}, {3, 5}, "has rows of $, not 4"), format}});
  return args.Check(QuantizeEmbeddingsInto(context, tables, 0, weights,
                                           args.Draw({0, 2}, {-1, 3}, "from row $ on")));
}

absl::Status PrepackedRowsAreChecked(Source& source) {
  Arguments args(source);
  const bool wide = source.Bool();
  const int64_t tail = wide ? 8 : 4;
  const int64_t cols =
      args.Draw({tail, tail + 4}, {tail - 1}, StrCat("at least ", tail, " columns"));
  const Tensor rows = args.OfRank({3, cols}, kUInt8, "a uint8 matrix");
  const int64_t row = source.Int(0, 2);
  const bool bias = source.Bool();
  if (args.Spoil(StrCat(bias ? "bias" : "scale", " of row ", row, " is"))) {
    const Tensor bytes = *rows.Select(0, row)->Narrow(0, cols - tail / (bias ? 2 : 1), tail / 2);
    SW_RETURN_IF_ERROR(Fill(ReferenceContext(), bytes, 255.0));
  }
  return args.Check(
      EmbeddingsFromPrepacked(ReferenceContext(), {rows}, {wide ? Format::kInt8 : Format::kInt4}));
}

absl::Status RemappingsNameOnlyRows(Source& source) {
  Arguments args(source);
  const int64_t rows = source.Pick<int64_t>({3, int64_t{1} << 32});
  const int64_t last = std::min<int64_t>(rows - 1, INT32_MAX);
  Tensor map = ListOf({0, args.Draw({-1, last}, {-2, last + 1}, "index 1 maps to $,")});
  if (args.valid() && source.OneIn(3)) map = args.OfRank({2}, kInt32, "of rank 1");
  return args.Check(
      TablesOf({{rows, 0, Format::kFp16}}).WithIndexRemapping(ReferenceContext(), {map}));
}

absl::Status LookupsNameTheIndex(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  EmbeddingTables tables = TablesOf({{3, 4, Format::kInt8}, {3, 4, Format::kFp32}});
  const bool pruned = source.Bool();
  if (pruned) tables = *tables.WithIndexRemapping(context, {ListOf({2, 0, 1}), ListOf({2, 0, 1})});
  std::vector<int64_t> indices(5, 1);  // The last is padding.
  const int64_t at = source.Int(0, 3);
  const std::string where = StrCat(" at position ", at, ", for table 'table_", at / 2, "', ");
  indices[at] =
      args.Draw({-1, 2}, {-2, 3}, StrCat("index $", where, "is neither -1 nor in [0, 3)"));
  if (pruned && args.Spoil(StrCat("index 0", where, "maps to row 3 of 3"))) {
    indices[at] = 0;
    SW_RETURN_IF_ERROR(Fill(context, *tables.index_remapping()[at / 2].Select(0, 0), 3.0));
  }
  std::vector<int64_t> offsets = {0, args.Draw({1, 0, 2}, {3}, "offsets 1 and 2 are 3 and 2"), 2, 3,
                                  args.Draw({4, 5}, {6, 2}, "the last offset is $")};
  if (args.Spoil("plus one for the end")) offsets.resize(source.Pick({0, 4}));
  LookupOptions options;
  if (source.Bool()) options.per_sample_weights = args.Exactly({5}, kFloat16, "per_sample_weights");
  return args.Check(LookupEmbeddings(context, tables, ListOf(indices), ListOf(offsets), options));
}

// The result may lie over any input, which is then read first.
absl::Status LookupsReadBeforeTheyWrite(Source& source) {
  const Context& context = DrawContext(source);
  const Tensor rows = *FromValues<float>(context, {4, 1}, {5, 6, 7, 8});
  SW_ASSIGN_OR_RETURN(EmbeddingTables tables,
                      QuantizeEmbeddings(context, {rows}, {Format::kFp32}, {1, false}));
  const std::vector<int32_t> reversed = {3, 2, 1, 0};
  const Tensor indices = *FromValues<int32_t>(context, {4}, reversed);
  tables = *tables.WithIndexRemapping(context, {*FromValues<int32_t>(context, {4}, {0, 1, 2, 3})});
  const Tensor weights = *FromValues<float>(context, {4}, {1, 2, 3, 4});
  const Tensor input =
      source.Pick({tables.buffer(), indices, weights, tables.index_remapping()[0]});
  // Backwards, so that each sum lands on what a later one reads.
  Tensor out = *input.ViewAsDType(kFloat32)->Unsqueeze(1);
  if (source.Bool()) out = *out.Flip({0});
  SW_RETURN_IF_ERROR(LookupEmbeddingsInto(context, out, tables, indices, ListOf({0, 1, 2, 3, 4}),
                                          {.per_sample_weights = weights}));
  SW_CLAIM(*ToVector<float>(out) == (std::vector<float>{8, 14, 18, 20}));
  source.Reached("accepted");
  return absl::OkStatus();
}

absl::Status StateDictsMustMatch(Source& source) {
  Arguments args(source);
  const EmbeddingTables tables = TablesOf({{2, 4, Format::kInt8}});
  SW_ASSIGN_OR_RETURN(auto state, tables.StateDict());
  state[0].second = args.Exactly({2, 4}, kUInt8, "'table_0.weight' is");
  const auto record = [&](int64_t format, int64_t bits, int64_t bias, absl::string_view saved) {
    if (args.Spoil(StrCat("saved as ", saved, ", but this one has int8 rows of 4 values"))) {
      state.back().second = ListOf({format, 4, bits, bias});
    }
  };
  const auto int8 = static_cast<int64_t>(Format::kInt8);
  record(static_cast<int64_t>(Format::kFp16), 0, 0, "fp16 rows of 4 values");
  record(static_cast<int64_t>(Format::kFp8), 0, 0,
         "fp8 rows of 4 values with 0 exponent bits and a bias of 0");
  record(int8, 1, 0, "int8 rows of 4 values with 1 exponent bits and a bias of 0");
  record(int8, 0, 1, "int8 rows of 4 values with 0 exponent bits and a bias of 1");
  const int64_t unknown = source.Pick<int64_t>({99, int8 + 256});
  record(unknown, 0, 0, StrCat("rows of an unknown format, number ", unknown));
  if (args.Spoil("not int64 of sizes (4)"))
    state.back().second = source.Bool() ? ZerosOf({4}) : ListOf({1});
  return args.Check(tables.LoadStateDict(ReferenceContext(), state));
}

// A table is dequantized 2^16 rows at a time.
absl::Status DequantizingGivesEveryRow(Source& source) {
  const int64_t rows = source.OneIn(128) ? 65539 : source.Int(0, 3);
  const int64_t dim = source.Int(1, 3);
  source.Log("dequantize ", rows, " rows of ", dim);
  std::vector<float> values(rows * dim);
  std::iota(values.begin(), values.end(), 0.0F);
  const Context context({.threads = 1});
  SW_ASSIGN_OR_RETURN(
      const auto tables,
      QuantizeEmbeddings(context, {*FromValues<float>(context, {rows, dim}, values)},
                         {Format::kFp32}));
  SW_ASSIGN_OR_RETURN(const Tensor got, DequantizeEmbeddings(context, tables, 0));
  SW_CLAIM(*ToVector<float>(got) == values);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(TableLayoutsTakeSoundOptions, "accepted", "refused");
SW_PROPERTY(QuantizingNamesTheRow, "accepted", "refused");
SW_PROPERTY(PrepackedRowsAreChecked, "accepted", "refused");
SW_PROPERTY(RemappingsNameOnlyRows, "accepted", "refused");
SW_PROPERTY(LookupsNameTheIndex, "accepted", "refused");
SW_PROPERTY(LookupsReadBeforeTheyWrite, "accepted");
SW_PROPERTY(StateDictsMustMatch, "accepted", "refused");
SW_PROPERTY(DequantizingGivesEveryRow);

}  // namespace stridewise::proptest
