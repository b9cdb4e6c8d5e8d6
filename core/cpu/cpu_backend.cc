#include "stridewise/core/cpu/cpu_backend.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "stridewise/core/cpu/arithmetic.h"
#include "stridewise/core/cpu/attention.h"
#include "stridewise/core/cpu/copy.h"
#include "stridewise/core/cpu/embedding.h"
#include "stridewise/core/cpu/matmul.h"
#include "stridewise/core/cpu/mx.h"
#include "stridewise/core/cpu/mx_matrices.h"
#include "stridewise/core/cpu/staging.h"
#include "stridewise/core/cpu/tiling.h"

namespace stridewise::cpu {
namespace {

// Calls `run(values, codes, scales, blocks, stores)` on packed runs of blocks.
template <typename Args, typename Run>
void ForEachMxRun(const Args& args, const CpuTuning& tuning, ThreadPool& pool, const Run& run) {
  using ValueByte = std::remove_pointer_t<decltype(args.values)>;
  using MxByte = std::remove_pointer_t<decltype(args.codes)>;
  const MxLoop& loop = args.loop;
  const int64_t value_size = ElementSize(args.value_dtype);
  const Tiling<3> tiling(loop.blocks, {loop.value_stride, loop.code_stride, 0},
                         kMxBlockSize * (value_size + 1) + 1, tuning);

  // Short rows are gathered even if contiguous, so that the kernel sees whole groups of blocks.
  const bool direct = loop.value_stride == value_size && loop.code_stride == 1 &&
                      tiling.cols() >= kMxBlocksPerGroup;
  TileShape shape = direct ? TileShape{1, kRunElements}
                           : StagedShape(tiling.cols() * kMxBlockSize, tiling.transposes());
  shape.cols /= kMxBlockSize;

  tiling.Run(shape, pool, [&](const Tiling<3>::Piece& piece) {
    const TileShape elements{piece.shape.rows, piece.shape.cols * kMxBlockSize};
    Tile<ValueByte> value_tile = tiling.TileOf(piece, MxLoop::kValues, args.values);
    Tile<MxByte> code_tile = tiling.TileOf(piece, MxLoop::kCodes, args.codes);
    value_tile.col_stride = loop.value_stride;
    code_tile.col_stride = loop.code_stride;
    Staged<ValueByte, kStagedElements * sizeof(float)> values(value_tile, elements, value_size);
    Staged<MxByte, kStagedElements> codes(code_tile, elements, 1);
    Staged<MxByte, kRunElements / kMxBlockSize> scales(
        tiling.TileOf(piece, MxLoop::kScales, args.scales), piece.shape, 1);
    run(values, codes, scales, piece.shape.rows * piece.shape.cols, tiling.stores());
  });
}

class Cpu final : public Backend {
 public:
  explicit Cpu(CpuTuning tuning) : tuning_(tuning) {}

  absl::Status Copy(const CopyArgs& args, ThreadPool& pool) const override {
    RunCopy(args, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status CopyMany(absl::Span<const CopyArgs> copies, ThreadPool& pool) const override {
    RunCopies(copies, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status Binary(const BinaryArgs& args, ThreadPool& pool) const override {
    RunBinary(args, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status Sum(const SumArgs& args, ThreadPool& pool) const override {
    RunSum(args, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status QuantizeMx(const QuantizeMxArgs& args, ThreadPool& pool) const override {
    ForEachMxRun(args, tuning_, pool,
                 [&](auto& values, auto& codes, auto& scales, int64_t blocks, Stores stores) {
                   QuantizeMxRun(codes.destination(), scales.destination(), values.Read(),
                                 args.value_dtype, blocks, args.options,
                                 codes.direct() ? stores : Stores::kCached);
                   codes.Flush(stores);
                   scales.Flush(Stores::kCached);
                 });
    return absl::OkStatus();
  }

  absl::Status DequantizeMx(const DequantizeMxArgs& args, ThreadPool& pool) const override {
    ForEachMxRun(args, tuning_, pool,
                 [&](auto& values, auto& codes, auto& scales, int64_t blocks, Stores stores) {
                   DequantizeMxRun(values.destination(), args.value_dtype, codes.Read(),
                                   scales.Read(), blocks, args.element,
                                   values.direct() ? stores : Stores::kCached);
                   values.Flush(stores);
                 });
    return absl::OkStatus();
  }

  absl::Status QuantizeMxMatrices(const QuantizeMxMatricesArgs& args,
                                  ThreadPool& pool) const override {
    cpu::QuantizeMxMatrices(args, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status DequantizeMxMatrices(const DequantizeMxMatricesArgs& args,
                                    ThreadPool& pool) const override {
    cpu::DequantizeMxMatrices(args, tuning_, pool);
    return absl::OkStatus();
  }

  absl::Status Attention(const AttentionArgs& args, ThreadPool& pool) const override {
    return BlockedAttention(args, tuning_, pool);
  }

  absl::Status AttentionBackward(const AttentionBackwardArgs& args,
                                 ThreadPool& pool) const override {
    return BlockedAttentionBackward(args, tuning_, pool);
  }

  absl::Status Matmul(const MatmulArgs& args, ThreadPool& pool) const override {
    return BlockedMatmul(args, tuning_, pool);
  }

  absl::Status QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args,
                                  ThreadPool& pool) const override {
    cpu::QuantizeEmbeddings(args, tuning_.task_bytes, pool);
    return absl::OkStatus();
  }

  absl::Status LookupEmbeddings(const LookupEmbeddingsArgs& args, ThreadPool& pool) const override {
    cpu::LookupEmbeddings(args, tuning_.task_bytes, tuning_.streaming_bytes, pool);
    return absl::OkStatus();
  }

 private:
  const CpuTuning tuning_;
};

}  // namespace
}  // namespace stridewise::cpu

namespace stridewise {

std::shared_ptr<const Backend> CpuBackend(CpuTuning tuning) {
  return std::make_shared<cpu::Cpu>(tuning);
}

}  // namespace stridewise
