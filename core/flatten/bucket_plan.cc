#include "stridewise/core/flatten/bucket_plan.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"

namespace stridewise {
namespace {

using Bucket = BucketPlan::Bucket;
using Spec = BucketPlan::Spec;

// For each member, whether `list` names it.
absl::StatusOr<std::vector<bool>> Named(absl::string_view option, IntSpan list, int64_t members) {
  std::vector<bool> named(members);
  for (const int64_t member : list) {
    if (member < 0 || member >= members) {
      return InvalidArgument(option, " names member ", member, " of ", members);
    }
    if (named[member]) return InvalidArgument(option, " names member ", member, " twice");
    named[member] = true;
  }
  return named;
}

absl::Status CheckOptions(const BucketOptions& options, int64_t members) {
  for (const int64_t limit : options.size_limits) {
    if (limit < 0) return InvalidArgument("the size limit ", limit, " is negative");
  }
  const int64_t alignment = options.member_alignment;
  if (alignment < 1 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    return InvalidArgument("member_alignment ", alignment, " is not a power of two");
  }
  if (options.world_size < 1)
    return InvalidArgument("world_size ", options.world_size, " is below 1");
  if (!options.order.empty() && std::ssize(options.order) != members) {
    return InvalidArgument("order names ", options.order.size(), " members of ", members);
  }
  return Named("order", options.order, members).status();
}

std::vector<Bucket> Assign(absl::Span<const Spec> members, const BucketOptions& options,
                           const std::vector<bool>& alone) {
  struct Open {
    Bucket bucket;
    CheckedInt bytes = 0;
    size_t limit = 0;
  };
  std::vector<Open> open;  // One for each type, in order of appearance.
  std::vector<Bucket> buckets;
  const std::vector<int64_t>& limits = options.size_limits;
  for (int64_t position = 0; position < std::ssize(members); ++position) {
    const int64_t i = options.order.empty() ? position : options.order[position];
    const DType dtype = members[i].dtype;
    if (alone[i]) {
      buckets.push_back({dtype, {i}});
      continue;
    }
    auto own = std::ranges::find(open, dtype, [](const Open& each) { return each.bucket.dtype; });
    if (own == open.end()) own = open.insert(own, Open{{dtype}});
    own->bucket.members.push_back(i);
    own->bytes += CheckedInt(members[i].layout.numel()) * ElementSize(dtype);
    if (limits.empty() || own->bytes.value() < limits[own->limit]) continue;
    buckets.push_back(std::move(own->bucket));
    *own = {{dtype}, 0, std::min(own->limit + 1, limits.size() - 1)};
  }
  for (Open& each : open) {
    if (!each.bucket.members.empty()) buckets.push_back(std::move(each.bucket));
  }
  if (options.order.empty()) {
    std::ranges::sort(buckets, {}, [](const Bucket& bucket) { return bucket.members[0]; });
  }
  return buckets;
}

}  // namespace

absl::StatusOr<BucketPlan> BucketPlan::Make(absl::Span<const Tensor> members,
                                            const BucketOptions& options) {
  std::vector<Spec> specs;
  specs.reserve(members.size());
  for (const Tensor& member : members) specs.push_back({member.layout(), member.dtype()});
  return FromSpecs(specs, options);
}

absl::StatusOr<BucketPlan> BucketPlan::FromSpecs(absl::Span<const Spec> members,
                                                 const BucketOptions& options) {
  SW_RETURN_IF_ERROR(CheckOptions(options, std::ssize(members)), "bucket plan");
  SW_ASSIGN_OR_RETURN(const auto alone, Named("alone", options.alone, std::ssize(members)),
                      "bucket plan");
  Fields fields{std::vector<Member>(members.size()), Assign(members, options, alone), options};
  for (int64_t b = 0; b < std::ssize(fields.buckets); ++b) {
    Bucket& bucket = fields.buckets[b];
    const int64_t size = ElementSize(bucket.dtype);
    CheckedInt end = 0;
    for (const int64_t i : bucket.members) {
      const Layout packed = PackedLike(members[i].layout);
      const CheckedInt start = RoundUp(end, CeilDiv(options.member_alignment, size));
      end = start + packed.numel();
      if (!(RoundUp(end, options.world_size) * size).ok()) {
        return InvalidArgument("bucket plan: with member ", i, ", a bucket's bytes overflow int64");
      }
      SW_ASSIGN_OR_RETURN(const Layout placed,
                          Layout::Make(packed.sizes(), packed.strides(), start.value()),
                          absl::StrCat("bucket plan: member ", i));
      fields.members[i] = {{placed, bucket.dtype}, b};
    }
    bucket.numel = RoundUp(end, options.world_size).value();
  }
  return BucketPlan(std::move(fields));
}

}  // namespace stridewise
