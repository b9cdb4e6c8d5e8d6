// Every operation that computes refuses a storage-only type in any one of its places, and names the
// type. The same call with the usual type in that place succeeds, so nothing else is refused.

#include <cstdint>

#include "absl/strings/match.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using enum DType;

// Hands out the types of a call, and replaces one of them.
struct Places {
  DType Type(DType usual = kFloat32) { return count++ == replaced ? odd : usual; }
  Tensor Of(IntSpan sizes, DType usual = kFloat32) { return *Zeros(context, sizes, Type(usual)); }
  Tensor Square(DType usual = kFloat32) { return Of({32, 32}, usual); }
  GroupedTensor Group() { return *GroupedTensor::FromTensors(context, {Square()}); }

  MxTensor Mx() const { return *QuantizeMx(context, *Zeros(context, {32, 32}, kFloat32)); }
  EmbeddingTables Tables() const {
    return *EmbeddingTables::Zeros(context,
                                   *EmbeddingLayout::Make({{32, 32, EmbeddingFormat::kInt8}}));
  }

  const Context& context;
  DType odd;
  int64_t replaced = -1;
  int64_t count = 0;
};

struct Call {
  const char* name;
  absl::Status (*run)(const Context& c, Places& p);
};

#define SW_CALL(expression)                                                       \
  Call {                                                                          \
    #expression, [](const Context& c, Places& p) { return StatusOf(expression); } \
  }

absl::Status StatusOf(absl::Status status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

constexpr Call kCalls[] = {
    SW_CALL(Add(c, p.Square(), p.Of({}))),
    SW_CALL(Mul(c, p.Of({0}), p.Of({0}))),
    SW_CALL(AddInto(c, p.Of({3}, kInt64), p.Of({3}, kInt64), p.Of({3}, kInt64))),
    SW_CALL(MulInto(c, p.Square(), p.Square(), p.Square())),
    SW_CALL(Sum(c, p.Square(), {})),
    SW_CALL(Sum(c, p.Of({0, 2}), {0})),
    SW_CALL(Cat(c, {p.Square(), p.Square()}, 0)),
    SW_CALL(Matmul(c, p.Square(), p.Square(), p.Type())),
    SW_CALL(MatmulInto(c, p.Square(), p.Square(), p.Square())),
    SW_CALL(ScaledMm(c, p.Square(kFloat8E4M3), p.Square(kFloat8E4M3), p.Of({}), p.Of({}),
                     {.bias = p.Of({32})})),
    SW_CALL(GroupedMm(c, p.Group(), p.Of({1, 32, 32}), p.Type())),
    SW_CALL(GroupedMm(c, p.Square(), p.Of({1, 32, 32}), p.Of({1}, kInt32), p.Type())),
    SW_CALL(GroupedMmWeightGrad(c, p.Group(), p.Group(), p.Type())),
    SW_CALL(ScaledDotProductAttention(c, p.Square(), p.Square(), p.Square(), p.Square())),
    SW_CALL(QuantizeMx(c, p.Square())),
    SW_CALL(QuantizeMx(c, p.Square(), MxOptions::For(kNvFp4))),
    SW_CALL(QuantizeMxBothWays(c, p.Square())),
    SW_CALL(QuantizeMxInto(c, p.Mx(), p.Square())),
    SW_CALL(DequantizeMx(c, p.Mx(), p.Type())),
    SW_CALL(DequantizeMxInto(c, p.Square(), p.Mx())),
    SW_CALL(QuantizeMx(c, p.Group())),
    SW_CALL(QuantizeMxRagged(c, p.Square(), p.Of({1}, kInt32))),
    SW_CALL(QuantizeEmbeddings(c, {p.Square()}, {EmbeddingFormat::kInt8})),
    SW_CALL(DequantizeEmbeddings(c, p.Tables(), 0, p.Type())),
    SW_CALL(p.Tables().WithIndexRemapping(c, {p.Of({3}, kInt32)})),
    SW_CALL(LookupEmbeddings(c, p.Tables(), p.Of({2}, kInt32), p.Of({2}, kInt64),
                             {.per_sample_weights = p.Of({2})}, p.Type())),
    SW_CALL(((void)c, autograd::Variable::Leaf(p.Square()))),
    SW_CALL(
        ((void)c, cost::EstimateOperation(cost::MatmulOp{{*Layout::RowMajor({32, 32}), p.Type()},
                                                         {*Layout::RowMajor({32, 32}), p.Type()}},
                                          *cost::BuiltinDevice("H100")))),
};

#undef SW_CALL

absl::Status ComputingRefusesStorageOnlyTypes(Source& source) {
  const Context& context = DrawContext(source);
  const Call call = source.PickFrom(kCalls);
  Places places{context, source.PickFrom(kStorageOnlyDTypes)};
  source.Log(call.name);
  SW_RETURN_IF_ERROR(call.run(context, places));
  places.replaced = source.Int(0, places.count - 1);
  places.count = 0;
  source.Log("again, with ", places.odd, " in place ", places.replaced);
  const absl::Status status = call.run(context, places);
  SW_CLAIM(
      absl::IsInvalidArgument(status) && absl::StrContains(status.message(), DTypeName(places.odd)),
      status.ToString());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ComputingRefusesStorageOnlyTypes);

}  // namespace stridewise::proptest
