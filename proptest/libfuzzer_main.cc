// The entry points of NAME_fuzzer. It takes libFuzzer's flags, --property=NAME, and --replay=HEX or
// --corpus=FILE. Every property of the target gets every tape, so adding one changes no tape's
// meaning.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/replay.h"

namespace proptest = stridewise::proptest;

namespace {

const std::vector<proptest::Property>* chosen = nullptr;

// The command line is libFuzzer's, which ignores flags with two dashes. So ours are picked out, and
// support::ParseFlags, which would refuse libFuzzer's own, is not used.
std::optional<std::string> ValueOf(absl::string_view flag, int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (absl::string_view word = argv[i]; absl::ConsumePrefix(&word, flag))
      return std::string(word);
  }
  return std::nullopt;
}

}  // namespace

// Fresh memory holds NaN in every float type. ASan's own filling is finite, and so goes unnoticed
// where a kernel multiplies what it never wrote by zero. The harness is built without ASan, so it
// would not keep libc++'s marks on a vector's spare capacity up to date.
extern "C" const char* __asan_default_options() {
  return "malloc_fill_byte=255:max_malloc_fill_size=1048576:detect_container_overflow=0";
}

// A thread that is just starting holds a block which the leak checker cannot see yet.
extern "C" const char* __lsan_default_suppressions() { return "leak:pthread_getattr_np\n"; }

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Most of libFuzzer's own mutations insert or remove bytes, which changes every later choice, and
// they lengthen a tape so slowly that the last choices of a case stay zero.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  constexpr size_t kLongestTail = 64;
  std::minstd_rand random(seed);
  const auto byte = [&] { return static_cast<uint8_t>(random() >> 8); };
  const auto kind = random() % 8;
  if (kind >= 4 || size > max_size) return LLVMFuzzerMutate(data, size, max_size);
  if (kind > 0 && size > 0) {  // Changes one choice.
    data[random() % size] = byte();
    return size;
  }
  // Draws all choices anew from some point on.
  const size_t kept = random() % (size + 1);
  size = std::min<size_t>(kept + 1 + random() % kLongestTail, max_size);
  std::generate(data + kept, data + size, byte);
  return size;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static const auto properties = proptest::ChooseProperties(ValueOf("--property=", *argc, *argv));
  if (!properties.ok()) {
    std::cerr << properties.status().message() << '\n';
    std::exit(2);
  }
  chosen = &*properties;
  if (const auto hex = ValueOf("--replay=", *argc, *argv))
    std::exit(proptest::ReplayHex(*chosen, *hex, "_fuzzer", std::cout));
  if (const auto path = ValueOf("--corpus=", *argc, *argv))
    std::exit(proptest::ReplayCorpus(*chosen, *path, "_fuzzer", std::cout));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const proptest::Property& property : *chosen) {
    proptest::Source source({data, size});
    if (property.check(source).ok()) continue;
    proptest::Replay(property, {data, size}, "_fuzzer", std::cerr);
    std::abort();
  }
  return 0;
}
