// Which device the properties run on.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_DEVICES_H_
#define STRIDEWISE_PROPTEST_GENERATORS_DEVICES_H_

#include <cstdint>

#include "stridewise/core/ops/context.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// The host executor with a drawn schedule, or what was given to UseOnlyDevice. On the executor,
// each launch reaches the kind "kernel NAME", so the context serves only this case.
Context DrawDevice(Source& source);

// Makes DrawDevice always give `device`, and DrawContext always its mirror.
void UseOnlyDevice(const Context& device);

// Makes DrawContext always give the mirror of DrawDevice, and not once in 32 times. Setting
// STRIDEWISE_ON_EXECUTOR=1 does the same.
void AlwaysDrawDevice();
bool AlwaysDrawsDevice();

// How often DrawDevice has been called: a property that never does so says nothing of a device.
int64_t DeviceDraws();

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_DEVICES_H_
