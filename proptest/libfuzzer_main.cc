// The entry points of NAME_fuzzer. It takes libFuzzer's flags, and --replay=HEX or --corpus=FILE.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/replay.h"

namespace proptest = stridewise::proptest;

// Fresh memory holds NaN in every float type. ASan's own filling is finite, and so goes unnoticed
// where a kernel multiplies what it never wrote by zero.
extern "C" const char* __asan_default_options() {
  return "malloc_fill_byte=255:max_malloc_fill_size=1048576";
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  // The command line is libFuzzer's, which ignores flags with two dashes. So only these two are
  // picked out, and support::ParseFlags, which would refuse libFuzzer's own, is not used.
  const proptest::Property& property = proptest::TheProperty();
  for (int i = 1; i < *argc; ++i) {
    absl::string_view word = (*argv)[i];
    if (absl::ConsumePrefix(&word, "--replay=")) {
      std::exit(proptest::ReplayHex(property, word, "_fuzzer", std::cout));
    }
    if (absl::ConsumePrefix(&word, "--corpus=")) {
      std::exit(proptest::ReplayCorpus(property, std::string(word), "_fuzzer", std::cout));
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
