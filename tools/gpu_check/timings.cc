// time_torch.py has those of these cases that PyTorch can do, under the same names.

#include "stridewise/tools/gpu_check/timings.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "stridewise/core/stridewise.h"
#include "stridewise/cuda/graph.h"

namespace stridewise::gpu_check {
namespace {

using enum DType;
using enum MxDirection;
using Work = std::function<absl::Status()>;

constexpr double kTarget = 0.9;

int64_t Bytes(const Tensor& tensor) { return tensor.numel() * ElementSize(tensor.dtype()); }
int64_t Bytes(const MxTensor& mx) { return Bytes(mx.data) + Bytes(mx.scales); }

class Timer {
 public:
  Timer(const Context& device, int64_t side, int rounds, int calls)
      : device_(device), side_(side), rounds_(rounds), calls_(calls) {}

  absl::StatusOr<std::vector<Timing>> Run() {
    for (const auto suite :
         {&Timer::Copies, &Timer::OtherTypes, &Timer::Arithmetic, &Timer::Flattening, &Timer::Mx,
          &Timer::OtherBlockFormats, &Timer::Lookups, &Timer::Attention, &Timer::Experts,
          &Timer::OtherProducts, &Timer::Graphs}) {
      SW_RETURN_IF_ERROR((this->*suite)());
    }
    return timings_;
  }

 private:
  // Values like a model's: some memory systems are faster on constants.
  absl::StatusOr<Tensor> Normal(IntSpan sizes, DType dtype) {
    std::vector<float> values(side_ * 64);
    std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random_); });
    SW_ASSIGN_OR_RETURN(const Tensor pattern,
                        FromValues<float>(device_, {std::ssize(values)}, values));
    const int64_t count = Layout::RowMajor(sizes)->numel();
    SW_ASSIGN_OR_RETURN(const Tensor all,
                        Empty(device_, {count / pattern.numel() + 1, pattern.numel()}, dtype));
    SW_RETURN_IF_ERROR(Copy(device_, all, pattern));
    return all.View({-1})->Narrow(0, 0, count)->View(sizes);
  }

  absl::StatusOr<double> Seconds(const Work& work) const {
    SW_RETURN_IF_ERROR(work());
    SW_RETURN_IF_ERROR(device_.Synchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls_; ++i) SW_RETURN_IF_ERROR(work());
    SW_RETURN_IF_ERROR(device_.Synchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls_;
  }

  absl::Status Time(const std::string& name, int64_t bytes, std::optional<double> target,
                    const Work& work) {
    Allocator& memory = *device_.allocator();
    SW_ASSIGN_OR_RETURN(const Tensor from, Normal({bytes / 4}, kBFloat16), name);
    SW_ASSIGN_OR_RETURN(const ReadPin pin, from.PinRead(device_.stream()));
    SW_ASSIGN_OR_RETURN(const Buffer to, memory.Allocate(Bytes(from)), name);
    // This is cudaMemcpyAsync.
    const Work copy = [&] {
      return memory.Initialize(to.bytes(), {pin.data(), to.bytes().size()});
    };
    constexpr double kNever = std::numeric_limits<double>::infinity();
    Timing best{name, bytes, kNever, kNever, target};
    for (int round = 0; round < rounds_; ++round) {
      SW_ASSIGN_OR_RETURN(const double seconds, Seconds(work), name);
      SW_ASSIGN_OR_RETURN(const double copy_seconds, Seconds(copy), name);
      best.seconds = std::min(best.seconds, seconds);
      best.copy_seconds = std::min(best.copy_seconds, copy_seconds);
    }
    timings_.push_back(std::move(best));
    return absl::OkStatus();
  }

  absl::Status TimeCopy(const std::string& name, const Tensor& src, DType dtype,
                        std::optional<double> target) {
    SW_ASSIGN_OR_RETURN(const Tensor dst, Empty(device_, src.sizes(), dtype));
    return Time(name, Bytes(src) + Bytes(dst), target, [&] { return Copy(device_, dst, src); });
  }

  absl::Status Copies() {
    SW_ASSIGN_OR_RETURN(const Tensor x, Normal({side_, side_}, kFloat32));
    SW_ASSIGN_OR_RETURN(const Tensor half, Cast(device_, x, kBFloat16));
    SW_RETURN_IF_ERROR(TimeCopy("copy", x, kFloat32, kTarget));
    SW_RETURN_IF_ERROR(TimeCopy("copy_strided", *x.Narrow(1, 0, side_ / 2), kFloat32, kTarget));
    SW_RETURN_IF_ERROR(
        TimeCopy("copy_misaligned", *half.Narrow(1, 3, side_ - 5), kBFloat16, kTarget));
    SW_RETURN_IF_ERROR(TimeCopy("copy_small", *x.Select(0, 0), kFloat32, {}));
    SW_RETURN_IF_ERROR(TimeCopy("transpose_float32", *x.Transpose(0, 1), kFloat32, kTarget));
    SW_RETURN_IF_ERROR(TimeCopy("transpose_bfloat16", *half.Transpose(0, 1), kBFloat16, kTarget));
    SW_RETURN_IF_ERROR(TimeCopy("transpose_misaligned", *x.Narrow(1, 1, side_ - 1)->Transpose(0, 1),
                                kFloat32, {}));
    SW_RETURN_IF_ERROR(TimeCopy("cast_to_bfloat16", x, kBFloat16, {}));
    SW_ASSIGN_OR_RETURN(const Tensor odd, Normal({side_, side_ - 3}, kBFloat16));
    SW_RETURN_IF_ERROR(
        TimeCopy("transpose_odd", *odd.Narrow(0, 0, side_ - 1)->Transpose(0, 1), kBFloat16, {}));
    return Time("pad", Bytes(odd) + Bytes(half), {},
                [&] { return CopyPadded(device_, half, odd); });
  }

  absl::Status OtherTypes() {
    SW_ASSIGN_OR_RETURN(const Tensor x, Normal({side_, side_}, kBFloat16));
    SW_RETURN_IF_ERROR(TimeCopy("cast_to_float16", x, kFloat16, {}));
    SW_RETURN_IF_ERROR(TimeCopy("cast_to_int32", x, kInt32, {}));
    SW_RETURN_IF_ERROR(
        TimeCopy("transpose_uint8", *x.ViewAsDType(kUInt8)->Transpose(0, 1), kUInt8, kTarget));
    SW_RETURN_IF_ERROR(TimeCopy("transpose_and_cast", *x.Transpose(0, 1), kFloat32, {}));
    for (const DType dtype : {kUInt8, kFloat64}) {
      const Tensor all = *x.ViewAsDType(dtype);
      SW_RETURN_IF_ERROR(TimeCopy(absl::StrCat("transpose_odd_", dtype),
                                  *all.Narrow(0, 1, side_ - 1)->Transpose(0, 1), dtype, {}));
    }
    SW_RETURN_IF_ERROR(TimeCopy("transpose_complex128",
                                *x.ViewAsDType(kComplex128)->Transpose(0, 1), kComplex128,
                                kTarget));
    return TimeCopy("transpose_float64", *x.ViewAsDType(kFloat64)->Transpose(0, 1), kFloat64,
                    kTarget);
  }

  absl::Status Arithmetic() {
    SW_ASSIGN_OR_RETURN(const Tensor a, Normal({side_, side_}, kBFloat16));
    SW_ASSIGN_OR_RETURN(const Tensor b, Normal({side_, side_}, kBFloat16));
    SW_ASSIGN_OR_RETURN(const Tensor out, EmptyLike(device_, a));
    SW_RETURN_IF_ERROR(Time("fill", Bytes(out), {}, [&] { return Fill(device_, out, 1.5); }));
    const auto time_add = [&](const std::string& name, DType dtype) {
      const Tensor dst = *out.ViewAsDType(dtype);
      const Tensor x = *a.ViewAsDType(dtype);
      const Tensor y = *b.ViewAsDType(dtype);
      return Time(name, 3 * Bytes(a), {}, [&] { return AddInto(device_, dst, x, y); });
    };
    SW_RETURN_IF_ERROR(time_add("add", kBFloat16));
    SW_RETURN_IF_ERROR(time_add("add_float32", kFloat32));
    SW_RETURN_IF_ERROR(time_add("add_int32", kInt32));
    const Tensor floats = *a.ViewAsDType(kFloat32);
    SW_RETURN_IF_ERROR(
        Time("sum_float32", Bytes(a), {}, [&] { return Sum(device_, floats, {1}).status(); }));
    const Tensor row = *b.Select(0, 0);
    SW_RETURN_IF_ERROR(
        Time("add_row", 2 * Bytes(a), {}, [&] { return AddInto(device_, out, a, row); }));
    SW_RETURN_IF_ERROR(
        Time("sum_rows", Bytes(a), {}, [&] { return Sum(device_, a, {1}).status(); }));
    SW_RETURN_IF_ERROR(
        Time("sum_columns", Bytes(a), {}, [&] { return Sum(device_, a, {0}).status(); }));
    return Time("sum_all", Bytes(a), {}, [&] { return Sum(device_, a).status(); });
  }

  absl::Status Flattening() {
    struct List {
      std::string suffix;
      int64_t count;
      int64_t length;
      DType dtype;
      std::optional<double> target;
    };
    const int64_t large = side_ * side_ / 256;
    for (const auto& [suffix, count, length, dtype, target] :
         {List{"", 128, large, kFloat32, kTarget},
          List{"_odd", 128, 2 * large - 1, kBFloat16, kTarget},
          List{"_small", std::min<int64_t>(10'000, side_), 256, kFloat32, {}}}) {
      SW_ASSIGN_OR_RETURN(const Tensor pattern, Normal({length}, dtype));
      std::vector<Tensor> members;
      for (int64_t i = 0; i < count; ++i) {
        SW_ASSIGN_OR_RETURN(Tensor member, Clone(device_, pattern));
        members.push_back(std::move(member));
      }
      const int64_t bytes = 2 * count * Bytes(pattern);
      SW_RETURN_IF_ERROR(Time("flatten" + suffix, bytes, target,
                              [&] { return FlattenDenseTensors(device_, members).status(); }));
      SW_ASSIGN_OR_RETURN(const BucketPlan plan, BucketPlan::Make(members));
      SW_ASSIGN_OR_RETURN(const Buckets buckets, Buckets::Zeros(device_, plan));
      SW_RETURN_IF_ERROR(buckets.Pack(device_, members));
      SW_RETURN_IF_ERROR(Time("unflatten" + suffix, bytes, target,
                              [&] { return buckets.Unpack(device_, members); }));
    }
    return absl::OkStatus();
  }

  absl::Status TimeQuantize(const std::string& name, const Tensor& values) {
    SW_ASSIGN_OR_RETURN(const MxTensor mx, QuantizeMx(device_, values));
    return Time(name, Bytes(values) + Bytes(mx), kTarget,
                [&] { return QuantizeMxInto(device_, mx, values); });
  }

  absl::Status Mx() {
    SW_ASSIGN_OR_RETURN(const Tensor x, Normal({side_, side_}, kBFloat16));
    struct Form {
      const char* name;
      MxDirection direction;
      MxScaleLayout layout;
      MxElement element = MxElement::kE4M3;
    };
    for (const auto& [name, direction, layout, element] :
         {Form{"rowwise", kRowwise, MxScaleLayout::kCompact},
          Form{"swizzled", kRowwise, MxScaleLayout::kSwizzled},
          Form{"columnwise", kColumnwise, MxScaleLayout::kCompact},
          Form{"mxfp4", kRowwise, MxScaleLayout::kCompact, MxElement::kE2M1}}) {
      const MxOptions options{element};
      SW_ASSIGN_OR_RETURN(const MxTensor mx, QuantizeMx(device_, x, options, direction, layout));
      SW_ASSIGN_OR_RETURN(const Tensor out, EmptyLike(device_, x));
      const int64_t bytes = Bytes(x) + Bytes(mx);
      SW_RETURN_IF_ERROR(Time(absl::StrCat("quantize_", name), bytes, kTarget,
                              [&] { return QuantizeMxInto(device_, mx, x, options); }));
      SW_RETURN_IF_ERROR(Time(absl::StrCat("dequantize_", name), bytes, {},
                              [&] { return DequantizeMxInto(device_, out, mx); }));
      if (layout == MxScaleLayout::kSwizzled) continue;
      SW_ASSIGN_OR_RETURN(const Tensor floats, Empty(device_, x.sizes(), kFloat32));
      SW_RETURN_IF_ERROR(Time(absl::StrCat("dequantize_", name, "_32"), Bytes(floats) + Bytes(mx),
                              {}, [&] { return DequantizeMxInto(device_, floats, mx); }));
    }
    SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(device_, x, kFloat32));
    SW_RETURN_IF_ERROR(TimeQuantize("quantize_float32", wide));
    SW_RETURN_IF_ERROR(TimeQuantize("quantize_transposed", *x.Transpose(0, 1)));
    SW_ASSIGN_OR_RETURN(const MxPair pair,
                        QuantizeMxBothWays(device_, x, {}, MxScaleLayout::kSwizzled));
    SW_RETURN_IF_ERROR(Time("quantize_both", Bytes(x) + 2 * Bytes(pair.rowwise), kTarget,
                            [&] { return QuantizeMxBothWaysInto(device_, pair, x); }));

    std::vector<int32_t> cuts(16, static_cast<int32_t>(side_));
    std::generate(cuts.begin(), cuts.end() - 1,
                  [&] { return static_cast<int32_t>(random_() % side_); });
    std::ranges::sort(cuts);
    SW_ASSIGN_OR_RETURN(const Tensor ends, FromValues<int32_t>(device_, {std::ssize(cuts)}, cuts));
    SW_ASSIGN_OR_RETURN(const RaggedMx ragged, QuantizeMxRagged(device_, x, ends));
    SW_RETURN_IF_ERROR(Time("requantize_ragged", 2 * Bytes(pair.rowwise), kTarget,
                            [&] { return RequantizeMxRagged(device_, ragged).status(); }));
    return Time("quantize_ragged", Bytes(x) + Bytes(pair.rowwise), {}, [&] {
      return QuantizeMxRagged(device_, x, ends, {}, {kRowwise}, MxScaleLayout::kSwizzled).status();
    });
  }

  // A scale for a whole row or matrix takes a second pass over the values, which is counted.
  absl::Status OtherBlockFormats() {
    SW_ASSIGN_OR_RETURN(const Tensor x, Normal({side_, side_}, kBFloat16));
    for (const BlockFormat& format : {kNvFp4, Fp8Format(kBlock1x128), Fp8Format(kBlock128x128),
                                      Fp8Format(kBlockRow), Fp8Format(kBlockMatrix)}) {
      const MxOptions options = MxOptions::For(format);
      SW_ASSIGN_OR_RETURN(const MxTensor mx, QuantizeMx(device_, x, options));
      const int64_t passes = options.uses_amax() || format.block == kBlockRow ? 2 : 1;
      SW_RETURN_IF_ERROR(Time(absl::StrCat("quantize_", format), passes * Bytes(x) + Bytes(mx),
                              kTarget, [&] { return QuantizeMxInto(device_, mx, x, options); }));
      if (format != kNvFp4 && format.block != kBlock128x128) continue;
      SW_ASSIGN_OR_RETURN(const Tensor out,
                          Empty(device_, x.sizes(), format == kNvFp4 ? kBFloat16 : kFloat32));
      SW_RETURN_IF_ERROR(Time(absl::StrCat("dequantize_", format), Bytes(out) + Bytes(mx), {},
                              [&] { return DequantizeMxInto(device_, out, mx); }));
    }
    return absl::OkStatus();
  }

  absl::Status Lookups() {
    constexpr int64_t kDim = 128;
    constexpr int32_t kBag = 64;
    const int64_t rows = side_ * side_ / 128;
    std::vector<int32_t> index_list(side_ * kBag);
    std::ranges::generate(index_list, [&] { return static_cast<int32_t>(random_() % rows); });
    std::vector<int32_t> offset_list(side_ + 1);
    std::ranges::generate(offset_list, [next = -kBag]() mutable { return next += kBag; });
    SW_ASSIGN_OR_RETURN(const Tensor indices,
                        FromValues<int32_t>(device_, {side_ * kBag}, index_list));
    SW_ASSIGN_OR_RETURN(const Tensor offsets,
                        FromValues<int32_t>(device_, {side_ + 1}, offset_list));
    SW_ASSIGN_OR_RETURN(const Tensor out, Empty(device_, {side_, kDim}, kFloat32));
    for (const EmbeddingFormat format : {EmbeddingFormat::kInt8, EmbeddingFormat::kInt4}) {
      SW_ASSIGN_OR_RETURN(const EmbeddingLayout layout,
                          EmbeddingLayout::Make({{rows, kDim, format}}));
      SW_ASSIGN_OR_RETURN(const Tensor halves, Normal({layout.nbytes() / 2}, kFloat16));
      SW_ASSIGN_OR_RETURN(const EmbeddingTables tables,
                          EmbeddingTables::Wrap(layout, *halves.ViewAsDType(kUInt8)));
      const int64_t bytes =
          indices.numel() * layout.table(0).row_bytes + Bytes(indices) + Bytes(out);
      SW_RETURN_IF_ERROR(Time(absl::StrCat("lookup_", EmbeddingFormatName(format)), bytes, {}, [&] {
        return LookupEmbeddingsInto(device_, out, tables, indices, offsets,
                                    {.bounds_check = BoundsCheck::kRepair});
      }));
    }
    return absl::OkStatus();
  }

  absl::Status Attention() {
    SW_ASSIGN_OR_RETURN(const Tensor all, Normal({3, 1, 16, side_ / 16, 64}, kBFloat16));
    return Time("attention", Bytes(all) / 3 * 4, {}, [&] {
      return ScaledDotProductAttention(device_, *all.Select(0, 0), *all.Select(0, 1),
                                       *all.Select(0, 2))
          .status();
    });
  }

  absl::Status TimeProduct(const std::string& pass, const std::string& format,
                           std::optional<double> peer_target, int64_t bytes, const RaggedOperand& a,
                           const RaggedOperand& b, const Tensor& offs) {
    SW_ASSIGN_OR_RETURN(const Tensor out, GroupedMm(device_, a, b, offs, kBFloat16));
    SW_RETURN_IF_ERROR(Time(absl::StrCat(pass, "_", format), bytes + Bytes(out), {},
                            [&] { return GroupedMmInto(device_, out, a, b, offs); }));
    timings_.back().peer = pass + "_bfloat16";
    timings_.back().peer_target = peer_target;
    return absl::OkStatus();
  }

  // Each stands beside PyTorch's product in bfloat16, whatever its own format.
  absl::Status Experts() {
    const int64_t experts = std::max<int64_t>(side_ / 512, 2);
    const int64_t width = std::max<int64_t>(side_ / 4, 160);
    const int32_t many = side_ < 2048 ? 40 : 512;
    SW_ASSIGN_OR_RETURN(const Tensor w, Normal({experts, width, width}, kBFloat16));
    for (const int32_t tokens : {1, 16, many}) {
      std::vector<int32_t> ends(experts);
      std::ranges::generate(ends, [tokens, end = 0]() mutable { return end += tokens; });
      SW_ASSIGN_OR_RETURN(const Tensor offs, FromValues<int32_t>(device_, {experts}, ends));
      SW_ASSIGN_OR_RETURN(const Tensor x, Normal({ends.back(), width}, kBFloat16));
      const std::string pass = absl::StrCat("experts_", tokens);
      SW_RETURN_IF_ERROR(
          TimeProduct(pass, "bfloat16", {}, Bytes(x) + Bytes(w), x, Transposed(w), offs));
      for (const BlockFormat& format : {kMxFp8, kMxFp4, kNvFp4, Fp8Format(kBlock128x128)}) {
        SW_ASSIGN_OR_RETURN(const MxTensor mx, QuantizeMx(device_, w, MxOptions::For(format)));
        const double target = tokens == many ? 0.6 : format.elements_per_byte() == 2 ? 2.5 : 1.7;
        SW_RETURN_IF_ERROR(TimeProduct(pass, absl::StrCat(format), target, Bytes(x) + Bytes(mx), x,
                                       Transposed(mx), offs));
      }
      if (tokens != many) continue;
      SW_ASSIGN_OR_RETURN(const MxTensor by_columns, QuantizeMx(device_, w, {}, kColumnwise));
      SW_ASSIGN_OR_RETURN(const RaggedMx both,
                          QuantizeMxRagged(device_, x, offs, {}, {kRowwise, kColumnwise}));
      SW_RETURN_IF_ERROR(TimeProduct("input_grad", "mxfp8", 0.6, x.numel() + Bytes(by_columns),
                                     both, by_columns, offs));
      SW_RETURN_IF_ERROR(
          TimeProduct("weight_grad", "mxfp8", 0.6, 2 * x.numel(), Transposed(both), both, offs));
    }
    return absl::OkStatus();
  }

  absl::Status OtherProducts() {
    for (const auto& [name, dtype, width] : {std::tuple("matmul", kBFloat16, side_ / 4),
                                             std::tuple("matmul_odd", kBFloat16, side_ / 4 - 1),
                                             std::tuple("matmul_float32", kFloat32, side_ / 4)}) {
      SW_ASSIGN_OR_RETURN(const Tensor x, Normal({width, width}, dtype));
      SW_ASSIGN_OR_RETURN(const Tensor out, EmptyLike(device_, x));
      SW_RETURN_IF_ERROR(
          Time(name, 3 * Bytes(x), {}, [&] { return MatmulInto(device_, out, x, x); }));
    }
    return absl::OkStatus();
  }

  // A graph holds the table of a flatten in its kernels' parameters.
  absl::Status Graphs() {
    SW_ASSIGN_OR_RETURN(const Tensor x, Normal({side_}, kFloat32));
    const std::vector<Tensor> members(100, x);
    const auto flatten = [&] { return FlattenDenseTensors(device_, members).status(); };
    SW_ASSIGN_OR_RETURN(const cuda::Graph graph, cuda::Graph::Capture(device_, flatten));
    return Time("graph_of_flatten", 2 * std::ssize(members) * Bytes(x), {},
                [&] { return graph.Launch(); });
  }

  const Context& device_;
  const int64_t side_;
  const int rounds_;
  const int calls_;
  std::mt19937 random_;
  std::vector<Timing> timings_;
};

}  // namespace

absl::StatusOr<std::vector<Timing>> TimeKernels(const Context& device, int64_t side, int rounds,
                                                int calls) {
  return Timer(device, side, rounds, calls).Run();
}

}  // namespace stridewise::gpu_check
