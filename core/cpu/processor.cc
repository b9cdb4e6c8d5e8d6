#include "stridewise/core/cpu/processor.h"

namespace stridewise::cpu {

bool StreamsSingleLines() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_is("intel") != 0;
#else
  return false;
#endif
}

}  // namespace stridewise::cpu
