// The entry points of NAME_fuzzer. It takes libFuzzer's flags, and --replay=HEX or --corpus=FILE.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "stridewise/proptest/property.h"
#include "stridewise/proptest/replay.h"

namespace proptest = stridewise::proptest;

// Fresh memory holds NaN in every float type. ASan's own filling is finite, and so goes unnoticed
// where a kernel multiplies what it never wrote by zero.
extern "C" const char* __asan_default_options() {
  return "malloc_fill_byte=255:max_malloc_fill_size=1048576";
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (int i = 1; i < *argc; ++i) {
    if (const auto status =
            proptest::ReplayFromFlag(proptest::TheProperty(), (*argv)[i], "_fuzzer", std::cout)) {
      std::exit(*status);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  proptest::Source source({data, size});
  if (proptest::TheProperty().check(source).ok()) return 0;
  proptest::Replay(proptest::TheProperty(), {data, size}, "_fuzzer", std::cerr);
  std::abort();
}
