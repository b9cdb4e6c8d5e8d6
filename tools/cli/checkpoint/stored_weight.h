// A quantized weight of the input, in any format that `dequantize` reads.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_STORED_WEIGHT_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_STORED_WEIGHT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/checkpoint/namings.h"
#include "stridewise/core/checkpoint/quantized_entry.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"
#include "stridewise/tools/cli/checkpoint/value_range.h"

namespace stridewise::cli {

// Any number of threads may use one. Its checkpoint must outlive it.
class StoredWeight {
 public:
  struct Facts {
    std::string name;  // These three are as in internal::QuantizedEntry.
    std::vector<int64_t> sizes;
    bool transposed;
    std::string format;                          // For people.
    BlockShape unit;                             // Boxes are cut between these.
    std::vector<const SafetensorsEntry*> parts;  // The data comes first.
  };

  explicit StoredWeight(Facts facts) : facts_(std::move(facts)) {}
  StoredWeight(const StoredWeight&) = delete;
  StoredWeight& operator=(const StoredWeight&) = delete;
  virtual ~StoredWeight() = default;

  const Facts& facts() const { return facts_; }

  // Writes the values in `box` of AsStack(sizes) to `out`, which is contiguous.
  virtual absl::Status Decode(const Context& context, const Box& box, const Tensor& out,
                              Scratch& scratch) const = 0;

  // SafetensorsFile::Evict for what Decode reads.
  virtual absl::Status Evict(const Box& box) const = 0;

  // Reads the scales, and seldom more. A format that is not exact in any type counts as too small
  // only if all its values are below the type's normal range.
  virtual absl::StatusOr<Misfit> FindMisfit(DType dtype) const;

 protected:
  // No finite value has a larger magnitude.
  virtual absl::StatusOr<double> Bound() const = 0;

  // The largest of `function` over the elements of a part that holds floats. NaN does not count.
  static absl::StatusOr<double> LargestOf(const SafetensorsFile& shard, const Tensor& part,
                                          absl::FunctionRef<double(double)> function);

 private:
  Facts facts_;
};

// InvalidArgument unless the scales are compact.
absl::StatusOr<std::shared_ptr<const StoredWeight>> BlockWeight(
    const SafetensorsCheckpoint& checkpoint, internal::QuantizedEntry entry);

std::shared_ptr<const StoredWeight> IntegerWeight(const SafetensorsCheckpoint& checkpoint,
                                                  internal::IntegerEntry entry);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_STORED_WEIGHT_H_
