#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

std::string FileOf(const std::string& header, const std::string& data = "") {
  std::string length;
  for (int i = 0; i < 8; ++i) length += static_cast<char>(header.size() >> (8 * i));
  return length + header + data;
}

std::string Member(const std::string& name, const std::string& type, const std::string& shape,
                   const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

class Reader : public ScratchFolder {
 protected:
  absl::StatusOr<SafetensorsFile> Open(const std::string& contents) {
    WriteFile("in", contents);
    return SafetensorsFile::Open("in");
  }

  void ExpectRefusal(const std::string& contents, const char* cause) {
    EXPECT_THAT(Open(contents), Fails(kInvalidArgument, cause)) << contents.substr(0, 200);
  }
};

TEST_F(Reader, ReadsMisalignedScalarEmptyAndNonAsciiTensors) {
  const std::string header =
      "{" + Member("pair", "I16", "2", "1,5") + "," + Member("größe\\u00e9", "U8", "", "0,1") +
      "," + Member("none", "F32", "3,0", "1,1") + R"(,"__metadata__":{"format":"pt"}})";
  // One of the two puts the pair at an odd address.
  for (const char* padding : {"", " "}) {
    const SafetensorsFile file = Ok(Open(FileOf(header + padding, "\x07\x01\x02\xFF\xFF")));
    EXPECT_THAT(file.entries(), ElementsAre(SafetensorsEntry{"größeé", "U8", {}},
                                            SafetensorsEntry{"none", "F32", {3, 0}},
                                            SafetensorsEntry{"pair", "I16", {2}}));
    EXPECT_THAT(file.metadata(), ElementsAre(Pair("format", "pt")));
    EXPECT_THAT(Values(Ok(file.Read("größeé"))), ElementsAre(7));
    EXPECT_THAT(Values(Ok(file.Read("pair"))), ElementsAre(513, -1));
    EXPECT_THAT(Ok(file.Read("none")).sizes(), ElementsAre(3, 0));
    EXPECT_THAT(file.Read("other"), Fails(kNotFound, "\"other\""));
  }
}

TEST_F(Reader, AcceptsNoTensorsNullMetadataAndUnknownFields) {
  EXPECT_THAT(Ok(Open(FileOf("{}"))).entries(), IsEmpty());
  const auto file = Ok(Open(FileOf(R"({"__metadata__":null,"a":{"extra":[{"shape":1}],)"
                                   R"("data_offsets":[0,1],"shape":[],"dtype":"U8"}})",
                                   "x")));
  EXPECT_THAT(Values(Ok(file.Read("a"))), ElementsAre('x'));
}

TEST_F(Reader, TensorsAreReadOnlyViewsOnStoragesOfTheirOwn) {
  const std::string header =
      "{" + Member("a", "U8", "2", "0,2") + "," + Member("none", "U8", "0", "2,2") + "}";
  auto file = std::make_unique<SafetensorsFile>(Ok(Open(FileOf(header, "\1\2"))));
  const Tensor first = Ok(file->Read("a"));
  const Tensor second = Ok(file->Read("a"));
  Tensor none = Ok(file->Read("none"));
  file->Evict(second);
  file.reset();
  fs::remove("in");

  EXPECT_EQ(first.address(), second.address());
  EXPECT_THAT(first.PinWrite(), Fails(kFailedPrecondition, "read-only"));
  EXPECT_EQ(none.storage().address(), 0U);
  SW_EXPECT_OK(Resize(TestContext(), none, {4}));
  SW_EXPECT_OK(first.storage().Release());
  EXPECT_THAT(Values(second), ElementsAre(1, 2));
}

TEST_F(Reader, EvictingSparesABuffer) {
  const std::string contents =
      FileOf("{" + Member("a", "U8", "16384", "0,16384") + "}", std::string(16384, '\1'));
  // Aligned to a page, so that the kernel would agree to discard it.
  Buffer buffer = Ok(HostAllocator()->Allocate(8 << 20));
  contents.copy(reinterpret_cast<char*>(buffer.data()), contents.size());
  const auto file = Ok(SafetensorsFile::FromBuffer(
      Buffer(buffer.bytes().first(contents.size()), Access::kReadOnly)));
  const Tensor tensor = Ok(file.Read("a"));
  file.Evict(tensor);
  EXPECT_EQ(Values(tensor), std::vector<double>(16384, 1));
}

// As a library would that ignores DLPack's read-only flag.
void Overwrite(const Tensor& tensor, int64_t offset, uint8_t value) {
  const ReadPin pin = Ok(tensor.PinRead());
  const_cast<std::byte*>(pin.data())[offset] = std::byte{value};
}

int64_t ResidentBytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// A file with one tensor of zeros, which takes no room on disk.
void SaveZeros(const char* path, int64_t nbytes) {
  const std::string size = std::to_string(nbytes);
  std::ofstream(path) << FileOf("{" + Member("a", "U8", size, "0," + size) + "}");
  fs::resize_file(path, fs::file_size(path) + nbytes);
}

TEST_F(Reader, AForeignWriteSparesTheFileAndSurvivesEviction) {
  constexpr int64_t kBytes = 32 << 20;
  SaveZeros("in", kBytes);
  const auto file = Ok(SafetensorsFile::Open("in"));
  const Tensor tensor = Ok(file.Read("a"));
  const auto at = [](const Tensor& bytes, int64_t i) {
    return Values(Ok(bytes.Narrow(0, i, 1)))[0];
  };
  const ReadPin pin = Ok(tensor.PinRead());
  for (int64_t i = 0; i < kBytes; i += 4096) ASSERT_EQ(pin.data()[i], std::byte{0});
  const int64_t places[] = {0, 5 << 20, kBytes - 1};
  for (const int64_t i : places) Overwrite(tensor, i, 7);

  const int64_t resident = ResidentBytes();
  file.Evict(tensor);
  EXPECT_LT(ResidentBytes(), resident - kBytes / 2);
  const Tensor again = Ok(Ok(SafetensorsFile::Open("in")).Read("a"));
  for (const int64_t i : places) {
    EXPECT_EQ(at(tensor, i), 7);
    EXPECT_EQ(at(again, i), 0);
  }
}

TEST_F(Reader, MapsAFileLargerThanMemory) {
  SaveZeros("in", 4 * int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE));
  SW_EXPECT_OK(SafetensorsFile::Open("in", FileMapping::kReadOnly).status());
  if (ReadFile("/proc/sys/vm/overcommit_memory") == "2\n") GTEST_SKIP() << "memory is reserved";
  SW_EXPECT_OK(SafetensorsFile::Open("in").status());
}

TEST_F(Reader, TellsAChangeInPlaceFromAReplacement) {
  SaveZeros("in", 8);
  const auto file = Ok(SafetensorsFile::Open("in"));
  SW_EXPECT_OK(file.CheckUnchanged());
  fs::last_write_time("in", fs::last_write_time("in") + std::chrono::seconds(1));
  EXPECT_THAT(file.CheckUnchanged(), Fails(absl::StatusCode::kDataLoss, "in: the file changed"));
  fs::resize_file("in", 9);
  EXPECT_THAT(file.CheckUnchanged(), Fails(absl::StatusCode::kDataLoss, "cut short"));
  WriteFile("in", "another file");
  SW_EXPECT_OK(file.CheckUnchanged());
}

TEST_F(Reader, AViewOfAFileThatWasCutShortGivesNoPin) {
  SaveZeros("in", 1 << 20);
  const auto file = Ok(SafetensorsFile::Open("in"));
  const Tensor view = Ok(file.Read(file.entries()[0].name));
  SW_EXPECT_OK(view.PinRead().status());
  fs::resize_file("in", 1 << 10);
  EXPECT_THAT(view.PinRead(), Fails(absl::StatusCode::kDataLoss, "cut short after it was mapped"));
}

TEST_F(Reader, CopiesEveryTensor) {
  const Tensor large = Counting({5, 300'001}, DType::kInt32);  // Two parts and a bit.
  SW_ASSERT_OK(
      WriteSafetensors(TestContext(), "in", {{"large", large}, {"none", Counting({0, 2})}}));
  const auto tensors = Ok(ReadSafetensors(TestContext(), "in"));
  fs::resize_file("in", 0);
  ASSERT_THAT(tensors, ElementsAre(::testing::Key("large"), ::testing::Key("none")));
  EXPECT_TRUE(Values(tensors[0].second) == Values(large));
  EXPECT_THAT(tensors[1].second.sizes(), ElementsAre(0, 2));
  SW_EXPECT_OK(tensors[0].second.PinWrite().status());
}

// Cuts the file "in" short between the reading of its header and that of a payload.
class CuttingAllocator final : public Allocator {
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    fs::resize_file("in", fs::file_size("in") - 1);
    return HostAllocator()->Allocate(nbytes);
  }
};

TEST_F(Reader, CopyingNoticesAFileThatIsCutShort) {
  SaveZeros("in", 5 << 20);
  EXPECT_THAT(ReadSafetensors(Context({.allocator = std::make_shared<CuttingAllocator>()}), "in"),
              Fails(absl::StatusCode::kDataLoss, "in: the file was cut short"));
}

TEST_F(Reader, GivesTheBytesOfOddTensorsAndCanWriteThemAgain) {
  for (const auto& [type, shape] :
       {std::pair("F4", "2,3"), std::pair("F4", "5"), std::pair("F6_E3M2", "4"),
        std::pair("Q3", "7"), std::pair("U8", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,3,1")}) {
    const std::string header =
        "{" + Member("a", type, shape, "0,3") + "," + Member("b", "F4", "1,4", "3,5") + "}";
    const auto file = Ok(Open(FileOf(header, "\1\2\3\4\5")));
    EXPECT_THAT(file.Read("a"), Fails(kUnimplemented, type));
    EXPECT_THAT(Values(Ok(file.ReadBytes("a"))), ElementsAre(1, 2, 3));
    EXPECT_THAT(Ok(file.Read("b")).sizes(), ElementsAre(1, 2));

    std::vector<SafetensorsEntry> odd;
    const auto tensors = Ok(ReadSafetensors(TestContext(), "in", &odd));
    ASSERT_THAT(odd, ElementsAre(*file.Find("a")));
    EXPECT_THAT(Values(tensors[0].second), ElementsAre(1, 2, 3));
    EXPECT_EQ(tensors[1].second.dtype(), DType::kFloat4E2M1x2);

    auto writer = Ok(SafetensorsWriter::Create("out", odd));
    SW_ASSERT_OK(writer.Write(TestContext(), "a", tensors[0].second));
    SW_ASSERT_OK(writer.Commit());
    EXPECT_THAT(Ok(SafetensorsFile::Open("out")).entries(), ElementsAre(odd[0]));
  }
}

TEST_F(Reader, BelievesARecordedTypeOnlyWhereItFits) {
  const auto read = [&](const char* type, const char* shape, const std::string& recorded) {
    const std::string metadata = R"(,"__metadata__":{"stridewise.element_type.a":")" + recorded;
    const std::string header = "{" + Member("a", type, shape, "0,16") + metadata + "\"}}";
    return Ok(Ok(Open(FileOf(header, std::string(16, 0)))).Read("a")).dtype();
  };
  EXPECT_EQ(read("F64", "2", "complex128"), DType::kComplex128);
  EXPECT_EQ(read("F64", "2,1", "complex128"), DType::kFloat64);
  EXPECT_EQ(read("I64", "2", "complex128"), DType::kInt64);
  EXPECT_EQ(read("U8", "16", "float64"), DType::kUInt8);
  EXPECT_EQ(read("U8", "16", "float9"), DType::kUInt8);
}

TEST_F(Reader, NamesTheTensorAndTheCause) {
  const std::string a = Member("a", "U8", "4", "0,4");
  std::string many_ones = "1";
  for (int rank = 1; rank <= kMaxSafetensorsRank; ++rank) many_ones += ",1";
  const std::pair<std::string, const char*> cases[] = {
      {Member("a", "U8", "9", "0,9"), R"(tensor "a": the file is truncated)"},
      {a + "," + Member("b", "U8", "6", "2,8"), R"(tensor "b": overlaps tensor "a")"},
      {a + "," + Member("b", "U8", "2", "6,8"), R"(tensor "b": the 2 bytes before it)"},
      {a, R"(oversized: 4 unused bytes follow tensor "a")"},
      {a + "," + Member("\\u0061", "U8", "4", "4,8"), R"(tensor "a" appears twice)"},
      {Member("a", "F32", "3", "0,8"), R"(tensor "a": F32 (3) needs 12 bytes)"},
      {Member("a", "U8", "8", "8,0"), "data_offsets are (8, 0)"},
      {Member("a", "F128", "1", "8,0"), R"(unknown dtype "F128")"},
      {Member("a", "F4", "3", "0,1"), "end within a byte"},
      {Member("a", "U8", "4294967296,4294967296", "0,0"), R"(tensor "a": )"},
      {Member("a", "F64", "2305843009213693953", "0,8"), "overflow"},
      {Member("a", "U8", "-8", "0,8"), "shape must be a list of integers"},
      {Member("a", "U8", "8.0", "0,8"), "shape must be a list of integers"},
      {Member("a", "U8", "8", "0,9223372036854775808"), "data_offsets must be a list"},
      {Member("a", "U8", many_ones, "0,1"), "the limit of 64"},
      {Member("a", "U8", "8", "8"), "must be a pair"},
      {R"("a":{"dtype":"U8"})", "shape is missing"},
      {R"("a":{"shape":[],"shape":[]})", "shape appears twice"},
      {R"("a\n":3)", R"(tensor "a\n": must be an object)"},
      {R"("\u007f\u009b\u202e":3)", R"(tensor "\x7f\u009b\u202e": must be an object)"},
      {"\"\xC2\x9B\xFF\":{}", R"(last read: '"\u009b\xff')"},
      {R"("__metadata__":{"k":1})", R"(the value of "k" must be a string)"},
      {R"("a":{"x":)" + std::string(100'000, '['), "not JSON"},
      {std::string(100'000, '\n') + "?", "line 100001, column 1"},
      {"\"\xFF\":{}", "UTF-8"},
      {Member("a", "U8", "8", "0,8") + "}\0{"s, "NUL"},
  };
  for (const auto& [members, cause] : cases) {
    ExpectRefusal(FileOf("{" + members + "}", "12345678"), cause);
  }
}

TEST_F(Reader, NamesWhatIsNotSafetensors) {
  ExpectRefusal("", "truncated: 0 bytes");
  ExpectRefusal(FileOf("{      }").substr(0, 12), "truncated: the header needs 8 bytes");
  ExpectRefusal(FileOf("[]"), "not a JSON object");
  ExpectRefusal("\0\0\0\0\1\0\0\0{\"a\""s, "exceeds the limit of 100000000");
  ExpectRefusal("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  ExpectRefusal("PK\3\4\0\0\x08\x08\0\0"s, "pickle");
  ExpectRefusal("\x80\x04\x95\x10\0\0\0\0\0\0\0}"s, "pickle");
  ExpectRefusal("GGUF\3\0\0\0\0"s, "GGUF");
  ExpectRefusal("\x1F\x8B\x08\0\1\2\3\4\0"s, "gzip");
  ExpectRefusal("<?xml version=\"1.0\"?><Error/>", "web page");
  ExpectRefusal("\xEF\xBB\xBF{\r\n  \"a\": 1}", "but JSON text");
  ExpectRefusal("\xFF\xFE{\0\r\0\n\0}\0"s, "but UTF-16 text");
  ExpectRefusal("Entry not found\n", R"(it starts with 'Entry not found\x0a')");
  ExpectRefusal(std::string(64, '\0'), "unfinished download");

  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  EXPECT_THAT(SafetensorsFile::Open("pipe"), Fails(kInvalidArgument, "pipe: is a pipe"));
  EXPECT_THAT(SafetensorsFile::Open("absent"), Fails(kNotFound, "absent: cannot open"));
}

using Writer = ScratchFolder;

TEST_F(Writer, WritesTheFormatWithWideTypesFirst) {
  const Tensor transposed = Ok(Counting({2, 2}, DType::kInt16).Transpose(0, 1));
  SW_ASSERT_OK(WriteSafetensors(TestContext(), "out",
                                {{"b\n", Counting({1}, DType::kUInt8)}, {"a", transposed}},
                                {{"k", "é"}}));
  std::string header = R"({"__metadata__":{"k":"é"},)" + Member("a", "I16", "2,2", "0,8") + "," +
                       Member("b\\n", "U8", "1", "8,9") + "}";
  while (header.size() % 8 != 0) header += ' ';
  EXPECT_EQ(ReadFile("out"), FileOf(header, "\0\0\2\0\1\0\3\0\0"s));
}

// Refuses any one buffer beyond the writer's stated bound.
class BoundedAllocator final : public Allocator {
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    if (nbytes > 8 << 20) return absl::ResourceExhaustedError("too much at once");
    return HostAllocator()->Allocate(nbytes);
  }
};

TEST_F(Writer, WritesALargeViewThroughBoundedMemory) {
  constexpr int64_t kLength = 9 << 20;
  const Tensor view = Ok(Ok(Counting({3, 1}, DType::kUInt8).Flip({0})).Expand({1, 3, kLength}));
  const Context context({.allocator = std::make_shared<BoundedAllocator>()});
  SW_ASSERT_OK(WriteSafetensors(context, "out", {{"x", view}}));
  EXPECT_TRUE(ReadFile("out").ends_with(std::string(kLength, 2) + std::string(kLength, 1) +
                                        std::string(kLength, 0)));
}

TEST_F(Writer, TakesPiecesInAnyOrderAndChecksThem) {
  auto writer = Ok(SafetensorsWriter::Create("out", {{"x", "F32", {5}}, {"u", "U16", {1}}}));
  const auto write = [&](const char* name, const Tensor& piece, int64_t start) {
    return writer.Write(TestContext(), name, piece, start);
  };
  SW_EXPECT_OK(write("x", Counting({2}), 3));
  SW_EXPECT_OK(write("u", Counting({2}, DType::kUInt8), 0));
  EXPECT_THAT(write("x", Counting({2}), 2), Fails(kInvalidArgument, "already written"));
  EXPECT_THAT(write("x", Counting({2}), 4), Fails(kOutOfRange, "do not fit"));
  EXPECT_THAT(write("x", Counting({2}), -1), Fails(kOutOfRange, "do not fit"));
  EXPECT_THAT(write("x", Counting({1}, DType::kInt32), 0), Fails(kInvalidArgument, "holds F32"));
  EXPECT_THAT(write("y", Counting({1}), 0), Fails(kNotFound, "\"y\""));
  const Tensor released = Counting({3});
  SW_ASSERT_OK(released.storage().Release());
  EXPECT_THAT(write("x", released, 0), Fails(kFailedPrecondition, "released"));
  EXPECT_THAT(writer.Commit(), Fails(kFailedPrecondition, "only 8 of its 20 bytes"));

  SW_EXPECT_OK(write("x", Counting({3}), 0));
  SW_ASSERT_OK(writer.Commit());
  EXPECT_THAT(writer.Commit(), Fails(kFailedPrecondition, "has been called"));
  EXPECT_THAT(Values(Ok(Ok(SafetensorsFile::Open("out")).Read("x"))), ElementsAre(0, 1, 2, 0, 1));
}

TEST_F(Writer, DropsARecordedTypeThatIsStale) {
  SW_ASSERT_OK(WriteSafetensors(TestContext(), "a", {{"x", Counting({2}, DType::kFloat8E3M4)}}));
  const auto file = Ok(SafetensorsFile::Open("a"));
  EXPECT_THAT(file.entries(), ElementsAre(SafetensorsEntry{"x", "U8", {2}}));
  EXPECT_THAT(file.metadata(), ElementsAre(Pair("stridewise.element_type.x", "float8_e3m4")));
  SW_ASSERT_OK(
      WriteSafetensors(TestContext(), "b", {{"x", Counting({2}, DType::kUInt8)}}, file.metadata()));
  EXPECT_THAT(Ok(SafetensorsFile::Open("b")).metadata(), IsEmpty());
}

TEST_F(Writer, RefusesWhatNoReaderCouldRead) {
  const auto create = [](std::vector<SafetensorsEntry> entries) {
    return SafetensorsWriter::Create("out", std::move(entries));
  };
  EXPECT_THAT(create({{"a", "U8", {}}, {"a", "F32", {}}}), Fails(kInvalidArgument, "twice"));
  EXPECT_THAT(create({{"__metadata__", "U8", {}}}), Fails(kInvalidArgument, "cannot name"));
  EXPECT_THAT(create({{"\xC3", "U8", {}}}), Fails(kInvalidArgument, "not UTF-8"));
  EXPECT_THAT(create({{"a", "U7", {}}}), Fails(kInvalidArgument, "unknown dtype"));
  EXPECT_THAT(create({{"a", "U8", {INT64_MAX - 1}}}), Fails(kInvalidArgument, "overflows"));
  EXPECT_THAT(SafetensorsWriter::Create(".", {}), Fails(kInvalidArgument, "is a folder"));
  EXPECT_THAT(SafetensorsWriter::Create("out/", {}), Fails(kInvalidArgument, "names a folder"));
  EXPECT_THAT(SafetensorsWriter::Create("absent/../out", {}), Fails(kNotFound, "cannot find"));
  EXPECT_THAT(ListFiles(), IsEmpty());
}

TEST_F(Writer, ReplacesAFileAtomically) {
  SW_ASSERT_OK(WriteSafetensors(TestContext(), "out", {{"x", Counting({2})}}));
  fs::permissions("out", fs::perms::owner_all);
  const std::string old_contents = ReadFile("out");
  const Tensor old = Ok(Ok(SafetensorsFile::Open("out")).Read("x"));
  {
    auto abandoned = Ok(SafetensorsWriter::Create("out", {{"x", "F32", {3}}}));
    SW_ASSERT_OK(abandoned.Write(TestContext(), "x", Counting({3})));
  }
  EXPECT_EQ(ReadFile("out"), old_contents);

  SW_ASSERT_OK(WriteSafetensors(TestContext(), "out", {{"x", Ok(old.Flip({0}))}}));
  EXPECT_THAT(Values(old), ElementsAre(0, 1));
  EXPECT_THAT(Values(Ok(Ok(SafetensorsFile::Open("out")).Read("x"))), ElementsAre(1, 0));
  EXPECT_EQ(fs::status("out").permissions(), fs::perms::owner_all);
  EXPECT_THAT(ListFiles(), ElementsAre("out"));
}

TEST_F(Writer, SparesAWriteProtectedFile) {
  WriteFile("out", "precious");
  fs::permissions("out", fs::perms::owner_read);
  EXPECT_THAT(WriteSafetensors(TestContext(), "out", {}),
              Fails(absl::StatusCode::kPermissionDenied, "out: is write-protected"));
  EXPECT_EQ(ReadFile("out"), "precious");
}

class Checkpoint : public ScratchFolder {
 protected:
  Checkpoint() {
    fs::create_directory("m");
    SW_EXPECT_OK(WriteSafetensors(TestContext(), "m/1.safetensors", {{"a", Counting({1})}}));
    SW_EXPECT_OK(WriteSafetensors(TestContext(), "blob", {{"b", Counting({2})}}));
  }

  static absl::StatusOr<SafetensorsCheckpoint> OpenWithIndex(const std::string& index) {
    WriteFile("m/model.safetensors.index.json", index);
    return SafetensorsCheckpoint::Open("m");
  }
};

TEST_F(Checkpoint, FollowsAnIndexFromWindowsThroughLinks) {
  fs::create_symlink("../blob", "m/2.safetensors");
  const auto checkpoint =
      Ok(OpenWithIndex("\xEF\xBB\xBF{\r\n\"weight_map\": {\"b\": \"2.safetensors\", \"a\": "
                       "\"1.safetensors\"}}\r\n"));
  ASSERT_EQ(checkpoint.shards().size(), 2U);
  EXPECT_EQ(checkpoint.FindShard("b"), &checkpoint.shards()[1]);
  EXPECT_THAT(Values(Ok(checkpoint.Read("b"))), ElementsAre(0, 1));
  EXPECT_THAT(checkpoint.Read("c"), Fails(kNotFound, "\"c\""));
}

TEST_F(Checkpoint, NeedsNoIndexForOneFile) {
  EXPECT_THAT(Values(Ok(Ok(SafetensorsCheckpoint::Open("m")).Read("a"))), ElementsAre(0));
  fs::copy("blob", "m/2.safetensors");
  EXPECT_THAT(SafetensorsCheckpoint::Open("m"), Fails(kInvalidArgument, "holds both"));
}

TEST_F(Checkpoint, LetsTheIndexDecideBetweenTwoShards) {
  SW_ASSERT_OK(
      WriteSafetensors(TestContext(), "m/1", {{"both", Counting({1})}, {"a", Counting({3})}}));
  SW_ASSERT_OK(
      WriteSafetensors(TestContext(), "m/2", {{"both", Counting({2})}, {"b", Counting({4})}}));
  for (const int chosen : {1, 2}) {
    const auto checkpoint = Ok(OpenWithIndex(R"({"weight_map": {"a": "1", "b": "2", "both": ")" +
                                             std::to_string(chosen) + "\"}}"));
    EXPECT_EQ(Ok(checkpoint.Read("both")).numel(), chosen);
    EXPECT_THAT(Values(Ok(checkpoint.Read("a"))), ElementsAre(0, 1, 2));
    EXPECT_THAT(Values(Ok(checkpoint.Read("b"))), ElementsAre(0, 1, 2, 3));
    const SafetensorsFile& other = checkpoint.shards()[2 - chosen];
    EXPECT_EQ(other.entries().size(), 1);
    ASSERT_EQ(checkpoint.superseded().size(), 1);
    EXPECT_EQ(checkpoint.superseded()[0].shard, other.path());
  }
  EXPECT_THAT(OpenWithIndex(R"({"weight_map": {"a": "1", "b": "2"}})"),
              Fails(kInvalidArgument, "the index does not choose"));
}

TEST_F(Checkpoint, MissesAShardWithoutAnIndex) {
  const auto open = [](const std::vector<std::string>& names) {
    fs::remove_all("other");
    for (const std::string& name : names)
      WriteFile("other/" + name + ".safetensors", ReadFile("blob"));
    return SafetensorsCheckpoint::Open("other").status();
  };
  EXPECT_THAT(open({"model-00001-of-00003"}),
              Fails(kNotFound, "model-00002-of-00003.safetensors\" is missing"));
  EXPECT_THAT(open({"x-2-of-2.fp16"}), Fails(kNotFound, "x-1-of-2.fp16.safetensors"));
  EXPECT_THAT(open({"m-00-of-03", "m-02-of-03"}), Fails(kNotFound, "m-01-of-03"));
  SW_EXPECT_OK(open({"model-00001-of-00001"}));
  SW_EXPECT_OK(open({"best-of-3"}));
}

TEST_F(Checkpoint, SaysWhatAFolderHoldsInstead) {
  const std::pair<const char*, const char*> cases[] = {
      {"pytorch_model.bin", ".bin weights are a pickle"},
      {"consolidated.00.pth", ".pth weights are a pickle"},
      {"q4.gguf", R"("q4.gguf" is a GGUF file)"},
      {"snapshots/abc/model.safetensors", R"(such as "snapshots/abc")"},
  };
  for (const auto& [file, hint] : cases) {
    fs::remove_all("other");
    WriteFile("other/.no_exist/abc/model.safetensors", "");
    WriteFile(Path("other") / file, "");
    EXPECT_THAT(SafetensorsCheckpoint::Open("other"), Fails(kNotFound, hint));
  }
}

TEST_F(Checkpoint, RefusesABadIndex) {
  fs::copy("m/1.safetensors", "m/2.safetensors");
  const auto open = [](const std::string& members) {
    return OpenWithIndex(R"({"weight_map":{)" + members + "}}");
  };
  EXPECT_THAT(open(R"("b":"../blob")"), Fails(kInvalidArgument, "in the index's folder"));
  EXPECT_THAT(open(R"("b":")" + fs::absolute("blob").string() + '"'),
              Fails(kInvalidArgument, "in the index's folder"));
  EXPECT_THAT(open(R"("b":"1.safetensors")"), Fails(kInvalidArgument, R"("b" is not in)"));
  EXPECT_THAT(open(R"("a":"1.safetensors","a":"2.safetensors")"),
              Fails(kInvalidArgument, "is also in"));
  EXPECT_THAT(open(R"("a":"3.safetensors")"), Fails(kNotFound, "3.safetensors"));
  EXPECT_THAT(open(""), Fails(kInvalidArgument, "weight_map"));
  EXPECT_THAT(open(R"("a":"\u009b")"), Fails(kInvalidArgument, R"("\u009b" is not the name)"));
  EXPECT_THAT(open(R"("a":"1.safetensors\u0000")"), Fails(kInvalidArgument, "is not the name"));
  EXPECT_THAT(OpenWithIndex("version https://git-lfs.github.com/spec/v1\n"),
              Fails(kInvalidArgument, "not JSON but a Git LFS pointer"));
  EXPECT_THAT(OpenWithIndex("\xFF\xFE{\0}\0"s), Fails(kInvalidArgument, "UTF-16"));
}

}  // namespace
}  // namespace stridewise::testing
