// Quantizing weights of any layout gives the model's bytes. Every split view names exactly the
// model's bytes of the buffer, so a write through it lands there; and a state dict, or PyTorch's
// prepacked rows, carry every byte into fresh tables.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/models/embedding.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using Bytes = std::vector<std::byte>;
using Table = EmbeddingModel::Table;

Bytes BytesOf(const EmbeddingTables& tables) {
  const ReadPin pin = tables.buffer().PinRead().value();
  return {pin.data(), pin.data() + tables.buffer().numel()};
}

// Returns the values, row-major.
std::vector<float> FillWeights(Source& source, const Operand& weights) {
  Random random(source);
  // Few distinct values make ties and constant rows, and large ones overflow.
  const int64_t distinct = source.Pick({100'001, 7, 31, 511, 1});
  const float step = source.Pick({0x1p-12F, 0.5F, 1e-3F, 1e-9F, 0.3F, 1.0F, 2200.0F});
  const float shift = source.Pick({0.0F, 0.0F, 0.0F, -1.0F, 0.3F, 1000.0F, -65519.0F});
  const int64_t lowest = source.Bool() ? 0 : -distinct / 2;
  const auto store = [&](int64_t offset, float value) {
    std::byte* element = &weights.memory[offset];
    if (weights.tensor.dtype() == kFloat32) return StoreUnaligned(element, value);
    StoreUnaligned(element, BFloat16::FromFloat(value));
  };
  for (const int64_t offset : weights.byte_offsets) {
    const float value =
        static_cast<float>(static_cast<int64_t>(random.Next() % distinct) + lowest) * step + shift;
    store(offset, value == 0 && random.Next() % 2 == 0 ? -0.0F : value);
  }
  if (!weights.tensor.empty() && source.OneIn(8)) {
    store(weights.byte_offsets[random.Next() % weights.byte_offsets.size()],
          source.Pick({NAN, INFINITY, -INFINITY, 65519.0F, 65520.0F, -3e38F, 1e-42F}));
  }
  std::vector<float> values;
  for (const int64_t offset : weights.byte_offsets) {
    const std::byte* element = &weights.memory[offset];
    values.push_back(weights.tensor.dtype() == kFloat32
                         ? LoadUnaligned<float>(element)
                         : LoadUnaligned<BFloat16>(element).ToFloat());
  }
  return values;
}

// Writes random bytes through `view`, and to bytes [first, first + width) of each row in `wanted`.
absl::Status Scribble(Source& source, const Context& context, const Tensor& view, DType dtype,
                      const Table& table, int64_t first, int64_t width, Bytes& wanted) {
  SW_CLAIM(
      view.dtype() == dtype && view.sizes() == IntSpan({table.rows, width / ElementSize(dtype)}),
      view.layout());
  const Operand junk = DenseOperand(view.sizes(), dtype);
  Random(source).Fill(junk.memory);
  for (int64_t row = 0; row < table.rows; ++row) {
    std::copy_n(junk.memory.data() + row * width, width,
                wanted.data() + table.offset + row * table.pitch + first);
  }
  return Copy(context, view, junk.tensor);
}

absl::Status CheckViews(Source& source, const Context& context, const EmbeddingTables& tables,
                        const EmbeddingModel& model, EmbeddingSplit mode, Bytes& wanted) {
  for (int64_t t = 0; t < std::ssize(model.tables); ++t) {
    const Table& table = model.tables[t];
    const absl::StatusOr<EmbeddingViews> views = tables.Split(t, mode);
    const int header = mode == EmbeddingSplit::kWholeRows ? 0 : table.header;
    if (mode == EmbeddingSplit::kScaleAndBias && header != 0 &&
        (table.pitch % 2 != 0 || table.offset % 2 != 0)) {
      source.Reached("odd rows");
      SW_CLAIM(absl::StrContains(views.status().message(), "row_alignment"));
      continue;
    }
    SW_RETURN_IF_ERROR(views.status());
    const auto scribble = [&](const Tensor& view, DType dtype, int64_t first, int64_t width) {
      return Scribble(source, context, view, dtype, table, first, width, wanted);
    };
    SW_CLAIM(views->scale.has_value() == (header != 0) &&
             views->bias.has_value() == (header != 0 && mode == EmbeddingSplit::kScaleAndBias));
    SW_RETURN_IF_ERROR(
        scribble(views->weights, kUInt8, header,
                 mode == EmbeddingSplit::kWholeRows ? table.pitch : table.row_bytes - header));
    if (views->bias) {
      source.Reached("scale and bias of several rows", table.rows > 1);
      SW_RETURN_IF_ERROR(scribble(*views->scale, kFloat16, 0, 2));
      SW_RETURN_IF_ERROR(scribble(*views->bias, kFloat16, 2, 2));
    } else if (views->scale) {
      SW_RETURN_IF_ERROR(scribble(*views->scale, kUInt8, 0, 4));
    }
  }
  SW_CLAIM(BytesOf(tables) == wanted, "after writing through mode ", mode);
  return absl::OkStatus();
}

absl::Status CheckStateDict(Source& source, const Context& context, const EmbeddingTables& tables,
                            std::optional<EmbeddingSplit> mode) {
  SW_ASSIGN_OR_RETURN(auto state, tables.StateDict(mode));
  const auto first_record = state.end() - tables.layout().table_count();
  const std::vector records(first_record, state.end());
  state.erase(first_record, state.end());
  for (auto& [name, tensor] : state) {
    const Operand moved =
        DrawOperand(source, name, tensor.sizes(), tensor.dtype(), Repeats::kNever);
    SW_RETURN_IF_ERROR(Copy(context, moved.tensor, tensor));
    tensor = moved.tensor;
  }
  std::ranges::rotate(state, state.begin() + source.Int(0, std::ssize(state) - 1));
  SW_ASSIGN_OR_RETURN(const auto fresh, EmbeddingTables::Zeros(context, tables.layout()));

  auto broken = state;
  auto& [name, tensor] = broken.back();
  const int64_t fault = source.Int(0, 4);
  if (fault == 0) name += "s";
  if (fault == 1) tensor = *tensor.Unsqueeze(0);
  if (fault == 2) tensor = *tensor.ViewAsDType(tensor.dtype() == kUInt8 ? kInt8 : kBFloat16);
  if (fault == 3) broken.pop_back();
  if (fault == 4) broken.emplace_back("extra", fresh.buffer());
  SW_CLAIM(absl::IsInvalidArgument(fresh.LoadStateDict(context, broken, mode)), "fault ", fault);
  SW_CLAIM(BytesOf(fresh) == Bytes(tables.buffer().numel()), "fault ", fault);

  // With and without the records of the formats.
  if (fault % 2 == 0) state.insert(state.begin(), records.begin(), records.end());
  SW_RETURN_IF_ERROR(fresh.LoadStateDict(context, state, mode));
  SW_CLAIM(BytesOf(fresh) == BytesOf(tables));
  return absl::OkStatus();
}

// Tables of the same bytes refuse the state dict exactly if they would read it otherwise.
absl::Status CheckOtherFormats(Source& source, const Context& context,
                               const EmbeddingTables& tables, const EmbeddingModel& model) {
  using enum EmbeddingFormat;
  EmbeddingOptions options = model.options;
  std::vector<EmbeddingSpec> specs(model.tables.begin(), model.tables.end());
  bool misread = false;
  if (source.Bool()) {
    EmbeddingSpec& spec = specs[source.Int(0, std::ssize(specs) - 1)];
    const int64_t bits = spec.dim * EmbeddingBits(spec.format);
    const EmbeddingFormat format = EmbeddingHeaderBytes(spec.format) == 0
                                       ? source.Pick({kFp8, kFp16, kFp32})
                                       : source.Pick({kInt8, kInt4, kInt2});
    misread = format != spec.format;
    spec = {spec.rows, bits / EmbeddingBits(format), format};
  } else {
    options.fp8 = {static_cast<int>(source.Int(2, 6)), source.Pick({7, 15, 8})};
    misread = options.fp8 != model.options.fp8 &&
              std::ranges::count(specs, kFp8, &EmbeddingSpec::format) > 0;
  }
  source.Reached("other format", misread);
  SW_ASSIGN_OR_RETURN(const EmbeddingLayout layout, EmbeddingLayout::Make(specs, options));
  SW_ASSIGN_OR_RETURN(const auto other, EmbeddingTables::Zeros(context, layout));
  SW_ASSIGN_OR_RETURN(const auto state, tables.StateDict());
  const absl::Status status = other.LoadStateDict(context, state);
  SW_CLAIM(misread ? absl::StrContains(status.message(), "was saved as") : status.ok(),
           status.ToString());
  return absl::OkStatus();
}

absl::Status CheckPrepacked(Source& source, const Context& context, const EmbeddingTables& tables,
                            const EmbeddingModel& model,
                            absl::Span<const EmbeddingFormat> formats) {
  if (std::ranges::any_of(model.tables, [](const Table& table) { return table.header == 0; })) {
    return absl::OkStatus();
  }
  source.Reached("prepacked");
  std::vector<Tensor> prepacked;
  for (int64_t t = 0; t < std::ssize(model.tables); ++t) {
    SW_ASSIGN_OR_RETURN(const Tensor rows, EmbeddingsToPrepacked(context, tables, t));
    prepacked.push_back(
        DrawOperand(source, "prepacked", rows.sizes(), kUInt8, Repeats::kNever).tensor);
    SW_RETURN_IF_ERROR(Copy(context, prepacked.back(), rows));
  }
  SW_ASSIGN_OR_RETURN(const auto back,
                      EmbeddingsFromPrepacked(context, prepacked, formats, model.options));
  SW_CLAIM(BytesOf(back) == BytesOf(tables));
  return absl::OkStatus();
}

// Weights that are not rows of float32 are staged in parts of 2^17 elements, and give the same
// bytes.
absl::Status CheckTallTable(Source& source, EmbeddingFormat format) {
  source.Reached("tall");
  static const Context context({.threads = 1});
  constexpr int64_t kDim = 512;
  const int64_t rows = source.Pick({257, 256, 600});
  source.Log("quantize ", rows, " overlapping rows of bfloat16");
  const Operand numbers = DenseOperand({rows + kDim}, kInt8);
  Random(source).Fill(numbers.memory);
  SW_ASSIGN_OR_RETURN(const Tensor flat, Cast(context, numbers.tensor, kBFloat16));
  SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(context, numbers.tensor, kFloat32));
  const auto quantize = [&](const Tensor& values) {
    return QuantizeEmbeddings(context, {*values.Unfold(0, kDim, 1)->Narrow(0, 0, rows)}, {format});
  };
  SW_ASSIGN_OR_RETURN(const EmbeddingTables staged, quantize(flat));
  SW_ASSIGN_OR_RETURN(const EmbeddingTables direct, quantize(wide));
  SW_CLAIM(BytesOf(staged) == BytesOf(direct));
  return absl::OkStatus();
}

absl::Status EmbeddingViewsWriteThrough(Source& source) {
  const Context& fast = DrawContext(source);
  const Context& context = source.OneIn(8) ? ReferenceContext() : fast;
  const EmbeddingModel model = EmbeddingModel::Draw(source);
  std::vector<Tensor> weights;
  std::vector<EmbeddingFormat> formats;
  Bytes wanted(model.nbytes);
  std::string refusal;
  for (const Table& table : model.tables) {
    const Operand operand =
        DrawOperand(source, "weights", {table.rows, table.dim}, source.Pick({kFloat32, kBFloat16}));
    const std::vector<float> values = FillWeights(source, operand);
    for (int64_t row = 0; row < table.rows && refusal.empty(); ++row) {
      const auto bytes =
          model.Quantize(table, absl::MakeSpan(values).subspan(row * table.dim, table.dim));
      if (bytes) std::ranges::copy(*bytes, wanted.data() + table.offset + row * table.pitch);
      if (!bytes) refusal = absl::StrCat("'table_", weights.size(), "': row ", row, " ");
    }
    weights.push_back(operand.tensor);
    formats.push_back(table.format);
  }
  const absl::StatusOr<EmbeddingTables> tables =
      QuantizeEmbeddings(context, weights, formats, model.options);
  if (!refusal.empty()) {
    source.Reached("refused");
    SW_CLAIM(absl::StrContains(tables.status().message(), refusal), refusal, "in ",
             tables.status().ToString());
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(tables.status());
  const Bytes got = BytesOf(*tables);
  SW_CLAIM(got == wanted, "at byte ", std::ranges::mismatch(got, wanted).in1 - got.begin());

  SW_RETURN_IF_ERROR(CheckPrepacked(source, context, *tables, model, formats));
  const EmbeddingSplit mode = source.PickFrom(kEmbeddingSplits);
  SW_RETURN_IF_ERROR(CheckViews(source, context, *tables, model, mode, wanted));
  SW_RETURN_IF_ERROR(
      CheckStateDict(source, context, *tables,
                     mode == EmbeddingSplit::kScaleAndBias ? std::nullopt : std::optional(mode)));
  SW_RETURN_IF_ERROR(CheckOtherFormats(source, context, *tables, model));
  return source.OneIn(64) ? CheckTallTable(source, formats[0]) : absl::OkStatus();
}

}  // namespace

SW_PROPERTY(EmbeddingViewsWriteThrough, "empty", "permuted", "negative stride", "stride 0",
            "misaligned", "refused", "prepacked", "odd rows", "other format", "tall",
            "scale and bias of several rows");

}  // namespace stridewise::proptest
