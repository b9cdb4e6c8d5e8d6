// A model folder opens as checkpoint.h says, or is refused with the code that it gives. Each tensor
// comes from the right shard, and a shard that is then changed in place is noticed.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;

constexpr const char* kTensorNames[] = {"a", "b", "c"};

using Shard = std::map<std::string, std::string>;  // The bytes of each tensor.

struct Folder {
  std::map<std::string, Shard> shards;                      // By the name of the file.
  std::optional<std::map<std::string, std::string>> index;  // The file of each tensor.
  bool lacks_one_of_a_series = false;
  std::string hint;  // What an error must mention if there are no weights.
};

void Put(Source& source, const fs::path& path, const std::string& contents) {
  SW_LOG(source, "write ", path.filename().string(), ": ", contents.size(), " bytes");
  std::ofstream(path, std::ios::binary) << contents;
}

std::string FileOf(const Shard& shard) {
  std::vector<std::string> entries;
  std::string payloads;
  for (const auto& [name, bytes] : shard) {
    entries.push_back(absl::StrCat("\"", name, R"(":{"dtype":"U8","shape":[)", bytes.size(),
                                   R"(],"data_offsets":[)", payloads.size(), ",",
                                   payloads.size() + bytes.size(), "]}"));
    payloads += bytes;
  }
  const std::string header = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
  std::string length;
  for (int shift = 0; shift < 64; shift += 8) length += static_cast<char>(header.size() >> shift);
  return length + header + payloads;
}

Shard DrawShard(Source& source) {
  Shard shard;
  for (const char* name : kTensorNames) {
    if (source.Bool()) continue;
    // A large payload is read in parts of 2 MiB.
    std::string& bytes = shard[name];
    bytes.resize(source.OneIn(128) ? (2 << 20) + 5 : source.Pick({3, 0, 9000}));
    Random(source).Fill({reinterpret_cast<std::byte*>(bytes.data()), bytes.size()});
  }
  return shard;
}

// Files that are not weights, or not this folder's.
std::string DrawClutter(Source& source, const fs::path& path) {
  const std::string name = source.Pick({"config.json", ".hidden.safetensors", "m.gguf", "m.bin",
                                        "m.ckpt", "m.pt", "m.pth", "m.safetensors"});
  const int64_t depth = name == "m.safetensors" ? source.Int(1, 4) : source.Pick({0, 0, 1});
  const bool hidden = source.OneIn(4);
  fs::path folder = path;
  for (int64_t i = 0; i < depth; ++i) fs::create_directory(folder /= hidden ? ".sub" : "sub");
  Put(source, folder / name, "");
  if (name == "m.safetensors") return depth <= 2 && !hidden ? "name a folder" : "";
  return depth > 0 || !name.starts_with("m.") ? "" : name == "m.gguf" ? "GGUF" : "pickle";
}

Folder DrawFolder(Source& source, const fs::path& path) {
  Folder folder;
  const bool indexed = source.Bool();
  const bool series = source.Bool();
  const int64_t first = source.Pick({1, 0});
  const int64_t count = source.Int(1, 3);
  const int64_t absent = source.OneIn(4) ? source.Int(0, count - 1) : -1;
  folder.hint = DrawClutter(source, path);
  std::vector<std::string> files;
  for (int64_t i = 0; i < count; ++i) {
    const std::string stem = series ? absl::StrCat("m-0", first + i, "-of-0", count)
                             : i == 1 && !indexed
                                 ? "model"
                                 : absl::StrCat(source.Pick({"p", "-of-", "x-of-", "1-of-x"}), i);
    files.push_back(stem + ".safetensors");
    if (i != absent)
      Put(source, path / files[i], FileOf(folder.shards[files[i]] = DrawShard(source)));
  }
  folder.lacks_one_of_a_series = series && absent >= 0;
  if (!indexed) return folder;
  folder.index.emplace();
  std::vector<std::string> entries;
  for (const char* name : kTensorNames) {
    std::string file = source.PickFrom(files);
    const bool holds = folder.shards.contains(file) && folder.shards[file].contains(name);
    if (holds == source.OneIn(6)) continue;
    if (source.OneIn(16)) file = source.Pick({"", ".", "..", "sub/x", R"(a\\b)", R"(\u001b)"});
    entries.push_back(absl::StrCat("\"", name, "\":\"", (*folder.index)[name] = file, "\""));
  }
  const std::string map = absl::StrJoin(entries, ",");
  source.Log("weight_map = {", map, "}");
  Put(source, path / source.Pick({"model.safetensors.index.json", "m.safetensors.index.json"}),
      absl::StrCat(R"({"metadata":{"a":"x"},"weight_map":{)", map, "}}"));
  return folder;
}

struct Outcome {
  std::set<absl::StatusCode> errors;  // Any of them may be the one that is reported.
  std::set<std::string> files;
  std::map<std::string, std::string> file_of;
  size_t superseded = 0;
};

Outcome Solve(const Folder& folder) {
  Outcome outcome;
  if (folder.index) {
    if (folder.index->empty()) outcome.errors.insert(kInvalidArgument);
    for (const auto& [name, file] : outcome.file_of = *folder.index) {
      const auto shard = folder.shards.find(file);
      if (shard == folder.shards.end()) {
        outcome.errors.insert(file.ends_with(".safetensors") ? kNotFound : kInvalidArgument);
        continue;
      }
      if (!shard->second.contains(name)) outcome.errors.insert(kInvalidArgument);
      outcome.files.insert(file);
    }
  } else if (folder.shards.contains("model.safetensors")) {
    outcome.files = {"model.safetensors"};
  } else if (folder.shards.empty() || folder.lacks_one_of_a_series) {
    outcome.errors = {kNotFound};
  } else if (folder.shards.size() > 1) {
    outcome.errors = {kInvalidArgument};
  } else {
    outcome.files = {folder.shards.begin()->first};
  }
  for (const std::string& file : outcome.files) {
    for (const auto& [name, bytes] : folder.shards.at(file)) {
      if (outcome.file_of.emplace(name, file).first->second == file) continue;
      ++outcome.superseded;
      if (!folder.index->contains(name)) outcome.errors.insert(kInvalidArgument);
    }
  }
  return outcome;
}

absl::Status CheckBytes(const Tensor& tensor, std::string_view bytes) {
  SW_ASSIGN_OR_RETURN(const ReadPin pin, tensor.PinRead());
  SW_CLAIM(std::string_view(reinterpret_cast<const char*>(pin.data()), tensor.numel()) == bytes);
  return absl::OkStatus();
}

absl::Status CheckCopies(const fs::path& path, const Shard& shard) {
  static const Context context({.threads = 1});
  SW_ASSIGN_OR_RETURN(const auto copies, ReadSafetensors(context, path));
  SW_CLAIM(copies.size() == shard.size());
  for (const auto& [name, copy] : copies) SW_RETURN_IF_ERROR(CheckBytes(copy, shard.at(name)));
  return absl::OkStatus();
}

// Only a change in place matters, and a pin fails only if the file has become shorter.
absl::Status CheckChange(Source& source, const SafetensorsCheckpoint& checkpoint) {
  const SafetensorsFile& shard = checkpoint.shards().back();
  const std::string change = source.Pick({"nothing", "remove", "replace", "lengthen", "shorten"});
  source.Log(change);
  source.Reached(change);
  if (change == "remove" || change == "replace") fs::remove(shard.path());
  if (change == "replace") Put(source, shard.path(), "");
  const int64_t growth = change == "lengthen" ? 1 : change == "shorten" ? -1 : 0;
  if (growth != 0) fs::resize_file(shard.path(), shard.nbytes() + growth);
  SW_CLAIM(checkpoint.CheckUnchanged().code() == (growth == 0 ? kOk : kDataLoss));
  for (const SafetensorsEntry& entry : shard.entries()) {
    SW_ASSIGN_OR_RETURN(const Tensor tensor, shard.Read(entry.name));
    SW_CLAIM(tensor.PinRead().status().code() == (growth < 0 && !tensor.empty() ? kDataLoss : kOk));
  }
  return absl::OkStatus();
}

absl::Status CheckpointsFollowTheirIndex(Source& source) {
  const fs::path path = fs::temp_directory_path() / absl::StrCat("stridewise_index_", getpid());
  fs::remove_all(path);
  fs::create_directory(path);
  const absl::Cleanup remove = [&] { fs::remove_all(path); };
  const auto mapping = source.Pick({FileMapping::kCopyOnWrite, FileMapping::kReadOnly});
  const Folder folder = DrawFolder(source, path);
  const Outcome wanted = Solve(folder);

  const auto checkpoint = SafetensorsCheckpoint::Open(path, mapping);
  const absl::Status& status = checkpoint.status();
  if (!wanted.errors.empty()) {
    source.Reached("refused");
    SW_CLAIM(wanted.errors.contains(status.code()), status.ToString());
    if (folder.index || !folder.shards.empty()) return absl::OkStatus();
    for (const char* hint : {"name a folder", "GGUF", "pickle"})
      SW_CLAIM(absl::StrContains(status.message(), hint) == (folder.hint == hint), hint);
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(status);
  source.Reached("superseded", wanted.superseded > 0);
  SW_CLAIM(checkpoint->superseded().size() == wanted.superseded);
  SW_CLAIM(checkpoint->index_path().empty() == !folder.index);
  size_t listed = 0;
  std::vector<std::string> files;
  for (const SafetensorsFile& shard : checkpoint->shards()) {
    listed += shard.entries().size();
    files.push_back(shard.path().filename());
    SW_RETURN_IF_ERROR(CheckCopies(shard.path(), folder.shards.at(files.back())));
  }
  SW_CLAIM(std::ranges::equal(files, wanted.files) && listed == wanted.file_of.size());
  for (const char* name : kTensorNames) {
    const SafetensorsFile* shard = checkpoint->FindShard(name);
    const absl::StatusOr<Tensor> tensor = checkpoint->Read(name);
    if (!wanted.file_of.contains(name)) {
      SW_CLAIM(shard == nullptr && absl::IsNotFound(tensor.status()));
      continue;
    }
    const std::string& file = wanted.file_of.at(name);
    SW_CLAIM(tensor.ok() && shard != nullptr && shard->path() == path / file);
    SW_RETURN_IF_ERROR(CheckBytes(*tensor, folder.shards.at(file).at(name)));
    shard->Evict(*tensor);
    SW_RETURN_IF_ERROR(CheckBytes(*tensor, folder.shards.at(file).at(name)), "after evicting");
  }
  return CheckChange(source, *checkpoint);
}

}  // namespace

SW_PROPERTY(CheckpointsFollowTheirIndex, "refused", "superseded", "replace", "lengthen", "shorten");

}  // namespace stridewise::proptest
