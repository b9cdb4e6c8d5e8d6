#include "stridewise/core/matmul/kernels/kernels.h"

#include <cstdint>

#include "stridewise/core/matmul/kernels/blocked.h"
#include "stridewise/core/matmul/kernels/reference.h"
#include "stridewise/core/mx/kernels/reach.h"

namespace stridewise {
namespace {

void ListInput(MatmulInput& input, int64_t rows, int64_t cols, OperandList& operands) {
  if (rows == 0 || cols == 0) return;
  const bool rowwise = input.blocks == MxDirection::kRowwise;
  if (input.scales != nullptr) {
    operands.Add(input.scales, ReachOfScales(input.scale_map, rowwise ? rows : cols,
                                             rowwise ? cols : rows, input.format));
    operands.Add(input.tensor_scale, Reach(DType::kFloat32));
  }
  if (input.paired()) (input.pairs == MxDirection::kRowwise ? cols : rows) /= 2;
  operands.Add(input.data,
               Reach(input.dtype).Along(rows, input.row_stride).Along(cols, input.col_stride));
}

void ListProducts(MatmulArgs& args, OperandList& operands) {
  for (MatmulProduct& p : operands.CopyArray(args.products, args.count)) {
    ListInput(p.a, p.rows, p.depth, operands);
    ListInput(p.b, p.depth, p.cols, operands);
    operands.Add(
        p.out,
        Reach(args.out_dtype).Along(p.rows, p.out_row_stride).Along(p.cols, p.out_col_stride));
  }
  for (MatmulInput* input : {&args.epilogue.a_scale, &args.epilogue.b_scale, &args.epilogue.bias}) {
    ListInput(*input, args.products[0].rows, args.products[0].cols, operands);
  }
}

}  // namespace

constinit const Kernel<MatmulArgs> kMatmulKernel = {"matmul", reference::Matmul, cpu::BlockedMatmul,
                                                    ListProducts};
constinit const Kernel<RaggedMatmulArgs> kRaggedMatmulKernel = {.name = "ragged_matmul"};

}  // namespace stridewise
