// Reading a model's weights, whether they are one safetensors file or shards with an index.
//
//   SW_ASSIGN_OR_RETURN(const auto checkpoint, SafetensorsCheckpoint::Open("models/llama"));
//   SW_ASSIGN_OR_RETURN(const Tensor norm, checkpoint.Read("model.norm.weight"));
//
// Immutable, so any number of threads may use one. reader.h describes the tensors.

#ifndef STRIDEWISE_CORE_SAFETENSORS_CHECKPOINT_H_
#define STRIDEWISE_CORE_SAFETENSORS_CHECKPOINT_H_

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

class SafetensorsCheckpoint {
 public:
  // `path` is a safetensors file, an index (*.index.json), or a folder. In a folder it takes the
  // first that exists of: model.safetensors, model.safetensors.index.json, the only
  // *.safetensors.index.json, the only *.safetensors.
  //
  // An index may only name files of its own folder. Those may be symbolic links to anywhere, as in
  // the Hugging Face cache. Of two shards that hold one name, the index decides, and the other
  // shard does not list it. InvalidArgument if it does not decide, or a tensor is not where it
  // says. NotFound if a shard is missing: one that the index names or, without an index, one that
  // names such as model-00001-of-00003.safetensors promise.
  static absl::StatusOr<SafetensorsCheckpoint> Open(
      const std::filesystem::path& path, FileMapping mapping = FileMapping::kCopyOnWrite);

  // Sorted by path. There is at least one.
  absl::Span<const SafetensorsFile> shards() const { return shards_; }

  // Empty if there is no index.
  const std::filesystem::path& index_path() const { return index_path_; }

  // The tensors that shards do not list because the index puts them in another.
  struct Superseded {
    std::filesystem::path shard;
    std::string name;
  };
  absl::Span<const Superseded> superseded() const { return superseded_; }

  // The shard that holds a tensor, or null.
  const SafetensorsFile* FindShard(std::string_view name) const;

  // Null if there is none.
  const SafetensorsEntry* Find(std::string_view name) const;

  // The entries of every shard, in order.
  std::vector<const SafetensorsEntry*> Entries() const;

  // SafetensorsFile::Read on the shard that holds it.
  absl::StatusOr<Tensor> Read(std::string_view name) const;

  // SafetensorsFile::CheckUnchanged on every shard.
  absl::Status CheckUnchanged() const;

 private:
  SafetensorsCheckpoint() = default;

  absl::Status AddShard(SafetensorsFile shard);
  absl::Status AddIndexedShards(FileMapping mapping);

  std::filesystem::path index_path_;
  std::vector<SafetensorsFile> shards_;
  std::vector<Superseded> superseded_;
  // Empty without an index, since one file can look up its own names. These belong to the shards.
  std::map<std::string_view, size_t> shard_of_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SAFETENSORS_CHECKPOINT_H_
