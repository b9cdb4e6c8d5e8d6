#include "stridewise/proptest/generators/mirrored_device.h"

#include "stridewise/proptest/generators/devices.h"
#include "stridewise/proptest/generators/mirror.h"

namespace stridewise::proptest {

const Context* DrawMirroredDevice(Source& source, bool chosen) {
  if (!chosen && !AlwaysDrawsDevice()) return nullptr;
  // Memory that outlived the case would make libFuzzer search the whole heap for leaks.
  return &source.Keep(Mirrored(DrawDevice(source)));
}

bool IsMirroredDevice(const Context& context) { return IsMirrored(context); }

}  // namespace stridewise::proptest
