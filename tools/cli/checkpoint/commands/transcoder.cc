#include "stridewise/tools/cli/checkpoint/commands/transcoder.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/checkpoint/value_range.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::cli {
namespace {

constexpr int64_t kPieceBytes = int64_t{2} << 20;

// Bounds the number of scales of a piece, in any format.
constexpr int64_t kSmallestBlock = std::ranges::min(kBlockFormats, {}, [](const auto& row) {
                                     return row.format.block.cols;
                                   }).format.block.cols;

// Elements that are quantized and then measured while they are still in the core's own cache.
constexpr int64_t kSliceElements = int64_t{128} << 10;

// Elements [start, start + count) of a step's tensor, or bytes if it is skipped. Rows hold whole
// blocks, so a piece may cut anywhere between blocks.
struct Piece {
  size_t step;
  int64_t start;
  int64_t count;
  Deviation deviation = {};
};

std::vector<Piece> CutIntoPieces(absl::Span<const Step> steps) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    int64_t total = *step.source->nbytes();
    int64_t length = kPieceBytes;
    if (step.action != Action::kSkip) {
      total /= ElementSize(*step.source->dtype());
      length /= ElementSize(step.value_dtype);
    }
    if (step.action == Action::kDequantize) length /= step.format.elements_per_byte();
    for (int64_t start = 0; start < total; start += length) {
      pieces.push_back({i, start, std::min(length, total - start)});
    }
  }
  return pieces;
}

// `count` elements of a contiguous storage, from element `start` on.
absl::StatusOr<Tensor> Run(const Storage& storage, DType dtype, int64_t start, int64_t count) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor({count}, start));
  return Tensor::Make(storage, layout, dtype);
}

// `start` and `count` are in MX elements, of which a byte may hold two.
absl::StatusOr<MxTensor> MxRun(const Storage& codes, const BlockFormat& format,
                               const Storage& scales, int64_t start, int64_t count) {
  const int64_t per_byte = format.elements_per_byte();
  SW_ASSIGN_OR_RETURN(Tensor code_run,
                      Run(codes, format.data_type(), start / per_byte, count / per_byte));
  SW_ASSIGN_OR_RETURN(Tensor scale_run, Run(scales, DType::kUInt8, start / format.block.cols,
                                            count / format.block.cols));
  return MxTensor{std::move(code_run), std::move(scale_run), MxDirection::kRowwise,
                  MxScaleLayout::kCompact, format};
}

// Applies one of value_range.h's corrections to `target`: the codes of `mx`, or its decoded values.
absl::Status KeepFinite(void (*correct)(const MxBlocks&, DType, std::byte*), const MxTensor& mx,
                        DType dtype, const Tensor& target) {
  SW_ASSIGN_OR_RETURN(const ReadPin codes, mx.data.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin scales, mx.scales.PinRead());
  SW_ASSIGN_OR_RETURN(const WritePin bytes, target.PinWrite());
  correct({mx.element(), codes.data(), scales.data(), mx.scales.numel()}, dtype, bytes.data());
  return absl::OkStatus();
}

absl::StatusOr<Deviation> Measure(const Tensor& values, const MxTensor& mx) {
  SW_ASSIGN_OR_RETURN(const ReadPin originals, values.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin codes, mx.data.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin scales, mx.scales.PinRead());
  return MeasureDeviation(originals.data(), values.dtype(), codes.data(), mx.element(),
                          scales.data(), mx.scales.numel());
}

// One thread's share of a shard, with the scratch memory that it reuses for every piece.
class Worker {
 public:
  static absl::StatusOr<Worker> Make(const SafetensorsCheckpoint& checkpoint,
                                     SafetensorsWriter& writer) {
    SW_ASSIGN_OR_RETURN(Storage result, Storage::Allocate(HostAllocator(), kPieceBytes));
    SW_ASSIGN_OR_RETURN(Storage scales,
                        Storage::Allocate(HostAllocator(), kPieceBytes / kSmallestBlock));
    return Worker(checkpoint, writer, std::move(result), std::move(scales));
  }

  // Returns the number of bytes read.
  absl::StatusOr<int64_t> Process(const Step& step, Piece& piece) const {
    const SafetensorsFile& shard = *checkpoint_.FindShard(step.source->name);
    SW_ASSIGN_OR_RETURN(const Tensor whole, shard.ReadBytes(step.source->name));
    const DType dtype = step.action == Action::kSkip ? DType::kUInt8 : *step.source->dtype();
    SW_ASSIGN_OR_RETURN(const Tensor input, Run(whole.storage(), dtype, piece.start, piece.count));
    switch (step.action) {
      case Action::kSkip:
        SW_RETURN_IF_ERROR(writer_.Write(context_, step.source->name, input, piece.start));
        break;
      case Action::kQuantize:
        SW_RETURN_IF_ERROR(Quantize(step, input, piece));
        break;
      case Action::kDequantize:
        SW_RETURN_IF_ERROR(Dequantize(step, input, piece));
        break;
    }
    shard.Evict(input);
    return piece.count * ElementSize(dtype);
  }

 private:
  Worker(const SafetensorsCheckpoint& checkpoint, SafetensorsWriter& writer, Storage result,
         Storage scales)
      : checkpoint_(checkpoint),
        writer_(writer),
        result_(std::move(result)),
        scales_(std::move(scales)) {}

  absl::Status Quantize(const Step& step, const Tensor& input, Piece& piece) const {
    const auto output = [&](int64_t start, int64_t count) {
      return MxRun(result_, step.format, scales_, start, count);
    };
    for (int64_t start = 0; start < piece.count; start += kSliceElements) {
      const int64_t count = std::min(kSliceElements, piece.count - start);
      SW_ASSIGN_OR_RETURN(const Tensor values, input.Narrow(0, start, count));
      SW_ASSIGN_OR_RETURN(const MxTensor mx, output(start, count));
      SW_RETURN_IF_ERROR(QuantizeMxInto(context_, mx, values, {step.format.element}));
      SW_RETURN_IF_ERROR(KeepFinite(LowerCodesAtEdge, mx, step.value_dtype, mx.data));
      SW_ASSIGN_OR_RETURN(const Deviation deviation, Measure(values, mx));
      piece.deviation += deviation;
    }
    const std::string& name = step.source->name;
    SW_ASSIGN_OR_RETURN(const MxTensor mx, output(0, piece.count));
    SW_RETURN_IF_ERROR(writer_.Write(context_, OutputsOf(step)[0].name, mx.data,
                                     piece.start / step.format.elements_per_byte()));
    return writer_.Write(context_, ScaleName(name), mx.scales,
                         piece.start / step.format.block.cols);
  }

  absl::Status Dequantize(const Step& step, const Tensor& codes, const Piece& piece) const {
    const std::string scale_name = ScaleName(step.source->name);
    const SafetensorsFile& scale_shard = *checkpoint_.FindShard(scale_name);
    SW_ASSIGN_OR_RETURN(const Tensor scales, scale_shard.ReadBytes(scale_name));
    const int64_t start = piece.start * step.format.elements_per_byte();
    const int64_t count = piece.count * step.format.elements_per_byte();
    SW_ASSIGN_OR_RETURN(const MxTensor mx,
                        MxRun(codes.storage(), step.format, scales.storage(), start, count));
    SW_ASSIGN_OR_RETURN(const Tensor values, Run(result_, step.value_dtype, 0, count));
    SW_RETURN_IF_ERROR(DequantizeMxInto(context_, values, mx));
    SW_RETURN_IF_ERROR(KeepFinite(SaturateValuesAtEdge, mx, step.value_dtype, values));
    scale_shard.Evict(mx.scales);
    return writer_.Write(context_, UnpackedName(step.source->name), values, start);
  }

  const Context context_{{.threads = 1}};
  const SafetensorsCheckpoint& checkpoint_;
  SafetensorsWriter& writer_;
  Storage result_;
  Storage scales_;
};

}  // namespace

int64_t TotalBytes(const SafetensorsCheckpoint& checkpoint) {
  int64_t total = 0;
  for (const SafetensorsFile& shard : checkpoint.shards()) total += shard.nbytes();
  return total;
}

Transcoder::Transcoder(const SafetensorsCheckpoint& checkpoint, int threads)
    : checkpoint_(checkpoint),
      pool_(std::min(threads > 0 ? threads : ThreadPool::AvailableThreads(), kMaxThreads)),
      progress_(TotalBytes(checkpoint)) {}

absl::StatusOr<std::vector<Deviation>> Transcoder::WriteShard(absl::Span<const Step> steps,
                                                              SafetensorsWriter& writer) {
  // Taken in order, so that a disk sees the input read from start to end.
  std::vector<Piece> pieces = CutIntoPieces(steps);
  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const Worker worker, Worker::Make(checkpoint_, writer));
    for (size_t i = next++; i < pieces.size(); i = next++) {
      SW_RETURN_IF_ERROR(support::CheckInterrupt());
      SW_ASSIGN_OR_RETURN(const int64_t nbytes, worker.Process(steps[pieces[i].step], pieces[i]));
      progress_.Advance(nbytes);
    }
    return absl::OkStatus();
  };
  std::vector<absl::Status> results(std::min<size_t>(pool_.threads(), pieces.size()));
  pool_.ParallelFor(std::ssize(results), [&](int64_t thread) {
    results[thread] = work();
    if (!results[thread].ok()) next = pieces.size();
  });
  for (const absl::Status& result : results) SW_RETURN_IF_ERROR(result);

  std::vector<Deviation> deviations(steps.size());
  for (const Piece& piece : pieces) deviations[piece.step] += piece.deviation;
  return deviations;
}

}  // namespace stridewise::cli
