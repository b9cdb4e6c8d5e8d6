#include "stridewise/core/matmul/kernels/panel.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/matmul/kernels/dot_targets.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/matmul/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLanes = kFloatLanes;

// The sums of a tile, one row of `b` and one element of `a` fill 29 of 32 registers, or 15 of 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 || bool{HWY_ARCH_ARM_A64} ? 4 : 2;

struct FetchingPanel {
  const float* floats;
  Lookahead* ahead;
  int64_t pause_mask;  // It fetches at the steps that have none of these bits.
};

// These give the vector of a panel that starts at (k, col).
HWY_INLINE Floats LoadRight(const float* panel, int64_t k, int64_t col) {
  return hn::LoadU(FloatTag(), panel + k * kPanelCols + col);
}
HWY_INLINE Floats LoadRight(const FetchingPanel& panel, int64_t k, int64_t col) {
  return LoadRight(panel.floats, k, col);
}
[[maybe_unused]] HWY_INLINE Floats LoadRight(const Float16Panel& panel, int64_t k, int64_t col) {
  const auto* from = reinterpret_cast<const std::byte*>(panel.float16 + k * kPanelCols + col);
  return hn::Mul(hn::PromoteTo(FloatTag(), LoadBytes(Float16Tag(), from)),
                 LoadRight(panel.factors, k >> panel.block_shift, col));
}

template <typename Panel, bool kPaired, int kRows, int kVectors = kTileVectors>
void MultiplyTile(const PanelProduct& product, const Panel b, int64_t row, int64_t col) {
  const FloatTag d;
  float* const out = product.sums + row * kPanelCols + col;
  const int64_t a_stride = product.a_stride;
  // An address can add two strides to a pointer, so one pointer serves three rows.
  const float* upper = product.a + row * a_stride;
  const float* lower = kRows > 3 ? upper + 3 * a_stride : upper;
  int64_t k = 0;
  const int64_t chunk_steps = kPaired ? kMaxChunkDepth / 2 : product.chunk_depth;
  bool accumulate = product.accumulate;

  for (int64_t steps = kPaired ? (product.depth + 1) / 2 : product.depth; steps > 0;
       steps -= chunk_steps) {
    Floats sums[kRows][kVectors];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    const float* const end = upper + std::min(steps, chunk_steps);
#if HWY_COMPILER_CLANG  // GCC warns that it ignores the hint on this loop.
    HWY_UNROLL(1)
#endif
    do {
      // Keeps the compiler from working out the one pointer from the other in every step.
      asm("" : "+r"(upper), "+r"(lower));
      if constexpr (std::is_same_v<Panel, FetchingPanel>) {
        if ((k & b.pause_mask) == 0) b.ahead->FetchLines();
      }
      Floats right[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) right[v] = LoadRight(b, k, col + v * kLanes);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const Floats left = hn::Set(d, (r < 3 ? upper : lower)[r % 3 * a_stride]);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = AddProduct<kPaired>(left, right[v], sums[r][v]);
        }
      }
      ++k;
      ++lower;
    } while (++upper != end);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        float* const to = out + r * kPanelCols + v * kLanes;
        hn::StoreU(accumulate ? hn::Add(hn::LoadU(d, to), sums[r][v]) : sums[r][v], d, to);
      }
    }
    accumulate = true;
  }
}

template <bool kPaired, typename Panel, int kVectors = kTileVectors>
void MultiplyTiles(const PanelProduct& product, Panel b) {
  constexpr decltype(&MultiplyTile<Panel, kPaired, 1>) kByRows[kTileRows] = {
      &MultiplyTile<Panel, kPaired, 1, kVectors>, &MultiplyTile<Panel, kPaired, 2, kVectors>,
      &MultiplyTile<Panel, kPaired, 3, kVectors>, &MultiplyTile<Panel, kPaired, 4, kVectors>,
      &MultiplyTile<Panel, kPaired, 5, kVectors>, &MultiplyTile<Panel, kPaired, 6, kVectors>};
  if (product.rows <= 2 && kVectors == kTileVectors) {
    // Eight sums, each of which waits for its last term, keep the multipliers busy.
    constexpr int kWide = std::min<int>(8, kPanelCols / kLanes);
    const auto tile = product.rows == 1 ? &MultiplyTile<Panel, kPaired, 1, kWide>
                                        : &MultiplyTile<Panel, kPaired, 2, 4>;
    const int64_t cols = (product.rows == 1 ? kWide : 4) * kLanes;
    for (int64_t col = 0; col < product.cols && product.rows > 0; col += cols)
      tile(product, b, 0, col);
    return;
  }
  for (int64_t col = 0; col < product.cols; col += kVectors * kLanes) {
    for (int64_t row = 0; row < product.rows;) {
      // The last two tiles share their rows evenly: a tile of one row waits on its own sums.
      const int64_t left = product.rows - row;
      const int64_t rows = left <= kTileRows ? left : std::min<int64_t>(kTileRows, (left + 1) / 2);
      kByRows[rows - 1](product, b, row, col);
      row += rows;
    }
  }
}

void MultiplyPanelImpl(const PanelProduct& product) { MultiplyTiles<false>(product, product.b); }

void MultiplyPairedPanelImpl(const PanelProduct& product, Lookahead& ahead, int64_t fetches) {
  if constexpr (HWY_NATIVE_DOT_BF16) {
    if (product.cols <= kLanes) return MultiplyTiles<true, const float*, 1>(product, product.b);
  }
  const int64_t steps = CeilDiv(product.rows, kTileRows) * CeilDiv(product.depth, 2);
  const auto pause = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::max<int64_t>(steps / std::max<int64_t>(fetches, 1), 1)));
  MultiplyTiles<true>(product, FetchingPanel{product.b, &ahead, pause - 1});
}

bool HasFloat16PanelsImpl() { return kConvertsInHardware<Float16>; }

void MultiplyFloat16PanelImpl(const PanelProduct& product, const Float16Panel& b) {
  if constexpr (kConvertsInHardware<Float16>) MultiplyTiles<false>(product, b);
}

bool HasBf16DotImpl() { return bool{HWY_NATIVE_DOT_BF16}; }

// The upper halves of `even` and `odd`, side by side in each lane.
HWY_INLINE Floats Pair(Floats even, Floats odd) {
  const hn::RebindToUnsigned<FloatTag> d;
  return hn::BitCast(FloatTag(), hn::OrAnd(hn::ShiftRight<16>(hn::BitCast(d, even)),
                                           hn::BitCast(d, odd), hn::Set(d, 0xFFFF0000)));
}

void PairLeftImpl(float* a, int64_t a_stride, int64_t rows, int64_t depth) {
  const FloatTag d;
  for (int64_t row = 0; row < rows; ++row) {
    float* const line = a + row * a_stride;
    for (int64_t k = 0; k < depth; k += 2 * kLanes) {
      const Floats low = hn::LoadN(d, line + k, depth - k);
      const Floats high =
          depth - k > kLanes ? hn::LoadN(d, line + k + kLanes, depth - k - kLanes) : hn::Zero(d);
      hn::StoreN(Pair(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low)), d, line + k / 2,
                 (depth - k + 1) / 2);
    }
  }
}

void PairRightImpl(float* b, int64_t depth) {
  const FloatTag d;
  for (int64_t k = 0; k < depth; k += 2) {
    for (int64_t i = 0; i < kPanelCols; i += kLanes) {
      const Floats even = hn::LoadU(d, b + k * kPanelCols + i);
      const Floats odd = k + 1 < depth ? hn::LoadU(d, b + (k + 1) * kPanelCols + i) : hn::Zero(d);
      hn::StoreU(Pair(even, odd), d, b + k / 2 * kPanelCols + i);
    }
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(MultiplyPanelImpl);
HWY_EXPORT(MultiplyPairedPanelImpl);
HWY_EXPORT(HasFloat16PanelsImpl);
HWY_EXPORT(MultiplyFloat16PanelImpl);
HWY_EXPORT(HasBf16DotImpl);
HWY_EXPORT(PairLeftImpl);
HWY_EXPORT(PairRightImpl);

void MultiplyPanel(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanelImpl)(product);
}

void MultiplyPairedPanel(const PanelProduct& product) {
  Lookahead none;
  MultiplyPairedPanelFetching(product, none, 0);
}

void MultiplyPairedPanelFetching(const PanelProduct& product, Lookahead& ahead, int64_t fetches) {
  HWY_DYNAMIC_DISPATCH(MultiplyPairedPanelImpl)(product, ahead, fetches);
}

bool HasFloat16Panels() { return HWY_DYNAMIC_DISPATCH(HasFloat16PanelsImpl)(); }

void MultiplyFloat16Panel(const PanelProduct& product, const Float16Panel& b) {
  HWY_DYNAMIC_DISPATCH(MultiplyFloat16PanelImpl)(product, b);
}

bool HasBf16Dot() { return HWY_DYNAMIC_DISPATCH(HasBf16DotImpl)(); }

void PairLeft(float* a, int64_t a_stride, int64_t rows, int64_t depth) {
  HWY_DYNAMIC_DISPATCH(PairLeftImpl)(a, a_stride, rows, depth);
}

void PairRight(float* b, int64_t depth) { HWY_DYNAMIC_DISPATCH(PairRightImpl)(b, depth); }

}  // namespace stridewise::cpu
#endif
