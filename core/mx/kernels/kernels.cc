#include "stridewise/core/mx/kernels/kernels.h"

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/base/status.h"
#include "stridewise/core/mx/kernels/blocks.h"
#include "stridewise/core/mx/kernels/matrices.h"
#include "stridewise/core/mx/kernels/reach.h"
#include "stridewise/core/mx/kernels/reference.h"
#include "stridewise/core/mx/kernels/requantize_blocks.h"
#include "stridewise/core/mx/kernels/rows.h"
#include "stridewise/core/mx/kernels/turned.h"

namespace stridewise {
namespace {

// The check of the kernels that are compiled for 32 elements under one E8M0 scale.
template <typename Args>
absl::Status RequirePlainMx(const Args& args) {
  MxOptions options;
  if constexpr (requires { args.options; }) {
    options = args.options;
  } else {
    options = MxOptions::For(args.format);
  }
  if (IsPlainMx(options)) return absl::OkStatus();
  return MakeError(absl::StatusCode::kUnimplemented,
                   "the kernel is for MX formats without a search, not for ", options.format(),
                   options.rounding == MxRounding::kSearch ? " with one" : "");
}

template <typename Args>
void ListRows(Args& args, OperandList& operands) {
  const auto& [blocks, value_stride, code_stride] = args.loop;
  operands.Add(
      args.values,
      Reach(args.value_dtype).Along(kMxBlockSize, value_stride).Along(blocks, MxLoop::kValues));
  operands.Add(args.codes, Reach(1).Along(kMxBlockSize, code_stride).Along(blocks, MxLoop::kCodes));
  operands.Add(args.scales, Reach(1).Along(blocks, MxLoop::kScales));
}

BlockFormat FormatOf(const QuantizeMxMatricesArgs& args) { return args.options.format(); }
BlockFormat FormatOf(const RequantizeMxMatricesArgs& args) { return args.options.format(); }
BlockFormat FormatOf(const DequantizeMxMatricesArgs& args) { return args.format; }
BlockFormat FormatOf(const LargestMagnitudesArgs&) { return kMxFp8; }  // There are no forms.

template <typename Args>
void ListMatrices(Args& args, OperandList& operands) {
  const BlockFormat format = FormatOf(args);
  for (auto& matrix : operands.CopyArray(args.matrices, args.count)) {
    const int64_t rows = matrix.rows;
    const int64_t cols = matrix.cols;
    if constexpr (requires { args.value_dtype; }) {
      operands.Add(
          matrix.values,
          Reach(args.value_dtype).Along(rows, matrix.row_stride).Along(cols, matrix.col_stride));
    }
    operands.Add(matrix.amax, Reach(DType::kFloat32));
    for (auto* form : {&matrix.rowwise, &matrix.columnwise}) {
      if (form->codes == nullptr) continue;
      const int64_t row_bytes = cols / format.elements_per_byte();
      // Requantizing only reads this form, though its pointers are not const.
      const bool read = std::is_same_v<Args, RequantizeMxMatricesArgs> && form == &matrix.rowwise;
      const auto add = [&](auto*& pointer, const Reach& reach) {
        read ? operands.Add(const_cast<const std::byte*&>(pointer), reach)
             : operands.Add(pointer, reach);
      };
      add(form->codes, Reach(1).Along(rows, form->row_stride).Along(row_bytes, form->col_stride));
      add(form->scales, form == &matrix.rowwise
                            ? ReachOfScales(form->scale_map, rows, cols, format)
                            : ReachOfScales(form->scale_map, cols, rows, format));
      operands.Add(form->tensor_scale, Reach(DType::kFloat32));
    }
  }
}

void QuantizeMatrices(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning,
                      ThreadPool& pool) {
  const auto quantize = IsPlainMx(args.options) ? cpu::QuantizeMxMatrices : cpu::QuantizeBlocks;
  if (cpu::RepaysTurning(args)) return cpu::QuantizeTurned(args, tuning, pool, quantize);
  quantize(args, tuning, pool);
}

absl::Status RequantizeMatrices(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                                ThreadPool& pool) {
  if (!IsPlainMx(args.options)) return cpu::RequantizeBlocks(args, tuning, pool);
  cpu::RequantizeMxMatrices(args, tuning, pool);
  return absl::OkStatus();
}

void DequantizeMatrices(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                        ThreadPool& pool) {
  (IsMx(args.format) ? cpu::DequantizeMxMatrices : cpu::DequantizeBlocks)(args, tuning, pool);
}

}  // namespace

constinit const Kernel<QuantizeMxArgs> kQuantizeMxKernel = {"quantize_mx", reference::QuantizeMx,
                                                            NeverFails<cpu::QuantizeMxRows>,
                                                            ListRows, RequirePlainMx};
constinit const Kernel<DequantizeMxArgs> kDequantizeMxKernel = {
    "dequantize_mx", reference::DequantizeMx, NeverFails<cpu::DequantizeMxRows>, ListRows,
    RequirePlainMx};
constinit const Kernel<QuantizeMxMatricesArgs> kQuantizeMxMatricesKernel = {
    "quantize_mx_matrices", reference::QuantizeMxMatrices, NeverFails<QuantizeMatrices>,
    ListMatrices};
constinit const Kernel<DequantizeMxMatricesArgs> kDequantizeMxMatricesKernel = {
    "dequantize_mx_matrices", reference::DequantizeMxMatrices, NeverFails<DequantizeMatrices>,
    ListMatrices};
constinit const Kernel<LargestMagnitudesArgs> kLargestMagnitudesKernel = {
    "largest_magnitudes", reference::LargestMagnitudes, NeverFails<cpu::LargestMagnitudes>,
    ListMatrices};
constinit const Kernel<RequantizeMxMatricesArgs> kRequantizeMxMatricesKernel = {
    "requantize_mx_matrices", reference::RequantizeMxMatrices, RequantizeMatrices, ListMatrices};
constinit const Kernel<RaggedMxArgs> kRaggedMxKernel = {.name = "ragged_mx",
                                                        .check = RequirePlainMx};

}  // namespace stridewise
