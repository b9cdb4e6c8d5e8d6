// Keeps the error of a float32 sum from growing with its length.
//
// The sums of products and attention have three levels. MultiplyPanel adds up kChunkDepth terms
// from zero, and adds that to a float32 sum. After every kCarryTerms terms, that sum is carried
// into a float64 total and starts again. So no term passes through more than 128 float32 roundings,
// and a sum of ordinary length never needs the total.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_LONG_SUMS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_LONG_SUMS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {

inline constexpr int64_t kCarryTerms = 64 * kChunkDepth;

// A view of `count` consecutive sums, and of room for their totals.
class LongSums {
 public:
  // The floats of scratch memory that the totals of sums of `terms` terms take.
  static int64_t Room(int64_t count, int64_t terms) { return terms > kCarryTerms ? 2 * count : 0; }

  static bool CarriesAfter(int64_t done) { return done > 0 && done % kCarryTerms == 0; }

  LongSums(float* sums, float* room, int64_t count)
      : sums_(sums), totals_(reinterpret_cast<std::byte*>(room)), count_(count) {}

  // To be called when `done` terms have been added and more follow, at least wherever
  // CarriesAfter(done). What was carried before is first multiplied by `decay`.
  void Continue(int64_t done, double decay = 1) const {
    if (CarriesAfter(done)) Carry(/*first=*/done == kCarryTerms, decay);
  }

  // Leaves the whole of each sum, rounded once, in its float.
  void Finish(int64_t terms, double decay = 1) const {
    if (terms > kCarryTerms) Collect(decay);
  }

 private:
  void Carry(bool first, double decay) const;
  void Collect(double decay) const;

  float* sums_;
  std::byte* totals_;
  int64_t count_;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_LONG_SUMS_H_
