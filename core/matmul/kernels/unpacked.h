// MultiplyPanel on a right operand where it lies. With few rows, or in a small product, packing it
// would be most of the work. The terms are added in the same order, so no bit changes.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_H_

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {

// Whether it is float32 or bfloat16, with packed rows or, unless the product is paired, packed
// columns.
bool CanStayUnpacked(const MatmulInput& b, bool paired);

// `b` takes the place of product.b, and is read only within the product's depth and columns.
void MultiplyUnpacked(const PanelProduct& product, InputTile b, DType dtype);

// The same for a `b` with packed rows that comes from memory. It reads a few whole rows at a time,
// which the hardware prefetches well. The product may have any number of columns, and its sums then
// lie panel after panel. `chunk_sums` is scratch memory of their size.
void MultiplyLongRows(const PanelProduct& product, InputTile b, DType dtype, float* chunk_sums);

// The same two in the place of MultiplyPairedPanel.
void MultiplyPairedUnpacked(const PanelProduct& product, InputTile b, DType dtype);
void MultiplyPairedLongRows(const PanelProduct& product, InputTile b, DType dtype,
                            float* chunk_sums);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_H_
