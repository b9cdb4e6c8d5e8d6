#include "stridewise/tools/cli/checkpoint/commands/transcoder.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"
#include "stridewise/tools/cli/checkpoint/formats.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

constexpr int64_t kPieceBytes = int64_t{2} << 20;

// A tensor scale takes two passes. After so much the second still finds its input in memory.
constexpr int64_t kBytesBetweenPasses = int64_t{256} << 20;

// Pieces follow the order of `window` in its file.
std::vector<Box> Cut(const Window& window, BlockShape unit) {
  const IntSpan sizes = window.layout.sizes();
  const int64_t elements = kPieceBytes / ElementSize(window.dtype);
  if (!window.transposed()) return CutIntoBoxes({sizes[0], sizes[1], sizes[2]}, unit, elements);
  std::vector<Box> boxes =
      CutIntoBoxes({sizes[0], sizes[2], sizes[1]}, {unit.cols, unit.rows}, elements);
  for (Box& box : boxes) box = box.Transposed();
  return boxes;
}

// They follow the order of the output.
std::vector<Box> BoxesOf(const Step& step) {
  switch (step.action) {
    case Action::kSkip:
      return Cut(TargetOf(step), {1, 1});
    case Action::kDequantize:
      return Cut(TargetOf(step), step.stored->facts().unit);
    case Action::kQuantize: {
      const Window source = SourceOf(step);
      return CutIntoBoxes(AsStack(source.layout.sizes()), step.format.block,
                          kPieceBytes / ElementSize(source.dtype));
    }
    case Action::kRemove:
      break;
  }
  return {};
}

bool Transposes(const Step& step) {
  if (step.action == Action::kRemove) return false;
  return (step.action != Action::kDequantize && SourceOf(step).transposed()) ||
         (step.action != Action::kQuantize && TargetOf(step).transposed());
}

// Matrices that are evicted when their last piece is done.
struct Matrices {
  Box box;
  std::atomic<int64_t> pieces_left = 0;
};

struct Piece {
  size_t step;
  Box box;
  int64_t input_bytes;  // Its share of the step's.
  std::shared_ptr<Matrices> matrices = nullptr;
  Deviation deviation = {};
};

std::vector<Piece> CutIntoPieces(absl::Span<const Step> steps) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::vector<Box> boxes = BoxesOf(steps[i]);
    const bool transposes = Transposes(steps[i]);
    std::shared_ptr<Matrices> matrices;
    for (const Box& box : boxes) {
      if (transposes) {
        if (box.start[1] == 0 && box.start[2] == 0) matrices = std::make_shared<Matrices>(box);
        for (const size_t dim : {1, 2}) matrices->box.sizes[dim] = box.start[dim] + box.sizes[dim];
        ++matrices->pieces_left;
      }
      pieces.push_back({i, box, *steps[i].source->nbytes() / std::ssize(boxes), matrices});
    }
  }
  return pieces;
}

}  // namespace

int64_t TotalBytes(const SafetensorsCheckpoint& checkpoint) {
  int64_t total = 0;
  for (const SafetensorsFile& shard : checkpoint.shards()) total += shard.nbytes();
  return total;
}

Transcoder::Transcoder(const SafetensorsCheckpoint& checkpoint, const Plan& plan, int threads)
    : checkpoint_(checkpoint),
      plan_(plan),
      pool_(std::min(threads > 0 ? threads : ThreadPool::AvailableThreads(), kMaxThreads)),
      progress_(TotalBytes(checkpoint)) {
  for (const Plan::Shard& shard : plan.shards) {
    for (const Step& step : shard.steps) {
      if (Family* family = FamilyOf(step)) family->steps.push_back(&step);
    }
  }
}

Transcoder::Family* Transcoder::FamilyOf(const Step& step) {
  if (step.action != Action::kQuantize || !step.format.has_tensor_scale()) return nullptr;
  return &families_[JoinedName(step.source->name)];
}

absl::Status Transcoder::ForEach(size_t count,
                                 absl::FunctionRef<absl::Status(Worker&, size_t)> task) {
  // Taken in order, so that a disk sees the input read from start to end.
  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    Worker worker(checkpoint_);
    for (size_t i = next++; i < count; i = next++) {
      SW_RETURN_IF_ERROR(support::CheckInterrupt());
      SW_RETURN_IF_ERROR(task(worker, i));
    }
    return absl::OkStatus();
  };
  std::vector<absl::Status> results(std::min<size_t>(pool_.threads(), count));
  pool_.ParallelFor(std::ssize(results), [&](int64_t thread) {
    results[thread] = work();
    if (!results[thread].ok()) next = count;
  });
  for (const absl::Status& result : results) SW_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

absl::Status Transcoder::MeasureFamilies(absl::Span<const Step> steps) {
  struct Part {
    Family* family;
    const Step* step;
    Box box;
    float largest = 0;
  };
  std::vector<Part> parts;
  for (const Step& step : steps) {
    Family* family = FamilyOf(step);
    if (family == nullptr || family->amax) continue;
    family->amax = 0;
    for (const Step* member : family->steps) {
      for (const Box& box : Cut(SourceOf(*member), {1, 1})) parts.push_back({family, member, box});
    }
  }
  SW_RETURN_IF_ERROR(ForEach(parts.size(), [&](Worker& worker, size_t i) -> absl::Status {
    SW_ASSIGN_OR_RETURN(parts[i].largest, worker.LargestMagnitude(*parts[i].step, parts[i].box));
    return worker.Evict(*parts[i].step, parts[i].box);
  }));
  for (const Part& part : parts) part.family->amax = std::max(*part.family->amax, part.largest);
  return absl::OkStatus();
}

absl::Status Transcoder::WriteSteps(absl::Span<const Step> steps, SafetensorsWriter& writer,
                                    std::vector<Deviation>& deviations) {
  SW_RETURN_IF_ERROR(MeasureFamilies(steps));
  std::vector<float> amaxes;
  for (const Step& step : steps) {
    const Family* family = FamilyOf(step);
    amaxes.push_back(family == nullptr ? 0 : *family->amax);
  }
  std::vector<Piece> pieces = CutIntoPieces(steps);
  SW_RETURN_IF_ERROR(ForEach(pieces.size(), [&](Worker& worker, size_t i) -> absl::Status {
    Piece& piece = pieces[i];
    const Step& step = steps[piece.step];
    MxOptions options = OptionsFor(step.format, plan_.rounding);
    options.amax = amaxes[piece.step];
    SW_ASSIGN_OR_RETURN(piece.deviation, worker.Convert(step, options, piece.box, writer));
    progress_.Advance(piece.input_bytes);
    if (!piece.matrices) return worker.Evict(step, piece.box);
    if (--piece.matrices->pieces_left > 0) return absl::OkStatus();
    return worker.Evict(step, piece.matrices->box);
  }));
  const size_t first = deviations.size();
  deviations.resize(first + steps.size());
  for (const Piece& piece : pieces) deviations[first + piece.step] += piece.deviation;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Deviation>> Transcoder::WriteShard(size_t shard,
                                                              SafetensorsWriter& writer) {
  std::vector<Deviation> deviations;
  for (absl::Span<const Step> rest = plan_.shards[shard].steps; !rest.empty();) {
    size_t count = 0;
    for (int64_t nbytes = 0; count < rest.size() && nbytes < kBytesBetweenPasses; ++count) {
      if (FamilyOf(rest[count]) != nullptr) nbytes += *rest[count].source->nbytes();
    }
    SW_RETURN_IF_ERROR(WriteSteps(rest.first(count), writer, deviations));
    rest.remove_prefix(count);
  }
  return deviations;
}

}  // namespace stridewise::cli
