#include "stridewise/core/attention/kernels/reference.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace stridewise::reference {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// One row of the matrices of a head.
struct Row {
  int64_t batch;
  int64_t head;
  int64_t index;
};

std::vector<double> Read(const AttentionInput& input, Row row, int64_t cols) {
  std::vector<double> values(cols);
  for (int64_t c = 0; c < cols; ++c) values[c] = input.At(row.batch, row.head, row.index, c);
  return values;
}

void Write(const AttentionOutput& output, Row row, const std::vector<double>& values) {
  for (int64_t c = 0; c < std::ssize(values) && output.data != nullptr; ++c) {
    output.Set(row.batch, row.head, row.index, c, static_cast<float>(values[c]));
  }
}

double Dot(const std::vector<double>& a, const AttentionInput& b, Row row) {
  double sum = 0;
  for (int64_t c = 0; c < std::ssize(a); ++c) sum += a[c] * b.At(row.batch, row.head, row.index, c);
  return sum;
}

void AddScaled(std::vector<double>& sums, double factor, const AttentionInput& terms, Row row) {
  for (int64_t c = 0; c < std::ssize(sums); ++c) {
    sums[c] += factor * terms.At(row.batch, row.head, row.index, c);
  }
}

template <typename T>
void AddTo(std::byte* sum, double term) {
  StoreUnaligned(sum, static_cast<T>(LoadUnaligned<T>(sum) + term));
}

struct Softmax {
  std::vector<double> weights;  // Of the keys that the query sees.
  float largest = -kInfinity;
  double sum = 0;
};

Softmax SoftmaxOf(const AttentionProblem& problem, Row query) {
  const std::vector<double> values = Read(problem.query, query, problem.sizes.head_dim);
  Softmax softmax;
  for (int64_t j = 0; j < problem.VisibleKeys(query.index); ++j) {
    const Row key{query.batch, query.head / problem.sizes.group(), j};
    float score = static_cast<float>(Dot(values, problem.key, key)) * problem.scale;
    if (problem.mask.data != nullptr) {
      score += problem.mask.At(query.batch, query.head, query.index, j);
    }
    softmax.weights.push_back(score);
    softmax.largest = std::max(softmax.largest, score);
  }
  if (softmax.largest == -kInfinity) softmax.largest = 0;
  for (double& weight : softmax.weights) {
    weight = std::exp(weight - softmax.largest);
    softmax.sum += weight;
  }
  for (double& weight : softmax.weights) weight = softmax.sum == 0 ? 0 : weight / softmax.sum;
  return softmax;
}

// Visits the queries that attend with one head of the keys.
template <typename Visit>
void ForEachQuery(const AttentionSizes& sizes, int64_t batch, int64_t key_head,
                  const Visit& visit) {
  for (int64_t head = key_head * sizes.group(); head < (key_head + 1) * sizes.group(); ++head) {
    for (int64_t i = 0; i < sizes.queries; ++i) visit(Row{batch, head, i});
  }
}

void ForwardOfHead(const AttentionArgs& args, int64_t batch, int64_t key_head) {
  const AttentionProblem& problem = args.problem;
  ForEachQuery(problem.sizes, batch, key_head, [&](Row query) {
    const Softmax softmax = SoftmaxOf(problem, query);
    std::vector<double> output(problem.sizes.value_dim);
    for (int64_t j = 0; j < std::ssize(softmax.weights); ++j) {
      AddScaled(output, softmax.weights[j], problem.value, {batch, key_head, j});
    }
    Write(args.output, query, output);
    Write(args.statistics, query, {softmax.largest, softmax.sum});
  });
}

void BackwardOfHead(const AttentionBackwardArgs& args, int64_t batch, int64_t key_head) {
  const AttentionProblem& problem = args.problem;
  const AttentionSizes& sizes = problem.sizes;
  std::vector key_gradients(sizes.keys, std::vector<double>(sizes.head_dim));
  std::vector value_gradients(sizes.keys, std::vector<double>(sizes.value_dim));
  ForEachQuery(sizes, batch, key_head, [&](Row query) {
    const std::vector<double> weights = SoftmaxOf(problem, query).weights;
    const std::vector<double> upstream = Read(args.output_gradient, query, sizes.value_dim);
    const double mean = Dot(upstream, args.output, query);
    std::vector<double> query_gradient(sizes.head_dim);
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      const Row key{batch, key_head, j};
      const double of_score = weights[j] * (Dot(upstream, problem.value, key) - mean);
      AddScaled(query_gradient, of_score * problem.scale, problem.key, key);
      AddScaled(key_gradients[j], of_score * problem.scale, problem.query, query);
      AddScaled(value_gradients[j], weights[j], args.output_gradient, query);
      if (const AttentionOutput& mask = args.mask_gradient; mask.data != nullptr) {
        std::byte* const sum = mask.Address(batch, query.head, query.index, j);
        mask.dtype == DType::kFloat64 ? AddTo<double>(sum, of_score) : AddTo<float>(sum, of_score);
      }
    }
    Write(args.query_gradient, query, query_gradient);
  });
  for (int64_t j = 0; j < sizes.keys; ++j) {
    Write(args.key_gradient, {batch, key_head, j}, key_gradients[j]);
    Write(args.value_gradient, {batch, key_head, j}, value_gradients[j]);
  }
}

}  // namespace

void Attention(const AttentionArgs& args) {
  const AttentionSizes& sizes = args.problem.sizes;
  for (int64_t i = 0; i < sizes.batch * sizes.key_heads; ++i) {
    ForwardOfHead(args, i / sizes.key_heads, i % sizes.key_heads);
  }
}

void AttentionBackward(const AttentionBackwardArgs& args) {
  const AttentionSizes& sizes = args.problem.sizes;
  for (int64_t i = 0; i < sizes.batch * sizes.key_heads; ++i) {
    BackwardOfHead(args, i / sizes.key_heads, i % sizes.key_heads);
  }
}

}  // namespace stridewise::reference
