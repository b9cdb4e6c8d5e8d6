// The device that DrawContext sometimes gives. A build without a CUDA Toolkit has none.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_MIRRORED_DEVICE_H_
#define STRIDEWISE_PROPTEST_GENERATORS_MIRRORED_DEVICE_H_

#include "stridewise/core/ops/context.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// The mirror of DrawDevice, if the case has `chosen` it or AlwaysDrawsDevice. Otherwise null.
const Context* DrawMirroredDevice(Source& source, bool chosen);
bool IsMirroredDevice(const Context& context);

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_MIRRORED_DEVICE_H_
