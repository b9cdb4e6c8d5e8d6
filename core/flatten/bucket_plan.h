// Which flat buffer each of many tensors goes into, and where: DDP's buckets, and FSDP's flat
// parameters.
//
//   SW_ASSIGN_OR_RETURN(BucketPlan ddp, BucketPlan::Make(parameters));
//   SW_ASSIGN_OR_RETURN(BucketPlan fsdp, BucketPlan::Make(parameters, {
//       .size_limits = {}, .member_alignment = 16, .world_size = 8}));
//
// An immutable value, cheap to copy, that knows nothing of memory. buckets.h allocates its buffers.

#ifndef STRIDEWISE_CORE_FLATTEN_BUCKET_PLAN_H_
#define STRIDEWISE_CORE_FLATTEN_BUCKET_PLAN_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

struct BucketOptions {
  // Each type has one open bucket, which closes once its members' bytes reach a limit: the first
  // for that type's first bucket, and so on, with the last repeated. With none, no bucket closes.
  std::vector<int64_t> size_limits = {int64_t{1} << 20, int64_t{25} << 20};
  // In bytes, a power of two. Every member starts at a multiple of it.
  int64_t member_alignment = 1;
  // Every bucket is padded to a multiple of this many elements, so that it splits into equal
  // shards.
  int64_t world_size = 1;
  // A permutation of the members: the order in which to add them, such as that in which gradients
  // become ready. Buckets then come in the order in which they close, followed by those left open.
  // By default members are added as listed, and buckets are sorted by their first member.
  std::vector<int64_t> order = {};
  // Members that get a bucket to themselves, as DDP's sparse gradients do.
  std::vector<int64_t> alone = {};
};

class BucketPlan {
 public:
  // What a plan needs to know about a tensor.
  struct Spec {
    Layout layout;
    DType dtype;
  };

  struct Member : Spec {  // The layout is PackedLike the tensor's, at its offset in the bucket.
    int64_t bucket;
  };

  struct Bucket {
    DType dtype;
    std::vector<int64_t> members = {};  // By ascending offset.
    int64_t numel = 0;                  // With padding.
  };

  // There may be no members, and they may be empty or released. InvalidArgument for options that
  // break the rules above, and for a bucket whose bytes overflow int64.
  static absl::StatusOr<BucketPlan> Make(absl::Span<const Tensor> members,
                                         const BucketOptions& options = {});
  static absl::StatusOr<BucketPlan> FromSpecs(absl::Span<const Spec> members,
                                              const BucketOptions& options = {});

  absl::Span<const Member> members() const { return fields_->members; }
  absl::Span<const Bucket> buckets() const { return fields_->buckets; }
  int64_t world_size() const { return options().world_size; }

  // As they were given. With them, FromSpecs of members() makes the same plan again.
  const BucketOptions& options() const { return fields_->options; }

 private:
  struct Fields {
    std::vector<Member> members;
    std::vector<Bucket> buckets;
    BucketOptions options;
  };

  explicit BucketPlan(Fields fields) : fields_(std::make_shared<const Fields>(std::move(fields))) {}

  std::shared_ptr<const Fields> fields_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_FLATTEN_BUCKET_PLAN_H_
