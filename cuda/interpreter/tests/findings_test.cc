// What instructions refuse, and what they report.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/cuda/interpreter/tests/case.h"
#include "stridewise/cuda/interpreter/tests/inputs.h"
#include "stridewise/cuda/interpreter/tests/run.h"

namespace stridewise::cuda::instruction_tests {
namespace {

using ::testing::HasSubstr;

// Runs one warp of code that has no inputs. Empty if all is well.
std::string Complaint(const std::string& code) {
  const Case test = {code, {}, {}, [](const Registers&, PerLane<Expected>&) {}, 90};
  return std::string(CheckWithOracle(test, {Registers()}).message());
}

// A store of t0 to global memory, for the lanes of a mask.
std::string Use(const std::string& mask) {
  return absl::StrCat(" mov.b32 t31, ", mask,
                      "; shr.b32 t31, t31, lane; and.b32 t31, t31, 1; setp.ne.b32 p1, t31, 0; "
                      "mad.wide.u32 w7, lane, 4, global; @p1 st.global.b32 [w7], t0;");
}

// That t0 is undefined in exactly those lanes.
void ExpectUndefinedIn(const std::string& code, uint32_t lanes) {
  EXPECT_EQ(Complaint(code + Use(absl::StrCat(~lanes))), "") << code;
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((lanes >> lane & 1) == 0) continue;
    EXPECT_THAT(Complaint(code + Use(absl::StrCat(1U << lane))),
                HasSubstr("unwritten shared memory"))
        << code;
  }
}

TEST(Refusal, NamesWhatIsNotSupported) {
  for (const auto& [code, reason] : {
           std::pair("frobnicate.b32 t0, t1;", "the instruction frobnicate is not supported"),
           {"wgmma.fence.sync.aligned;", "the instruction wgmma is not supported"},
           {"tld4.r.3d.v4.f32.f32 {t0, t1, t2, t3}, [w0, {t4, t5, t6, t7}];", "2d a2d cube acube"},
           {"suld.p.1d.b32.trap {t1}, [w0, {t0}];", "one of the modifiers b"},
           {"add.f32x2 w0, w1, w2;", "this type of add is not supported"},
           {"add.sat.u32 t0, t1, t2;", "the modifier .sat is not supported"},
           {"add.rn.rz.f32 t0, t1, t2;", "the modifier .rz is not supported"},
           {"fma.rn.oob.f16x2 t0, t1, 0x7E000000, t3;", "fma.oob of a NaN is not supported"},
           {"min.f32 t0, t1, t2, t3;", "too many operands"},
           {"cvt.rs.f16x2.f32 t0, t1, t2, t3;", "the modifier .rs is not supported"},
           {"cvt.rn.satfinite.e2m1x2.f32 t0, t1, t2;", "cvt.rn.satfinite.e2m1x2.f32 at line"},
           {"ldmatrix.sync.aligned.m16n16.x1.trans.b8 {t0, t1}, [w0];", "this type of ldmatrix"},
           {"mma.sync.aligned.m16n8k64.row.col.f32.f16.f16.f32 t0, t1, t2, t3;",
            "m16n8k16 m16n8k8 m8n8k4"},
           {"mma.sync.aligned.m16n8k8.row.col.f32.f16.bf16.f32 t0, t1, t2, t3;",
            "these types of mma"},
           {"mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {t0, t1}, {t2, t3}, {t4}, {t0, t1};",
            "must have 1 elements"},
           {"mma.sp.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {t0, t1, t2, t3}, {t4, t5}, {t6, "
            "t7}, "
            "{t0, t1, t2, t3}, t8, 2;",
            "selector must be from 0 to 1"},
           {"wmma.load.a.sync.aligned.col.m8n8k32.s4 {t0}, [w0];", "one of the modifiers row"},
       }) {
    EXPECT_THAT(Complaint(code), HasSubstr(reason)) << code;
  }
}

TEST(Refusal, NamesAnUnknownModifierOfAnyStatement) {
  std::set<std::string> seen;
  for (const Case& test : AllCases()) {
    for (size_t first = 0, end = 0;
         (end = test.code.find_first_of(" ;", first)) != std::string::npos;
         first = std::min(test.code.find("; ", end), test.code.size() - 2) + 2) {
      const std::string mnemonic = test.code.substr(first, end - first);
      // One for each opcode with its last modifier, which is mostly its type.
      if (mnemonic.find('.') == std::string::npos || mnemonic[0] == '.' ||
          !seen.insert(mnemonic.substr(0, mnemonic.find('.')) +
                       mnemonic.substr(mnemonic.rfind('.')))
               .second)
        continue;
      Case changed = test;
      changed.code.insert(end, ".novel");
      EXPECT_THAT(CheckWithOracle(changed, {RandomInputs(test, 0)}).message(),
                  HasSubstr("the modifier .novel is not supported"))
          << changed.code;
    }
  }
  EXPECT_GT(seen.size(), 300);
}

// Zeros in t0 to t15, but one register of one lane is from unwritten memory. p0 marks that lane.
std::string Undefined(int index, int lane) {
  std::string code;
  for (int i = 0; i < 16; ++i) absl::StrAppend(&code, "mov.b32 t", i, ", 0; ");
  return code + absl::Substitute("setp.eq.u32 p0, lane, $1; @p0 ld.shared.b32 t$0, [shared]; ",
                                 index, lane);
}

TEST(Matrices, AnUndefinedElementSpoilsOnlyItsRowOrColumn) {
  const std::string mma =
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {t0, t1, t2, t3}, {t4, t5}, {t6}, {t0, t1, "
      "t2, t3};";
  ExpectUndefinedIn(Undefined(4, 9) + mma, 0x00000F00);  // Row 2.
  ExpectUndefinedIn(Undefined(5, 9) + mma, 0);           // Row 10.
  ExpectUndefinedIn(Undefined(6, 9) + mma, 0x22222222);  // Column 2.
  ExpectUndefinedIn(Undefined(6, 5) + mma, 0);           // Column 1.
  ExpectUndefinedIn(Undefined(0, 7) + mma, 0x00000080);
}

TEST(Matrices, AnUndefinedIntegerTimesZeroIsZero) {
  const std::string mma =
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {t0, t1}, {t4}, {t6}, {t0, t1};";
  ExpectUndefinedIn(Undefined(4, 9) + mma, 0);
  ExpectUndefinedIn(Undefined(6, 9) + mma, 0);
  ExpectUndefinedIn(Undefined(4, 9) + "mov.b32 t6, 1; " + mma, 0x00000F00);
  ExpectUndefinedIn(Undefined(6, 9) + "mov.b32 t4, 1; " + mma, 0x22222222);
}

TEST(Matrices, ASparseProductReadsOnlyWhatItsMetadataSelects) {
  const auto product = [](const char* metadata) {
    return absl::StrCat("mov.b32 t4, 0x3C003C00; ", metadata,
                        " mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {t0, t1, t2, t3}, "
                        "{t4, t5}, {t6, t7}, "
                        "{t0, t1, t2, t3}, t8, 1;");
  };
  // Lane 9 has rows 2 and 3 of column 2.
  ExpectUndefinedIn(Undefined(6, 9) + product("mov.b32 t8, 0x44444444;"), 0);
  ExpectUndefinedIn(Undefined(6, 9) + product("mov.b32 t8, 0xEEEEEEEE;"), 0x22222222);
  ExpectUndefinedIn(Undefined(8, 8) + product("@!p0 mov.b32 t8, 0x44444444;"), 0);
  ExpectUndefinedIn(Undefined(8, 9) + product("@!p0 mov.b32 t8, 0x44444444;"), 0x00000F00);
  EXPECT_THAT(Complaint(product("mov.b32 t8, 0x44444454;")), HasSubstr("invalid metadata"));
  EXPECT_EQ(Complaint(product("mov.b32 t8, 0x00004444;")), "");  // Those rows are zero.
}

TEST(Matrices, MovesKeepTrackOfEachElement) {
  // All is written but the first word of row 3.
  const std::string fill =
      "mad.wide.u32 w0, lane, 4, shared; setp.ne.u32 p0, lane, 12; @p0 st.shared.b32 [w0], 0; "
      "mad.wide.u32 w0, lane, 16, shared; ";
  ExpectUndefinedIn(fill + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {t0}, [w0];", 1U << 12);
  ExpectUndefinedIn(fill + "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {t0}, [w0];", 0x22);
  ExpectUndefinedIn(Undefined(0, 12) + "movmatrix.sync.aligned.m8n8.trans.b16 t0, t0;", 0x22);
  ExpectUndefinedIn(Undefined(1, 12) +
                        "mad.wide.u32 w0, lane, 16, shared; "
                        "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [w0], {t1}; "
                        "mad.wide.u32 w0, lane, 4, shared; ld.shared.b32 t0, [w0];",
                    0x22);
}

TEST(Matrices, OnlyTheLanesThatGiveARowNeedAnAddress) {
  const auto load = [](int lane) {
    return Undefined(1, lane) +
           "mad.wide.u32 w0, t1, 16, shared; ldmatrix.sync.aligned.m8n8.x2.shared.b16 {t2, t3}, "
           "[w0];";
  };
  EXPECT_EQ(Complaint(load(16)), "");
  EXPECT_THAT(Complaint(load(15)), HasSubstr("uses the value as an address"));
}

TEST(Matrices, FaultsAreReported) {
  const std::string load =
      "wmma.load.c.sync.aligned.row.m16n16k16.f32 {t0, t1, t2, t3, t4, t5, t6, t7}, ";
  for (const auto& [code, reason] : std::initializer_list<std::pair<std::string, const char*>>{
           {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {t0}, [shared+8];", "misaligned"},
           {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {t0}, [shared+8192];", "out-of-bounds"},
           {"ldmatrix.sync.aligned.m8n8.x1.b16 {t0}, [global];", "not in shared memory"},
           {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [shared], {lane};", "data race"},
           {"setp.ne.u32 p0, lane, 5; @p0 movmatrix.sync.aligned.m8n8.trans.b16 t0, lane;",
            "needs all 32 lanes"},
           {"setp.eq.u32 p0, lane, 5; @p0 exit; " + load + "[global];", "needs all 32 lanes"},
           {load + "[global+16];", "pointer needs a multiple of 32"},
           {load + "[global], 18;", "stride needs a multiple of 4 elements"},
           {load + "[global+7200];", "out-of-bounds"},
           {load + "[global], lane;", "one stride for all lanes"},
           {"mad.wide.u32 w0, lane, 32, global; " + load + "[w0];", "one pointer for all lanes"},
           {"{ .local .align 32 .b8 a[1024]; cvta.local.u64 w0, a; } " + load + "[w0];",
            "local memory"},
       }) {
    EXPECT_THAT(Complaint(code), HasSubstr(reason)) << code;
  }
  EXPECT_EQ(Complaint(load + "[global+7168];"), "");
  EXPECT_EQ(Complaint(load + "[global], 0;"), "");  // Programs broadcast a bias so.
}

TEST(Discard, LeavesALineUnwritten) {
  const std::string discard =
      "setp.eq.u32 p0, lane, 0; @p0 discard.global.L2 [global+256], 128; bar.warp.sync -1; ";
  for (const int offset : {252, 384})
    EXPECT_EQ(
        Complaint(absl::StrCat(discard, "ld.global.b32 t0, [global+", offset, "];", Use("1"))), "");
  for (const int offset : {256, 380}) {
    EXPECT_THAT(
        Complaint(absl::StrCat(discard, "ld.global.b32 t0, [global+", offset, "];", Use("1"))),
        HasSubstr("unwritten global memory"));
  }
  EXPECT_THAT(Complaint("discard.global.L2 [global+64], 128;"), HasSubstr("misaligned"));
}

TEST(Alloca, IsBounded) {
  EXPECT_EQ(Complaint("alloca.u64 w0, 32; st.local.b32 [w0+28], 0;"), "");
  EXPECT_THAT(Complaint("alloca.u64 w0, 32; st.local.b32 [w0+32], 0;"), HasSubstr("out-of-bounds"));
  EXPECT_THAT(Complaint("alloca.u64 w0, -1;"), HasSubstr("stack overflow"));
  EXPECT_THAT(Complaint("again: alloca.u64 w0, 1024; bra again;"), HasSubstr("stack overflow"));
}

TEST(Alloca, SurvivesACallThatAllocatesToo) {
  const std::unique_ptr<Machine> machine = Interpreter();
  ASSERT_EQ(machine->Load(R"(.version 8.7 .target sm_80 .address_size 64
    .func (.reg .b32 sum) count(.reg .b32 n) {
      .reg .pred p; .reg .b32 own, less; .reg .b64 size, at;
      mov.b32 sum, 0; setp.eq.u32 p, n, 0; @p ret;
      mul.wide.u32 size, n, 4; alloca.u64 at, size; st.local.b32 [at], n;
      sub.u32 less, n, 1;
      { .param .b32 a; .param .b32 r; st.param.b32 [a], less; call (r), count, (a); ld.param.b32 sum, [r]; }
      ld.local.b32 own, [at]; add.u32 sum, sum, own; ret;
    }
    .entry kernel(.param .u64 memory) {
      .reg .b32 n; .reg .b64 out; .param .b32 a; .param .b32 r;
      mov.u32 n, %tid.x; ld.param.u64 out, [memory]; mad.wide.u32 out, n, 8, out;
      st.param.b32 [a], n; call (r), count, (a); ld.param.b32 n, [r]; st.b32 [out], n; ret;
    })"),
            absl::OkStatus());
  std::vector<uint64_t> sums(kLanes);
  ASSERT_EQ(machine->Run("kernel", 1, sums), absl::OkStatus());
  for (uint64_t n = 0; n < kLanes; ++n) EXPECT_EQ(sums[n], n * (n + 1) / 2);
}

}  // namespace
}  // namespace stridewise::cuda::instruction_tests
