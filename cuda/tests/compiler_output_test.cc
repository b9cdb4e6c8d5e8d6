// Reads what ptxas said of each kernel, and the PTX, for every architecture that was built.

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;
using ::testing::Not;

struct Compiled {
  std::map<int, std::string> usage;  // By architecture: the lines about stack and registers.
  std::map<int, std::set<std::string>> instructions;
};

std::string After(const std::string& line, const std::string& mark, const char* ends) {
  const size_t start = line.find(mark) + mark.size();
  return line.substr(start, line.find_first_of(ends, start) - start);
}

// By mangled name.
std::map<std::string, Compiled> ReadReports() {
  std::map<std::string, Compiled> kernels;
  for (const absl::string_view path : absl::StrSplit(std::getenv("REPORTS"), ' ')) {
    std::ifstream file{std::string(path)};
    Compiled* kernel = nullptr;
    int arch = 0;
    for (std::string line; std::getline(file, line);) {
      if (absl::StrContains(line, "Compiling entry function")) {
        kernel = &kernels[After(line, "function '", "'")];
        arch = std::stoi(After(line, "for 'sm_", "'"));
      } else if (absl::StrContains(line, "bytes stack frame") ||
                 absl::StrContains(line, " registers")) {
        if (kernel != nullptr) kernel->usage[arch] += line + '\n';
      } else if (line.starts_with(".target sm_")) {
        arch = std::stoi(After(line, "sm_", ","));
        kernel = nullptr;
      } else if (absl::StrContains(line, ".entry ")) {
        kernel = &kernels[After(line, ".entry ", "(")];
      } else if (absl::StrContains(line, ".func ")) {
        kernel = nullptr;
      } else if (kernel != nullptr && line.starts_with('\t')) {
        const std::vector<std::string> words =
            absl::StrSplit(line, absl::ByAnyChar("\t {"), absl::SkipEmpty());
        if (!words.empty()) kernel->instructions[arch].insert(words[words[0][0] == '@' ? 1 : 0]);
      }
    }
  }
  return kernels;
}

const std::map<std::string, Compiled>& Kernels() {
  static const auto kernels = ReadReports();
  return kernels;
}

// Every instance of the kernel must have such an instruction, from architecture `since` on.
void ExpectInstruction(const std::string& name, const std::string& pattern, int since = 0) {
  int instances = 0;
  for (const auto& [mangled, kernel] : Kernels()) {
    if (!absl::StrContains(mangled, std::to_string(name.size()) + name)) continue;
    ++instances;
    for (const auto& [arch, instructions] : kernel.instructions) {
      if (arch >= since)
        EXPECT_THAT(instructions, ::testing::Contains(ContainsRegex(pattern)))
            << mangled << " for sm_" << arch;
    }
  }
  EXPECT_GT(instances, 0) << name;
}

constexpr char kLoad16[] = R"(^ld\.global(\.nc)?\.(v4\.[ubf]32|v2\.[ub]64))";
constexpr char kStore16[] = R"(^st\.global\.(v4\.[ubf]32|v2\.[ub]64))";

TEST(CompilerOutput, NoKernelSpillsOrUsesLocalMemory) {
  ASSERT_THAT(Kernels(), Not(IsEmpty()));
  for (const auto& [name, kernel] : Kernels()) {
    EXPECT_THAT(kernel.usage, Not(IsEmpty())) << name;
    EXPECT_EQ(kernel.usage.size(), kernel.instructions.size()) << name;
    for (const auto& [arch, usage] : kernel.usage) {
      EXPECT_THAT(usage,
                  ContainsRegex(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"))
          << name << " for sm_" << arch;
      EXPECT_THAT(usage, Not(ContainsRegex("[1-9][0-9]* bytes (stack|spill|cumulative)")))
          << name << " for sm_" << arch;
    }
  }
}

TEST(CompilerOutput, FastPathsMoveSixteenBytes) {
  for (const char* name : {"Move", "MoveMany", "Pad", "Transpose", "CastFloats", "BinaryFloats",
                           "QuantizeTiles", "Lookup", "Attention"}) {
    ExpectInstruction(name, kLoad16);
    ExpectInstruction(name, kStore16);
  }
  // Two vectors of values give one of codes, or half of one for float32.
  ExpectInstruction("QuantizeRows", kLoad16);
  ExpectInstruction("QuantizeRows", R"(^st\.global\.v[24]\.[ub]32)");
  // Codes are a half or a quarter of that.
  for (const char* name : {"Fill", "DequantizeRows", "DequantizeTiles"})
    ExpectInstruction(name, kStore16);
  ExpectInstruction("Transpose", R"(^st\.shared\.v4)");
  ExpectInstruction("Attention", R"(^ld\.shared\.v4)");
}

TEST(CompilerOutput, ProductsUseTensorCores) {
  for (const char* name : {"MultiplyTiles", "MultiplyFewRows"}) {
    ExpectInstruction(name, R"(^mma\.sync\.aligned\.m16n8k16\..*\.bf16)");
    ExpectInstruction(name, kLoad16);
  }
  ExpectInstruction("MultiplyTiles", R"(^ldmatrix\..*\.trans)");
}

TEST(CompilerOutput, ConversionsAndReductionsUseTheHardware) {
  for (const char* name : {"QuantizeRows", "QuantizeTiles", "CastFloats"}) {
    ExpectInstruction(name, R"(^cvt\.rn\.satfinite\.e4m3x2)", 89);
    ExpectInstruction(name, R"(^cvt\.rn\.satfinite\.e5m2x2)", 89);
  }
  for (const char* name : {"DequantizeRows", "DequantizeTiles", "CastFloats"})
    ExpectInstruction(name, R"(^cvt\.rn\.f16x2\.e4m3x2)", 89);
  ExpectInstruction("CastFloats", R"(^cvt\.rn\.bf16x2)", 80);
  for (const char* name : {"QuantizeRows", "QuantizeTiles", "Attention"})
    ExpectInstruction(name, R"(^shfl\.sync\.bfly)");
}

}  // namespace
