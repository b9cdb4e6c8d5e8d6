// The flat buffers of a BucketPlan, and a view of them for each member.
//
//   SW_ASSIGN_OR_RETURN(Buckets buckets, Buckets::Zeros(context, plan));
//   while (training) {  // Nothing in here allocates a tensor.
//     SW_RETURN_IF_ERROR(buckets.Pack(context, gradients));
//     for (const Tensor& flat : buckets.flats()) Reduce(flat);
//     SW_RETURN_IF_ERROR(buckets.Unpack(context, gradients));
//   }
//
// A cheap handle, like a Tensor: `const` does not protect the elements. Any number of threads may
// use one, and their calls to Pack and Unpack take turns.

#ifndef STRIDEWISE_CORE_FLATTEN_BUCKETS_H_
#define STRIDEWISE_CORE_FLATTEN_BUCKETS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/flatten/bucket_plan.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

class Buckets {
 public:
  // Each bucket has a storage of its own, which can be released by itself.
  static absl::StatusOr<Buckets> Zeros(const Context& context, const BucketPlan& plan);

  // Copies nothing, so `flats` are contiguous, of rank 1 and of each bucket's type and length, and
  // do not overlap. InvalidArgument otherwise, and FailedPrecondition if one is released.
  static absl::StatusOr<Buckets> Wrap(const Context& context, const BucketPlan& plan,
                                      absl::Span<const Tensor> flats);

  const BucketPlan& plan() const;

  // One for each bucket.
  absl::Span<const Tensor> flats() const;

  // One for each member, with its sizes and dimension order. They write through, except that an
  // empty member has a storage of its own.
  absl::Span<const Tensor> views() const;

  // A view of one of the plan's world_size equal parts of a bucket. OutOfRange if either is not
  // one.
  absl::StatusOr<Tensor> Shard(int64_t bucket, int64_t rank) const;

  // Copy `tensors` into views(), and back. There is one for each member, with its sizes and type,
  // in any layout. Given a `bucket`, only its members are looked at. Padding is not touched, nor is
  // a tensor that already is its member's view. A call that fails has written nothing.
  //
  // They allocate no tensor, unless one lies elsewhere in these buckets. The result is then as
  // if every source had been read first. Where the tensors of an Unpack overlap each other,
  // either's element may remain.
  absl::Status Pack(const Context& context, absl::Span<const Tensor> tensors,
                    std::optional<int64_t> bucket = {}) const;
  absl::Status Unpack(const Context& context, absl::Span<const Tensor> tensors,
                      std::optional<int64_t> bucket = {}) const;

 private:
  class State;

  explicit Buckets(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_FLATTEN_BUCKETS_H_
