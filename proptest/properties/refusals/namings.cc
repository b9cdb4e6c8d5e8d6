// A quantized weight in another library's naming is recognised exactly if all its parts fit, and
// ours are saved under the names that those libraries read.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/checkpoint/namings.h"
#include "stridewise/core/checkpoint/weights.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/properties/refusals/arguments.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;
namespace fs = std::filesystem;

// A model's folder, which lasts as long as this object.
class Folder {
 public:
  Folder() { fs::create_directory(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(path_); }

  void Configure(const std::string& json) const { std::ofstream(path_ / "config.json") << json; }

  absl::StatusOr<SafetensorsCheckpoint> Save(const NamedWeights& weights,
                                             SafetensorsMetadata metadata = {}) const {
    SW_RETURN_IF_ERROR(
        SaveWeights(ReferenceContext(), path_ / "model.safetensors", weights, std::move(metadata)));
    return SafetensorsCheckpoint::Open(path_);
  }

 private:
  const fs::path path_ = fs::temp_directory_path() / absl::StrCat("stridewise_naming_", getpid());
};

template <typename Entry>
absl::Status Found(const absl::StatusOr<std::vector<Entry>>& entries) {
  if (!entries.ok()) return entries.status();
  return entries->size() == 1 ? absl::OkStatus() : absl::NotFoundError("left alone");
}

constexpr char kAlone[] = "left alone";

absl::Status IntegerWeightsNeedFittingParts(Source& source) {
  Arguments args(source);
  const Context& context = ReferenceContext();
  const bool packed = source.Bool();
  const bool unpacked_too = packed ? source.Bool() : !args.Spoil(kAlone);
  NamedWeights parts = {
      {"w_scale", ZerosOf({args.Draw({3}, {2}, kAlone), args.Draw({1, 2}, {3, 0}, kAlone)})}};
  if (packed) {
    // 32 columns take as many words as each has bits.
    parts.emplace_back("w_packed",
                       args.OfRank({3, args.Draw({2, 4, 8}, {3, 9}, kAlone)}, kInt32, kAlone));
    std::vector<int32_t> shape = {static_cast<int32_t>(args.Draw({3}, {4}, kAlone)),
                                  static_cast<int32_t>(args.Draw({32}, {0, -32}, kAlone))};
    if (args.Spoil(kAlone)) shape.push_back(1);
    const Tensor sizes = *FromValues<int32_t>(context, {std::ssize(shape)}, shape);
    parts.emplace_back("w_shape", *Cast(context, sizes, source.Pick({kInt32, kInt64})));
  } else {
    parts.emplace_back("w", args.OfRank({3, args.Draw({32}, {0}, kAlone)}, kInt8, kAlone));
  }
  SW_ASSIGN_OR_RETURN(const auto checkpoint, Folder().Save(parts));
  return args.Check(Found(internal::FindIntegers(checkpoint, unpacked_too)));
}

absl::Status BlockWeightsNeedFittingParts(Source& source) {
  Arguments args(source);
  const Folder folder;
  NamedWeights parts;
  const int64_t kind = source.Int(0, 2);
  source.Log("naming ", kind);
  if (kind == 0) {
    const bool stack = source.Bool();
    IntVector data = {3, 2, args.Draw({16}, {8}, kAlone)};
    IntVector scales = {3, 2};
    if (stack)
      for (IntVector* sizes : {&data, &scales}) sizes->insert(sizes->begin(), 2);
    parts = {{"w_blocks", ZerosOf(data, args.Spoil(kAlone) ? kBool : kUInt8)},
             {"w_scales", ZerosOf(scales, kUInt8)}};
  } else {
    const bool blocks = kind == 1;
    const IntVector scales = !blocks         ? source.Pick<IntVector>({{}, {130}})
                             : source.Bool() ? IntVector{2, 2}
                                             : IntVector{2, 1, args.Draw({2}, {3}, kAlone), 1};
    parts = {{"w", ZerosOf({130, 200}, kFloat8E4M3)}, {"w_scale", ZerosOf(scales)}};
    const bool odd = blocks ? args.Spoil(kAlone) : source.Bool();
    const char* key =
        odd ? source.Pick({"weight_block_size", "block_structure"}) : "weight_block_size";
    folder.Configure(absl::StrCat(R"({"other": [3], ")", key, R"(": [128, )",
                                  odd ? source.Pick({"100", "\"x\""}) : "128", "]}"));
  }
  SW_ASSIGN_OR_RETURN(const auto checkpoint, folder.Save(parts));
  return args.Check(Found(internal::FindQuantized(checkpoint)));
}

absl::Status RecordsMustBeTrue(Source& source) {
  Arguments args(source);
  const auto [format, record, names] =
      source.Pick<std::tuple<BlockFormat, std::string, std::string>>(
          {{kMxFp8, "mxfp8", "w w_scale"},
           {kMxFp4, "mxfp4", "w_packed w_scale"},
           {kNvFp4, "nvfp4", "w w_scale w_scale_2"}});
  const MxTensor mx = *QuantizeMx(ReferenceContext(), ZerosOf({2, 32}), MxOptions::For(format));
  SW_ASSIGN_OR_RETURN(const auto saved, Folder().Save({{"w", mx}}));
  const SafetensorsMetadata metadata = saved.shards()[0].metadata();
  SW_CLAIM(metadata.at("stridewise.quantized.w") == record + " rowwise compact");
  SW_ASSIGN_OR_RETURN(NamedWeights parts, MapWeights(ReferenceContext(), saved, Recognize::kNone));
  std::ranges::sort(parts, {}, &NamedWeights::value_type::first);
  SW_CLAIM(absl::StrJoin(parts, " ",
                         [](std::string* out, const auto& part) { *out += part.first; }) == names);

  if (args.Spoil("its data is missing")) parts[0].second = ZerosOf({}, kUInt8);
  if (args.Spoil("that needs a tensor")) parts[1].second = ZerosOf({2, 3}, kUInt8);
  if (args.Spoil("")) parts.erase(parts.begin() + source.Int(0, 1));
  SW_ASSIGN_OR_RETURN(const auto again, Folder().Save(parts, metadata));
  return args.Check(Found(internal::FindQuantized(again)));
}

}  // namespace

SW_PROPERTY(IntegerWeightsNeedFittingParts, "accepted", "refused");
SW_PROPERTY(BlockWeightsNeedFittingParts, "accepted", "refused");
SW_PROPERTY(RecordsMustBeTrue, "accepted", "refused");

}  // namespace stridewise::proptest
