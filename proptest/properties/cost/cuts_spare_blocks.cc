// A quantization may be sharded exactly if no two devices meet inside a block.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "stridewise/core/cost/estimate.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// The device that holds each index, under DTensor's _StridedShard.
std::vector<int64_t> Owners(int64_t size, int64_t split_factor, int64_t devices) {
  const auto chunk = [](int64_t length, int64_t parts) { return (length + parts - 1) / parts; };
  const int64_t block = chunk(size, split_factor);
  std::vector<int64_t> owners;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t length = std::min(block, size - i / block * block);
    owners.push_back(i % block / chunk(length, devices));
  }
  return owners;
}

absl::Status CutsSpareBlocks(Source& source) {
  const int64_t rows = 32 * source.Int(1, 12) - source.Pick({0, 0, 1, 2});
  const int64_t split_factor = source.Pick<int64_t>({1, 2, 3, rows});
  const int64_t devices = source.Int(1, 3);
  source.Log(rows, " rows under ", StridedShard(0, split_factor), " on ", devices);
  const std::vector<int64_t> owners = Owners(rows, split_factor, devices);
  bool spared = true;
  for (int64_t i = 1; i < rows; ++i) spared &= i % 32 == 0 || owners[i] == owners[i - 1];
  source.Reached(spared ? "blocks spared" : "a block cut", devices > 1);
  const cost::TensorSpec x{
      *Layout::RowMajor({rows, 2}), DType::kFloat32, {StridedShard(0, split_factor)}};
  const auto estimate =
      EstimateOperation(cost::QuantizeOp{x, MxElement::kE4M3, MxDirection::kColumnwise},
                        *cost::BuiltinDevice("B200"), *Mesh::Make({devices}));
  SW_CLAIM(estimate.ok() == spared, estimate.status());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(CutsSpareBlocks, "blocks spared", "a block cut");

}  // namespace stridewise::proptest
