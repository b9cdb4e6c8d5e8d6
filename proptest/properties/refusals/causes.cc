// A call whose operand was released or overwritten is refused, by a message that says so.

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// A valid call, and its operands under the names that its errors use.
struct Call {
  Tensor Square(const char* name) {
    const Tensor square = Zeros(ReferenceContext(), {32, 32}, DType::kFloat32).value();
    operands.emplace_back(name, square);
    return square;
  }

  MxTensor Quantized(const MxOptions& options, MxDirection direction) {
    const Tensor values = Zeros(ReferenceContext(), {32, 32}, DType::kFloat32).value();
    const MxTensor mx = QuantizeMx(ReferenceContext(), values, options, direction).value();
    operands.insert(operands.end(), {{"data", mx.data}, {"scales", mx.scales}});
    return mx;
  }

  std::vector<std::pair<const char*, Tensor>> operands;
  std::function<absl::Status(const Context&)> run;
};

void DrawPlainCall(Source& source, Call& call) {
  const int64_t kind = source.Int(0, 3);
  constexpr const char* kNames[][3] = {{"output", "first operand", "second operand"},
                                       {"out", "a", "b"},
                                       {"tensor 0", "tensor 1", "tensor 2"},
                                       {"destination", "source", nullptr}};
  std::vector<Tensor> x;
  for (const char* name : kNames[kind]) {
    if (name != nullptr) x.push_back(call.Square(name));
  }
  call.run = [kind, x](const Context& context) {
    if (kind == 0) return AddInto(context, x[0], x[1], x[2]);
    if (kind == 1) return MatmulInto(context, x[0], x[1], x[2]);
    return kind == 2 ? Cat(context, x, 0).status() : Copy(context, x[0], x[1]);
  };
}

void DrawBlockCall(Source& source, Call& call) {
  const MxOptions options = source.Bool() ? DrawBlockOptions(source) : MxOptions();
  const int64_t kind = source.Int(0, 2);
  const MxTensor rowwise = call.Quantized(options, MxDirection::kRowwise);
  if (kind == 0) call.operands[0].first = call.operands[1].first = "input";
  const Tensor values = call.Square(kind == 0 ? "values" : "input");
  const MxPair pair{rowwise,
                    kind == 2 ? call.Quantized(options, MxDirection::kColumnwise) : rowwise};
  call.run = [=](const Context& context) {
    if (kind == 0) return DequantizeMxInto(context, values, rowwise);
    return kind == 1 ? QuantizeMxInto(context, rowwise, values, options)
                     : QuantizeMxBothWaysInto(context, pair, values, options);
  };
}

absl::Status RefusalsNameTheirOperand(Source& source) {
  Call call;
  source.Bool() ? DrawBlockCall(source, call) : DrawPlainCall(source, call);
  const auto [name, operand] = source.PickFrom(call.operands);
  source.Log("release the ", name);
  source.Reached(name);
  SW_RETURN_IF_ERROR(operand.storage().Release());
  const absl::Status status = call.run(DrawContext(source));
  SW_CLAIM(absl::IsFailedPrecondition(status) &&
               absl::StrContains(status.message(), absl::StrCat(": ", name, ": the storage of")),
           status);
  return absl::OkStatus();
}

// A function may overwrite an input. A later use of that input then has no record of its values.
absl::Status OverwrittenInputsGiveNoGradient(Source& source) {
  using autograd::Variable;
  const Context& context = ReferenceContext();
  enum Input : uint8_t { kLeaf, kConstant, kResult };
  const Input kind = source.Pick({kLeaf, kConstant, kResult});
  const bool used_again = source.Bool();
  source.Log("input ", kind, used_again ? ", used again" : "");
  SW_ASSIGN_OR_RETURN(const Variable leaf, Variable::Leaf(*Zeros(context, {}, DType::kFloat32)));
  const Variable input = kind == kLeaf       ? leaf
                         : kind == kConstant ? Variable(*Zeros(context, {}, DType::kFloat32))
                                             : *Clone(context, leaf);
  const auto backward = [](const autograd::BackwardCall& call) {
    return autograd::Gradients{call.gradient(), call.gradient()};
  };
  Variable root = autograd::Record({"overwrite", {input, leaf}, backward, {}, {0}},
                                   autograd::Value(*Zeros(context, {}, DType::kFloat32)));
  if (used_again) root = *Add(context, root, input);
  const absl::Status status = Backward(context, root);
  source.Reached(status.ok() ? "accepted" : "refused");
  SW_CLAIM(status.ok() == (kind != kResult || !used_again), status);
  SW_CLAIM(status.ok() || absl::StrContains(status.message(), "overwrote an argument"), status);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(OverwrittenInputsGiveNoGradient, "accepted", "refused");
SW_PROPERTY(RefusalsNameTheirOperand, "output", "b", "tensor 2", "source", "input", "values",
            "data", "scales");

}  // namespace stridewise::proptest
