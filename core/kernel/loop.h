// The nested loops that elementwise kernels run. Usable in device code.

#ifndef STRIDEWISE_CORE_KERNEL_LOOP_H_
#define STRIDEWISE_CORE_KERNEL_LOOP_H_

#include <cstdint>

namespace stridewise {

inline constexpr int kMaxLoopRank = 16;

// Nested loops that step through several operands together.
template <int kOperands>
struct Loop {
  struct Dim {
    int64_t size;
    int64_t strides[kOperands];  // In bytes.
  };

  int rank;                // At least 1.
  Dim dims[kMaxLoopRank];  // The innermost first.
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_KERNEL_LOOP_H_
