// Embedding tables and buckets.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/proptest/calls/arguments.h"
#include "stridewise/proptest/calls/scenes.h"
#include "stridewise/proptest/generators.h"

namespace stridewise::proptest {
namespace {

using enum DType;

std::vector<int64_t> List(Trial& t, IntSpan sound) {
  const IntVector values = Ints(t, sound);
  return {values.begin(), values.end()};
}

EmbeddingFormat Format(Trial& t, bool integer = false) {
  using enum EmbeddingFormat;
  if (integer && !t.Spoils()) return t.source().Pick({kInt8, kInt4, kInt2});
  if (t.Spoils()) return static_cast<EmbeddingFormat>(t.source().Int(0, 7));
  return t.source().Pick({kInt8, kInt4, kInt2, kFp32, kFp16, kFp8});
}

// For two tables.
EmbeddingOptions Options(Trial& t) {
  Source& source = t.source();
  EmbeddingOptions options{Size(t, {16, 2}), source.Bool()};
  if (source.Bool()) options.feature_table_map = List(t, {1, 0});
  if (source.Bool()) options.names = {"a", t.Spoils() ? "a" : "b"};
  if (t.Spoils()) options.names.push_back("\x1B");
  if (t.Spoils()) {
    options.fp8 = {static_cast<decltype(options.fp8.exponent_bits)>(source.Int(-1, 9)),
                   static_cast<decltype(options.fp8.exponent_bias)>(source.HostileInt())};
  }
  return options;
}

// Two, with one dim, of which the first has at least two rows.
std::optional<EmbeddingTables> Tables(Trial& t, Role role, bool integer = false) {
  const int64_t dim = Size(t, {4, 8});
  std::vector<EmbeddingSpec> specs = {{Size(t, {2, 3}), dim, Format(t, integer)},
                                      {Size(t, {2}), Size(t, {dim}), Format(t)}};
  if (t.Spoils()) specs.clear();
  const EmbeddingOptions options = Options(t);
  const std::optional<EmbeddingLayout> layout = SW_TRY(t, EmbeddingLayout::Make(specs, options));
  if (!layout) return std::nullopt;
  SW_TRY(t, EmbeddingTables::Zeros(t.context(), *layout));
  const Tensor buffer = Flat(t, role, layout->nbytes(), kUInt8);
  std::optional<EmbeddingTables> tables = SW_TRY(t, EmbeddingTables::Wrap(*layout, buffer));
  if (!tables || !t.source().OneIn(3)) return tables;
  std::vector<Tensor> maps = {
      Holding(t, {Size(t, {2})}, Type(t, {kInt32, kInt64}), {Int(t, 1), -1}),
      Input(t, {0}, kInt32)};
  if (t.Spoils()) maps.pop_back();
  tables = SW_TRY(t, tables->WithIndexRemapping(t.context(), maps));
  if (tables) t.WatchOutput(tables->index_remapping()[0]);
  return tables;
}

Tensor Weights(Trial& t, IntSpan sizes) { return Holding(t, sizes, WideFloat(t), {0, Int(t, 3)}); }

void QuantizeTables(Trial& t) {
  const Context& context = t.context();
  if (t.source().Bool()) {
    const std::vector<Tensor> weights = {Weights(t, {Size(t, {2, 0}), Size(t, {4, 0})}),
                                         Weights(t, {1, 8})};
    std::vector<EmbeddingFormat> formats(t.Spoils() ? 3 : t.source().Int(1, 2));
    for (EmbeddingFormat& format : formats) format = Format(t);
    const EmbeddingOptions options = Options(t);
    SW_TRY(t, QuantizeEmbeddings(context, weights, formats, options));
  } else if (const auto tables = Tables(t, Role::kOutput)) {
    const Tensor rows = Weights(t, {Size(t, {1, 0}), tables->layout().table(0).dim});
    const int64_t table = Int(t, 0);
    const int64_t first_row = Int(t, 1);
    SW_TRY(t, QuantizeEmbeddingsInto(context, *tables, table, rows, first_row));
  }
}

void Prepacked(Trial& t) {
  const Context& context = t.context();
  const std::optional<EmbeddingTables> tables = Tables(t, Role::kInput, /*integer=*/true);
  if (!tables) return;
  const int64_t table = Int(t, -2);
  const DType dtype = WideFloat(t);
  SW_TRY(t, DequantizeEmbeddings(context, *tables, table, dtype));
  const std::optional<Tensor> rows = SW_TRY(t, EmbeddingsToPrepacked(context, *tables, table));
  if (!rows) return;
  const Tensor source = t.Spoils() ? Input(t, rows->sizes(), kUInt8) : *rows;
  const EmbeddingFormat format = t.Spoils() ? Format(t) : tables->layout().table(0).format;
  SW_TRY(t, EmbeddingsFromPrepacked(context, {source}, {format}));
}

void StateDicts(Trial& t) {
  const std::optional<EmbeddingTables> tables = Tables(t, Role::kOutput);
  if (!tables) return;
  const auto mode = static_cast<EmbeddingSplit>(t.Spoils() ? 3 : t.source().Int(0, 2));
  const int64_t table = Int(t, 1);
  SW_TRY(t, tables->Split(table, mode));
  SW_TRY(t, tables->Split(mode));
  auto state = SW_TRY(t, tables->StateDict(mode));
  if (!state) return;
  const auto first_record = state->end() - tables->layout().table_count();
  const std::vector records(first_record, state->end());
  state->erase(first_record, state->end());
  for (auto& [name, tensor] : *state) {
    // Its own rows in reverse need a temporary.
    tensor = t.source().Bool() ? *tensor.Flip({0}) : Input(t, tensor.sizes(), tensor.dtype());
  }
  if (t.Spoils()) state->emplace_back(t.source().Pick({"a.weight", "c"}), state->back().second);
  if (t.Spoils()) state->pop_back();
  state->insert(state->end(), records.begin(), records.end());
  SW_TRY(t, tables->LoadStateDict(t.context(), *state, mode));
}

void Lookups(Trial& t) {
  const Context& context = t.context();
  Source& source = t.source();
  const std::optional<EmbeddingTables> tables = Tables(t, Role::kInput);
  if (!tables) return;
  const int64_t count = Size(t, {3});
  const Tensor indices = Holding(t, {count}, Type(t, {kInt32, kInt64}), {Int(t, 1), -1, 0});
  const Tensor offsets = Holding(t, {Size(t, {3})}, Type(t, {kInt32, kInt64}), Ints(t, {0, 2, 3}));
  LookupOptions options{.pooling = static_cast<Pooling>(source.Int(0, 2)),
                        .bounds_check = static_cast<BoundsCheck>(source.Int(0, 1))};
  if (options.pooling == Pooling::kSum ? source.Bool() : t.Spoils()) {
    options.per_sample_weights = Input(t, {count}, WideFloat(t));
  }
  const DType dtype = WideFloat(t);
  const auto result =
      SW_TRY(t, LookupEmbeddings(context, *tables, indices, offsets, options, dtype));
  const Tensor out = Output(t, result ? result->sizes() : IntSpan({1, 8}), dtype);
  SW_TRY(t, LookupEmbeddingsInto(context, out, *tables, indices, offsets, options));
}

void PackBuckets(Trial& t) {
  const Context& context = t.context();
  Source& source = t.source();
  std::vector<Tensor> members;
  while (members.size() < 3) {
    const IntVector sizes = Sizes(t, 0, 2);
    members.push_back(Output(t, sizes, source.Pick({kFloat32, kInt16})));
  }
  BucketOptions options{.member_alignment = Size(t, {1, 16}), .world_size = Size(t, {1, 3})};
  if (source.Bool()) options.size_limits = List(t, {8, 64});
  if (source.Bool()) options.order = List(t, {2, 0, 1});
  if (source.Bool()) options.alone = List(t, {1});
  const std::optional<BucketPlan> plan = SW_TRY(t, BucketPlan::Make(members, options));
  if (!plan) return;
  std::optional<Buckets> buckets;
  if (source.Bool()) {
    buckets = SW_TRY(t, Buckets::Zeros(context, *plan));
  } else {
    std::vector<Tensor> flats;
    for (const auto& one : plan->buckets())
      flats.push_back(Flat(t, Role::kOutput, one.numel, one.dtype));
    if (t.Spoils()) flats.pop_back();
    buckets = SW_TRY(t, Buckets::Wrap(context, *plan, flats));
  }
  if (!buckets) return;
  for (const Tensor& flat : buckets->flats()) t.WatchOutput(flat);
  const int64_t bucket = Int(t, 0);
  const int64_t rank = Int(t, 0);
  SW_TRY(t, buckets->Shard(bucket, rank));
  for (size_t i = 0; i < members.size(); ++i) {
    const Tensor& view = buckets->views()[i];
    const int64_t choice = source.Int(0, 3);
    if (choice == 1) members[i] = Output(t, view.sizes(), view.dtype());
    if (choice == 2) members[i] = view;
    if (choice == 3) members[i] = *view.Flip({0});
  }
  if (t.Spoils()) members.pop_back();
  Disturb(t, buckets->flats().back());
  const std::optional<int64_t> only = source.Bool() ? std::optional(bucket) : std::nullopt;
  SW_TRY(t, buckets->Pack(context, members, only));
  SW_TRY(t, buckets->Unpack(context, members, only));
}

}  // namespace

std::vector<Scene> TableScenes() {
  return {{"quantize tables", QuantizeTables},
          {"prepacked tables", Prepacked},
          {"state dicts", StateDicts},
          {"lookups", Lookups},
          {"buckets", PackBuckets}};
}

}  // namespace stridewise::proptest
