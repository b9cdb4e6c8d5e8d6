#include "stridewise/proptest/generators/mirrored_device.h"

namespace stridewise::proptest {

const Context* DrawMirroredDevice(Source& source, bool chosen) {
  if (chosen) source.Int(0, 255);  // The schedule, so that the rest of a tape keeps its meaning.
  return nullptr;
}

bool IsMirroredDevice(const Context& /*context*/) { return false; }

}  // namespace stridewise::proptest
