// Safetensors files and model folders, in a temporary folder of the process's own.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/generators.h"

namespace stridewise::proptest {
namespace {

namespace fs = std::filesystem;

// A temporary folder that starts empty, is watched, and is removed with all that it holds.
class Folder {
 public:
  explicit Folder(CallChecker& checker)
      : path_(fs::temp_directory_path() / absl::StrCat("stridewise_calls_", getpid())) {
    checker.DisableHeapFaults();  // libstdc++'s paths and folder listings do not survive
                                  // std::bad_alloc.
    fs::remove_all(path_);
    fs::create_directory(path_);
    checker.Watch([path = path_] {
      std::set<std::string> names;
      for (const auto& entry : fs::directory_iterator(path)) names.insert(entry.path().filename());
      return absl::StrCat("a folder of [", absl::StrJoin(names, ", "), "]");
    });
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }

  void Put(Source& source, const std::string& name, const std::string& text) const {
    SW_LOG(source, "# ", name, " holds \"", absl::CHexEscape(text.substr(0, 1000)), "\"");
    std::ofstream(path_ / name, std::ios::binary) << text;
  }

 private:
  const fs::path path_;
};

// A file of one byte under `name`.
std::string Shard(CallChecker& checker, const std::string& name) {
  const std::string header =
      Text(checker, absl::StrCat(R"({"__metadata__":{"a":"b"},")", name,
                                 R"(":{"dtype":"U8","shape":[1],)", R"("data_offsets":[0,1]}})"));
  const auto length = static_cast<uint64_t>(Int(checker, std::ssize(header)));
  std::string file;
  for (int shift = 0; shift < 64; shift += 8) file += static_cast<char>(length >> shift);
  if (checker.DrawInvalid())
    return checker.source().Pick({"", "PK\x03\x04....", "version https://git-lfs", "GGUF...."});
  return file + header + "x";
}

void Checkpoints(CallChecker& checker) {
  Source& source = checker.source();
  const Folder folder(checker);
  const std::string stem = source.Pick({"model", "other"});
  std::string name = stem + ".safetensors";
  if (source.Bool()) {
    folder.Put(source, "1.safetensors", Shard(checker, "x"));
    folder.Put(source, "2.safetensors", Shard(checker, checker.DrawInvalid() ? "x" : "y"));
    name += ".index.json";
    folder.Put(source, name,
               Text(checker, R"({"metadata":{"total_size":2},)"
                             R"("weight_map":{"x":"1.safetensors","y":"2.safetensors"}})"));
  } else {
    folder.Put(source, name, Shard(checker, "x"));
  }
  if (checker.DrawInvalid())
    fs::remove(folder.path() / source.Pick<std::string>({name, "1.safetensors"}));
  if (checker.DrawInvalid()) folder.Put(source, source.Pick({"a.safetensors", "a.bin", ".a"}), "");
  const fs::path path = source.Bool() ? folder.path() / name : folder.path();
  const auto checkpoint = SW_TRY(checker, SafetensorsCheckpoint::Open(path));
  if (!checkpoint) return;
  const std::string wanted = Text(checker, "x");
  const std::optional<Tensor> tensor = SW_TRY(checker, checkpoint->Read(wanted));
  SW_TRY(checker, checkpoint->shards()[0].ReadBytes(wanted));
  if (tensor) checkpoint->FindShard(wanted)->Evict(*tensor);
}

// Never a huge tensor, for which the writer would rightly ask the file system for all the space
// there is.
std::optional<Tensor> Piece(CallChecker& checker, IntSpan sizes, DType dtype) {
  Tensor piece = Input(checker, sizes, dtype);
  return piece.numel() < 1 << 20 ? std::optional(piece) : std::nullopt;
}

fs::path Destination(CallChecker& checker, const Folder& folder) {
  if (checker.source().OneIn(4)) folder.Put(checker.source(), "out", "old");
  return folder.path() /
         (checker.DrawInvalid() ? checker.source().Pick({"", "missing/out"}) : "out");
}

void Profiles(CallChecker& checker, const Folder& folder) {
  const fs::path path = Destination(checker, folder);
  cost::DeviceProfile profile = cost::BuiltinDevice("A100").value();
  profile.name = Text(checker, "mine");
  if (checker.DrawInvalid()) profile.launch_us = -1;
  SW_TRY(checker, cost::WriteDeviceProfile(path, profile));
  if (checker.DrawInvalid())
    folder.Put(checker.source(), "out", std::string(checker.source().Pick({1, 0}) << 21, ' '));
  SW_TRY(checker, cost::ReadDeviceProfile(path));
}

void WholeFiles(CallChecker& checker) {
  const Folder folder(checker);
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (const char* name : {"a", "b"}) {
    const IntVector sizes = Sizes(checker);
    if (const auto piece = Piece(checker, sizes, DrawDType(checker.source()))) {
      tensors.emplace_back(checker.DrawInvalid() ? checker.source().Pick({"a", "__metadata__"})
                                                 : Text(checker, name),
                           *piece);
    }
  }
  const std::string key = Text(checker, "key");
  const SafetensorsMetadata metadata = {{key, Text(checker, "value")}};
  const fs::path path = Destination(checker, folder);
  SW_TRY(checker, WriteSafetensors(checker.context(), path, tensors, metadata));
  SW_TRY(checker, SafetensorsFile::Open(path));
  SW_TRY(checker, ReadSafetensors(checker.context(), path));
  if (checker.source().Bool()) Profiles(checker, folder);
}

void Pieces(CallChecker& checker) {
  const Folder folder(checker);
  const fs::path path = Destination(checker, folder);
  const int64_t rows = std::min<int64_t>(Size(checker, {2}), 64);
  const std::string type =
      checker.DrawInvalid() ? checker.source().Pick({"U16", "F4", "F6_E2M3", "X"}) : "F32";
  const std::vector<SafetensorsEntry> entries = {{"x", type, {rows, 3}}};
  std::optional<SafetensorsWriter> writer =
      SW_TRY(checker, SafetensorsWriter::Create(path, entries));
  if (!writer) return;
  for (const int64_t row : {1, 0}) {
    const std::optional<Tensor> piece = Piece(checker, {3}, DType::kFloat32);
    const std::string name = Text(checker, "x");
    const int64_t start = Int(checker, 3 * row);
    if (piece) SW_TRY(checker, writer->Write(checker.context(), name, *piece, start));
  }
  SW_TRY(checker, writer->Commit());
  if (checker.DrawInvalid()) SW_TRY(checker, writer->Commit());
}

}  // namespace

std::vector<Scenario> FileScenarios() {
  return {{"checkpoints", Checkpoints}, {"whole files", WholeFiles}, {"pieces of files", Pieces}};
}

}  // namespace stridewise::proptest
