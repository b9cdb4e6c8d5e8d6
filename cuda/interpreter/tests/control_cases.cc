// Branches and calls, in which the lanes of a warp part, and the instructions that do nothing.

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "stridewise/cuda/interpreter/tests/case.h"

namespace stridewise::cuda::instruction_tests {
namespace {

void AddBranches(Cases& cases) {
  const Form form = Forms("bra")[0];
  cases.push_back(Lanewise(form,
                           "mov.b32 y0, 0; again: setp.eq.u32 p0, x0, 0; @p0 bra done; "
                           "sub.u32 t0, x0, 1; and.b32 x0, x0, t0; add.u32 y0, y0, 1; bra again; "
                           "done: mov.b32 y1, 7; @!x1 mov.b32 y1, 9;",
                           {kB32, kPred}, {kB32, kB32}, [](Operands x, Expected* y) {
                             y[0] = std::popcount(x[0]), y[1] = x[1] != 0 ? 7 : 9;
                           }));
  cases.push_back(Lanewise(form,
                           "rem.u32 t0, x0, 4; mov.b32 y0, 0; table: .branchtargets c, a, b, a; "
                           "brx.idx t0, table; a: add.u32 y0, y0, 100; b: add.u32 y0, y0, 10; "
                           "c: add.u32 y0, y0, 1;",
                           {kB32}, {kB32}, [](Operands x, Expected* y) {
                             constexpr int kSums[] = {1, 111, 11, 111};
                             y[0] = kSums[x[0] % 4];
                           }));
}

void AddCalls(Cases& cases) {
  for (const char* call : {"call (r), triangle, (n);",
                           "mov.u64 w0, triangle; type: .callprototype (.param .b32 _) _ (.param "
                           ".b32 _); call (r), w0, (n), type;"}) {
    cases.push_back(Lanewise(
        Forms("call")[0],
        std::string("and.b32 t0, x0, 7; { .param .b32 n; .param .b32 r; st.param.b32 [n], t0; ") +
            call + " ld.param.b32 y0, [r]; }",
        {kB32}, {kB32}, [](Operands x, Expected* y) { y[0] = x[0] % 8 * (x[0] % 8 + 1) / 2; }));
  }
}

// What nvcc never writes, but inline PTX may.
void AddRareSyntax(Cases& cases) {
  const auto add = [&](const char* code, uint64_t (*oracle)(uint64_t x)) {
    cases.push_back(Lanewise(Forms("ld")[0], code, {kB32}, {kB32},
                             [=](Operands x, Expected* y) { y[0] = oracle(x[0]); }));
  };
  add("and.b32 t0, x0, 1; .global .u16 kept[3] = {4, 5, 6}; ld.global.u16 t1, kept[t0 + 1]; "
      "mov.u64 w0, constant[1]; ld.const.u32 t2, [w0]; mad.lo.u32 y0, t1, 10, t2;",
      [](uint64_t x) { return x % 2 * 10 + 59; });
  add("{ .const .u32 kept = 30; ld.const.u32 t0, [kept]; } { .const .u32 kept = 4; "
      "ld.const.u32 t1, [kept]; } add.u32 y0, t0, t1;",
      [](uint64_t) { return uint64_t{34}; });
  add("mov.u32 t0, %ntid.r; mov.u32 t1, %ntid.a; add.u32 t0, t0, t1; add.u32 y0, t0, (1 < 2 ? 5 : "
      "6) * 2;",
      [](uint64_t) { return uint64_t{42}; });
  add("call (y0), triangle, (4);", [](uint64_t) { return uint64_t{10}; });
  add("mad.wide.u32 w0, lane, 4, global; st.global.b32 [w0], x0; ld.global.s32 q0, [w0]; "
      "mov.b128 {w1, w2}, q0; mov.b64 {t0, y0}, w2;",
      [](uint64_t x) { return -(x >> 31); });
}

void AddAdvice(Cases& cases) {
  for (const char* advice :
       {"prefetch.global.L2 [w0];", "prefetch.global.L2::evict_last [w0];",
        "applypriority.global.L2::evict_normal [global], 128;", "nanosleep.u32 20;", "pmevent 1;",
        ("createpolicy.fractional.L2::evict_last.b64 w1, 0.5; "
         "ld.global.L2::cache_hint.b32 t0, [w0], w1; st.global.cs.b32 [w0], t0;")}) {
    cases.push_back(
        Lanewise(Forms("prefetch")[0],
                 std::string("mad.wide.u32 w0, lane, 4, global; st.global.b32 [w0], x0; ") +
                     advice + " ld.global.L1::no_allocate.b32 y0, [w0];",
                 {kB32}, {kB32}, [](Operands x, Expected* y) { y[0] = x[0]; }));
  }
}

}  // namespace

Cases ControlCases() {
  Cases cases;
  AddBranches(cases);
  AddCalls(cases);
  AddRareSyntax(cases);
  AddAdvice(cases);
  return cases;
}

}  // namespace stridewise::cuda::instruction_tests
