// Attention on any layouts gives the output and the gradients of a float64 model, within their
// bounds. Its kernels see only aligned rows, and dense operands give the same bits.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "stridewise/core/attention/attention.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/attention/repair.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/testing/attention_spy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<double> ValuesOf(const Tensor& tensor) {
  return *ToVector<double>(*Cast(ReferenceContext(), tensor, kFloat64));
}

// A sum, and how far from it a computed one may be.
struct Bounded {
  void Add(double term, double term_error) {
    value += term;
    error += term_error;
  }

  double value = 0;
  double error = 0;
};

// Sizes are (outer batch, inner batch, heads, rows, cols), each of which may be 1 and broadcast.
struct Array {
  int64_t Index(int64_t batch, int64_t head, int64_t row, int64_t col) const {
    const int64_t outer = batch / inner_batch % sizes[0];
    const int64_t matrix =
        (outer * sizes[1] + batch % inner_batch % sizes[1]) * sizes[2] + head % sizes[2];
    return (matrix * sizes[3] + row % sizes[3]) * sizes[4] + (sizes[4] == 1 ? 0 : col);
  }

  IntVector sizes;
  int64_t inner_batch;  // The inner batch size of the call, before this operand is broadcast.
  Tensor tensor;
  std::vector<double> values = ValuesOf(tensor);
  std::vector<Bounded> gradient = std::vector<Bounded>(values.size());
};

// `hidden` eighths of the elements are false or -infinity, and the others lie in [-2, 2).
Array DrawArray(Source& source, const char* name, IntVector sizes, size_t rank, size_t broadcasting,
                DType dtype, uint64_t hidden = 0) {
  const int64_t inner_batch = sizes[1];
  for (size_t d = 0; d < broadcasting; ++d) sizes[d] = source.OneIn(4) ? 1 : sizes[d];
  const IntSpan own = IntSpan(sizes).last(rank);
  const Operand operand =
      source.OneIn(3) ? DenseOperand(own, dtype) : DrawOperand(source, name, own, dtype);
  SW_LOG(source, name, " has sizes ", FormatInts(own), ", and hides ", hidden, "/8");
  Random random(source);
  VisitDType(dtype, [&]<typename T>() {
    for (int64_t offset : operand.byte_offsets) {
      double value = static_cast<double>(random.Next() % 4096) / 1024 - 2;
      if (random.Next() % 8 < hidden) value = dtype == kBool ? 0 : -kInfinity;
      StoreUnaligned(&operand.memory[offset], ConvertElement<T>(value));
    }
  });
  return {sizes, inner_batch, operand.tensor};
}

struct Call {
  Array query;
  Array key;
  Array value;
  Array upstream;
  std::optional<Array> mask;
  AttentionOptions options;
};

// With `very_long`, one size exceeds the number of terms that the kernels sum in float32.
Call DrawCall(Source& source, bool very_long) {
  // Options come before the operands, whose layouts take much of a tape.
  const Causal causal =
      source.Pick({Causal::kNo, Causal::kNo, Causal::kUpperLeft, Causal::kLowerRight});
  const auto scale = source.Pick<std::optional<double>>({std::nullopt, 1, -0.25, 8});
  const bool masked = causal == Causal::kNo && !source.OneIn(4);
  const DType dtype = source.Pick({kFloat32, kBFloat16, kFloat16});
  const DType mask_dtype = source.Pick({kBool, kFloat32, dtype});
  const size_t rank = very_long ? 2 : source.Pick({4, 3, 2, 5});
  const int64_t outer = rank > 4 ? source.Int(1, 2) : 1;
  const int64_t inner = rank > 3 ? source.Pick({1, 2, 1, 2, 3, 1, 2, 0}) : 1;
  const int64_t key_heads = rank > 2 ? source.Int(1, 2) : 1;
  const int64_t group = rank > 2 ? source.Int(1, 3) : 1;
  // The sizes straddle the kernels' vector width and tile sizes. Few are long.
  int64_t sizes[4];
  for (int64_t& size : sizes) size = source.Pick({1, 2, 3, 8, 4, 5, 8, 9, 13, 4, 2, 0});
  if (source.OneIn(3)) sizes[source.Int(0, 3)] = source.Pick({64, 65, 33, 130, 259});
  if (very_long) {
    source.Reached("very long");
    for (int64_t& size : sizes) size = source.Int(1, 2);
    sizes[source.Pick({1, 0, 1, 0, 2, 3})] = source.Pick({4097, 4096, 8200});
  }
  // Sums are then carried from block to block in several strips at once.
  for (const int i : {0, 1}) sizes[i] = sizes[1 - i] == 259 && sizes[i] >= 9 ? 70 : sizes[i];
  const auto [queries, keys, head_dim, value_dim] = sizes;
  source.Reached("grouped", group > 1 && key_heads > 1);
  source.Reached("several blocks", keys > 256);

  // Either the query or the key has the full batch sizes, so that the other may be broadcast.
  const bool query_leads = !source.OneIn(4);
  const int64_t heads = key_heads * group;
  Call call{
      DrawArray(source, "query", {outer, inner, heads, queries, head_dim}, rank,
                query_leads ? 0 : 2, dtype),
      DrawArray(source, "key", {outer, inner, key_heads, keys, head_dim}, rank, query_leads ? 3 : 0,
                dtype),
      DrawArray(source, "value", {outer, inner, key_heads, keys, value_dim}, rank, 3, dtype),
      DrawArray(source, "upstream", {outer, inner, heads, queries, value_dim}, rank, 0, dtype),
      std::nullopt,
      {causal, scale, group > 1}};
  if (masked) {
    call.mask = DrawArray(source, "mask", {outer, inner, heads, queries, keys}, rank, 5, mask_dtype,
                          source.Pick({2, 0, 7}));
  }
  source.Log("attention(causal ", call.options.causal, ", scale ", call.options.scale.value_or(0),
             ")");
  return call;
}

// Works out one query's output, and its share of each gradient.
class QueryModel {
 public:
  QueryModel(Call& call, int64_t batch, int64_t head, int64_t row)
      : call_(call), batch_(batch), head_(head), row_(row) {}

  // `rounding` is the relative error of a stored output, and `weight_rounding` that of a weight.
  // Returns whether the query attends to any key.
  bool Run(double rounding, double weight_rounding, std::vector<Bounded>& output) {
    const std::vector<double> weights = Weights();
    const int64_t keys = std::ssize(weights);
    const int64_t value_dim = call_.value.sizes[4];
    // The bound of attention.h. Gradients take more steps, and read the rounded output.
    const double relative = std::expm1(2 * score_error_) + 0x1p-14 + weight_rounding;
    const double loose = 2 * relative + rounding + 0x1p-12;
    const auto slack = [](double weight, double factor) { return weight * factor + 0x1p-99; };

    std::vector<Bounded> of_weights(keys);  // Here `error` holds a magnitude.
    Bounded mean;
    for (int64_t c = 0; c < value_dim; ++c) {
      const int64_t at = OfQuery(call_.upstream, c);
      const double upstream = call_.upstream.values[at];
      for (int64_t j = 0; j < keys; ++j) {
        const int64_t value_at = OfKey(call_.value, j, c);
        const double value = call_.value.values[value_at];
        output[at].Add(weights[j] * value, slack(weights[j], relative) * std::abs(value));
        call_.value.gradient[value_at].Add(weights[j] * upstream,
                                           slack(weights[j], loose) * std::abs(upstream));
        of_weights[j].Add(upstream * value, std::abs(upstream * value));
        mean.Add(weights[j] * upstream * value,
                 weights[j] * std::abs(upstream * value) + 0x1p-13 * (rounding > 0));
      }
    }
    for (int64_t j = 0; j < keys; ++j) {
      AddScoreGradient(j, weights[j] * (of_weights[j].value - mean.value),
                       slack(weights[j], loose) * (of_weights[j].error + mean.error));
    }
    return std::ranges::any_of(weights, [](double weight) { return weight > 0; });
  }

 private:
  int64_t OfQuery(const Array& array, int64_t col) const {
    return array.Index(batch_, head_, row_, col);
  }
  int64_t OfKey(const Array& array, int64_t key, int64_t col) const {
    return array.Index(batch_, head_ / (call_.upstream.sizes[2] / array.sizes[2]), key, col);
  }

  double Scale() const {
    return call_.options.scale.value_or(1 / std::sqrt(std::max<double>(call_.key.sizes[4], 1)));
  }

  double Bias(int64_t key) const {
    const Causal causal = call_.options.causal;
    const int64_t last =
        row_ + (causal == Causal::kLowerRight ? call_.key.sizes[3] - call_.query.sizes[3] : 0);
    if (causal != Causal::kNo && key > last) return -kInfinity;
    if (!call_.mask) return 0;
    const double element = call_.mask->values[OfQuery(*call_.mask, key)];
    return call_.mask->tensor.dtype() != kBool ? element : element != 0 ? 0 : -kInfinity;
  }

  std::vector<double> Weights() {
    const int64_t head_dim = call_.key.sizes[4];
    std::vector<double> weights(call_.key.sizes[3]);
    const int64_t query_at = OfQuery(call_.query, 0);
    const double scale = Scale();
    double largest = -1e9;
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      Bounded score{Bias(j), 2};
      const int64_t key_at = OfKey(call_.key, j, 0);
      for (int64_t c = 0; c < head_dim; ++c) {
        const double term = scale * call_.query.values[query_at + c] * call_.key.values[key_at + c];
        score.Add(term, std::abs(term));
      }
      score_error_ =
          std::max(score_error_, (std::min<int64_t>(head_dim, 128) + 2) * 0x1p-23 * score.error);
      weights[j] = score.value;
      largest = std::max(largest, score.value);
    }
    double sum = 0;
    for (double& weight : weights) sum += weight = std::exp(weight - largest);
    for (double& weight : weights) weight /= std::max(sum, 1.0);
    return weights;
  }

  void AddScoreGradient(int64_t key, double gradient, double error) {
    if (call_.mask) call_.mask->gradient[OfQuery(*call_.mask, key)].Add(gradient, error);
    int64_t query_at = OfQuery(call_.query, 0);
    int64_t key_at = OfKey(call_.key, key, 0);
    const double scale = Scale();
    for (int64_t left = call_.key.sizes[4]; left > 0; --left, ++query_at, ++key_at) {
      const double of_query = scale * call_.key.values[key_at];
      const double of_key = scale * call_.query.values[query_at];
      call_.query.gradient[query_at].Add(gradient * of_query, error * std::abs(of_query));
      call_.key.gradient[key_at].Add(gradient * of_key, error * std::abs(of_key));
    }
  }

  Call& call_;
  const int64_t batch_;
  const int64_t head_;
  const int64_t row_;
  double score_error_ = 0;
};

double Rounding(DType dtype) {
  return dtype == kBFloat16 ? 0x1p-8 : dtype == kFloat16 ? 0x1p-11 : 0;
}

absl::Status Check(const Tensor& got, const Tensor& like, const std::vector<Bounded>& wanted) {
  SW_CLAIM(got.sizes() == like.sizes() && got.dtype() == like.dtype());
  const std::vector<double> values = ValuesOf(got);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [value, error] = wanted[i];
    const double bound = error + Rounding(got.dtype()) * (std::abs(value) + error) +
                         (got.dtype() == kFloat16 ? 0x1p-25 : 0x1p-126);
    SW_CLAIM(std::abs(values[i] - value) <= bound, "element ", i, " is ", values[i], " for ", value,
             " within ", bound);
  }
  return absl::OkStatus();
}

// A call's plan adds up what repairing each operand takes.
absl::Status CheckPlan(const Call& call) {
  AttentionOperands operands{AttentionOperandOf(call.query.tensor),
                             AttentionOperandOf(call.key.tensor),
                             AttentionOperandOf(call.value.tensor)};
  if (call.mask) operands.mask = AttentionOperandOf(call.mask->tensor);
  SW_ASSIGN_OR_RETURN(AttentionPlan plan,
                      PlanAttention(operands, {.enable_gqa = call.options.enable_gqa}));
  const bool reads = !call.upstream.tensor.empty() && call.key.sizes[3] > 0;
  SW_CLAIM(plan.operands.size() == (!reads ? 0 : call.mask ? 4 : 3));
  for (const AttentionOperandPlan& part : plan.operands) {
    plan.buffer_bytes -= part.buffer_bytes;
    plan.copied_bytes -= part.copied_bytes;
  }
  SW_CLAIM(plan.buffer_bytes == 0 && plan.copied_bytes == 0);
  return absl::OkStatus();
}

absl::Status CheckCall(Source& source, const Context& context, bool very_long) {
  const int64_t bits = source.Int(0, 15);
  Call call = DrawCall(source, very_long);
  const Tensor& query = call.query.tensor;
  const Tensor& key = call.key.tensor;
  const Tensor& value = call.value.tensor;
  const std::optional<Tensor> mask = call.mask ? std::optional(call.mask->tensor) : std::nullopt;
  const WantedAttentionGradients wanted{(bits & 1) == 0, (bits & 2) == 0, (bits & 4) == 0,
                                        (bits & 8) == 0 && mask && mask->dtype() != kBool};
  source.Log("wanted: all but ", bits);
  SW_RETURN_IF_ERROR(CheckPlan(call));

  const Context spied(
      {.threads = 1, .backend = std::make_shared<testing::AttentionSpy>(context.backend())});
  const Context& watched = context.pool().threads() == 1 ? spied : context;
  SW_ASSIGN_OR_RETURN(const AttentionResult result,
                      AttentionForward(watched, query, key, value, mask, call.options));
  SW_ASSIGN_OR_RETURN(const AttentionGradients of,
                      AttentionBackward(watched, query, key, value, mask, call.options, result,
                                        call.upstream.tensor, wanted));

  const IntVector& sizes = call.upstream.sizes;
  std::vector<Bounded> output(call.upstream.values.size());
  const double rounding = Rounding(query.dtype());
  for (int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++i) {
    const bool attends =
        QueryModel(call, i / sizes[3] / sizes[2], i / sizes[3] % sizes[2], i % sizes[3])
            .Run(rounding, query.dtype() == kBFloat16 ? rounding : 0, output);
    source.Reached("fully masked", !attends && call.key.sizes[3] > 0);
  }
  SW_RETURN_IF_ERROR(Check(result.output, call.upstream.tensor, output), "output");
  SW_CLAIM(of.query.has_value() == wanted.query && of.key.has_value() == wanted.key &&
           of.value.has_value() == wanted.value && of.mask.has_value() == wanted.mask);
  if (of.query) SW_RETURN_IF_ERROR(Check(*of.query, query, call.query.gradient), "of query");
  if (of.key) SW_RETURN_IF_ERROR(Check(*of.key, key, call.key.gradient), "of key");
  if (of.value) SW_RETURN_IF_ERROR(Check(*of.value, value, call.value.gradient), "of value");
  if (of.mask) SW_RETURN_IF_ERROR(Check(*of.mask, *mask, call.mask->gradient), "of mask");
  source.Reached("mask gradient", wanted.mask);

  const auto dense = [&](const Tensor& tensor) { return *Contiguous(context, tensor); };
  SW_ASSIGN_OR_RETURN(
      const Tensor again,
      ScaledDotProductAttention(context, dense(query), dense(key), dense(value),
                                mask ? std::optional(dense(*mask)) : std::nullopt, call.options));
  SW_CLAIM(ValuesOf(again) == ValuesOf(result.output), "dense operands give other bits");
  return absl::OkStatus();
}

absl::Status AttentionMatchesModel(Source& source) {
  static const Context dot({.threads = 1, .backend = CpuBackend({.bf16_dot = true})});
  static const Context threaded({.threads = 3, .backend = CpuBackend({.task_bytes = 1})});
  const Context& drawn = DrawContext(source);
  const int64_t kernel = source.Int(0, 15);
  const Context& context = kernel == 15   ? ReferenceContext()
                           : kernel == 14 ? threaded
                           : kernel > 10  ? dot
                                          : drawn;
  source.Log("kernel ", kernel);
  return CheckCall(source, context, /*very_long=*/source.OneIn(32));
}

}  // namespace

SW_PROPERTY(AttentionMatchesModel, "grouped", "several blocks", "very long", "fully masked",
            "mask gradient", "empty", "permuted", "gaps", "negative stride", "stride 0",
            "misaligned");

}  // namespace stridewise::proptest
