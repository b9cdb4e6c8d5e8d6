#include "stridewise/core/distributed/coalesced.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/distributed/agreement.h"
#include "stridewise/core/distributed/ranks.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"
#include "stridewise/core/ops/type_checks.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::distributed {
namespace {

using internal::Ranks;
using internal::Terms;
using stridewise::internal::AddressRange;

// From this size on, copying a tensor into a bucket costs more than a message of its own.
constexpr int64_t kAloneBytes = int64_t{1} << 20;

// A broadcast if there is a root, else an all-reduce.
struct Collective {
  static absl::StatusOr<Collective> Make(absl::string_view name, MPI_Comm comm,
                                         std::optional<int> root,
                                         Reduction reduction = Reduction::kSum) {
    SW_ASSIGN_OR_RETURN(const Ranks ranks, Ranks::Of(comm), name);
    return Collective{name, ranks, root, reduction == Reduction::kMean};
  }

  bool sends() const { return !root || root == ranks.rank; }
  bool receives() const { return root != ranks.rank; }

  absl::Status CheckRoot() const {
    if (!root || (*root >= 0 && *root < ranks.size)) return absl::OkStatus();
    return InvalidArgument("the root ", *root, " is not one of ", ranks.size, " ranks");
  }

  absl::StatusOr<ReadPin> Hold(const Tensor& tensor) const {
    if (!root) SW_RETURN_IF_ERROR(stridewise::internal::CheckComputes(tensor.dtype()));
    if (mean && !IsFloating(tensor.dtype()))
      return InvalidArgument("a mean needs floats, not ", tensor.dtype());
    if (receives()) SW_RETURN_IF_ERROR(tensor.CheckWritable());
    return tensor.PinRead();
  }

  absl::StatusOr<bool> Agree(const absl::Status& own, absl::FunctionRef<void(Terms&)> state) const {
    return internal::Agree(ranks, name, own.ok() ? CheckRoot() : own, [&](Terms& terms) {
      if (root) terms.Require("the root is ", *root);
      terms.Require("the reduction is ", mean ? "a mean" : "a sum");
      state(terms);
    });
  }

  absl::string_view name;
  Ranks ranks;
  std::optional<int> root;
  bool mean;
};

// The strides of a dense layout, with 0 for each dimension of size 1.
IntVector Steps(const Layout& layout) {
  IntVector steps;
  for (int64_t d = 0; d < layout.rank(); ++d) {
    steps.push_back(layout.empty() || layout.size(d) == 1 ? 0 : layout.stride(d));
  }
  return steps;
}

absl::Status Send(const Context& context, const Collective& collective, const Tensor& flat) {
  if (flat.empty()) return absl::OkStatus();
  const Ranks& ranks = collective.ranks;
  const DType dtype = flat.dtype();
  const int64_t nbytes = flat.numel() * ElementSize(dtype);
  if (!collective.receives()) {
    SW_ASSIGN_OR_RETURN(const ReadPin pin, flat.PinRead());
    return ranks.Broadcast(const_cast<std::byte*>(pin.data()), nbytes, ranks.rank);  // Only read.
  }
  SW_ASSIGN_OR_RETURN(const WritePin pin, flat.PinWrite());
  if (collective.root) return ranks.Broadcast(pin.data(), nbytes, *collective.root);
  if (collective.mean) {
    const double share = 1.0 / ranks.size;
    const Layout repeated = *Expand(Layout(), flat.sizes());
    SW_RETURN_IF_ERROR(context.Run(
        kBinaryKernel,
        PlanBinary(BinaryOp::kMul, ComputeType(dtype), {pin.data(), flat.layout(), dtype},
                   {pin.data(), flat.layout(), dtype},
                   {reinterpret_cast<const std::byte*>(&share), repeated, DType::kFloat64})));
  }
  return ranks.Sum(pin.data(), flat.numel(), dtype);
}

void StateBuckets(const BucketPlan& plan, int64_t first, int64_t end, Terms& terms) {
  terms.Require("the buckets are ", first, " up to ", end);
  for (int64_t b = first; b < end; ++b) {
    const auto& [dtype, members, numel] = plan.buckets()[b];
    terms.Require("bucket ", b, " has ", std::ssize(members), " members in ", numel, " ", dtype);
    for (const int64_t i : members) {
      const Layout& layout = plan.members()[i].layout;
      terms.Require("member ", i, " has sizes ", layout.sizes(), ", strides ",
                    IntSpan(Steps(layout)), ", offset ", layout.offset());
    }
  }
}

// `buckets` is an error on a rank that could not make them.
absl::Status RunOnBuckets(const Context& context, const Collective& collective,
                          const absl::StatusOr<Buckets>& buckets,
                          std::optional<int64_t> only = {}) {
  const int64_t count = buckets.ok() ? std::ssize(buckets->flats()) : 0;
  const int64_t first = only.value_or(0);
  int64_t end = count;
  absl::InlinedVector<ReadPin, 64> pins;
  const auto hold = [&]() -> absl::Status {
    SW_RETURN_IF_ERROR(buckets.status());
    if (only && (first < 0 || first >= count))
      return OutOfRange("there is no bucket ", first, " among ", count);
    if (only) end = first + 1;
    for (int64_t b = first; b < end; ++b) {
      const Tensor& flat = buckets->flats()[b];
      SW_ASSIGN_OR_RETURN(pins.emplace_back(), collective.Hold(flat), absl::StrCat("bucket ", b));
      if (!collective.root && flat.address() % ElementSize(flat.dtype()) != 0) {
        return InvalidArgument("bucket ", b, " is not aligned for ", flat.dtype());
      }
    }
    return absl::OkStatus();
  };
  const auto state = [&](Terms& terms) { StateBuckets(buckets->plan(), first, end, terms); };
  SW_RETURN_IF_ERROR(collective.Agree(hold(), state).status());
  for (int64_t b = first; b < end; ++b) {
    SW_RETURN_IF_ERROR(Send(context, collective, buckets->flats()[b]), collective.name);
  }
  return absl::OkStatus();
}

// For each tensor, whether another lies within its span.
std::vector<bool> Crowded(absl::Span<const Tensor> tensors) {
  std::vector<std::pair<AddressRange, size_t>> extents;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].empty())
      extents.emplace_back(AddressRange::Of(tensors[i], tensors[i].address()), i);
  }
  std::ranges::sort(extents, {}, [](const auto& entry) { return entry.first.begin; });
  std::vector<bool> crowded(tensors.size());
  uintptr_t reached = 0;
  for (size_t at = 0; at < extents.size(); ++at) {
    const auto& [extent, i] = extents[at];
    crowded[i] = extent.begin < reached ||
                 (at + 1 < extents.size() && extents[at + 1].first.begin < extent.end);
    reached = std::max(reached, extent.end);
  }
  return crowded;
}

// Every rank computes the same plan, and then decides for itself which tensors need no copy.
absl::StatusOr<Buckets> Stage(const Context& context, const Collective& collective,
                              absl::Span<const Tensor> tensors, int64_t bucket_bytes,
                              bool same_orders) {
  BucketOptions options{{bucket_bytes}};
  std::vector<BucketPlan::Spec> specs;
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() >=
        CeilDiv(std::min(bucket_bytes, kAloneBytes), ElementSize(tensor.dtype()))) {
      options.alone.push_back(std::ssize(specs));
    }
    specs.push_back(
        {same_orders ? tensor.layout() : *Layout::RowMajor(tensor.sizes()), tensor.dtype()});
  }
  SW_ASSIGN_OR_RETURN(const BucketPlan plan, BucketPlan::FromSpecs(specs, options));
  const std::vector<bool> crowded = Crowded(tensors);
  std::vector<Tensor> flats;
  for (const auto& [dtype, members, numel] : plan.buckets()) {
    const int64_t i = members[0];
    const bool direct =
        members.size() == 1 && !crowded[i] && tensors[i].address() % ElementSize(dtype) == 0 &&
        stridewise::internal::SameSteps(tensors[i].layout(), plan.members()[i].layout);
    SW_ASSIGN_OR_RETURN(
        Tensor flat, direct ? tensors[i].AsStrided({numel}, {1}) : Empty(context, {numel}, dtype));
    flats.push_back(std::move(flat));
  }
  SW_ASSIGN_OR_RETURN(Buckets buckets, Buckets::Wrap(context, plan, flats));
  if (collective.sends()) SW_RETURN_IF_ERROR(buckets.Pack(context, tensors));
  return buckets;
}

absl::Status RunOnTensors(const Context& context, const Collective& collective,
                          absl::Span<const Tensor> tensors, int64_t bucket_bytes) {
  std::vector<ReadPin> pins(tensors.size());
  const auto hold = [&]() -> absl::Status {
    if (bucket_bytes < 0) return InvalidArgument("bucket_bytes ", bucket_bytes, " is negative");
    for (size_t i = 0; i < tensors.size(); ++i) {
      SW_ASSIGN_OR_RETURN(pins[i], collective.Hold(tensors[i]), absl::StrCat("tensor ", i));
    }
    return absl::OkStatus();
  };
  const auto state = [&](Terms& terms) {
    terms.Require("there are ", std::ssize(tensors), " tensors");
    terms.Require("bucket_bytes is ", bucket_bytes);
    for (int64_t i = 0; i < std::ssize(tensors); ++i) {
      terms.Require("tensor ", i, " is ", tensors[i].dtype(), " of sizes ", tensors[i].sizes());
      terms.preferred.Add(IntSpan(Steps(PackedLike(tensors[i].layout()))));
    }
  };
  SW_ASSIGN_OR_RETURN(const bool same_orders, collective.Agree(hold(), state));
  const absl::StatusOr<Buckets> buckets =
      Stage(context, collective, tensors, bucket_bytes, same_orders);
  SW_RETURN_IF_ERROR(RunOnBuckets(context, collective, buckets));
  return collective.receives() ? Annotate(buckets->Unpack(context, tensors), collective.name)
                               : absl::OkStatus();
}

// For each tensor: its type, its rank, its sizes, and its strides once packed.
std::vector<int64_t> Describe(absl::Span<const Tensor> tensors) {
  std::vector<int64_t> words;
  for (const Tensor& tensor : tensors) {
    const Layout packed = PackedLike(tensor.layout());
    words.insert(words.end(), {static_cast<int64_t>(tensor.dtype()), packed.rank()});
    words.insert(words.end(), packed.sizes().begin(), packed.sizes().end());
    words.insert(words.end(), packed.strides().begin(), packed.strides().end());
  }
  return words;
}

absl::StatusOr<Buckets> BucketsAsDescribed(const Context& context, IntSpan words) {
  std::vector<BucketPlan::Spec> specs;
  while (!words.empty()) {
    const int64_t rank = words[1];
    SW_ASSIGN_OR_RETURN(const Layout layout,
                        Layout::Make(words.subspan(2, rank), words.subspan(2 + rank, rank)));
    specs.push_back({layout, static_cast<DType>(words[0])});
    words.remove_prefix(2 + 2 * rank);
  }
  SW_ASSIGN_OR_RETURN(const BucketPlan plan,
                      BucketPlan::FromSpecs(specs, {{kDefaultBucketBytes}, kBufferAlignment}));
  return Buckets::Zeros(context, plan);
}

}  // namespace

absl::Status Broadcast(const Context& context, MPI_Comm comm, absl::Span<const Tensor> tensors,
                       int root, int64_t bucket_bytes) {
  SW_ASSIGN_OR_RETURN(const auto collective, Collective::Make("broadcast", comm, root));
  return RunOnTensors(context, collective, tensors, bucket_bytes);
}

absl::Status AllReduce(const Context& context, MPI_Comm comm, absl::Span<const Tensor> tensors,
                       Reduction reduction, int64_t bucket_bytes) {
  SW_ASSIGN_OR_RETURN(const auto collective, Collective::Make("all_reduce", comm, {}, reduction));
  return RunOnTensors(context, collective, tensors, bucket_bytes);
}

absl::Status Broadcast(const Context& context, MPI_Comm comm, const Buckets& buckets, int root,
                       std::optional<int64_t> bucket) {
  SW_ASSIGN_OR_RETURN(const auto collective, Collective::Make("broadcast", comm, root));
  return RunOnBuckets(context, collective, buckets, bucket);
}

absl::Status AllReduce(const Context& context, MPI_Comm comm, const Buckets& buckets,
                       Reduction reduction, std::optional<int64_t> bucket) {
  SW_ASSIGN_OR_RETURN(const auto collective, Collective::Make("all_reduce", comm, {}, reduction));
  return RunOnBuckets(context, collective, buckets, bucket);
}

absl::StatusOr<std::vector<Tensor>> Replicate(const Context& context, MPI_Comm comm,
                                              absl::Span<const Tensor> tensors, int root) {
  SW_ASSIGN_OR_RETURN(const auto collective, Collective::Make("replicate", comm, root));
  SW_RETURN_IF_ERROR(collective.Agree(absl::OkStatus(), [](Terms&) {}).status());
  std::vector<int64_t> words;
  if (collective.sends()) words = Describe(tensors);
  SW_RETURN_IF_ERROR(collective.ranks.BroadcastList(words, root), collective.name);
  const auto stage = [&]() -> absl::StatusOr<Buckets> {
    SW_ASSIGN_OR_RETURN(Buckets buckets, BucketsAsDescribed(context, words));
    if (collective.sends()) SW_RETURN_IF_ERROR(buckets.Pack(context, tensors));
    return buckets;
  };
  const absl::StatusOr<Buckets> buckets = stage();
  SW_RETURN_IF_ERROR(RunOnBuckets(context, collective, buckets));
  return std::vector<Tensor>(buckets->views().begin(), buckets->views().end());
}

}  // namespace stridewise::distributed
