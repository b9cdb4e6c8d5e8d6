// What kernels need to know of the core that they run on. It changes speed, never results.

#ifndef STRIDEWISE_CORE_CPU_PROCESSOR_H_
#define STRIDEWISE_CORE_CPU_PROCESSOR_H_

namespace stridewise::cpu {

// Whether single cache lines stream to scattered addresses at full speed, as on Intel's servers.
// Zen 3 needs runs of four lines, and is three times slower without.
bool StreamsSingleLines();

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_CPU_PROCESSOR_H_
