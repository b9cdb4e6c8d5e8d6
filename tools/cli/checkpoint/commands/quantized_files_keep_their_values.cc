// A quantized tensor that is saved comes back with its form and its bytes. One in another library's
// naming is recognised, and decodes to the values of its definition however it is cut into boxes.
// One that is damaged is left alone, or at least decodes.

#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/checkpoint/namings.h"
#include "stridewise/core/checkpoint/weights.h"
#include "stridewise/core/numeric/small_float.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"
#include "stridewise/tools/cli/checkpoint/stored_weight.h"

namespace stridewise::proptest {
namespace {

const Context& Serial() {
  static const Context context({.threads = 1});
  return context;
}

absl::StatusOr<SafetensorsCheckpoint> Reopen(const NamedWeights& weights) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / absl::StrCat("stridewise_quantized_", getpid());
  SW_RETURN_IF_ERROR(SaveWeights(Serial(), path, weights));
  absl::StatusOr<SafetensorsCheckpoint> checkpoint = SafetensorsCheckpoint::Open(path);
  std::remove(path.c_str());
  return checkpoint;
}

absl::Status SavedTensorsComeBack(Source& source) {
  const BlockFormat format = source.PickFrom(kBlockFormats).format;
  const auto direction = source.Pick({MxDirection::kRowwise, MxDirection::kColumnwise});
  const auto layout =
      format.microscaled()
          ? source.Pick({MxScaleLayout::kCompact, MxScaleLayout::kPadded, MxScaleLayout::kSwizzled})
          : MxScaleLayout::kCompact;
  const IntVector stack = DrawSizes(source, {.max_rank = 2, .max_elements = 3});
  IntVector sizes = stack;
  sizes.push_back(source.Int(0, 3));
  sizes.push_back(32 * source.Int(0, 2));
  source.Log(format, " of ", FormatInts(sizes));
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes, MxScaleSizes(sizes, direction, layout, format));
  sizes.back() /= format.elements_per_byte();
  std::vector<Operand> parts = {DrawOperand(source, "data", sizes, format.data_type()),
                                DrawOperand(source, "scales", scale_sizes, format.scale_type)};
  MxTensor mx{parts[0].tensor, parts[1].tensor, direction, layout, format};
  if (format.has_tensor_scale()) {
    parts.push_back(DrawOperand(source, "tensor scale", stack, DType::kFloat32));
    mx.tensor_scale = parts[2].tensor;
  }
  source.Reached("tensor scale", format.has_tensor_scale());

  SW_ASSIGN_OR_RETURN(const SafetensorsCheckpoint checkpoint, Reopen({{"w", mx}}));
  SW_ASSIGN_OR_RETURN(
      const NamedWeights weights,
      MapWeights(Serial(), checkpoint, source.Pick({Recognize::kSaved, Recognize::kAll})));
  SW_CLAIM(weights.size() == 1 && weights[0].first == "w");
  SW_ASSIGN_OR_RETURN(const NamedWeights raw, MapWeights(Serial(), checkpoint, Recognize::kNone));
  SW_CLAIM(raw.size() == parts.size());
  // No other tensor may have the name of the weight, or of one of its parts.
  for (const auto& [name, part] : raw) SW_CLAIM(!Reopen({{"w", mx}, {name, part}}).ok(), name);
  SW_CLAIM(!Reopen({{"w", mx}, {"w", mx}}).ok());
  SW_CLAIM(!Reopen({{"w", MxTensor{mx.data, *mx.scales.Unsqueeze(0)->Unsqueeze(0)}}}).ok());
  const auto* back = std::get_if<MxTensor>(&weights[0].second);
  SW_CLAIM(back != nullptr && back->format == format && back->direction == direction &&
           back->scale_layout == layout);
  for (size_t i = 0; i < parts.size(); ++i) {
    SW_ASSIGN_OR_RETURN(const Tensor got, Contiguous(Serial(), back->buffers()[i]));
    SW_CLAIM(got.sizes() == parts[i].tensor.sizes() && got.dtype() == parts[i].tensor.dtype());
    SW_ASSIGN_OR_RETURN(const ReadPin pin, got.PinRead());
    SW_RETURN_IF_ERROR(parts[i].CheckElements(
        {pin.data(), static_cast<size_t>(got.numel() * ElementSize(got.dtype()))}));
  }
  return absl::OkStatus();
}

// The tensors of a file, made of bytes that the definition below reads too.
class File {
 public:
  explicit File(Source& source) : random_(source.Int(0, 255)) {}

  // Every byte lies in [low, high].
  std::vector<uint8_t> Add(const char* name, IntSpan sizes, DType dtype, int low = 0,
                           int high = 255) {
    const Operand operand = DenseOperand(sizes, dtype);
    std::vector<uint8_t> bytes(operand.memory.size());
    for (uint8_t& byte : bytes) byte = low + random_() % (high - low + 1);
    operand.SetElements({reinterpret_cast<const std::byte*>(bytes.data()), bytes.size()});
    tensors.emplace_back(name, operand.tensor);
    return bytes;
  }

  // Scales near 1, as floats.
  std::vector<float> AddScales(const char* name, IntSpan sizes, DType dtype) {
    const bool exponents = dtype == DType::kUInt8 || dtype == DType::kFloat8E8M0;
    const std::vector<uint8_t> bytes =
        Add(name, sizes, dtype, exponents ? 120 : 0x3C, exponents ? 130 : 0x42);
    const size_t size = ElementSize(dtype);
    std::vector<float> scales;
    for (size_t i = 0; i < bytes.size(); i += size) {
      uint32_t bits = 0;
      std::memcpy(&bits, &bytes[i], size);
      scales.push_back(exponents   ? std::ldexp(1.0F, bytes[i] - 127)
                       : size == 1 ? Float8E4M3{bytes[i]}.ToFloat()
                                   : std::bit_cast<float>(bits << (32 - 8 * size)));
    }
    return scales;
  }

  NamedWeights tensors;

 private:
  std::minstd_rand random_;
};

// The value in a matrix, a row and a column.
using Definition = std::function<float(int64_t, int64_t, int64_t)>;

int Field(const std::vector<uint8_t>& bytes, int64_t index, int bits) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

Definition DrawFp4(Source& source, File& file, int64_t count, int64_t rows, int64_t cols) {
  enum Naming : uint8_t { kMx, kNv, kModelOpt, kDeepSeek, kGptOss };
  const Naming naming = source.Pick({kMx, kNv, kModelOpt, kDeepSeek, kGptOss});
  const int64_t block = naming == kNv || naming == kModelOpt ? 16 : 32;
  const char* const names[][2] = {{"m.weight_packed", "m.weight_scale"},
                                  {"m.weight_packed", "m.weight_scale"},
                                  {"m.weight", "m.weight_scale"},
                                  {"m.weight", "m.scale"},
                                  {"m.weight.blocks", "m.weight.scales"}};
  const auto codes = file.Add(
      names[naming][0],
      naming == kGptOss ? IntVector{count, rows, cols / 32, 16} : IntVector{count, rows, cols / 2},
      naming == kDeepSeek ? DType::kInt8 : DType::kUInt8);
  const auto scales = file.AddScales(names[naming][1], {count, rows, cols / block},
                                     block == 16 ? DType::kFloat8E4M3 : DType::kUInt8);
  std::vector<float> outer = {1};
  if (block == 16) {
    outer = file.AddScales(naming == kNv ? "m.weight_global_scale" : "m.weight_scale_2",
                           {source.Bool() ? count : 1}, DType::kFloat32);
  }
  source.Reached("a tensor scale for each matrix", outer.size() > 1);
  return [=](int64_t matrix, int64_t row, int64_t col) {
    constexpr float kValues[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    const int64_t index = (matrix * rows + row) * cols + col;
    const int code = Field(codes, index, 4);
    const float scale = scales[index / block];
    const float of_tensor = outer[matrix % outer.size()];
    return kValues[code % 8] * (code < 8 ? 1.0F : -1.0F) *
           (naming == kNv ? scale / of_tensor : scale * of_tensor);
  };
}

Definition DrawFp8(Source& source, File& file, int64_t count, int64_t rows, int64_t cols) {
  const BlockShape block =
      source.Pick<BlockShape>({{128, 128}, {1, 128}, {1, cols}, {rows, cols}, {1, 32}});
  const int64_t high = block.rows;
  const int64_t wide = block.cols;
  const int64_t down = (rows + high - 1) / high;
  const int64_t across = (cols + wide - 1) / wide;
  const DType type = wide == 32
                         ? DType::kUInt8
                         : source.Pick({DType::kFloat32, DType::kBFloat16, DType::kFloat8E8M0});
  const auto codes = file.Add("m.weight", {count, rows, cols}, DType::kFloat8E4M3, 0, 0x7E);
  const std::string name = source.Pick({"m.weight_scale", "m.weight_scale_inv", "m.scale"});
  // Some writers leave out the dimensions that a scale spans whole.
  IntVector sizes = {count, down, across};
  const bool squeezed =
      name == "m.weight_scale" && wide == cols && wide != 32 && high != 128 && source.Bool();
  if (squeezed) sizes.resize(high == 1 ? 2 : 1);
  source.Reached("squeezed scales", squeezed);
  const auto scales = file.AddScales(name.c_str(), sizes, type);
  source.Reached("short blocks", high == 128 && down > 1 && across > 1);
  return [=](int64_t matrix, int64_t row, int64_t col) {
    return Float8E4M3{codes[(matrix * rows + row) * cols + col]}.ToFloat() *
           scales[(matrix * down + row / high) * across + col / wide];
  };
}

Definition DrawIntegers(Source& source, File& file, int64_t rows, int64_t cols) {
  const int bits = source.Pick({4, 8, 2});
  const int64_t group = source.Pick<int64_t>({cols, 32, cols / 4});
  const int64_t groups = cols / group;
  const int64_t per_word = 32 / bits;
  const auto codes = file.Add("m.weight_packed", {rows, cols / per_word}, DType::kInt32);
  const auto scales = file.AddScales("m.weight_scale", {rows, groups}, DType::kBFloat16);
  file.tensors.emplace_back("m.weight_shape", *FromValues<int64_t>(Serial(), {2}, {rows, cols}));
  std::vector<uint8_t> zeros;
  if (source.Bool()) {
    zeros =
        file.Add("m.weight_zero_point", {(rows + per_word - 1) / per_word, groups}, DType::kInt32);
  }
  source.Reached("zero points", !zeros.empty());
  return [=](int64_t, int64_t row, int64_t col) {
    const int64_t word = row / per_word * groups + col / group;
    const int zero =
        zeros.empty() ? 1 << (bits - 1) : Field(zeros, word * per_word + row % per_word, bits);
    return static_cast<float>(Field(codes, row * cols + col, bits) - zero) *
           scales[row * groups + col / group];
  };
}

absl::StatusOr<std::shared_ptr<const cli::StoredWeight>> OnlyWeight(
    const SafetensorsCheckpoint& checkpoint) {
  SW_ASSIGN_OR_RETURN(const auto blocks, internal::FindQuantized(checkpoint));
  SW_ASSIGN_OR_RETURN(const auto integers, internal::FindIntegers(checkpoint, true));
  SW_CLAIM(blocks.size() + integers.size() == 1, "it is not recognised once");
  if (blocks.empty()) return cli::IntegerWeight(checkpoint, integers[0]);
  return cli::BlockWeight(checkpoint, blocks[0]);
}

absl::Status OtherNamingsDecodeAsDefined(Source& source) {
  const int64_t kind = source.Int(0, 2);
  const int64_t count = kind == 2 ? 1 : source.Int(1, 2);
  const int64_t rows = source.Pick<int64_t>({1, 3, 19, 130});
  const int64_t cols = source.Pick<int64_t>({32, 64, 160});
  File file(source);
  const Definition wanted = kind == 0   ? DrawFp4(source, file, count, rows, cols)
                            : kind == 1 ? DrawFp8(source, file, count, rows, cols)
                                        : DrawIntegers(source, file, rows, cols);
  SW_ASSIGN_OR_RETURN(const SafetensorsCheckpoint checkpoint, Reopen(file.tensors));
  SW_ASSIGN_OR_RETURN(const auto weight, OnlyWeight(checkpoint));
  const cli::StoredWeight::Facts& facts = weight->facts();
  source.Log(facts.format, " of ", FormatInts(facts.sizes));
  SW_CLAIM(facts.name == "m.weight" && facts.parts.size() == file.tensors.size());
  SW_CLAIM(cli::AsStack(facts.sizes) == (cli::Triple{count, rows, cols}));

  // As for an output that is transposed, or not.
  const bool flip = source.Bool();
  const int64_t elements = source.Pick<int64_t>({100000, 1000, rows < 100 ? 40 : 5000});
  const BlockShape unit = facts.unit;
  std::vector<int> visits(count * rows * cols);
  cli::Scratch values;
  cli::Scratch scratch;
  for (cli::Box box : flip
                          ? cli::CutIntoBoxes({count, cols, rows}, {unit.cols, unit.rows}, elements)
                          : cli::CutIntoBoxes({count, rows, cols}, unit, elements)) {
    if (flip) box = box.Transposed();
    source.Reached("part of a row", box.start[2] > 0);
    SW_ASSIGN_OR_RETURN(const Tensor out, values.Get(box.sizes, DType::kFloat32));
    SW_RETURN_IF_ERROR(weight->Decode(Serial(), box, out, scratch));
    SW_ASSIGN_OR_RETURN(const ReadPin pin, out.PinRead());
    for (int64_t i = 0; i < box.numel(); ++i) {
      const int64_t matrix = box.start[0] + i / box.sizes[2] / box.sizes[1];
      const int64_t row = box.start[1] + i / box.sizes[2] % box.sizes[1];
      const int64_t col = box.start[2] + i % box.sizes[2];
      const auto got = LoadUnaligned<float>(pin.data() + i * sizeof(float));
      SW_CLAIM(got == wanted(matrix, row, col), got, " at ", matrix, ", ", row, ", ", col);
      ++visits[(matrix * rows + row) * cols + col];
    }
  }
  SW_CLAIM(visits == std::vector<int>(visits.size(), 1), "the boxes do not cover it once");
  return absl::OkStatus();
}

// Spoils one part of a weight. Returns whether it may still have a meaning.
bool Damage(Source& source, File& file) {
  NamedWeights& tensors = file.tensors;
  const int64_t index = source.Int(0, std::ssize(tensors) - 1);
  const std::string name = tensors[index].first;
  const Tensor part = std::get<Tensor>(tensors[index].second);
  const int64_t kind = source.Int(0, 3);
  if (kind == 0) {
    const char* other = source.Pick({"m.weight_g_idx", "m.pre_quant_scale", "m.comfy_quant"});
    source.Log("add ", other);
    file.Add(other, {2}, DType::kInt32);
    return false;
  }
  source.Log(kind == 1 ? "drop " : "replace ", name);
  tensors.erase(tensors.begin() + index);
  if (kind == 1) return index > 1;  // The data and the scales come first.
  IntVector sizes(part.sizes().begin(), part.sizes().end());
  DType dtype = part.dtype();
  if (kind == 2) {
    dtype = source.Pick({DType::kInt16, DType::kUInt8, DType::kInt8, DType::kInt32, DType::kFloat32,
                         DType::kFloat8E5M2});
  } else if (source.Bool()) {
    int64_t& size = sizes[source.Int(0, std::ssize(sizes) - 1)];
    size = source.Pick<int64_t>({size + 1, 1, 0});
  } else {
    sizes.resize(source.Int(0, std::ssize(sizes) + 1), 1);
  }
  source.Log("  by ", dtype, " of ", FormatInts(sizes));
  file.Add(name.c_str(), sizes, dtype, 0, 0x40);
  return true;
}

// Whatever is recognised in a damaged file can be decoded, and no tensor is lost.
absl::Status DamagedNamingsAreNotMisread(Source& source) {
  const int64_t kind = source.Int(0, 2);
  const int64_t rows = source.Pick<int64_t>({3, 1, 19});
  File file(source);
  kind == 0   ? DrawFp4(source, file, 2, rows, 64)
  : kind == 1 ? DrawFp8(source, file, 2, rows, 64)
              : DrawIntegers(source, file, rows, 64);
  const bool may_mean = Damage(source, file);
  SW_ASSIGN_OR_RETURN(const SafetensorsCheckpoint checkpoint, Reopen(file.tensors));
  SW_ASSIGN_OR_RETURN(const auto integers, internal::FindIntegers(checkpoint, true));
  SW_ASSIGN_OR_RETURN(const NamedWeights weights, MapWeights(Serial(), checkpoint));
  size_t parts = 0;
  for (const auto& [name, weight] : weights) {
    const auto* mx = std::get_if<MxTensor>(&weight);
    parts += mx != nullptr ? mx->buffers().size() : 1;
    if (mx != nullptr) SW_RETURN_IF_ERROR(DequantizeMx(Serial(), *mx).status());
  }
  const bool recognised = !integers.empty() || weights.size() < parts;
  source.Reached(recognised ? "recognised" : "left alone");
  SW_CLAIM(parts == file.tensors.size() && (may_mean || !recognised));
  for (const internal::IntegerEntry& entry : integers) {
    const auto weight = cli::IntegerWeight(checkpoint, entry);
    const cli::Box all{{}, cli::AsStack(weight->facts().sizes)};
    cli::Scratch scratch;
    SW_RETURN_IF_ERROR(
        weight->Decode(Serial(), all, DenseOperand(all.sizes, DType::kFloat32).tensor, scratch));
  }
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(DamagedNamingsAreNotMisread, "recognised", "left alone");
SW_PROPERTY(SavedTensorsComeBack, "tensor scale", "empty", "permuted", "stride 0");
SW_PROPERTY(OtherNamingsDecodeAsDefined, "a tensor scale for each matrix", "short blocks",
            "squeezed scales", "zero points", "part of a row");

}  // namespace stridewise::proptest
