// Compares the vector kernels with the reference, bit for bit, on every SIMD target of this
// processor.

#ifndef STRIDEWISE_CORE_TESTING_MATCHES_REFERENCE_H_
#define STRIDEWISE_CORE_TESTING_MATCHES_REFERENCE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {

using Work = std::function<std::vector<Tensor>(const Context&)>;

inline std::string StorageBytes(const Tensor& tensor) {
  const ReadPin pin = Ok(tensor.storage().PinRead());
  return {reinterpret_cast<const char*>(pin.data()),
          static_cast<size_t>(tensor.storage().nbytes())};
}

// Returns the reference's results.
inline std::vector<Tensor> ExpectMatchesReference(const Work& run) {
  static const Context reference({.backend = ReferenceBackend()});
  static const Context cached({.threads = 1});
  static const Context streaming({.threads = 3, .backend = CpuBackend({1, 1})});
  const std::vector<Tensor> want = run(reference);
  for (int64_t target : CpuTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const Context* context : {&cached, &streaming}) {
      const std::vector<Tensor> got = run(*context);
      for (size_t i = 0; i < want.size(); ++i) {
        const std::string a = StorageBytes(got[i]);
        const std::string b = StorageBytes(want[i]);
        EXPECT_TRUE(a == b) << "result " << i << " differs at byte "
                            << std::ranges::mismatch(a, b).in1 - a.begin() << " on "
                            << hwy::TargetName(target) << (context == &cached ? "" : ", streaming");
      }
    }
  }
  return want;
}

template <typename Bits>
Tensor FromBits(const std::vector<Bits>& bits, DType dtype) {
  return Ok(Ok(FromValues<Bits>(TestContext(), {std::ssize(bits)}, bits)).ViewAsDType(dtype));
}

inline Tensor RandomBits(IntSpan sizes, DType dtype) {
  std::vector<uint8_t> bytes(Ok(Layout::RowMajor(sizes)).numel() * ElementSize(dtype));
  std::ranges::generate(bytes, std::minstd_rand(bytes.size()));
  return Ok(FromBits(bytes, dtype).View(sizes));
}

}  // namespace stridewise::testing

#endif  // STRIDEWISE_CORE_TESTING_MATCHES_REFERENCE_H_
