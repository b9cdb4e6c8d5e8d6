// What operations refuse of the storage-only types. Not part of the public API.

#ifndef STRIDEWISE_CORE_OPS_TYPE_CHECKS_H_
#define STRIDEWISE_CORE_OPS_TYPE_CHECKS_H_

#include "absl/status/status.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/storage_only.h"

namespace stridewise::internal {

inline absl::Status CheckComputes(DType dtype) {
  if (!IsStorageOnly(dtype)) return absl::OkStatus();
  return InvalidArgument(dtype, " is a storage-only type, which has no arithmetic; ",
                         HoldsPairs(dtype) ? "view it as" : "cast it to", " another type first");
}

inline absl::Status CheckConverts(DType from, DType to) {
  if (from == to || (!HoldsPairs(from) && !HoldsPairs(to))) return absl::OkStatus();
  const DType pairs = HoldsPairs(from) ? from : to;
  return InvalidArgument(from, " does not convert to ", to, ": an element of ", pairs,
                         " holds two numbers, which a view as ",
                         IsComplex(pairs) ? PartType(pairs) : DType::kUInt8, " reaches");
}

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_OPS_TYPE_CHECKS_H_
