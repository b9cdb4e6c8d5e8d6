// The paired functions of unpacked.h. They are apart because they are compiled for more targets.

#include <cstdint>

#include "stridewise/core/matmul/kernels/dot_targets.h"
#include "stridewise/core/matmul/kernels/unpacked.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/matmul/kernels/unpacked-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

void MultiplyPairedUnpackedImpl(PanelProduct product, InputTile b) {
  product.chunk_depth = kMaxChunkDepth;
  MultiplyTiles<PackedRows<BFloat16, true>>(product, b);
}

void MultiplyPairedLongRowsImpl(PanelProduct product, InputTile b, float* chunk_sums) {
  product.chunk_depth = kMaxChunkDepth;
  MultiplyLongRowsOf<BFloat16, true>(product, b, chunk_sums);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(MultiplyPairedUnpackedImpl);
HWY_EXPORT(MultiplyPairedLongRowsImpl);

void MultiplyPairedUnpacked(const PanelProduct& product, InputTile b, DType /*dtype*/) {
  HWY_DYNAMIC_DISPATCH(MultiplyPairedUnpackedImpl)(product, b);
}

void MultiplyPairedLongRows(const PanelProduct& product, InputTile b, DType /*dtype*/,
                            float* chunk_sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyPairedLongRowsImpl)(product, b, chunk_sums);
}

}  // namespace stridewise::cpu
#endif
