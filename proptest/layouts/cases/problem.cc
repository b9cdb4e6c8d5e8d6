#include "stridewise/proptest/layouts/cases/problem.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"

namespace stridewise::layouts {
namespace {

using enum LayoutKind;

constexpr int64_t kMaxAmount = int64_t{1} << 12;
constexpr int64_t kMaxStride = int64_t{1} << 33;
constexpr int64_t kMaxMappedBytes = 8 * kMaxOperandBytes;
// Each slice of a huge layout is a mapping of its own, and all lie in one reservation.
constexpr int64_t kMaxFarSlices = 2048;
constexpr int64_t kMaxReservedBytes = int64_t{1} << 42;
constexpr int64_t kMinFarDistance = int64_t{1} << 18;

template <typename T>
bool Contains(const std::vector<T>& values, T value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

bool WellFormed(const Perturbation& perturbation, int64_t rank) {
  const Ints& args = perturbation.args;
  const auto is_dim = [&](int64_t dim) { return dim >= 0 && dim < rank; };
  const auto dim_and = [&](int64_t low, int64_t high) {
    return args.size() == 2 && is_dim(args[0]) && args[1] >= low && args[1] <= high;
  };
  switch (perturbation.kind) {
    case kOffset:
    case kMisaligned:
      return args.size() == 1 && args[0] > 0 && args[0] <= kMaxAmount;
    case kPadded:
      return dim_and(1, kMaxAmount);
    case kStepped:
      return dim_and(2, 8);
    case kUnitStride:
      return dim_and(0, kMaxStride);
    case kHuge:
      return dim_and(1, kMaxStride);
    case kPermuted:
      for (int64_t dim = 0; dim < rank; ++dim) {
        if (!Contains(args, dim)) return false;
      }
      return std::ssize(args) == rank;
    case kChannelsLast:
      return rank >= 3 && args.empty();
    case kBroadcast:
    case kOverlapping:
    case kReversed:
      return !args.empty() && std::all_of(args.begin(), args.end(), is_dim);
    case kAliased:
      break;
  }
  return false;
}

// The combined effect of an operand's perturbations on each of its dimensions.
struct Plan {
  struct Dim {
    int64_t step = 1;
    int64_t pad = 0;
    // If set, the dimension has this stride and does not affect the strides of the others.
    std::optional<int64_t> stride = std::nullopt;
    bool overlapping = false;
    bool reversed = false;
    std::optional<int64_t> unit_stride = std::nullopt;
  };

  Plan(const OperandSpec& operand, const Perturbations& perturbations)
      : dims(operand.array.sizes.size()), order(operand.order) {
    if (order.empty()) RowMajor();
    for (const Perturbation& perturbation : perturbations) Apply(perturbation);
  }

  void Apply(const Perturbation& perturbation) {
    const Ints& args = perturbation.args;
    switch (perturbation.kind) {
      case kOffset:
      case kMisaligned:
        offset += args[0];
        break;
      case kPadded:
        dims[args[0]].pad = args[1];
        break;
      case kStepped:
        dims[args[0]].step = args[1];
        break;
      case kUnitStride:
        dims[args[0]].unit_stride = args[1];
        break;
      case kPermuted:
        order = args;
        break;
      case kChannelsLast:
        RowMajor();
        std::rotate(order.begin() + 1, order.begin() + 2, order.end());
        break;
      case kHuge:
        if (far_dim < 0) dims[far_dim = args[0]].stride = args[1];
        break;
      case kBroadcast:
        for (const int64_t dim : args) dims[dim].stride = 0;
        break;
      case kOverlapping:
        for (const int64_t dim : args) dims[dim].overlapping = true;
        break;
      case kReversed:
        for (const int64_t dim : args) dims[dim].reversed = true;
        break;
      case kAliased:  // It involves two operands, so Alias applies it.
        break;
    }
  }

  void RowMajor() {
    order.resize(dims.size());
    std::iota(order.begin(), order.end(), 0);
  }

  std::vector<Dim> dims;
  Ints order;
  int64_t offset = 0;
  int64_t far_dim = -1;
};

bool MeetsContract(const OperandSpec& operand, const Placement& placement) {
  const Contract& contract = operand.contract;
  const Ints& sizes = operand.array.sizes;
  const Ints& strides = placement.strides;
  const int64_t size = operand.array.type.size();
  if (placement.repeats && operand.role != OperandRole::kInput) return false;
  if (placement.offset * size % std::max(contract.alignment, contract.row_alignment) != 0) {
    return false;
  }
  for (int64_t dim = 0; dim + 1 < std::ssize(sizes); ++dim) {
    if (strides[dim] * size % contract.row_alignment != 0) return false;
  }
  if (contract.inner_contiguous && !strides.empty() && strides.back() != 1) return false;
  return !contract.contiguous || SameAddressing(sizes, strides, RowMajorStrides(sizes));
}

// Places the operand `guest` in the memory of the operand that `perturbation` names.
bool Alias(const Problem& problem, size_t guest, const Perturbation& perturbation,
           std::vector<Placement>& all) {
  const OperandSpec& operand = problem.operands[guest];
  if (perturbation.args.size() != 3 || Contains(operand.contract.skip, kAliased)) return false;
  const int64_t host = perturbation.args[0];
  const int64_t shift = perturbation.args[1];
  const bool transposed = perturbation.args[2] != 0;
  const bool exact = shift == 0 && !transposed;
  if (!Contains(operand.may_overlap, host) && !(exact && Contains(operand.may_equal, host))) {
    return false;
  }
  const Array& array = problem.operands[host].array;
  const Ints& sizes = array.sizes;
  const size_t rank = sizes.size();
  if (sizes != operand.array.sizes || array.type.size() != operand.array.type.size() ||
      array.count() == 0 || shift < -1 || shift > 1 || (!exact && all[host].far_dim >= 0)) {
    return false;
  }
  for (const Placement& other : all) {
    if (other.host == host) return false;  // Two outputs would overlap.
  }
  Placement placement = all[host];
  placement.host = host;
  if (transposed) {
    if (rank < 2 || sizes[rank - 1] != sizes[rank - 2]) return false;
    std::swap(placement.strides[rank - 1], placement.strides[rank - 2]);
  }
  if (shift != 0) {
    if (rank == 0 || sizes.back() == 1) return false;
    placement.offset += shift * placement.strides.back();
  }
  while (ExtentOf(sizes, placement).low < 0) {
    placement.offset += 64;
    all[host].offset += 64;
  }
  all[guest] = placement;
  return MeetsContract(operand, placement) && MeetsContract(problem.operands[host], all[host]);
}

}  // namespace

std::string_view RoleName(OperandRole role) {
  switch (role) {
    case OperandRole::kInput:
      return "input";
    case OperandRole::kOutput:
      return "output";
    case OperandRole::kInOut:
      return "in-out";
  }
  return {};
}

std::optional<OperandRole> ParseRole(std::string_view name) {
  for (const OperandRole role : {OperandRole::kInput, OperandRole::kOutput, OperandRole::kInOut}) {
    if (RoleName(role) == name) return role;
  }
  return std::nullopt;
}

int64_t FindOperand(const Problem& problem, std::string_view name) {
  for (int64_t i = 0; i < std::ssize(problem.operands); ++i) {
    if (problem.operands[i].name == name) return i;
  }
  return -1;
}

Extent ExtentOf(const Ints& sizes, const Placement& placement) {
  Extent extent = {placement.offset, placement.offset};
  if (Count(sizes) == 0) return extent;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const int64_t reach = (sizes[dim] - 1) * placement.strides[dim];
    (reach < 0 ? extent.low : extent.high) += reach;
  }
  return extent;
}

std::optional<Placement> Place(const OperandSpec& operand, const Perturbations& perturbations) {
  const Ints& sizes = operand.array.sizes;
  const Contract& contract = operand.contract;
  const int64_t rank = std::ssize(sizes);
  const int64_t size = operand.array.type.size();
  for (const Perturbation& perturbation : perturbations) {
    if (!WellFormed(perturbation, rank) || Contains(contract.skip, perturbation.kind))
      return std::nullopt;
  }
  const Plan plan(operand, perturbations);
  const int64_t row_unit = contract.row_alignment / std::gcd(contract.row_alignment, size);

  Placement placement = {.strides = Ints(rank), .offset = plan.offset};
  Ints& strides = placement.strides;
  int64_t span = 1;
  int64_t inner = 0;  // The stride of the last dimension so far that has several indices.
  for (int64_t position = rank - 1; position >= 0; --position) {
    const int64_t dim = plan.order[position];
    const Plan::Dim& choice = plan.dims[dim];
    if (choice.stride.has_value()) {
      strides[dim] = *choice.stride;
      placement.repeats |= *choice.stride == 0 && sizes[dim] > 1;
    } else if (choice.overlapping && inner != 0 && sizes[dim] > 1) {
      strides[dim] = inner;
      span += (sizes[dim] - 1) * inner;
      placement.repeats = true;
    } else {
      const int64_t unit = dim == rank - 1 ? 1 : row_unit;
      strides[dim] = (span * choice.step + choice.pad + unit - 1) / unit * unit;
      span = strides[dim] * std::max<int64_t>(sizes[dim], 1);
      if (sizes[dim] > 1) inner = strides[dim];
    }
    if (span > kMaxMappedBytes / size && !perturbations.empty()) return std::nullopt;
  }
  if (const int64_t far = plan.far_dim; far >= 0) {
    if (sizes[far] < 2 || sizes[far] > kMaxFarSlices || operand.array.count() == 0 ||
        strides[far] < span + plan.offset + kMinFarDistance ||
        strides[far] * sizes[far] > kMaxReservedBytes / size) {
      return std::nullopt;
    }
    placement.far_dim = far;
  }
  for (int64_t dim = rank - 1; dim >= 0; --dim) {
    const Plan::Dim& choice = plan.dims[dim];
    if (choice.reversed) {
      if (operand.array.count() > 0) placement.offset += (sizes[dim] - 1) * strides[dim];
      strides[dim] = -strides[dim];
    }
    if (choice.unit_stride.has_value()) {
      if (sizes[dim] != 1) return std::nullopt;
      strides[dim] = *choice.unit_stride;
    } else if (sizes[dim] == 1 && Contains(contract.skip, kUnitStride) && row_unit == 1) {
      // Other perturbations, such as a permutation, give such a dimension an odd stride too.
      strides[dim] =
          dim + 1 == rank ? 1 : std::abs(strides[dim + 1]) * std::max<int64_t>(sizes[dim + 1], 1);
    }
  }
  if (!MeetsContract(operand, placement)) return std::nullopt;
  return placement;
}

std::optional<std::vector<Placement>> Place(const Problem& problem, const Case& layouts) {
  const auto aliased = [&](size_t i) {
    return layouts[i].size() == 1 && layouts[i][0].kind == kAliased;
  };
  std::vector<Placement> all(layouts.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (aliased(i)) continue;
    std::optional<Placement> placement = Place(problem.operands[i], layouts[i]);
    if (!placement.has_value()) return std::nullopt;
    all[i] = *std::move(placement);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    if (aliased(i) && !Alias(problem, i, layouts[i][0], all)) return std::nullopt;
  }
  return all;
}

absl::Status Validate(const Contract& contract) {
  for (const int64_t bytes : {contract.alignment, contract.row_alignment}) {
    if (bytes < 1 || bytes > 4096 || !std::has_single_bit(static_cast<uint64_t>(bytes))) {
      return InvalidArgument("an alignment of ", bytes, " is not a power of two from 1 to 4096");
    }
  }
  return absl::OkStatus();
}

absl::Status Validate(const Options& options) {
  if (!(options.rtol.value_or(0) >= 0 && options.atol.value_or(0) >= 0)) {
    return InvalidArgument("rtol and atol must be 0 or more");
  }
  if (!(options.timeout > 0 && options.time_limit > 0)) {
    return InvalidArgument("timeout and time_limit must be more than 0");
  }
  if (options.combinations < 0) return InvalidArgument("combinations must be 0 or more");
  return absl::OkStatus();
}

}  // namespace stridewise::layouts
