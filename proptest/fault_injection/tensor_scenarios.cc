#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/tensor/print.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/fault_injection/views.h"
#include "stridewise/proptest/generators.h"

namespace stridewise::proptest {
namespace {

using enum DType;

void Create(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker);
  const DType dtype = DrawDType(checker.source());
  SW_TRY(checker, Empty(context, sizes, dtype));
  SW_TRY(checker, Zeros(context, sizes, dtype));
  const Tensor like = Input(checker, sizes, dtype);
  SW_TRY(checker, EmptyLike(context, like));
  const IntVector strides = Ints(checker, like.strides());
  SW_TRY(checker, EmptyStrided(context, sizes, strides, dtype));
  const IntVector order = Ints(checker, DrawPermutation(checker.source(), like.rank()));
  if (const auto layout = SW_TRY(checker, Layout::Packed(sizes, order))) {
    SW_TRY(checker, EmptyWithLayout(context, *layout, dtype));
  }
  const std::vector<float> values(like.numel() % 64);
  SW_TRY(checker, FromValues<float>(context, sizes, values));
  const int64_t nbytes = Int(checker, 8);
  SW_TRY(checker, Storage::Allocate(context.allocator(), nbytes));
  const int64_t unreal = Size(checker, {8});
  SW_TRY(checker, Storage::Allocate(HostAllocator(), unreal));
}

void Views(CallChecker& checker) {
  const IntVector sizes = Sizes(checker, 2, 4);
  const Tensor x = Input(checker, sizes, DrawDType(checker.source()));
  const std::optional<Tensor> view = TryView(checker, x, x.layout());
  if (!view) return;
  const DType dtype = Type(checker, {x.dtype()});
  SW_TRY(checker, view->ViewAsDType(dtype));
  const int64_t from = Int(checker, 4);
  const int64_t to = Int(checker, 4);
  SW_TRY(checker, Reinterpret(view->layout(), from, to));
  SW_TRY(checker, absl::StatusOr<Tensor>(view->Detach()));
}

void Elements(CallChecker& checker) {
  const Tensor x = Output(checker, Sizes(checker), kInt16);
  IntVector index;
  for (const int64_t size : x.sizes())
    index.push_back(size == 0 ? 0 : checker.source().Int(-size, size - 1));
  index = Ints(checker, index);
  if (!x.empty() || checker.has_invalid_argument()) {
    SW_TRY(checker, Set<int16_t>(x, index, 7));
    SW_TRY(checker, Get<int16_t>(x, index));
  }
  SW_TRY(checker, ToVector<int16_t>(x));
  const IntVector sizes =
      Ints(checker, {checker.source().Pick({2, 20}), checker.source().Pick({1, 3, 20})});
  const Tensor shown = Input(checker, sizes, DrawDType(checker.source()));
  SW_TRY(checker, absl::StatusOr<size_t>(ToString(shown).size()));
}

void Storages(CallChecker& checker) {
  const Context& context = checker.context();
  const Tensor borrowed = Input(checker, Sizes(checker), kFloat32);
  std::optional<Tensor> x =
      checker.DrawInvalid() ? borrowed : SW_TRY(checker, Clone(context, borrowed));
  if (!x) return;
  checker.Watch([handle = &*x] { return handle->layout().ToString(); });
  const Storage storage = x->storage();
  MaybeReleaseOrPin(checker, *x);
  const int64_t nbytes = Int(checker, storage.nbytes() + checker.source().Int(0, 9));
  SW_TRY(checker, storage.Resize(nbytes));
  SW_TRY(checker, storage.Release());
  SW_TRY(checker, storage.Regrow());
  const Storage both[] = {borrowed.storage(), storage};
  SW_TRY(checker, Storage::ReleaseAll(both));
  const bool fill_fails = checker.DrawInvalid();
  const auto fill = [&](absl::Span<std::byte> bytes) {
    std::fill(bytes.begin(), bytes.end(), std::byte{1});
    return fill_fails ? absl::DataLossError("lost") : absl::OkStatus();
  };
  SW_TRY(checker, storage.Restore(fill));
  MaybeReleaseOrPin(checker, *x);
  const IntVector sizes = Sizes(checker);
  checker.DisableHeapFaults();  // The storage must grow before the view of it can be made.
  SW_TRY(checker, Resize(context, *x, sizes));
}

Scalar DrawScalar(CallChecker& checker) {
  Source& source = checker.source();
  if (!checker.DrawInvalid()) return source.Pick<Scalar>({int64_t{1}, true, 2.0});
  if (source.Bool()) return source.HostileInt();
  return source.Pick({-1.0, 300.0, 1e5, 1e39, -1e300, std::numeric_limits<double>::infinity()});
}

void Copies(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker);
  const DType dtype = DrawDType(checker.source());
  const Tensor src = Input(checker, sizes, dtype);
  const Tensor dst =
      Output(checker, sizes, checker.source().Bool() ? DrawDType(checker.source()) : dtype);
  SW_TRY(checker, Copy(context, dst, src));
  if (dst.rank() > 0) SW_TRY(checker, Copy(context, dst, *dst.Flip({0})));
  const Scalar value = DrawScalar(checker);
  SW_TRY(checker, Fill(context, dst, value));
  SW_TRY(checker, Clone(context, src));
  SW_TRY(checker, Cast(context, src, dst.dtype()));
  SW_TRY(checker, Contiguous(context, src));
  const IntVector flat = Ints(checker, {src.numel()});
  SW_TRY(checker, Reshape(context, src, flat));
}

void Arithmetic(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker, 0, 4);
  const auto operand = [&] {
    const DType dtype =
        Type(checker, {kFloat32, kBFloat16, kFloat16, kInt8, kUInt8, kBool, kFloat64});
    return Input(checker, checker.source().OneIn(4) ? IntSpan() : sizes, dtype);
  };
  const Tensor a = operand();
  const Tensor b = operand();
  SW_TRY(checker, Add(context, a, b));
  SW_TRY(checker, Mul(context, a, b));
  const Tensor out = Output(checker, sizes, Type(checker, {kFloat32, kFloat16}));
  SW_TRY(checker, AddInto(context, out, a, b));
  if (out.rank() > 0) SW_TRY(checker, MulInto(context, out, *out.Flip({0}), *out.Flip({-1})));
  const IntVector dims = Ints(checker, checker.source().Bool() ? IntVector{-1} : IntVector{});
  const bool keep_dims = checker.source().Bool();
  SW_TRY(checker, Sum(context, a, dims, keep_dims));
}

void Joins(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker, 1, 5);
  std::vector<Tensor> parts;
  for (int64_t count = checker.DrawInvalid() ? 0 : checker.source().Int(1, 3); count > 0; --count) {
    parts.push_back(Input(checker, checker.source().OneIn(6) ? IntVector{0} : sizes, kBFloat16));
  }
  const int64_t dim = Int(checker, -1);
  SW_TRY(checker, Cat(context, parts, dim));
  const std::optional<Tensor> flat = SW_TRY(checker, FlattenDenseTensors(context, parts));
  const Tensor whole = Input(checker, {flat ? flat->numel() : 0}, kBFloat16);
  SW_TRY(checker, UnflattenDenseTensors(context, whole, parts));
}

template <typename Managed>
void ImportOrDelete(CallChecker& checker, std::optional<Managed*> exported) {
  Managed* managed = checker.DrawInvalid() ? nullptr : exported.value_or(nullptr);
  if (SW_TRY(checker, ImportDLPack(managed))) return;
  if (exported) (*exported)->deleter(*exported);
}

// An export counts as a write.
void DLPack(CallChecker& checker) {
  const IntVector sizes = Sizes(checker);
  const Tensor x = Output(checker, sizes, DrawDType(checker.source()));
  const Access access = checker.source().Pick({Access::kReadWrite, Access::kReadOnly});
  ImportOrDelete(checker, SW_TRY(checker, ExportDLPack(x, access)));
  ImportOrDelete(checker, SW_TRY(checker, ExportLegacyDLPack(x)));
}

}  // namespace

std::vector<Scenario> TensorScenarios() {
  return {{"create", Create},     {"views", Views},   {"elements", Elements},
          {"storages", Storages}, {"copies", Copies}, {"arithmetic", Arithmetic},
          {"joins", Joins},       {"dlpack", DLPack}};
}

}  // namespace stridewise::proptest
