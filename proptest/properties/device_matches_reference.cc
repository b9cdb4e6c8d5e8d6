// Operations on tensors that live on a device leave every byte of every storage as the reference
// kernels do on the host. The other properties reach a device through its mirror, one kernel at a
// time; this one covers the stream, what only a device has, and layouts that suit its vector paths.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/grouped/ragged_mx.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/pad.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/devices.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

using enum DType;
using Tensors = std::vector<Tensor>;

// Operands, and a function that runs on them on the host or on the device. It returns any new
// tensors.
struct Program {
  Tensors operands;
  std::function<absl::StatusOr<Tensors>(const Context&, const Tensors&)> run;
};

// Draws a tensor in which every innermost run starts on a vector boundary. `order` lists the
// dimensions from the outermost.
Tensor Aligned(Source& source, absl::string_view name, IntSpan sizes, DType dtype, IntSpan order) {
  IntVector strides(sizes.size());
  int64_t extent = 1;
  for (int64_t i = std::ssize(sizes) - 1; i >= 0; --i) {
    strides[order[i]] = extent;
    extent = (extent * sizes[order[i]] + 15) / 16 * 16;
  }
  const Layout layout = Layout::Make(sizes, strides).value();
  SW_LOG(source, name, " = random(", dtype, ", ", layout, ")");
  const Operand all = DenseOperand({layout.span_end()}, dtype);
  Random(source).Fill(all.memory);
  return Tensor::Make(all.tensor.storage(), layout, dtype).value();
}

Tensor Draw(Source& source, absl::string_view name, IntSpan sizes, DType dtype,
            Repeats repeats = Repeats::kAllowed) {
  if (sizes.empty() || source.Bool())
    return DrawOperand(source, name, sizes, dtype, repeats).tensor;
  return Aligned(source, name, sizes, dtype, DrawPermutation(source, std::ssize(sizes)));
}

DType DrawValueType(Source& source) { return source.Pick({kBFloat16, kFloat32, kFloat16}); }

Program DrawCopy(Source& source) {
  IntVector sizes = DrawSizes(source, {.max_rank = 2, .max_elements = 3});
  for (int i = 0; i < 2; ++i) sizes.push_back(source.Pick({16, 33, 64, 70, 9, 130, 3}));
  const bool floats = source.OneIn(3);
  const auto draw_type = [&] {
    return floats ? source.Pick({kFloat32, kBFloat16, kFloat16, kFloat8E4M3, kFloat8E5M2})
                  : DrawDType(source);
  };
  const DType from = draw_type();
  const DType to = floats || source.OneIn(4) ? draw_type() : from;
  source.Log("copy(dst, src); clone(dst); fill(src, 1)");
  return {{Draw(source, "dst", sizes, to, Repeats::kNever),
           Draw(source, "src", sizes, from, Repeats::kNever)},
          [](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_RETURN_IF_ERROR(Copy(context, x[0], x[1]));
            SW_ASSIGN_OR_RETURN(const Tensor clone, Clone(context, x[0]));
            SW_RETURN_IF_ERROR(Fill(context, x[1], 1.0));
            return Tensors{clone};
          }};
}

Program DrawTranspose(Source& source) {
  IntVector sizes = {source.Int(1, 2)};
  for (int i = 0; i < 2; ++i) sizes.push_back(source.Pick({16, 33, 64, 70, 9, 130}));
  const DType dtype = source.Pick({kUInt8, kFloat16, kFloat32, kInt64});
  source.Log("copy(dst, src); contiguous(src[:, 1:, 1:])");
  return {{Aligned(source, "dst", sizes, dtype, {0, 1, 2}),
           Aligned(source, "src", sizes, dtype, {2, 0, 1})},
          [](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_RETURN_IF_ERROR(Copy(context, x[0], x[1]));
            const Tensor inner =
                *x[1].Narrow(1, 1, x[1].sizes()[1] - 1)->Narrow(2, 1, x[1].sizes()[2] - 1);
            SW_ASSIGN_OR_RETURN(const Tensor odd, Contiguous(context, inner));
            return Tensors{odd};
          }};
}

Program DrawPad(Source& source) {
  IntVector sizes = DrawSizes(source, {.min_rank = 1, .max_rank = 3, .max_elements = 2000});
  const DType dtype = DrawDType(source);
  const Tensor src = Draw(source, "src", sizes, dtype);
  sizes.back() += source.Int(0, 20);
  source.Log("copy_padded(dst, src)");
  return {{Draw(source, "dst", sizes, dtype, Repeats::kNever), src},
          [](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_RETURN_IF_ERROR(CopyPadded(context, x[0], x[1]));
            return Tensors();
          }};
}

Program DrawFlatten(Source& source) {
  const DType dtype = DrawDType(source);
  Tensors members;
  for (int64_t count = source.Pick({2, 3, 5, 1, 40}); count > 0; --count) {
    const IntVector sizes =
        DrawSizes(source, {.max_rank = 3, .max_elements = count <= 3 ? 5000 : 50});
    members.push_back(Draw(source, "member", sizes, dtype, Repeats::kNever));
  }
  source.Log("flatten(members); buckets.pack(members); fill each; buckets.unpack(members)");
  return {members, [](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_ASSIGN_OR_RETURN(const Tensor flat, FlattenDenseTensors(context, x));
            SW_ASSIGN_OR_RETURN(const BucketPlan plan, BucketPlan::Make(x));
            SW_ASSIGN_OR_RETURN(const Buckets buckets, Buckets::Zeros(context, plan));
            SW_RETURN_IF_ERROR(buckets.Pack(context, x));
            for (const Tensor& member : x) SW_RETURN_IF_ERROR(Fill(context, member, 1.0));
            SW_RETURN_IF_ERROR(buckets.Unpack(context, x));
            Tensors results(buckets.flats().begin(), buckets.flats().end());
            results.push_back(flat);
            return results;
          }};
}

Tensor Numbers(const std::vector<int32_t>& numbers) {
  return FromValues<int32_t>(ReferenceContext(), {std::ssize(numbers)}, numbers).value();
}

Program DrawRagged(Source& source) {
  std::vector<int32_t> ends(source.Pick({2, 3, 1, 0, 5, 31, 32, 40}));
  int32_t rows = 0;
  for (int32_t& end : ends)
    end = rows += ends.size() > 5 ? source.Pick({1, 0, 2}) : source.Pick({1, 0, 7, 32, 33, 129});
  rows += source.Pick({0, 1, 40});
  const MxOptions options{source.PickFrom(kMxElements), source.PickFrom(kMxRoundings),
                          source.PickFrom(kMxNonFiniteRules)};
  const auto layout = source.PickFrom(kMxScaleLayouts);
  std::vector<MxDirection> directions = {MxDirection::kColumnwise, MxDirection::kRowwise};
  if (source.Bool()) directions.erase(directions.begin() + source.Int(0, 1));
  const int64_t cols = directions.back() == MxDirection::kRowwise ? source.Pick({32, 96, 160, 0})
                                                                  : source.Pick({2, 64, 70});
  const DType restored = DrawValueType(source);
  SW_LOG(source, "quantize_mx_ragged(ends=", FormatInts(IntVector(ends.begin(), ends.end())),
         ", element=", options.element, ", layout=", layout, "); dequantize");
  return {{Draw(source, "values", {rows, cols}, DrawValueType(source)), Numbers(ends)},
          [=](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_ASSIGN_OR_RETURN(const RaggedMx mx,
                                QuantizeMxRagged(context, x[0], x[1], options, directions, layout));
            Tensors results;
            if (!mx.columnwise) {
              SW_ASSIGN_OR_RETURN(const RaggedMx both,
                                  RequantizeMxRagged(context, mx, options, layout));
              results = {both.columnwise->data, both.columnwise->scales};
            }
            for (const MxDirection direction : directions) {
              const MxBuffers& buffers =
                  direction == MxDirection::kRowwise ? *mx.rowwise : *mx.columnwise;
              SW_ASSIGN_OR_RETURN(const Tensor values,
                                  DequantizeMxRagged(context, mx, restored, direction));
              results.insert(results.end(), {buffers.data, buffers.scales, values});
            }
            return results;
          }};
}

// On a device, the values between the two forms stay in registers.
Program DrawRequantize(Source& source) {
  const MxOptions options =
      source.Bool() ? MxOptions{source.PickFrom(kMxElements), source.PickFrom(kMxRoundings),
                                source.PickFrom(kMxNonFiniteRules)}
                    : DrawBlockOptions(source);
  const MxScaleLayout from = DrawScaleLayout(source, options.format());
  const MxScaleLayout to = DrawScaleLayout(source, options.format());
  const int64_t cols =
      options.format().microscaled() ? source.Pick({32, 160}) : source.Pick({6, 130});
  const int64_t first = source.Pick({1, 0, 33, 130});
  const int64_t rows = first + source.Pick({2, 0, 32});
  const bool stack = rows % 2 == 0 && source.Bool();
  SW_LOG(source, "requantize ", stack ? "a stack" : "a group", " of (", rows, ", ", cols, ")");
  const Operand values = DenseOperand({rows, cols}, kBFloat16);
  values.SetElements(DrawBlockValues(source, kBFloat16, rows * cols, /*tame=*/source.Bool()));
  return {{values.tensor},
          [=](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            constexpr MxDirection kRowwise = MxDirection::kRowwise;
            constexpr MxDirection kColumnwise = MxDirection::kColumnwise;
            const auto all = [](const auto& buffers) {
              return Tensors(buffers.begin(), buffers.end());
            };
            if (stack) {
              SW_ASSIGN_OR_RETURN(MxTensor mx, QuantizeMx(context, *x[0].View({2, rows / 2, cols}),
                                                          options, kRowwise, from));
              SW_ASSIGN_OR_RETURN(mx, RequantizeMx(context, mx, options, kColumnwise, to));
              return all(mx.buffers());
            }
            const GroupLayout layout = *GroupLayout::VaryingFirst({first, rows - first}, cols);
            SW_ASSIGN_OR_RETURN(GroupedTensor group, GroupedTensor::Wrap(layout, x[0]));
            SW_ASSIGN_OR_RETURN(group, QuantizeMx(context, group, options, kRowwise, from));
            SW_ASSIGN_OR_RETURN(group, RequantizeMxColumnwise(context, group, options, to));
            return all(group.mx(kColumnwise)->buffers());
          }};
}

// The offsets may be in any order, and the host never sees them.
Program DrawLookup(Source& source) {
  std::vector<EmbeddingSpec> specs(source.Int(1, 3));
  for (EmbeddingSpec& spec : specs) {
    spec = {source.Int(1, 9), source.Pick({4, 12, 32, 100}),
            source.Pick({EmbeddingFormat::kInt8, EmbeddingFormat::kInt4, EmbeddingFormat::kInt2,
                         EmbeddingFormat::kFp8, EmbeddingFormat::kFp16, EmbeddingFormat::kFp32})};
  }
  const EmbeddingLayout layout =
      EmbeddingLayout::Make(specs, {.row_alignment = source.Pick({16, 1})}).value();
  Random random(source);
  const Operand buffer = DenseOperand({layout.nbytes()}, kUInt8);
  random.Fill(buffer.memory);
  for (std::byte& byte : buffer.memory) byte &= std::byte{0xBF};  // No NaN, whose bits may differ.

  const bool disordered = source.Bool();
  source.Reached("bad offsets", disordered);
  std::vector<int32_t> offsets(specs.size() * source.Pick({1, 3, 20}) + 1);
  for (size_t i = 1; i < offsets.size(); ++i)
    offsets[i] = offsets[i - 1] + static_cast<int32_t>(random.Next() % 7);
  std::vector<int32_t> indices(offsets.back() + random.Next() % 3);  // Often padded.
  for (int32_t& index : indices) index = static_cast<int32_t>(random.Next() % 12) - 2;
  if (disordered)
    offsets[random.Next() % offsets.size()] += static_cast<int32_t>(source.Int(-30, 30));
  if (disordered && random.Next() % 4 == 0) std::fill(offsets.end() - 2, offsets.end(), 0);
  const LookupOptions options{.pooling = source.Pick({Pooling::kSum, Pooling::kMean}),
                              .bounds_check = BoundsCheck::kRepair};
  const DType dtype = DrawValueType(source);
  SW_LOG(source, "lookup(offsets=", FormatInts(IntVector(offsets.begin(), offsets.end())), ")");
  return {{buffer.tensor, Numbers(indices), Numbers(offsets)},
          [=](const Context& context, const Tensors& x) -> absl::StatusOr<Tensors> {
            SW_ASSIGN_OR_RETURN(const EmbeddingTables tables, EmbeddingTables::Wrap(layout, x[0]));
            SW_ASSIGN_OR_RETURN(const Tensor pooled,
                                LookupEmbeddings(context, tables, x[1], x[2], options, dtype));
            return Tensors{pooled};
          }};
}

absl::StatusOr<Tensor> AllBytes(const Storage& storage) {
  return Tensor::Make(storage, Layout::RowMajor({storage.nbytes()}).value(), kUInt8);
}

// The same view of a copy of the whole storage, at the same alignment.
absl::StatusOr<Tensor> Twin(const Context& device, const Tensor& tensor) {
  const Storage storage = tensor.storage();
  if (storage.nbytes() == 0) return EmptyWithLayout(device, tensor.layout(), tensor.dtype());
  const auto skew = static_cast<int64_t>(storage.address() % kBufferAlignment);
  SW_ASSIGN_OR_RETURN(Buffer buffer, device.allocator()->Allocate(skew + storage.nbytes()));
  const absl::Span<std::byte> bytes = buffer.bytes().subspan(skew);
  SW_ASSIGN_OR_RETURN(const ReadPin pin, storage.PinRead());
  SW_RETURN_IF_ERROR(device.stream()->Upload(bytes.data(), {pin.data(), bytes.size()}));
  Buffer borrowed(bytes, Access::kReadWrite, [held = std::move(buffer)] {});
  return Tensor::Make(Storage::Borrow(std::move(borrowed), device.allocator()), tensor.layout(),
                      tensor.dtype());
}

absl::Status CheckSame(const Context& device, const Tensor& got, const Tensor& wanted) {
  SW_CLAIM(got.device() == device.device() && got.layout() == wanted.layout());
  SW_ASSIGN_OR_RETURN(const Tensor all, AllBytes(got.storage()));
  SW_ASSIGN_OR_RETURN(const Tensor here, ToHost(device, all));
  SW_CLAIM(here.numel() == wanted.storage().nbytes());
  SW_CLAIM(got.storage().pin_count() == 0);
  SW_ASSIGN_OR_RETURN(const ReadPin a, here.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin b, wanted.storage().PinRead());
  if (here.empty() || std::memcmp(a.data(), b.data(), here.numel()) == 0) return absl::OkStatus();
  const auto [mine, theirs] = std::mismatch(a.data(), a.data() + here.numel(), b.data());
  return MakeError(absl::StatusCode::kInternal, "byte ", mine - a.data(), " of the storage is ",
                   static_cast<int>(*mine), ", not ", static_cast<int>(*theirs));
}

absl::Status DeviceMatchesReference(Source& source) {
  const auto draw = source.Pick({DrawCopy, DrawCopy, DrawTranspose, DrawPad, DrawFlatten,
                                 DrawRagged, DrawLookup, DrawRequantize});
  const Context device = DrawDevice(source);
  const Program program = draw(source);
  Tensors twins;
  for (const Tensor& operand : program.operands) {
    SW_ASSIGN_OR_RETURN(Tensor twin, Twin(device, operand));
    twins.push_back(std::move(twin));
  }
  SW_ASSIGN_OR_RETURN(const Tensors got, program.run(device, twins));
  SW_RETURN_IF_ERROR(device.Synchronize());
  SW_ASSIGN_OR_RETURN(const Tensors wanted, program.run(ReferenceContext(), program.operands));
  for (size_t i = 0; i < twins.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckSame(device, twins[i], program.operands[i]),
                       absl::StrCat("operand ", i));
  }
  for (size_t i = 0; i < got.size(); ++i) {
    SW_RETURN_IF_ERROR(CheckSame(device, got[i], wanted[i]), absl::StrCat("result ", i));
  }
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(DeviceMatchesReference, "kernel move", "kernel move_many", "kernel fill", "kernel pad",
            "kernel transpose_8", "kernel transpose_16", "kernel transpose_32",
            "kernel transpose_64", "kernel transpose_misaligned_8",
            "kernel transpose_misaligned_16", "kernel transpose_any", "kernel cast_floats_16",
            "kernel cast_floats_32", "kernel cast_any", "kernel plan_ragged",
            "kernel quantize_tiles", "kernel requantize_tiles", "kernel quantize_squares",
            "kernel dequantize_tiles_16", "kernel dequantize_tiles_32", "kernel lookup",
            "bad offsets", "misaligned");

}  // namespace stridewise::proptest
