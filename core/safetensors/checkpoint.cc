#include "stridewise/core/safetensors/checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/core/safetensors/header.h"

namespace stridewise {
namespace {

namespace fs = std::filesystem;
using internal::JsonPath;
using internal::JsonValue;
using internal::Mention;
using internal::MentionTensor;

constexpr int64_t kMaxIndexBytes = int64_t{1} << 28;

// The tensors that each shard should hold.
using WeightMap = std::map<std::string, std::vector<std::string>>;

absl::StatusOr<WeightMap> ReadIndex(const fs::path& path) {
  SW_ASSIGN_OR_RETURN(const std::string text, internal::ReadWholeFile(path, kMaxIndexBytes));
  WeightMap shards;
  const auto visit = [&](JsonPath keys, const JsonValue& value) {
    if (keys[0] != "weight_map" || keys.size() != 2) return absl::OkStatus();
    const std::string shard(value.string);
    // Errors show a path as it is, so one from a file must be printable.
    if (shard.empty() || shard != internal::Printable(shard) || shard == "." || shard == ".." ||
        shard.find_first_of("/\\") != std::string::npos) {
      return InvalidArgument(MentionTensor(keys[1]), ": ", Mention(shard),
                             " is not the name of a file in the index's folder");
    }
    shards[shard].push_back(keys[1]);
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(internal::WalkJsonObject(text, visit));
  if (shards.empty()) return InvalidArgument("weight_map is missing or empty");
  return shards;
}

// Points to the weights that a folder has instead: in a folder below, as in the Hugging Face cache
// or a pipeline of several models, or else in another format.
std::string HintAtWeights(const fs::path& folder) {
  constexpr int kMaxDepth = 2;
  constexpr int kMaxEntries = 4096;  // It may be any folder at all.
  std::string hint;
  std::error_code error;
  fs::recursive_directory_iterator it(folder, fs::directory_options::skip_permission_denied, error);
  for (int seen = 0; !error && it != fs::end(it) && seen < kMaxEntries;
       it.increment(error), ++seen) {
    const fs::path path = it->path().lexically_relative(folder);
    const bool hidden = path.filename().string().starts_with('.');
    if (hidden || it.depth() == kMaxDepth) it.disable_recursion_pending();
    if (hidden) continue;
    const fs::path extension = path.extension();
    if (extension == ".safetensors") {
      return "; name a folder in it that does, such as " + Mention(path.parent_path().string());
    }
    if (it.depth() > 0) continue;
    if (extension == ".gguf") hint = "; " + Mention(path.string()) + " is a GGUF file";
    if (extension == ".bin" || extension == ".ckpt" || extension == ".pt" || extension == ".pth") {
      hint = "; its " + extension.string() + " weights are a pickle, so convert them first";
    }
  }
  return hint;
}

// If `name` is like model-00002-of-00003.safetensors, the sorted `names` must have the others too.
absl::Status CheckSeries(const std::string& name, const std::vector<std::string>& names) {
  constexpr char kDigits[] = "0123456789";
  const size_t of = name.rfind("-of-");
  if (of == std::string::npos || of == 0) return absl::OkStatus();
  const size_t begin = name.find_last_not_of(kDigits, of - 1) + 1;
  const size_t total_begin = of + std::strlen("-of-");
  const size_t total_end = name.find_first_not_of(kDigits, total_begin);
  int64_t total = 0;
  if (begin == of || !absl::SimpleAtoi(name.substr(total_begin, total_end - total_begin), &total)) {
    return absl::OkStatus();
  }
  const auto sibling = [&](int64_t number) {
    return absl::StrFormat("%s%0*d%s", name.substr(0, begin), static_cast<int>(of - begin), number,
                           name.substr(of));
  };
  const int64_t first = std::ranges::binary_search(names, sibling(0)) ? 0 : 1;
  for (int64_t i = 0; i < total; ++i) {
    if (std::ranges::binary_search(names, sibling(first + i))) continue;
    return MakeError(absl::StatusCode::kNotFound, "the shard ", Mention(sibling(first + i)),
                     " is missing, and so is the index");
  }
  return absl::OkStatus();
}

// The name of the file or the index that stands for a folder.
absl::StatusOr<std::string> FindWeights(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    std::string name = it->path().filename().string();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  SW_RETURN_IF_ERROR(internal::SystemError(error, "cannot list"));
  std::sort(names.begin(), names.end());

  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::binary_search(names.begin(), names.end(), name)) return name;
  }
  const auto next_with = [&](auto from, std::string_view suffix) {
    return std::find_if(from, names.end(), [&](auto& name) { return name.ends_with(suffix); });
  };
  for (const char* suffix : {".safetensors.index.json", ".safetensors"}) {
    const auto first = next_with(names.begin(), suffix);
    if (first == names.end()) continue;
    if (first->ends_with(".safetensors")) SW_RETURN_IF_ERROR(CheckSeries(*first, names));
    const auto second = next_with(first + 1, suffix);
    if (second == names.end()) return *first;
    return InvalidArgument("holds both ", Mention(*first), " and ", Mention(*second),
                           ", and no model.safetensors.index.json; name one of the files");
  }
  return MakeError(absl::StatusCode::kNotFound, "the folder holds no .safetensors file",
                   HintAtWeights(folder));
}

}  // namespace

absl::StatusOr<SafetensorsCheckpoint> SafetensorsCheckpoint::Open(const fs::path& path,
                                                                  FileMapping mapping) {
  fs::path file = path;
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    SW_ASSIGN_OR_RETURN(const std::string name, FindWeights(path), path.string());
    file /= name;
  }
  SafetensorsCheckpoint checkpoint;
  if (file.string().ends_with(".index.json")) {
    checkpoint.index_path_ = file;
    SW_RETURN_IF_ERROR(checkpoint.AddIndexedShards(mapping));
  } else {
    SW_ASSIGN_OR_RETURN(SafetensorsFile shard, SafetensorsFile::Open(file, mapping));
    checkpoint.shards_.push_back(std::move(shard));
  }
  return checkpoint;
}

absl::Status SafetensorsCheckpoint::AddIndexedShards(FileMapping mapping) {
  SW_ASSIGN_OR_RETURN(const WeightMap weight_map, ReadIndex(index_path_), index_path_.string());
  std::vector<std::string_view> indexed;
  for (const auto& [file, names] : weight_map)
    indexed.insert(indexed.end(), names.begin(), names.end());
  std::ranges::sort(indexed);

  for (const auto& [file, names] : weight_map) {
    const fs::path path = index_path_.parent_path() / file;
    SW_ASSIGN_OR_RETURN(const SafetensorsFile shard, SafetensorsFile::Open(path, mapping));
    std::vector<bool> assigned(shard.entries().size());
    for (const std::string& name : names) {
      const SafetensorsEntry* entry = shard.Find(name);
      if (entry == nullptr) {
        return InvalidArgument(index_path_.string(), ": ", MentionTensor(name), " is not in ",
                               Mention(file));
      }
      assigned[entry - shard.entries().data()] = true;
    }
    std::vector<std::string> elsewhere;
    for (size_t i = 0; i < assigned.size(); ++i) {
      const std::string& name = shard.entries()[i].name;
      if (assigned[i] || !std::ranges::binary_search(indexed, std::string_view(name))) continue;
      elsewhere.push_back(name);
      superseded_.push_back({path, name});
    }
    SW_RETURN_IF_ERROR(AddShard(elsewhere.empty() ? shard : shard.Without(elsewhere)));
  }
  return absl::OkStatus();
}

absl::Status SafetensorsCheckpoint::AddShard(SafetensorsFile shard) {
  shards_.push_back(std::move(shard));
  for (const SafetensorsEntry& entry : shards_.back().entries()) {
    const auto [place, added] = shard_of_.emplace(entry.name, shards_.size() - 1);
    if (added) continue;
    return InvalidArgument(shards_.back().path().string(), ": ", MentionTensor(entry.name),
                           " is also in ", shards_[place->second].path().string(),
                           ", and the index does not choose one");
  }
  return absl::OkStatus();
}

const SafetensorsFile* SafetensorsCheckpoint::FindShard(std::string_view name) const {
  if (index_path_.empty()) return shards_[0].Find(name) != nullptr ? &shards_[0] : nullptr;
  const auto found = shard_of_.find(name);
  return found == shard_of_.end() ? nullptr : &shards_[found->second];
}

const SafetensorsEntry* SafetensorsCheckpoint::Find(std::string_view name) const {
  const SafetensorsFile* shard = FindShard(name);
  return shard == nullptr ? nullptr : shard->Find(name);
}

std::vector<const SafetensorsEntry*> SafetensorsCheckpoint::Entries() const {
  std::vector<const SafetensorsEntry*> entries;
  for (const SafetensorsFile& shard : shards_) {
    for (const SafetensorsEntry& entry : shard.entries()) entries.push_back(&entry);
  }
  return entries;
}

absl::StatusOr<Tensor> SafetensorsCheckpoint::Read(std::string_view name) const {
  const SafetensorsFile* shard = FindShard(name);
  if (shard != nullptr) return shard->Read(name);
  return MakeError(absl::StatusCode::kNotFound, "read: no ", MentionTensor(name));
}

absl::Status SafetensorsCheckpoint::CheckUnchanged() const {
  for (const SafetensorsFile& shard : shards_) SW_RETURN_IF_ERROR(shard.CheckUnchanged());
  return absl::OkStatus();
}

}  // namespace stridewise
