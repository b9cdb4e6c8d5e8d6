#include "stridewise/core/checkpoint/weights.h"

#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/checkpoint/namings.h"
#include "stridewise/core/checkpoint/quantized_entry.h"
#include "stridewise/core/checkpoint/records.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"

namespace stridewise {
namespace {

using internal::MentionTensor;
using internal::QuantizedEntry;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// Appends the parts of `mx`. `names` are those of all weights and of the parts so far.
absl::Status AddParts(const std::string& name, const MxTensor& mx, std::set<std::string>& names,
                      NamedTensors& tensors, SafetensorsMetadata& metadata) {
  SW_RETURN_IF_ERROR(mx.Check());
  SW_ASSIGN_OR_RETURN(
      const QuantizedEntry entry,
      internal::DescribeQuantized(name, mx.sizes(), mx.format, mx.direction, mx.scale_layout));
  std::vector<Tensor> parts = {mx.data, mx.scales};
  if (mx.tensor_scale) parts.push_back(*mx.tensor_scale);
  for (size_t i = 0; i < parts.size(); ++i) {
    const SafetensorsEntry& part = entry.parts[i];
    if (part.name != name && !names.insert(part.name).second) {
      return InvalidArgument("it needs the name of ", MentionTensor(part.name), " for a part");
    }
    SW_ASSIGN_OR_RETURN(Tensor tensor, parts[i].ViewAsDType(*part.dtype()));
    if (tensor.rank() < std::ssize(part.sizes)) {
      SW_ASSIGN_OR_RETURN(tensor, tensor.Unsqueeze(-1));
    }
    tensors.emplace_back(part.name, std::move(tensor));
  }
  internal::Record(entry, metadata);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<QuantizedEntry>> Find(const SafetensorsCheckpoint& checkpoint,
                                                 Recognize recognize) {
  switch (recognize) {
    case Recognize::kNone:
      return std::vector<QuantizedEntry>();
    case Recognize::kSaved:
      return internal::FindRecorded(checkpoint);
    case Recognize::kAll:
      return internal::FindQuantized(checkpoint);
  }
  __builtin_unreachable();
}

// A part's tensor, once it has been read.
using Parts = std::map<std::string_view, const Tensor*>;

absl::StatusOr<MxTensor> Assemble(const Context& context, const QuantizedEntry& entry,
                                  const Parts& read) {
  std::vector<Tensor> parts;
  for (const SafetensorsEntry& part : entry.parts) {
    const Tensor* tensor = read.at(part.name);
    if (tensor == nullptr || tensor->dtype() != part.dtype()) {
      return MakeError(absl::StatusCode::kDataLoss, "its file was replaced while it was read");
    }
    parts.push_back(*tensor);
  }
  SW_ASSIGN_OR_RETURN(MxTensor mx, internal::ViewParts(entry, parts));
  return internal::WidenScales(context, std::move(mx));
}

}  // namespace

absl::Status SaveWeights(const Context& context, const std::filesystem::path& path,
                         absl::Span<const std::pair<std::string, Weight>> weights,
                         SafetensorsMetadata metadata) {
  std::set<std::string> names;
  for (const auto& [name, weight] : weights) {
    if (!names.insert(name).second) {
      return InvalidArgument("write: ", MentionTensor(name), " appears twice");
    }
  }
  NamedTensors tensors;
  for (const auto& [name, weight] : weights) {
    if (const auto* mx = std::get_if<MxTensor>(&weight)) {
      SW_RETURN_IF_ERROR(AddParts(name, *mx, names, tensors, metadata),
                         "write: " + MentionTensor(name));
    } else {
      tensors.emplace_back(name, std::get<Tensor>(weight));
    }
  }
  return WriteSafetensors(context, path, tensors, std::move(metadata));
}

absl::StatusOr<NamedWeights> LoadWeights(const Context& context,
                                         const SafetensorsCheckpoint& checkpoint,
                                         Recognize recognize, ShardReader read) {
  SW_ASSIGN_OR_RETURN(const std::vector<QuantizedEntry> entries, Find(checkpoint, recognize));
  NamedTensors tensors;
  for (const SafetensorsFile& shard : checkpoint.shards()) {
    SW_ASSIGN_OR_RETURN(NamedTensors more, read(shard));
    for (auto& named : more) {
      const SafetensorsFile* owner = checkpoint.FindShard(named.first);
      if (owner == nullptr || owner == &shard) tensors.push_back(std::move(named));
    }
  }

  Parts parts;
  std::map<std::string_view, const QuantizedEntry*> by_data;
  for (const QuantizedEntry& entry : entries) {
    by_data[entry.parts[0].name] = &entry;
    for (const SafetensorsEntry& part : entry.parts) parts[part.name] = nullptr;
  }
  for (const auto& [name, tensor] : tensors) {
    if (const auto part = parts.find(name); part != parts.end()) part->second = &tensor;
  }

  NamedWeights weights;
  for (const auto& [name, tensor] : tensors) {
    if (const auto found = by_data.find(name); found != by_data.end()) {
      const QuantizedEntry& entry = *found->second;
      SW_ASSIGN_OR_RETURN(MxTensor mx, Assemble(context, entry, parts),
                          "read: " + MentionTensor(entry.name));
      weights.emplace_back(entry.transposed ? name : entry.name, std::move(mx));
    } else if (!parts.contains(name)) {
      weights.emplace_back(name, tensor);
    }
  }
  return weights;
}

absl::StatusOr<NamedWeights> MapWeights(const Context& context,
                                        const SafetensorsCheckpoint& checkpoint,
                                        Recognize recognize) {
  const auto map = [](const SafetensorsFile& shard) -> absl::StatusOr<NamedTensors> {
    NamedTensors tensors;
    for (const SafetensorsEntry& entry : shard.entries()) {
      SW_ASSIGN_OR_RETURN(Tensor view,
                          entry.dtype() ? shard.Read(entry.name) : shard.ReadBytes(entry.name));
      tensors.emplace_back(entry.name, std::move(view));
    }
    return tensors;
  };
  return LoadWeights(context, checkpoint, recognize, map);
}

absl::StatusOr<NamedWeights> ReadWeights(const Context& context,
                                         const SafetensorsCheckpoint& checkpoint,
                                         Recognize recognize) {
  return LoadWeights(context, checkpoint, recognize, [&](const SafetensorsFile& shard) {
    return ReadSafetensors(context, shard.path());
  });
}

}  // namespace stridewise
