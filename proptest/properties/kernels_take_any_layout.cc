// Stridewise's own kernels under the layout checker, with no contracts. Every output may overlap
// the inputs of its sizes, and the kernels must give the same bits in every layout.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dlpack/dlpack.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/proptest/layouts/kernel.h"

namespace stridewise::layouts {
namespace {

using enum DType;

const Context& TheContext() {
  static const auto* const context = new Context({.threads = 2});
  return *context;
}

Tensor Borrow(const Argument& argument) {
  const auto deleter = [](DLManagedTensor* managed) { delete managed; };
  return ImportDLPack(new DLManagedTensor{*argument.dlpack(), nullptr, deleter}).value();
}

absl::Status Return(Call& call, const char* name, const absl::StatusOr<Tensor>& tensor) {
  SW_RETURN_IF_ERROR(tensor.status());
  SW_ASSIGN_OR_RETURN(DLManagedTensorVersioned * exported, ExportDLPack(*tensor));
  call.Return(name, exported->dl_tensor);
  exported->deleter(exported);
  return absl::OkStatus();
}

// The checker does not count a refusal as a failure, but these kernels have no reason to refuse.
template <typename Function>
void Run(Kernel& kernel, Function function) {
  kernel.options.rtol = 0;
  kernel.Run([function](Call& call) {
    const absl::Status status = function(call);
    if (status.ok()) return;
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    std::abort();
  });
}

SW_LAYOUT_KERNEL(Copy, kernel) {
  kernel.Input("src", kFloat32, {"b", "m", "n"});
  kernel.Output("dst", kFloat32, {"b", "m", "n"}).MayOverlap("src");
  Run(kernel, [](Call& call) {
    return stridewise::Copy(TheContext(), Borrow(call["dst"]), Borrow(call["src"]));
  });
}

SW_LAYOUT_KERNEL(Cast, kernel) {
  kernel.Input("src", kFloat32, {"n", "c", "h", 3});
  kernel.Returns("cast", {.strides_like = "src"});
  Run(kernel, [](Call& call) {
    return Return(call, "cast", Cast(TheContext(), Borrow(call["src"]), kFloat8E4M3));
  });
}

SW_LAYOUT_KERNEL(Fill, kernel) {
  kernel.Output("dst", kInt16, {"m", "n"});
  Run(kernel, [](Call& call) { return Fill(TheContext(), Borrow(call["dst"]), int64_t{7}); });
}

SW_LAYOUT_KERNEL(Flip, kernel) {
  kernel.Input("src", kInt8, {"m", "n"});
  kernel.Returns("flipped", {.view_of = "src"});
  Run(kernel, [](Call& call) { return Return(call, "flipped", Borrow(call["src"]).Flip({1})); });
}

SW_LAYOUT_KERNEL(Cat, kernel) {
  kernel.Input("a", kFloat16, {"m", "n"});
  kernel.Input("b", kFloat32, {"m", "k"});
  kernel.Returns("joined", {.contiguous = true});
  Run(kernel, [](Call& call) {
    return Return(call, "joined", Cat(TheContext(), {Borrow(call["a"]), Borrow(call["b"])}, 1));
  });
}

SW_LAYOUT_KERNEL(Add, kernel) {
  kernel.Input("a", kBFloat16, {"m", "n"});
  kernel.Input("bias", kFloat32, {"n"});
  kernel.Output("out", kBFloat16, {"m", "n"}).MayOverlap("a");
  Run(kernel, [](Call& call) {
    return AddInto(TheContext(), Borrow(call["out"]), Borrow(call["a"]), Borrow(call["bias"]));
  });
}

SW_LAYOUT_KERNEL(Sum, kernel) {
  kernel.Input("src", kInt32, {"b", "m", "n"});
  kernel.Returns("sums", {.contiguous = true});
  Run(kernel, [](Call& call) {
    return Return(call, "sums", Sum(TheContext(), Borrow(call["src"]), {0, 2}));
  });
}

SW_LAYOUT_KERNEL(QuantizeMx, kernel) {
  kernel.Input("values", kBFloat16, {"m", "32*blocks"});
  kernel.Output("data", kFloat8E4M3, {"m", "32*blocks"});
  kernel.Output("scales", kFloat8E8M0, {"m", "blocks"});
  kernel.Dim("blocks", {.max = 9});
  Run(kernel, [](Call& call) {
    return QuantizeMxInto(TheContext(), {Borrow(call["data"]), Borrow(call["scales"])},
                          Borrow(call["values"]));
  });
}

SW_LAYOUT_KERNEL(QuantizeMxColumnwise, kernel) {
  kernel.Input("values", kFloat32, {"32*blocks", "n"});
  kernel.Output("data", kFloat8E5M2, {"32*blocks", "n"});
  kernel.Output("scales", kFloat8E8M0, {"blocks", "n"});
  kernel.Dim("blocks", {.max = 3});
  Run(kernel, [](Call& call) {
    return QuantizeMxInto(TheContext(),
                          {Borrow(call["data"]), Borrow(call["scales"]), MxDirection::kColumnwise},
                          Borrow(call["values"]), {MxElement::kE5M2});
  });
}

SW_LAYOUT_KERNEL(DequantizeMxFp4, kernel) {
  kernel.Input("data", kUInt8, {"m", "16*blocks"}).Values(0, 255);
  kernel.Input("scales", kFloat8E8M0, {"m", "blocks"});
  kernel.Output("values", kFloat32, {"m", "32*blocks"});
  kernel.Dim("blocks", {.max = 9});
  Run(kernel, [](Call& call) {
    return DequantizeMxInto(TheContext(), Borrow(call["values"]),
                            {Borrow(call["data"]), Borrow(call["scales"])});
  });
}

SW_LAYOUT_KERNEL(Matmul, kernel) {
  kernel.Input("a", kFloat32, {"m", "k"});
  kernel.Input("b", kBFloat16, {"k", "n"});
  kernel.Output("out", kFloat32, {"m", "n"}).MayOverlap("a");
  Run(kernel, [](Call& call) {
    return MatmulInto(TheContext(), Borrow(call["out"]), Borrow(call["a"]), Borrow(call["b"]));
  });
}

SW_LAYOUT_KERNEL(GroupedMm, kernel) {
  kernel.Input("a", kBFloat16, {"m", "k"});
  kernel.Input("b", kBFloat16, {"groups", "k", "n"});
  kernel.Input("offs", kInt32, {"groups"}).Values([](int64_t group, const Dims& dims) {
    const int64_t end = (group + 1) * dims["m"] / dims["groups"];
    return static_cast<double>(end);
  });
  kernel.Dim("groups", {.max = 5});
  Run(kernel, [](Call& call) {
    return Return(
        call, "out",
        GroupedMm(TheContext(), Borrow(call["a"]), Borrow(call["b"]), Borrow(call["offs"])));
  });
}

SW_LAYOUT_KERNEL(ScaledMm, kernel) {
  kernel.Input("a", kFloat8E4M3, {"m", "k"});
  kernel.Input("b", kFloat8E4M3, {"k", "n"});
  kernel.Input("scale_a", kFloat32, {"m", 1});
  kernel.Input("scale_b", kFloat32, {1, "n"});
  Run(kernel, [](Call& call) {
    return Return(call, "out",
                  ScaledMm(TheContext(), Borrow(call["a"]), Borrow(call["b"]),
                           Borrow(call["scale_a"]), Borrow(call["scale_b"])));
  });
}

SW_LAYOUT_KERNEL(Attention, kernel) {
  kernel.Input("query", kFloat16, {2, "l", "d"});
  kernel.Input("key", kFloat16, {2, "s", "d"});
  kernel.Input("value", kFloat16, {2, "s", "dv"});
  kernel.Input("mask", kFloat16, {"l", "s"});
  kernel.Dim("d", {.min = 1, .max = 24});
  Run(kernel, [](Call& call) {
    return Return(
        call, "out",
        ScaledDotProductAttention(TheContext(), Borrow(call["query"]), Borrow(call["key"]),
                                  Borrow(call["value"]), Borrow(call["mask"])));
  });
}

SW_LAYOUT_KERNEL(EmbeddingBags, kernel) {
  kernel.Input("table", kFloat32, {"rows", "dim"});
  kernel.Input("indices", kInt32, {"n"}).IndicesInto("rows");
  kernel.Input("weights", kFloat32, {"n"});
  kernel.Input("offsets", kInt64, {"bags+1"}).Values([](int64_t bag, const Dims& dims) {
    const int64_t start = bag * dims["n"] / dims["bags"];
    return static_cast<double>(start);
  });
  kernel.Output("out", kFloat32, {"bags", "dim"});
  for (const char* name : {"rows", "dim", "bags"}) kernel.Dim(name, {.min = 1, .max = 40});
  Run(kernel, [](Call& call) -> absl::Status {
    SW_ASSIGN_OR_RETURN(
        const EmbeddingTables tables,
        QuantizeEmbeddings(TheContext(), {Borrow(call["table"])}, {EmbeddingFormat::kInt8}));
    // Stride 0 would repeat an offset, which is rightly refused unless it is repaired.
    return LookupEmbeddingsInto(
        TheContext(), Borrow(call["out"]), tables, Borrow(call["indices"]), Borrow(call["offsets"]),
        {.per_sample_weights = Borrow(call["weights"]), .bounds_check = BoundsCheck::kRepair});
  });
}

SW_LAYOUT_KERNEL(Flatten, kernel) {
  kernel.Input("a", kBFloat16, {"m", "n"});
  kernel.Input("b", kBFloat16, {"k"});
  kernel.Returns("flat", {.contiguous = true});
  Run(kernel, [](Call& call) {
    return Return(call, "flat",
                  FlattenDenseTensors(TheContext(), {Borrow(call["a"]), Borrow(call["b"])}));
  });
}

}  // namespace
}  // namespace stridewise::layouts
