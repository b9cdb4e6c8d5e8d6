// What the dimensions of an operation's operands mean, and what follows for their shards.

#ifndef STRIDEWISE_CORE_COST_SIGNATURE_H_
#define STRIDEWISE_CORE_COST_SIGNATURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/cost/operation.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise::cost::internal {

// As in einsum, dimensions with one label are cut together, and a label that the result lacks is
// summed.
struct Dim {
  // A dimension that must not be sharded.
  static Dim Whole(const char* because) { return {.whole_because = because}; }

  int64_t label = -1;
  int64_t granule = 1;          // Cuts fall on multiples of this.
  bool may_stay_whole = false;  // Even while others with its label are cut.
  const char* whole_because = nullptr;
};

// The labels below this are the dimensions of the result.
inline constexpr int64_t kSummed = kMaxRank;

// Labels `sizes` as the trailing dimensions of `result`, to which they broadcast.
std::vector<Dim> DimsOfResult(IntSpan sizes, IntSpan result);

struct ShardedOperand {
  const char* name;
  TensorSpec spec;
  std::vector<Dim> dims;
};

// Which kinds of Partial operand pass through to the result, if the other operands are replicated.
enum class Partials : uint8_t { kNone, kLinear, kAny };

struct Signature {
  std::vector<ShardedOperand> inputs;
  TensorSpec result;
  Partials partials = Partials::kNone;
};

// Gives every input one wrapped placement for each mesh dimension, and finds those of the result.
// InvalidArgument if they do not fit together, or if a cut is not on a multiple of Dim::granule.
absl::Status Propagate(Signature& signature, const Mesh& mesh);

// The functions below need a signature on which Propagate has succeeded.

// The first device of each distinct set of shard sizes, starting with the origin. There are few,
// however large the mesh.
std::vector<IntVector> DistinctDevices(const Signature& signature, const Mesh& mesh);

struct Shards {
  std::vector<Layout> inputs;
  Layout result;
  DType result_dtype;
};

// The shards of one device.
absl::StatusOr<Shards> ShardsAt(const Signature& signature, const Mesh& mesh, IntSpan coordinate);

}  // namespace stridewise::cost::internal

#endif  // STRIDEWISE_CORE_COST_SIGNATURE_H_
