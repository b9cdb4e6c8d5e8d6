#include "stridewise/core/distributed/tokens.h"

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/distributed/agreement.h"
#include "stridewise/core/distributed/ranks.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"

namespace stridewise::distributed {
namespace {

using internal::FromMpi;
using internal::Ranks;
using internal::Run;
using internal::RunsByRank;
using internal::Terms;

// Tensors whose rows are sent to the same places: the values, or MX data and scales.
using Parts = std::vector<Tensor>;

enum class Way : uint8_t { kDispatch, kCombine };

void Extend(std::vector<Run>& runs, Run more) {
  if (!runs.empty() && runs.back().first + runs.back().count == more.first) {
    runs.back().count += more.count;
  } else if (more.count > 0) {
    runs.push_back(more);
  }
}

absl::StatusOr<std::vector<int64_t>> ReadChoices(const Context& context, const Tensor& experts,
                                                 int64_t expert_count) {
  if (expert_count < 1 || expert_count > kMaxGroupMembers) {
    return InvalidArgument(expert_count, " experts is not in [1, ", kMaxGroupMembers, "]");
  }
  if ((experts.rank() != 1 && experts.rank() != 2) ||
      (experts.dtype() != DType::kInt32 && experts.dtype() != DType::kInt64)) {
    return InvalidArgument("the choices are int32 or int64 of rank 1 or 2, not ", experts.dtype(),
                           " of sizes ", FormatInts(experts.sizes()));
  }
  SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(context, experts, DType::kInt64));
  SW_ASSIGN_OR_RETURN(std::vector<int64_t> choices, ToVector<int64_t>(wide));
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] >= -1 && choices[i] < expert_count) continue;
    return OutOfRange("token ", i / (experts.numel() / experts.sizes()[0]), " chooses expert ",
                      choices[i], " of ", expert_count);
  }
  return choices;
}

absl::Status CheckRowsStandAlone(const BlockFormat& format) {
  if (format.block.rows == 1 && !format.has_tensor_scale()) return absl::OkStatus();
  return InvalidArgument("the rows of ", format, " share scales, so they cannot go separate ways");
}

absl::StatusOr<Parts> MxParts(const Context& context, const MxTensor& tokens) {
  SW_RETURN_IF_ERROR(tokens.Check());
  SW_RETURN_IF_ERROR(CheckRowsStandAlone(tokens.format));
  if (tokens.direction != MxDirection::kRowwise)
    return InvalidArgument("MX tokens are rowwise, not columnwise");
  if (tokens.scale_layout == MxScaleLayout::kCompact) return Parts{tokens.data, tokens.scales};
  SW_ASSIGN_OR_RETURN(const MxTensor compact,
                      ConvertMxScales(context, tokens, MxScaleLayout::kCompact));
  return Parts{compact.data, compact.scales};
}

// The members of `results` together, as matrices.
absl::StatusOr<Parts> GroupParts(const GroupedTensor& results, IntSpan expert_rows, bool mx) {
  const GroupLayout& layout = results.layout();
  if (!layout.has_common_cols() || layout.rows() != expert_rows) {
    return InvalidArgument("the results are ", layout, ", but the experts received ",
                           FormatInts(expert_rows), " rows");
  }
  const int64_t rows = std::reduce(expert_rows.begin(), expert_rows.end());
  const auto matrix = [&](const Tensor& flat, int64_t values_each) {
    const int64_t cols = BlockCount(layout.sizes()[1], values_each);
    return *flat.Narrow(0, 0, rows * cols)->View({rows, cols});
  };
  if (!mx) {
    if (results.quantized()) return InvalidArgument("the results are quantized; use CombineMx");
    return Parts{matrix(*results.values(), 1)};
  }
  const auto& buffers = results.mx(MxDirection::kRowwise);
  if (!buffers || buffers->scale_layout != MxScaleLayout::kCompact ||
      (buffers->format.microscaled() && layout.sizes()[1] % buffers->format.block.cols != 0)) {
    return InvalidArgument("the results have no rowwise MX form with compact scales");
  }
  SW_RETURN_IF_ERROR(CheckRowsStandAlone(buffers->format));
  return Parts{matrix(buffers->data, buffers->format.elements_per_byte()),
               matrix(buffers->scales, buffers->format.block.cols)};
}

}  // namespace

struct TokenRoutes::State {
  // Sorts this rank's choices by expert, and learns how many the other ranks have for its own.
  absl::Status Build(IntSpan choices, int64_t expert_count) {
    const int64_t each = CeilDiv(expert_count, ranks.size);
    std::vector<int64_t> sent(each * ranks.size);
    for (const int64_t expert : choices) {
      if (expert >= 0) ++sent[expert];
    }
    std::vector<int64_t> next(sent.size());
    std::exclusive_scan(sent.begin(), sent.end(), next.begin(), int64_t{0});
    std::vector<int64_t> sorted(next.back() + sent.back());
    for (int64_t i = 0; i < std::ssize(choices); ++i) {
      if (choices[i] >= 0) sorted[next[choices[i]]++] = i;
    }
    drops = sorted.size() != choices.size();
    for (const int64_t i : sorted) {
      Extend(choice_runs[choices[i] / each], {i, 1});
      Extend(token_runs[choices[i] / each], {i / (std::ssize(choices) / choice_sizes[0]), 1});
    }

    std::vector<int64_t> received(sent.size());
    SW_RETURN_IF_ERROR(
        FromMpi(MPI_Alltoall(sent.data(), static_cast<int>(each), MPI_INT64_T, received.data(),
                             static_cast<int>(each), MPI_INT64_T, ranks.comm)));
    first_expert = std::min(ranks.rank * each, expert_count);
    expert_rows.resize(std::min(each, expert_count - first_expert));
    for (size_t expert = 0; expert < expert_rows.size(); ++expert) {
      for (int peer = 0; peer < ranks.size; ++peer) {
        const int64_t count = received[peer * each + expert];
        Extend(expert_runs[peer], {rows, count});
        expert_rows[expert] += count;
        rows += count;
      }
    }

    internal::Fingerprint own;
    own.Add(ranks.rank);
    own.Add(IntSpan(sent));
    id = own.value();
    return FromMpi(MPI_Allreduce(MPI_IN_PLACE, &id, 1, MPI_INT64_T, MPI_BXOR, ranks.comm));
  }

  // One part, ready to go, and the new tensor that receives it.
  struct Transfer {
    ReadPin from;
    Tensor to;
    WritePin to_pin;
    const RunsByRank* own_runs;
  };

  absl::StatusOr<Transfer> Prepare(const Context& context, Way way, const Tensor& part) const {
    const bool per_choice = part.rank() > 0 && part.sizes().first(part.rank() - 1) == choice_sizes;
    if (way == Way::kDispatch && !per_choice &&
        (part.rank() != 2 || part.sizes()[0] != choice_sizes[0])) {
      return InvalidArgument("tokens of sizes ", FormatInts(part.sizes()),
                             " do not fit choices of sizes ", FormatInts(choice_sizes));
    }
    IntVector sizes = way == Way::kDispatch ? IntVector{rows} : choice_sizes;
    sizes.push_back(part.sizes().back());
    SW_ASSIGN_OR_RETURN(const Tensor packed, Contiguous(context, part));
    SW_ASSIGN_OR_RETURN(ReadPin from, packed.PinRead());
    SW_ASSIGN_OR_RETURN(
        Tensor to, (way == Way::kCombine && drops ? Zeros : Empty)(context, sizes, part.dtype()));
    SW_ASSIGN_OR_RETURN(WritePin to_pin, to.PinWrite());
    return Transfer{std::move(from), std::move(to), std::move(to_pin),
                    way == Way::kCombine || per_choice ? &choice_runs : &token_runs};
  }

  // `parts` is an error on a rank that could not make them. `format` is that of quantized parts.
  absl::StatusOr<Parts> Exchange(const Context& context, Way way,
                                 const absl::StatusOr<Parts>& parts,
                                 const std::optional<BlockFormat>& format = {}) const {
    const absl::string_view name = way == Way::kDispatch ? "dispatch" : "combine";
    SW_RETURN_IF_ERROR(Ranks::Of(ranks.comm).status(), name);
    std::vector<Transfer> transfers;
    const auto prepare = [&]() -> absl::Status {
      SW_RETURN_IF_ERROR(parts.status());
      for (const Tensor& part : *parts) {
        SW_ASSIGN_OR_RETURN(Transfer transfer, Prepare(context, way, part));
        transfers.push_back(std::move(transfer));
      }
      return absl::OkStatus();
    };
    const auto state = [&](Terms& terms) {
      terms.Require("the routes are those numbered ", id);
      terms.Require("a row has ", parts->front().sizes().back(), " ", parts->front().dtype(),
                    format ? " and scales" : "");
      if (format) terms.Require("the format is ", BlockFormatName(*format).value_or(""));
    };
    SW_RETURN_IF_ERROR(internal::Agree(ranks, name, prepare(), state).status());
    Parts results;
    for (const auto& [from, to, to_pin, own_runs] : transfers) {
      // It overflows only if no rank has a row.
      const int64_t row_bytes = (CheckedInt(to.sizes().back()) * ElementSize(to.dtype())).value();
      SW_RETURN_IF_ERROR(
          ranks.AllToAll(to_pin.data(), way == Way::kDispatch ? expert_runs : *own_runs,
                         from.data(), way == Way::kDispatch ? *own_runs : expert_runs, row_bytes),
          name);
      results.push_back(to);
    }
    return results;
  }

  Ranks ranks;
  IntVector choice_sizes;
  // What goes to each rank, as rows of a matrix with one for each choice, or one for each token.
  RunsByRank choice_runs = RunsByRank(ranks.size);
  RunsByRank token_runs = RunsByRank(ranks.size);
  // What comes from each rank, as rows of the group.
  RunsByRank expert_runs = RunsByRank(ranks.size);
  bool drops = false;
  int64_t first_expert = 0;
  std::vector<int64_t> expert_rows = {};
  int64_t rows = 0;
  int64_t id = 0;  // A hash of the counts, which is the same on every rank.
};

absl::StatusOr<TokenRoutes> TokenRoutes::Make(const Context& context, MPI_Comm comm,
                                              const Tensor& experts, int64_t expert_count) {
  constexpr char kName[] = "token_routes";
  SW_ASSIGN_OR_RETURN(const Ranks ranks, Ranks::Of(comm), kName);
  const auto choices = ReadChoices(context, experts, expert_count);
  const auto terms = [&](Terms& all) { all.Require("there are ", expert_count, " experts"); };
  SW_RETURN_IF_ERROR(internal::Agree(ranks, kName, choices.status(), terms).status());
  State state{ranks, IntVector(experts.sizes().begin(), experts.sizes().end())};
  SW_RETURN_IF_ERROR(state.Build(*choices, expert_count), kName);
  return TokenRoutes(std::make_shared<const State>(std::move(state)));
}

int64_t TokenRoutes::first_expert() const { return state_->first_expert; }
IntSpan TokenRoutes::expert_rows() const { return state_->expert_rows; }

absl::StatusOr<GroupedTensor> TokenRoutes::Dispatch(const Context& context,
                                                    const Tensor& tokens) const {
  SW_ASSIGN_OR_RETURN(const Parts parts, state_->Exchange(context, Way::kDispatch, Parts{tokens}));
  SW_ASSIGN_OR_RETURN(const auto layout,
                      GroupLayout::VaryingFirst(expert_rows(), tokens.sizes().back()));
  return GroupedTensor::Wrap(layout, parts[0]);
}

absl::StatusOr<GroupedTensor> TokenRoutes::Dispatch(const Context& context,
                                                    const MxTensor& tokens) const {
  SW_ASSIGN_OR_RETURN(const Parts parts, state_->Exchange(context, Way::kDispatch,
                                                          MxParts(context, tokens), tokens.format));
  SW_ASSIGN_OR_RETURN(const auto layout,
                      GroupLayout::VaryingFirst(expert_rows(), tokens.sizes().back()));
  return GroupedTensor::WrapMx(
      layout, MxBuffers{parts[0], parts[1], MxScaleLayout::kCompact, tokens.format});
}

absl::StatusOr<Tensor> TokenRoutes::Combine(const Context& context,
                                            const GroupedTensor& results) const {
  SW_ASSIGN_OR_RETURN(
      const Parts parts,
      state_->Exchange(context, Way::kCombine, GroupParts(results, expert_rows(), /*mx=*/false)));
  return parts[0];
}

absl::StatusOr<MxTensor> TokenRoutes::CombineMx(const Context& context,
                                                const GroupedTensor& results) const {
  SW_ASSIGN_OR_RETURN(
      const Parts parts,
      state_->Exchange(context, Way::kCombine, GroupParts(results, expert_rows(), /*mx=*/true),
                       results.format()));
  return MxTensor{parts[0], parts[1], MxDirection::kRowwise, MxScaleLayout::kCompact,
                  *results.format()};
}

}  // namespace stridewise::distributed
