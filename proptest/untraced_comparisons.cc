// A fuzzer that links this does not report its 64-bit comparisons to libFuzzer. libFuzzer searches
// the input for the compared values, which helps with a parser. But where every choice is a byte
// modulo a range, those values are never in the input, and the reporting takes 40% of the time,
// because UBSan's pointer checks are comparisons too. The linker redirects the calls here; a
// compiler flag would need a second build of the library.

#include <cstdint>

#ifdef __clang__
#define SW_UNINSTRUMENTED __attribute__((no_sanitize("coverage")))
#else
#define SW_UNINSTRUMENTED
#endif

extern "C" {
SW_UNINSTRUMENTED void __wrap___sanitizer_cov_trace_cmp8(uint64_t, uint64_t) {}
SW_UNINSTRUMENTED void __wrap___sanitizer_cov_trace_const_cmp8(uint64_t, uint64_t) {}
}
