// What SaveWeights notes in a file's metadata about each quantized tensor, since names and sizes do
// not tell a direction or a layout of scales:
//
//   "stridewise.quantized.fc.weight": "nvfp4 rowwise compact"
//
// The parts are those of DescribeQuantized. Users keep such files, so neither may change.

#ifndef STRIDEWISE_CORE_CHECKPOINT_RECORDS_H_
#define STRIDEWISE_CORE_CHECKPOINT_RECORDS_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/checkpoint/quantized_entry.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"

namespace stridewise::internal {

void Record(const QuantizedEntry& entry, SafetensorsMetadata& metadata);

SafetensorsMetadata WithoutRecords(SafetensorsMetadata metadata);

// InvalidArgument if a record is not understood, or the tensors are not as it says.
absl::StatusOr<std::vector<QuantizedEntry>> FindRecorded(const SafetensorsCheckpoint& checkpoint);

// Keeps entries from sharing a name or a part.
class ClaimedNames {
 public:
  // Does nothing, and returns false, if an earlier entry has one of these names.
  bool Claim(const QuantizedEntry& entry);

  bool contains(const std::string& name) const { return names_.contains(name); }

 private:
  std::set<std::string> names_;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_CHECKPOINT_RECORDS_H_
