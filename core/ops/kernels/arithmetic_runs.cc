#include "stridewise/core/ops/kernels/arithmetic_runs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/element.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/cpu/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
using LaneOf = std::conditional_t<std::is_class_v<T>, float, T>;
template <typename T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, T, double>;

template <typename T>
HWY_INLINE LaneOf<T> LoadOne(const std::byte* from) {
  return ConvertElement<LaneOf<T>>(LoadUnaligned<T>(from));
}

// kVectorBytes of T, as the vectors that arithmetic takes. bfloat16 goes by even and odd elements,
// which needs no shuffle.
template <typename T>
struct Lanes {
  using Tag = hn::ScalableTag<LaneOf<T>>;
  static constexpr int kVectors = sizeof(LaneOf<T>) / sizeof(T);

  static HWY_INLINE Lanes Load(const std::byte* from) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto both = LoadBytes(WordTag(), from);
      return {{hn::BitCast(Tag(), hn::ShiftLeft<16>(both)),
               hn::BitCast(Tag(), hn::And(both, Word(0xFFFF0000)))}};
    } else if constexpr (kConvertsInHardware<T>) {
      return {{hn::PromoteTo(Tag(), LoadBytes(Float16Tag(), from)),
               hn::PromoteTo(Tag(), LoadBytes(Float16Tag(), from + kVectorBytes / 2))}};
    } else if constexpr (kVectors == 2) {
      return {{LoadFloats<T>(from), LoadFloats<T>(from + kVectorBytes / 2)}};
    } else {
      return {{LoadBytes(Tag(), from)}};
    }
  }

  HWY_INLINE void Store(std::byte* to, bool stream) const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      StoreBytes(hn::Or(EncodeFloats<T>(v[0]), hn::ShiftLeft<16>(EncodeFloats<T>(v[1]))), to,
                 stream);
    } else {
      for (int i = 0; i < kVectors; ++i) {
        if constexpr (kVectors == 1) StoreBytes(v[i], to, stream);
        if constexpr (kVectors == 2) StoreFloats<T>(v[i], to + i * kVectorBytes / 2, stream);
      }
    }
  }

  hn::Vec<Tag> v[kVectors];
};

// V is a scalar or a vector.
template <typename V>
HWY_INLINE V Apply(BinaryOp op, V a, V b) {
  switch (op) {
    case BinaryOp::kAdd:
      return a + b;
    case BinaryOp::kMul:
      break;
  }
  return a * b;
}

// One row of an input, or a vector of copies of its only element.
template <typename T>
class Row {
 public:
  HWY_INLINE Row(InputTile tile, int64_t row) : data_(tile.at(row, 0)) {
    if (tile.col_stride != 0) return;
    const hn::ScalableTag<hwy::UnsignedFromSize<sizeof(T)>> d;
    StoreBytes(hn::Set(d, LoadUnaligned<hn::TFromD<decltype(d)>>(data_)), copies_);
    data_ = copies_;
    mask_ = 0;
  }
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;

  HWY_INLINE const std::byte* At(int64_t byte) const { return data_ + (byte & mask_); }

 private:
  alignas(kCacheLine) std::byte copies_[kVectorBytes];
  const std::byte* data_;
  int64_t mask_ = -1;
};

template <typename T>
void Binary(BinaryOp op, OutputTile dst, InputTile a, InputTile b, TileShape shape, Stores stores) {
  constexpr int64_t kSize = sizeof(T);
  // The ends of a row go through the cache, and only a long one makes up for that.
  constexpr int64_t kStreamedBytes = 2048;
  const int64_t bytes = shape.cols * kSize;
  const Prefetcher prefetcher(bytes);
  for (int64_t row = 0; row < shape.rows; ++row) {
    const Row<T> left(a, row);
    const Row<T> right(b, row);
    std::byte* const to = dst.at(row, 0);
    int64_t at = 0;
    const auto one_by_one = [&](int64_t end) HWY_ATTR {
      HWY_UNROLL(1)
      for (; at < end; at += kSize) {
        const auto result = Apply(op, LoadOne<T>(left.At(at)), LoadOne<T>(right.At(at)));
        StoreUnaligned(to + at, ConvertElement<T>(result));
      }
    };
    const auto compute = [&](int64_t byte) HWY_ATTR {
      Lanes<T> x = Lanes<T>::Load(left.At(byte));
      const Lanes<T> y = Lanes<T>::Load(right.At(byte));
      for (int i = 0; i < Lanes<T>::kVectors; ++i) x.v[i] = Apply(op, x.v[i], y.v[i]);
      return x;
    };
    const auto vector = [&](bool stream) HWY_ATTR {
      compute(at).Store(to + at, stream);
      at += kVectorBytes;
    };
    if (bytes < kVectorBytes) {
      one_by_one(bytes);
      continue;
    }
    // It overlaps the vector before it, so it is read before the row is written, maybe in place.
    const Lanes<T> last = compute(bytes - kVectorBytes);
    if (stores == Stores::kStreaming && bytes >= kStreamedBytes && BytesToLine(to) % kSize == 0) {
      one_by_one(BytesToLine(to) % kVectorBytes);
      while (at < BytesToLine(to)) vector(false);
      // A line that is written both ways is slow, so `last` must overlap none that streams.
      const int64_t end = (bytes - at) % kCacheLine == 0 ? bytes : bytes - kVectorBytes;
      PrefetchBeyond<3>(to, end);
      PrefetchBeyond<3>(to, bytes - 1);
      while (at + kCacheLine <= end) {
        prefetcher.After(left.At(at));
        prefetcher.After(right.At(at));
        for (int64_t i = 0; i < kCacheLine / kVectorBytes; ++i) vector(true);
      }
    }
    while (at + kVectorBytes < bytes) vector(false);
    if (at < bytes) last.Store(to + bytes - kVectorBytes, false);
  }
}

// Loads as many T as two vectors of totals have lanes, and widens them.
template <typename T, class D>
HWY_INLINE void LoadTerms(D d, const std::byte* terms, hn::Vec<D>& low, hn::Vec<D>& high) {
  constexpr int64_t kHalfBytes = hn::MaxLanes(d) * sizeof(T);
  if constexpr (std::is_class_v<T>) {
    Floats both;
    if constexpr (std::is_same_v<T, BFloat16>) {
      both = hn::PromoteTo(FloatTag(), LoadBytes(hn::Rebind<hwy::bfloat16_t, FloatTag>(), terms));
    } else if constexpr (kConvertsInHardware<T>) {
      both = hn::PromoteTo(FloatTag(), LoadBytes(Float16Tag(), terms));
    } else {
      both = LoadFloats<T>(terms);
    }
    low = hn::PromoteLowerTo(d, both);
    high = hn::PromoteUpperTo(d, both);
  } else if constexpr (std::is_same_v<T, float>) {
    low = hn::PromoteTo(d, LoadBytes(hn::Rebind<float, D>(), terms));
    high = hn::PromoteTo(d, LoadBytes(hn::Rebind<float, D>(), terms + kHalfBytes));
  } else {
    low = LoadBytes(d, terms);
    high = LoadBytes(d, terms + kHalfBytes);
  }
}

// A total stays in its register for a band of rows, which are read side by side.
template <typename T>
void ColumnSums(std::byte* totals, InputTile terms, TileShape shape) {
  using Total = TotalOf<T>;
  constexpr int64_t kBandRows = 8;
  const hn::ScalableTag<Total> d;
  constexpr int64_t kStep = 2 * hn::MaxLanes(d);
  for (int64_t band = 0; band < shape.rows; band += kBandRows) {
    const int64_t end = std::min(band + kBandRows, shape.rows);
    int64_t col = 0;
    for (; col + kStep <= shape.cols; col += kStep) {
      std::byte* const total = totals + col * sizeof(Total);
      auto low_sum = LoadBytes(d, total);
      auto high_sum = LoadBytes(d, total + kVectorBytes);
      HWY_UNROLL(4)
      for (int64_t row = band; row < end; ++row) {
        hn::Vec<decltype(d)> low;
        hn::Vec<decltype(d)> high;
        const std::byte* const from = terms.data + row * terms.row_stride + col * sizeof(T);
        // A tile's rows are too short for the hardware's prefetcher.
        if (col * sizeof(T) % kCacheLine == 0) PrefetchBeyond(from, kBandRows * terms.row_stride);
        LoadTerms<T>(d, from, low, high);
        low_sum = hn::Add(low_sum, low);
        high_sum = hn::Add(high_sum, high);
      }
      StoreBytes(low_sum, total);
      StoreBytes(high_sum, total + kVectorBytes);
    }
    for (; col < shape.cols; ++col) {
      auto sum = LoadUnaligned<Total>(totals + col * sizeof(Total));
      HWY_UNROLL(1)
      for (int64_t row = band; row < end; ++row) sum += LoadOne<T>(terms.at(row, col));
      StoreUnaligned(totals + col * sizeof(Total), sum);
    }
  }
}

template <typename T>
void RowSums(std::byte* totals, InputTile terms, TileShape shape) {
  using Total = TotalOf<T>;
  const hn::ScalableTag<Total> d;
  using V = hn::Vec<decltype(d)>;
  constexpr int64_t kStep = 2 * hn::MaxLanes(d);
  const Prefetcher prefetcher(shape.cols * sizeof(T));
  for (int64_t row = 0; row < shape.rows; ++row) {
    const std::byte* const from = terms.at(row, 0);
    // Four chains of additions, so that none need wait for another.
    V sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    int64_t col = 0;
    const auto add = [&](V& low_sum, V& high_sum) HWY_ATTR {
      V low;
      V high;
      LoadTerms<T>(d, from + col * sizeof(T), low, high);
      low_sum = hn::Add(low_sum, low);
      high_sum = hn::Add(high_sum, high);
      col += kStep;
    };
    while (col + 2 * kStep <= shape.cols) {
      prefetcher.After(from + col * sizeof(T));
      add(sums[0], sums[1]);
      add(sums[2], sums[3]);
    }
    if (col + kStep <= shape.cols) add(sums[0], sums[1]);
    Total sum = hn::ReduceSum(d, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
    HWY_UNROLL(1)
    for (; col < shape.cols; ++col) sum += LoadOne<T>(from + col * sizeof(T));
    std::byte* const total = totals + row * sizeof(Total);
    StoreUnaligned(total, LoadUnaligned<Total>(total) + sum);
  }
}

template <typename Visitor>
auto VisitType(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat32) return visitor.template operator()<float>();
  if (dtype == DType::kBFloat16) return visitor.template operator()<BFloat16>();
  if (dtype == DType::kFloat16) return visitor.template operator()<Float16>();
  if (dtype == DType::kFloat64) return visitor.template operator()<double>();
  return visitor.template operator()<uint64_t>();
}

void BinaryAnyType(BinaryOp op, DType dtype, OutputTile dst, InputTile a, InputTile b,
                   TileShape shape, Stores stores) {
  VisitType(dtype, []<typename T>() { return &Binary<T>; })(op, dst, a, b, shape, stores);
}

void ColumnSumsAnyType(std::byte* totals, InputTile terms, DType dtype, TileShape shape) {
  VisitType(dtype, []<typename T>() { return &ColumnSums<T>; })(totals, terms, shape);
}

void RowSumsAnyType(std::byte* totals, InputTile terms, DType dtype, TileShape shape) {
  VisitType(dtype, []<typename T>() { return &RowSums<T>; })(totals, terms, shape);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(BinaryAnyType);
HWY_EXPORT(ColumnSumsAnyType);
HWY_EXPORT(RowSumsAnyType);

}  // namespace

void BinaryRows(BinaryOp op, DType dtype, OutputTile dst, InputTile a, InputTile b, TileShape shape,
                Stores stores) {
  HWY_DYNAMIC_DISPATCH(BinaryAnyType)(op, dtype, dst, a, b, shape, stores);
}

void AddColumnSums(std::byte* totals, InputTile terms, DType dtype, TileShape shape) {
  HWY_DYNAMIC_DISPATCH(ColumnSumsAnyType)(totals, terms, dtype, shape);
}

void AddRowSums(std::byte* totals, InputTile terms, DType dtype, TileShape shape) {
  HWY_DYNAMIC_DISPATCH(RowSumsAnyType)(totals, terms, dtype, shape);
}

}  // namespace stridewise::cpu
#endif
