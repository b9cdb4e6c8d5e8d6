// Cuts a list of matrices into strips, spreads those over threads, and gives each operand of a
// strip packed rows.

#ifndef STRIDEWISE_CORE_MX_KERNELS_STRIPS_H_
#define STRIDEWISE_CORE_MX_KERNELS_STRIPS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "hwy/cache_control.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"
#include "stridewise/core/mx/kernels/scales.h"

namespace stridewise::cpu {

// The largest strip that has an operand whose rows are not packed, and so must be staged.
inline constexpr int64_t kStagedRows = 32;
inline constexpr int64_t kStagedCols = 256;

struct Strip : Rectangle {
  Stores stores;
};

// One operand's part of a strip, with packed rows: the operand itself, or a buffer.
template <typename Byte, size_t kMaxElementSize>
class PackedRows {
 public:
  PackedRows(Tile<Byte> tile, TileShape shape, int64_t element_size)
      : tile_(tile), shape_(shape), size_(element_size) {}

  InputTile Read() {
    if (direct()) return tile_;
    MoveTile(Buffer<std::byte>(), tile_, shape_, size_, Stores::kCached);
    return Buffer<const std::byte>();
  }

  // Calls `write(tile, stores)` on packed rows, and copies them to the operand if they are a
  // buffer. With `joined`, short rows always are, so that they follow on without gaps.
  template <typename Write>
  void Fill(Stores stores, const Write& write, bool joined = false) {
    if (direct() && !joined) return write(tile_, stores);
    write(Buffer<std::byte>(), Stores::kCached);
    MoveTile(tile_, Buffer<const std::byte>(), shape_, size_, stores);
  }

 private:
  bool direct() const { return tile_.col_stride == size_; }

  template <typename B>
  Tile<B> Buffer() {
    return {buffer_, shape_.cols * size_, size_};
  }

  alignas(64) std::byte buffer_[kStagedRows * kStagedCols * kMaxElementSize];
  const Tile<Byte> tile_;
  const TileShape shape_;
  const int64_t size_;
};

template <typename ValueByte, typename MxByte>
PackedRows<ValueByte, sizeof(float)> ValuesOf(const MxMatrix<ValueByte, MxByte>& matrix,
                                              const Rectangle& strip, DType dtype) {
  const Tile<ValueByte> all{matrix.values, matrix.row_stride, matrix.col_stride};
  return {all.From(strip.row, strip.col), strip.shape, ElementSize(dtype)};
}

template <typename Byte>
PackedRows<Byte, 1> CodesOf(const MxMatrixBytes<Byte>& mx, const Rectangle& strip,
                            MxElement element) {
  const int64_t per_byte = MxElementsPerByte(element);
  const Tile<Byte> all{mx.codes, mx.row_stride, mx.col_stride};
  return {all.From(strip.row, strip.col / per_byte),
          {strip.shape.rows, strip.shape.cols / per_byte},
          1};
}

// The part of a form that starts at element (row, col), which must start a tile of swizzled scales.
// Only the first part has the tensor scale, so that it is written once.
inline MxMatrixBytes<std::byte> PartOf(MxMatrixBytes<std::byte> form, const BlockFormat& format,
                                       MxDirection direction, int64_t row, int64_t col) {
  if (form.codes == nullptr) return form;
  form.codes += row * form.row_stride + col / format.elements_per_byte() * form.col_stride;
  const bool rowwise = direction == MxDirection::kRowwise;
  form.scales += form.scale_map.Offset((rowwise ? row : col) / format.block.rows,
                                       (rowwise ? col : row) / format.block.cols);
  if (row != 0 || col != 0) form.tensor_scale = nullptr;
  return form;
}

// Whether no operand of the matrix needs staging.
template <typename Matrix>
bool HasPackedRows(const Matrix& matrix, DType dtype) {
  const auto packed = [](const auto& mx) { return mx.codes == nullptr || mx.col_stride == 1; };
  return matrix.col_stride == ElementSize(dtype) && packed(matrix.rowwise) &&
         packed(matrix.columnwise);
}

// Calls `visit(matrix, strip)` for strips of `shape_of(matrix)`, or less at the edges. The strips
// of all matrices are numbered in one sequence, so that threads get even shares however uneven the
// matrices are.
template <typename Args, typename ShapeOf, typename Visit>
void ForEachStrip(const Args& args, const CpuTuning& tuning, ThreadPool& pool,
                  const ShapeOf& shape_of, const Visit& visit) {
  std::vector<int64_t> starts = {0};
  int64_t bytes = 0;
  for (int64_t i = 0; i < args.count; ++i) {
    const auto& matrix = args.matrices[i];
    const TileShape most = shape_of(matrix);
    starts.push_back(starts.back() +
                     CeilDiv(matrix.rows, most.rows) * CeilDiv(matrix.cols, most.cols));
    bytes += matrix.rows * matrix.cols * (ElementSize(args.value_dtype) + 1);
  }
  const int64_t strips = starts.back();
  if (strips == 0) return;
  const Stores stores = bytes >= tuning.streaming_bytes ? Stores::kStreaming : Stores::kCached;
  const int64_t tasks = std::clamp<int64_t>(bytes / std::max<int64_t>(tuning.task_bytes, 1), 1,
                                            int64_t{8} * pool.threads());
  const int64_t share = CeilDiv(strips, tasks);

  pool.ParallelFor(CeilDiv(strips, share), [&](int64_t task) {
    for (int64_t s = task * share; s < std::min(strips, (task + 1) * share); ++s) {
      const int64_t i = std::upper_bound(starts.begin(), starts.end(), s) - starts.begin() - 1;
      const auto& matrix = args.matrices[i];
      const TileShape most = shape_of(matrix);
      const int64_t across = CeilDiv(matrix.cols, most.cols);
      const int64_t row = (s - starts[i]) / across * most.rows;
      const int64_t col = (s - starts[i]) % across * most.cols;
      const TileShape shape{std::min(most.rows, matrix.rows - row),
                            std::min(most.cols, matrix.cols - col)};
      visit(matrix, Strip{{row, col, shape}, stores});
    }
    if (stores == Stores::kStreaming) hwy::FlushStream();
  });
}

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_STRIPS_H_
