// The inner loop of a matrix product, on floats that are already in the cache.
//
// Each chunk of terms is added up from zero, in order of depth, and then joins its sum. How a
// caller splits a product into panels of whole chunks therefore changes no bit.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_PANEL_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_PANEL_H_

#include <cstdint>

#include "stridewise/core/matmul/kernels/lookahead.h"

namespace stridewise::cpu {

inline constexpr int64_t kPanelCols = 64;
inline constexpr int64_t kMaxChunkDepth = 64;

// sums (rows, cols) = a (rows, depth) times b (depth, cols). All are row-major, and the rows of
// `sums` and `b` are kPanelCols long: columns after `cols` may be read and written too.
struct PanelProduct {
  float* sums;
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t rows;
  int64_t cols;
  int64_t depth;        // At least 1.
  bool accumulate;      // Whether to go on from the present sums, rather than from zero.
  int64_t chunk_depth;  // Divides kMaxChunkDepth.
};

void MultiplyPanel(const PanelProduct& product);

// A panel whose element (k, c) is float16[k * kPanelCols + c] times, in float32,
// factors[(k >> block_shift) * kPanelCols + c].
struct Float16Panel {
  const uint16_t* float16;
  const float* factors;
  int block_shift;
};

// `b` takes the place of product.b. It needs HasFloat16Panels().
bool HasFloat16Panels();
void MultiplyFloat16Panel(const PanelProduct& product, const Float16Panel& b);

// Whether the processor multiplies pairs of bfloat16 in one instruction. The functions below work
// everywhere, but are otherwise the slower way.
bool HasBf16Dot();

// These cut floats down to bfloat16 and pair them along the depth, in place. Column k of `a` and
// row k of `b` then lie at k / 2, and a zero completes an odd depth.
void PairLeft(float* a, int64_t a_stride, int64_t rows, int64_t depth);
void PairRight(float* b, int64_t depth);

// MultiplyPanel for paired operands. `depth` still counts elements, and chunks are always the
// deepest: so many equal products of bfloat16 add up exactly.
void MultiplyPairedPanel(const PanelProduct& product);

// The same, with about `fetches` calls of ahead.FetchLines() spread over its length. In a burst,
// the processor would drop most of them.
void MultiplyPairedPanelFetching(const PanelProduct& product, Lookahead& ahead, int64_t fetches);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_PANEL_H_
