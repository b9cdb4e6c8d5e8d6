#include "stridewise/cuda/ptx/parser.h"

#include <bit>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::ptx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Kind = Operand::Kind;

const std::string kHead = ".version 9.0\n.target sm_90a\n.address_size 64\n";

TEST(Parser, ReadsDeclarations) {
  const std::string text = kHead + R"(
    .extern .shared .align 16 .b8 dynamic[];
    .visible .const .s16 rows[2][2] = {{1, -2}, {0x10, 3 * (1 + 1)}};
    .global .u8 pointer[] = {7, 0xFF00(generic(rows) + 4)};
    .func (.param .b32 result) f(.param .align 8 .b8 a[24]);
    .entry k(.param .u64 .ptr .global .align 1 p) .maxntid 128, 2 { /* } */ "}" // }
    }
    .file 3 "caf\303\251\\\"x.cu", 0, 0)";
  const Module module = ParseModule(text);
  EXPECT_EQ(module.architecture, 90);
  ASSERT_EQ(module.variables.size(), 3);
  EXPECT_TRUE(module.variables[0].external);
  EXPECT_EQ(module.variables[0].nbytes(), 0);
  EXPECT_EQ(module.variables[1].initial, std::string("\1\0\xFE\xFF\x10\0\6\0", 8));
  EXPECT_EQ(module.variables[2].nbytes(), 2);
  const Relocation& relocation = module.variables[2].relocations.at(0);
  EXPECT_EQ(
      std::tie(relocation.offset, relocation.symbol, relocation.addend, relocation.first_byte),
      std::tuple(1, "rows", 4, 1));
  EXPECT_EQ(module.functions.at("f").parameters.at(0).nbytes(), 24);
  EXPECT_EQ(module.functions.at("f").body, "");
  EXPECT_EQ(module.functions.at("k").parameters.at(0).alignment, 8);
  EXPECT_THAT(module.functions.at("k").directives.at(".maxntid"), ElementsAre(128, 2));
  EXPECT_EQ(module.files.at(3), "café\\\"x.cu");
}

TEST(Parser, ReadsStatementsScopesAndInlining) {
  const std::string text = kHead + R"(.entry k() {
    .loc 1 10 1
    .loc 2 20 1, function_name F, inlined_at 1 10 1
    .loc 2 30 1, function_name G+4, inlined_at 2 20 1
    { .reg.b32 t<2>; Again: @!p ld.global.L2::128B.v2.f32 {t0, _}, [a + -8]; }
    setp.lt.f64 p|q, -1.5e+1, 0d4000000000000000;
  })";
  const Body body = ParseBody(ParseModule(text).functions.at("k"));
  ASSERT_EQ(body.statements.size(), 2);
  const Statement& load = body.statements[0];
  EXPECT_EQ(load.mnemonic, "ld.global.L2::128B.v2.f32");
  EXPECT_EQ(load.line, 8);
  EXPECT_TRUE(load.guard.value().negated);
  EXPECT_EQ(load.operands.at(1).items.at(0).value, -8);
  EXPECT_EQ(body.scopes.at(load.scope).labels.at("Again"), 0);
  EXPECT_EQ(body.scopes[load.scope].variables.at(0).range, 2);
  std::vector<int> lines;
  for (int at = load.location; at >= 0; at = body.locations[at].inlined_at)
    lines.push_back(body.locations[at].line);
  EXPECT_THAT(lines, ElementsAre(30, 20, 10));
  const std::vector<Operand>& operands = body.statements[1].operands;
  EXPECT_EQ(operands.at(0).kind, Kind::kPair);
  EXPECT_EQ(std::bit_cast<double>(operands.at(1).value), -15);
  EXPECT_EQ(std::bit_cast<double>(operands.at(2).value), 2);
}

// The values are those that ptxas 13.0 puts in its output.
TEST(Parser, EvaluatesConstantExpressions) {
  const std::pair<std::string, int64_t> kCases[] = {
      {"-8 / 3", -2},
      {"-8 / 3U", 6148914691236517202},
      {"-8 >> 1", -4},
      {"(.u64)-8 >> 60", 15},
      {"(.s64)0xFFFFFFFFFFFFFFF8 >> 1", -4},
      {"-8 % 5", 3},
      {"(7 % 4) - 4 < 0", 0},
      {"(7U % 4) - 4 < 0", 0},
      {"~0 < 0", 0},
      {"(-1 & -1) < 0", 1},
      {"(-1 | 1) >> 62", -1},
      {"-1 < 1U", 0},
      {"2 <= 2 && 3 != 3 || !0", 1},
      {"0 ? 2 : 1 ? 3 : 4", 3},
      {"(1 ? -1 : 1U) < 0", 1},
      {"1 + 2 << 3 == 24", 1},
      {"1.5 > .5e1", 0},
      {"(1.0 / 4.0 + 0.5 * 3.0 - 1.0) == 0.75", 1},
      {"0xFFFFFFFFFFFFFFFF < 0", 0},
      {"1 << 65", 2},
  };
  for (const auto& [expression, value] : kCases) {
    const std::string text = kHead + ".global .s64 v = " + expression + ";";
    EXPECT_EQ(ParseModule(text).variables.at(0).initial,
              std::string(reinterpret_cast<const char*>(&value), sizeof(value)))
        << expression;
  }
}

TEST(Parser, FillsShortRowsAndFindsTheVariablesOfABody) {
  const std::string text = kHead + R"(
    .global .attribute(.unified(1, 2)) .u8 rows[][2][2] = {{{1}}, {{2, 3}, {4}}};
    .entry k() { .reg .b32 r; ld.global.u32 r, [rows].unified; {.const .u8 inner = 5;} })";
  const Module module = ParseModule(text);
  EXPECT_EQ(module.variables.at(0).initial, std::string("\1\0\0\0\2\3\4\0", 8));
  const std::vector<Variable> inner = StaticVariablesOf(module.functions.at("k"));
  ASSERT_EQ(inner.size(), 1);
  EXPECT_EQ(inner[0].name, "inner");
}

TEST(Parser, RefusesWithTheLineAndTheCause) {
  const std::pair<std::string, const char*> kCases[] = {
      {"\n.texref t;",
       "line 5 of the PTX: expected a function, a variable or a supported directive, but found "
       ".texref"},
      {".global .b8 a[65536][65537];", "larger than the limit"},
      {".global .b8 a[1] = {1, 2};", "too many values"},
      {".global .b8 a[1][9999] = {{1}};", "may leave out at most 4096 bytes"},
      {".global .align 3 .b8 a;", "power of two"},
      {".global .b32 a = 1 / 0;", "divided by zero"},
      {".global .b64 a = 18446744073709551616;", "up to 64 bits"},
      {".entry k() { ret; ", "never closed"},
      {".entry k() { .reg .b32 r<99999999>; }", "more than the limit"},
      {".entry k() { L: L: }", "defined twice"},
      {".entry k() { mov.b32 a, " + std::string(100, '(') + "; }", "nested more than 64 deep"},
      {".entry k() " + std::string(100, '{') + std::string(100, '}'), "nested more than 64 deep"},
      {"\x1b[2J", "the byte 27 is not PTX"},
  };
  for (const auto& [text, message] : kCases) {
    const auto parse = [whole = kHead + text] {
      const Module module = ParseModule(whole);
      for (const auto& [name, function] : module.functions) ParseBody(function);
    };
    EXPECT_THAT(parse, ThrowsMessage<Error>(HasSubstr(message))) << text;
  }
}

}  // namespace
}  // namespace stridewise::cuda::ptx
