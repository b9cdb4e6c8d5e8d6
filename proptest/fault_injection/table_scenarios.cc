// Embedding tables and buckets.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/enums.h"

namespace stridewise::proptest {
namespace {

using enum DType;

std::vector<int64_t> List(CallChecker& checker, IntSpan valid) {
  const IntVector values = Ints(checker, valid);
  return {values.begin(), values.end()};
}

EmbeddingFormat Format(CallChecker& checker, bool integer = false) {
  using enum EmbeddingFormat;
  if (integer && !checker.DrawInvalid()) return checker.source().Pick({kInt8, kInt4, kInt2});
  // A format's number is stored in state dicts, so any may arrive, including some that name none.
  if (checker.DrawInvalid()) return static_cast<EmbeddingFormat>(checker.source().Int(0, 7));
  return checker.source().Pick({kInt8, kInt4, kInt2, kFp32, kFp16, kFp8});
}

// Draws the options of two tables.
EmbeddingOptions Options(CallChecker& checker) {
  Source& source = checker.source();
  EmbeddingOptions options{Size(checker, {16, 2}), source.Bool()};
  if (source.Bool()) options.feature_table_map = List(checker, {1, 0});
  if (source.Bool()) options.names = {"a", checker.DrawInvalid() ? "a" : "b"};
  if (checker.DrawInvalid()) options.names.push_back("\x1B");
  if (checker.DrawInvalid()) {
    options.fp8 = {static_cast<decltype(options.fp8.exponent_bits)>(source.Int(-1, 9)),
                   static_cast<decltype(options.fp8.exponent_bias)>(source.HostileInt())};
  }
  return options;
}

// Draws two tables of the same width, of which the first has at least two rows.
std::optional<EmbeddingTables> Tables(CallChecker& checker, OperandRole role,
                                      bool integer = false) {
  const int64_t dim = Size(checker, {4, 8});
  std::vector<EmbeddingSpec> specs = {{Size(checker, {2, 3}), dim, Format(checker, integer)},
                                      {Size(checker, {2}), Size(checker, {dim}), Format(checker)}};
  if (checker.DrawInvalid()) specs.clear();
  const EmbeddingOptions options = Options(checker);
  const std::optional<EmbeddingLayout> layout =
      SW_TRY(checker, EmbeddingLayout::Make(specs, options));
  if (!layout) return std::nullopt;
  SW_TRY(checker, EmbeddingTables::Zeros(checker.context(), *layout));
  const Tensor buffer = Flat(checker, role, layout->nbytes(), kUInt8);
  std::optional<EmbeddingTables> tables = SW_TRY(checker, EmbeddingTables::Wrap(*layout, buffer));
  if (!tables || !checker.source().OneIn(3)) return tables;
  std::vector<Tensor> maps = {Holding(checker, {Size(checker, {2})},
                                      Type(checker, {kInt32, kInt64}), {Int(checker, 1), -1}),
                              Input(checker, {0}, kInt32)};
  if (checker.DrawInvalid()) maps.pop_back();
  tables = SW_TRY(checker, tables->WithIndexRemapping(checker.context(), maps));
  if (tables) checker.WatchOutput(tables->index_remapping()[0]);
  return tables;
}

Tensor Weights(CallChecker& checker, IntSpan sizes) {
  return Holding(checker, sizes, Type(checker, {kFloat32, kBFloat16, kFloat16, kFloat64}),
                 {0, Int(checker, 3)});
}

void QuantizeTables(CallChecker& checker) {
  const Context& context = checker.context();
  if (checker.source().Bool()) {
    const std::vector<Tensor> weights = {
        Weights(checker, {Size(checker, {2, 0}), Size(checker, {4, 0})}), Weights(checker, {1, 8})};
    std::vector<EmbeddingFormat> formats(checker.DrawInvalid() ? 3 : checker.source().Int(1, 2));
    for (EmbeddingFormat& format : formats) format = Format(checker);
    const EmbeddingOptions options = Options(checker);
    SW_TRY(checker, QuantizeEmbeddings(context, weights, formats, options));
  } else if (const auto tables = Tables(checker, OperandRole::kOutput)) {
    const Tensor rows = Weights(checker, {Size(checker, {1, 0}), tables->layout().table(0).dim});
    const int64_t table = Int(checker, 0);
    const int64_t first_row = Int(checker, 1);
    SW_TRY(checker, QuantizeEmbeddingsInto(context, *tables, table, rows, first_row));
  }
}

void Prepacked(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<EmbeddingTables> tables =
      Tables(checker, OperandRole::kInput, /*integer=*/true);
  if (!tables) return;
  const int64_t table = Int(checker, -2);
  const DType dtype = WideFloat(checker);
  SW_TRY(checker, DequantizeEmbeddings(context, *tables, table, dtype));
  const std::optional<Tensor> rows =
      SW_TRY(checker, EmbeddingsToPrepacked(context, *tables, table));
  if (!rows) return;
  const Tensor source = checker.DrawInvalid() ? Input(checker, rows->sizes(), kUInt8) : *rows;
  const EmbeddingFormat format =
      checker.DrawInvalid() ? Format(checker) : tables->layout().table(0).format;
  SW_TRY(checker, EmbeddingsFromPrepacked(context, {source}, {format}));
}

void StateDicts(CallChecker& checker) {
  const std::optional<EmbeddingTables> tables = Tables(checker, OperandRole::kOutput);
  if (!tables) return;
  constexpr auto kNoSuchSplit = static_cast<EmbeddingSplit>(3);
  const auto mode =
      checker.DrawInvalid() ? kNoSuchSplit : checker.source().PickFrom(kEmbeddingSplits);
  const int64_t table = Int(checker, 1);
  SW_TRY(checker, tables->Split(table, mode));
  SW_TRY(checker, tables->Split(mode));
  auto state = SW_TRY(checker, tables->StateDict(mode));
  if (!state) return;
  const auto first_record = state->end() - tables->layout().table_count();
  std::vector records(first_record, state->end());
  state->erase(first_record, state->end());
  for (auto& [name, tensor] : *state) {
    // Copying a table's own rows into it in reverse needs a temporary.
    tensor = checker.source().Bool() ? *tensor.Flip({0})
                                     : Input(checker, tensor.sizes(), tensor.dtype());
  }
  if (checker.DrawInvalid())
    state->emplace_back(checker.source().Pick({"a.weight", "c"}), state->back().second);
  if (checker.DrawInvalid()) state->pop_back();
  if (checker.DrawInvalid()) {
    Tensor& record = records[0].second;
    record = Holding(checker, record.sizes(), kInt64, Ints(checker, *ToVector<int64_t>(record)));
  }
  if (checker.DrawInvalid()) records.push_back(records[0]);
  state->insert(state->end(), records.begin(), records.end());
  SW_TRY(checker, tables->LoadStateDict(checker.context(), *state, mode));
}

void Lookups(CallChecker& checker) {
  const Context& context = checker.context();
  Source& source = checker.source();
  const std::optional<EmbeddingTables> tables = Tables(checker, OperandRole::kInput);
  if (!tables) return;
  const int64_t count = Size(checker, {3});
  const Tensor indices =
      Holding(checker, {count}, Type(checker, {kInt32, kInt64}), {Int(checker, 1), -1, 0});
  const Tensor offsets = Holding(checker, {Size(checker, {3})}, Type(checker, {kInt32, kInt64}),
                                 Ints(checker, {0, 2, 3}));
  LookupOptions options{.pooling = source.PickFrom(kPoolings),
                        .bounds_check = source.PickFrom(kBoundsChecks)};
  if (options.pooling == Pooling::kSum ? source.Bool() : checker.DrawInvalid()) {
    options.per_sample_weights = Input(checker, {count}, WideFloat(checker));
  }
  const DType dtype = WideFloat(checker);
  const auto result =
      SW_TRY(checker, LookupEmbeddings(context, *tables, indices, offsets, options, dtype));
  const Tensor out = Output(checker, result ? result->sizes() : IntSpan({1, 8}), dtype);
  SW_TRY(checker, LookupEmbeddingsInto(context, out, *tables, indices, offsets, options));
}

void PackBuckets(CallChecker& checker) {
  const Context& context = checker.context();
  Source& source = checker.source();
  std::vector<Tensor> members;
  while (members.size() < 3) {
    const IntVector sizes = Sizes(checker, 0, 2);
    members.push_back(Output(checker, sizes, source.Pick({kFloat32, kInt16})));
  }
  BucketOptions options{.member_alignment = Size(checker, {1, 16}),
                        .world_size = Size(checker, {1, 3})};
  if (source.Bool()) options.size_limits = List(checker, {8, 64});
  if (source.Bool()) options.order = List(checker, {2, 0, 1});
  if (source.Bool()) options.alone = List(checker, {1});
  const std::optional<BucketPlan> plan = SW_TRY(checker, BucketPlan::Make(members, options));
  if (!plan) return;
  std::optional<Buckets> buckets;
  if (source.Bool()) {
    buckets = SW_TRY(checker, Buckets::Zeros(context, *plan));
  } else {
    std::vector<Tensor> flats;
    for (const auto& one : plan->buckets())
      flats.push_back(Flat(checker, OperandRole::kOutput, one.numel, one.dtype));
    if (checker.DrawInvalid()) flats.pop_back();
    buckets = SW_TRY(checker, Buckets::Wrap(context, *plan, flats));
  }
  if (!buckets) return;
  for (const Tensor& flat : buckets->flats()) checker.WatchOutput(flat);
  const int64_t bucket = Int(checker, 0);
  const int64_t rank = Int(checker, 0);
  SW_TRY(checker, buckets->Shard(bucket, rank));
  for (size_t i = 0; i < members.size(); ++i) {
    const Tensor& view = buckets->views()[i];
    const int64_t choice = source.Int(0, 3);
    if (choice == 1) members[i] = Output(checker, view.sizes(), view.dtype());
    if (choice == 2) members[i] = view;
    if (choice == 3) members[i] = *view.Flip({0});
  }
  if (checker.DrawInvalid()) members.pop_back();
  MaybeReleaseOrPin(checker, buckets->flats().back());
  const std::optional<int64_t> only = source.Bool() ? std::optional(bucket) : std::nullopt;
  SW_TRY(checker, buckets->Pack(context, members, only));
  SW_TRY(checker, buckets->Unpack(context, members, only));
}

}  // namespace

std::vector<Scenario> TableScenarios() {
  return {{"quantize tables", QuantizeTables},
          {"prepacked tables", Prepacked},
          {"state dicts", StateDicts},
          {"lookups", Lookups},
          {"buckets", PackBuckets}};
}

}  // namespace stridewise::proptest
