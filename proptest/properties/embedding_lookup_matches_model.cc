// A lookup in tables of random bytes gives the model's bits, in any layout and on every backend.
// With bad indices or offsets it fails and writes nothing, or repairs them without touching them.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/models/embedding.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using Ints = std::vector<int64_t>;

template <typename Number>
Operand DrawList(Source& source, absl::string_view name, const std::vector<Number>& numbers,
                 DType dtype) {
  Operand list = DrawOperand(source, name, {std::ssize(numbers)}, dtype, Repeats::kNever);
  VisitDType(dtype, [&]<typename T>() {
    for (size_t i = 0; i < numbers.size(); ++i) {
      StoreUnaligned(&list.memory[list.byte_offsets[i]], ConvertElement<T>(numbers[i]));
    }
  });
  return list;
}

struct Request {
  int64_t batch;
  Pooling pooling;
  Ints indices;
  Ints offsets;
  std::vector<float> weights;
  std::vector<Ints> maps;  // One for each table. Empty if it is not pruned.
};

Request DrawRequest(Source& source, const EmbeddingModel& model, bool one_dim) {
  Random random(source);
  Request request{
      source.Pick({1, 2, 3, 7, 0}),
      one_dim ? source.PickFrom(kPoolings) : source.Pick({Pooling::kSum, Pooling::kMean}),
      {},
      {},
      {},
      {}};
  const auto below = [&](int64_t limit) {
    return static_cast<int64_t>(random.Next() % (limit + 1)) - 1;
  };
  for (const EmbeddingModel::Table& table : model.tables) {
    Ints& map = request.maps.emplace_back(source.OneIn(4) ? source.Int(1, 9) : 0);
    for (int64_t& row : map) row = below(table.rows);
    source.Reached("remapped", !map.empty());
  }
  request.indices.resize(source.OneIn(8) ? 2 : 0, 1000);  // In no bag, so never read.
  request.offsets.push_back(std::ssize(request.indices));
  // The kernel resolves 128 indices at a time, and fetches 32 ahead.
  const int64_t longest = source.Pick({3, 10, 3, 10, 40, 200});
  for (const int64_t table : model.features) {
    const Ints& map = request.maps[table];
    for (int64_t bag = 0; bag < request.batch; ++bag) {
      for (int64_t i = below(longest); i >= 0; --i) {
        request.indices.push_back(below(map.empty() ? model.tables[table].rows : std::ssize(map)));
      }
      request.offsets.push_back(std::ssize(request.indices));
    }
  }
  if (random.Next() % 4 == 0) request.indices.resize(request.indices.size() + 2 + below(40), 1000);
  source.Reached("long", request.indices.size() > 300);
  if (request.pooling != Pooling::kNone && source.Bool()) {
    request.weights.resize(request.indices.size());
    for (float& weight : request.weights) weight = static_cast<float>(below(2000) - 900) / 777;
  }
  for (Ints* list : {&request.indices, &request.offsets}) {
    while (!list->empty() && source.OneIn(8)) {
      (*list)[random.Next() % list->size()] = source.HostileInt();
    }
  }
  return request;
}

struct Answer {
  int64_t rows;
  int64_t cols;
  std::vector<float> values;
  int64_t bad_offsets = 0;
  int64_t bad_indices = 0;
};

// What a lookup that repairs must give.
Answer Solve(const EmbeddingModel& model, const std::byte* buffer, Request request) {
  const int64_t count = std::ssize(request.indices);
  const bool pooled = request.pooling != Pooling::kNone;
  Answer answer{pooled ? request.batch : count, pooled ? 0 : model.tables[0].dim, {}};
  for (const int64_t table : model.features) answer.cols += pooled ? model.tables[table].dim : 0;
  answer.values.resize(answer.rows * answer.cols);
  const size_t final_bag = std::max<size_t>(request.offsets.size(), 2) - 2;
  if (int64_t& last = request.offsets.back();
      last < 0 || last > count || last < request.offsets[final_bag]) {
    answer.bad_offsets += std::exchange(last, count) != count;
  }
  const auto repair = [&](int64_t number, int64_t limit) -> int64_t {
    if (number >= -1 && number < limit) return number;
    ++answer.bad_indices;
    return std::min<int64_t>(limit - 1, 0);
  };

  int64_t* offset = request.offsets.data();
  int64_t column = 0;
  for (const int64_t t : model.features) {
    const EmbeddingModel::Table& table = model.tables[t];
    const Ints& map = request.maps[t];
    for (int64_t bag = 0; bag < request.batch; ++bag, ++offset) {
      const int64_t begin = std::clamp<int64_t>(offset[0], 0, count);
      const int64_t end = std::clamp(offset[1], begin, count);
      answer.bad_offsets += begin != offset[0] || end != offset[1];
      offset[1] = end;
      for (int64_t at = begin; at < end; ++at) {
        int64_t row = request.indices[at];
        if (!map.empty() && (row = repair(row, std::ssize(map))) >= 0) row = map[row];
        if ((row = repair(row, table.rows)) < 0) continue;
        model.AddRow(
            table, buffer, row, request.weights.empty() ? 1 : request.weights[at],
            answer.values.data() + (pooled ? bag * answer.cols + column : at * answer.cols));
      }
      for (int64_t i = 0; request.pooling == Pooling::kMean && begin < end && i < table.dim; ++i) {
        answer.values[bag * answer.cols + column + i] *= 1 / static_cast<float>(end - begin);
      }
    }
    column += table.dim;
  }
  return answer;
}

absl::Status CheckValues(const Operand& out, const std::vector<float>& wanted) {
  return VisitDType(out.tensor.dtype(), [&]<typename T>() -> absl::Status {
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto got = ConvertElement<float>(LoadElement<T>(&out.memory[out.byte_offsets[i]]));
      const auto rounded = ConvertElement<float>(ConvertElement<T>(wanted[i]));
      SW_CLAIM(std::isnan(rounded) ? std::isnan(got) : BitsOf(got) == BitsOf(rounded), "element ",
               i, " is ", got, ", not ", rounded);
    }
    return absl::OkStatus();
  });
}

absl::Status EmbeddingLookupMatchesModel(Source& source) {
  const Context& fast = DrawContext(source);
  const Context& context = source.OneIn(8) ? ReferenceContext() : fast;
  const bool one_dim = source.OneIn(3);
  const EmbeddingModel model = EmbeddingModel::Draw(source, one_dim);
  Request request = DrawRequest(source, model, one_dim);

  // The tables end where their heap block does, so that a read past the last row is caught.
  const int64_t skew = source.Pick({0, 1, 2, 48});
  const Operand memory = DenseOperand({skew + model.nbytes}, kUInt8);
  Random(source).Fill(memory.memory);
  // Few sums of random bits are finite, unless the exponents are held down.
  if (!source.OneIn(4)) {
    for (std::byte& byte : memory.memory) byte &= std::byte{0xBF};
  }
  SW_ASSIGN_OR_RETURN(const EmbeddingLayout layout,
                      EmbeddingLayout::Make(model.Specs(), model.options));
  SW_ASSIGN_OR_RETURN(EmbeddingTables tables,
                      EmbeddingTables::Wrap(layout, *memory.tensor.Narrow(0, skew, model.nbytes)));
  std::vector<Tensor> maps;
  for (const Ints& map : request.maps) {
    maps.push_back(DrawList(source, "map", map, source.Pick({kInt32, kInt64})).tensor);
  }
  SW_ASSIGN_OR_RETURN(tables, tables.WithIndexRemapping(context, maps));

  const auto draw_ints = [&](absl::string_view name, Ints& list) {
    const DType dtype = source.Pick({kInt64, kInt32});
    for (int64_t& number : list) number = dtype == kInt32 ? static_cast<int32_t>(number) : number;
    SW_LOG(source, name, " = ", FormatInts(list));
    return DrawList(source, name, list, dtype);
  };
  const Operand indices = draw_ints("indices", request.indices);
  const Operand offsets = draw_ints("offsets", request.offsets);
  const std::vector<std::byte> inputs_before[] = {indices.Snapshot(), offsets.Snapshot()};
  int64_t repairs = -1;
  const LookupOptions options{request.pooling,
                              DrawList(source, "weights", request.weights, kFloat32).tensor,
                              source.Pick({BoundsCheck::kError, BoundsCheck::kRepair}), &repairs};

  const Answer answer = Solve(model, memory.memory.data() + skew, request);
  const DType dtype = source.Pick({kFloat32, kFloat16, kBFloat16});
  const Operand out =
      DrawOperand(source, "out", {answer.rows, answer.cols}, dtype, Repeats::kNever);
  const std::vector<std::byte> before = out.Snapshot();
  const bool into = source.Bool();
  source.Log(into ? "lookup_into" : "lookup", "(pooling ", static_cast<int>(options.pooling),
             ", bounds check ", static_cast<int>(options.bounds_check), ")");
  absl::Status status;
  if (into) {
    status =
        LookupEmbeddingsInto(context, out.tensor, tables, indices.tensor, offsets.tensor, options);
  } else {
    const auto result =
        LookupEmbeddings(context, tables, indices.tensor, offsets.tensor, options, dtype);
    SW_CLAIM(!result.ok() || (result->sizes() == out.tensor.sizes() && result->dtype() == dtype));
    status = result.ok() ? Copy(ReferenceContext(), out.tensor, *result) : result.status();
  }
  SW_CLAIM(inputs_before[0] == indices.Snapshot() && inputs_before[1] == offsets.Snapshot());

  const int64_t bad = answer.bad_offsets + answer.bad_indices;
  if (bad != 0 && options.bounds_check == BoundsCheck::kError) {
    source.Reached(answer.bad_offsets != 0 ? "bad offset" : "bad index");
    SW_CLAIM(answer.bad_offsets != 0 ? absl::IsInvalidArgument(status) : absl::IsOutOfRange(status),
             status.ToString());
    SW_CLAIM(out.Snapshot() == before);
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(status);
  source.Reached("padded", bad == 0 && request.offsets.back() < std::ssize(request.indices));
  source.Reached("repaired", bad != 0);
  source.Reached("no pooling", request.pooling == Pooling::kNone && !answer.values.empty());
  SW_CLAIM(repairs == bad, repairs, " repairs, not ", bad);
  SW_CLAIM(out.GapsMatch(before));
  return CheckValues(out, answer.values);
}

}  // namespace

SW_PROPERTY(EmbeddingLookupMatchesModel, "empty", "gaps", "negative stride", "misaligned",
            "shared table", "remapped", "long", "no pooling", "bad offset", "bad index", "repaired",
            "padded");

}  // namespace stridewise::proptest
