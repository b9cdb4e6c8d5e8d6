#include "stridewise/core/matmul/kernels/reference.h"

#include <cstdint>

#include "stridewise/core/kernel/reference.h"

namespace stridewise::reference {

void Matmul(const MatmulArgs& args) {
  for (int64_t i = 0; i < args.count; ++i) {
    const MatmulProduct& product = args.products[i];
    for (int64_t row = 0; row < product.rows; ++row) {
      for (int64_t col = 0; col < product.cols; ++col) {
        double total = 0;
        for (int64_t k = 0; k < product.depth; ++k) {
          total += double{product.a.At(row, k)} * product.b.At(k, col);
        }
        const float sum = args.epilogue.Apply(static_cast<float>(total), row, col);
        Convert(product.out + row * product.out_row_stride + col * product.out_col_stride,
                args.out_dtype, &sum, DType::kFloat32);
      }
    }
  }
}

}  // namespace stridewise::reference
