// The kernels of SW_LAYOUT_KERNEL as one property: a tape picks a kernel, a shape and the layouts.
// Linking this library declares it.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_DRAWN_KERNELS_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_DRAWN_KERNELS_H_

#include <vector>

#include "stridewise/proptest/layouts/kernel.h"

namespace stridewise::layouts {

// The kernels that the property picks from. By default they are all registered kernels, set to run
// in this process, because a fuzzer sees no coverage from a child process.
std::vector<Kernel>& DrawnKernels();

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_DRAWN_KERNELS_H_
