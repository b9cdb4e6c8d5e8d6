// The classes BucketPlan and Buckets.

#include "stridewise/core/flatten/buckets.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/layouts.h"
#include "stridewise/python/bindings/interop/producers.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/devices.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using OptionalInts = std::optional<IntVector>;

using Spec = BucketPlan::Spec;

// A plan reads no element, so a PyTorch tensor need not be one that DLPack would export.
Spec SpecOfTensor(nb::handle object) {
  if (!IsPyTorchTensor(object)) {
    const Tensor tensor = ParseTensor(object);
    return {tensor.layout(), tensor.dtype()};
  }
  return {OrRaise(Layout::Lowest(ParseInts(GetAttribute(object, "shape")),
                                 ParseInts(CallMethod(object, "stride")))),
          ParseDTypeLike(GetAttribute(object, "dtype"))};
}

Spec SpecOfPair(nb::handle object) {
  const nb::tuple pair = IsSequence(object) ? Items(object) : nb::tuple();
  if (pair.size() != 2) RaiseWrongType("a pair (layout, dtype)", object);
  return {ParseLayoutObject(pair[0]), ParseDTypeLike(pair[1])};
}

template <Spec (*parse)(nb::handle)>
BucketPlan MakePlan(nb::handle members, const OptionalInts& size_limits, Int member_alignment,
                    Int world_size, const OptionalInts& order, const OptionalInts& alone) {
  return OrRaise(BucketPlan::FromSpecs(
      ParseEach<Spec>("a list or tuple of tensors", members, parse),
      {Owned(size_limits), member_alignment, world_size, Owned(order), Owned(alone)}));
}

// The arguments of MakePlan<SpecOfPair>.
nb::tuple SavePlan(const BucketPlan& plan) {
  nb::list members;
  for (const Spec& member : plan.members()) {
    members.append(nb::make_tuple(LayoutObject(member.layout), member.dtype));
  }
  const BucketOptions& options = plan.options();
  return nb::make_tuple(members, ToTuple(options.size_limits), options.member_alignment,
                        options.world_size, ToTuple(options.order), ToTuple(options.alone));
}

std::string Describe(const char* name, const BucketPlan& plan) {
  return absl::StrCat(name, "(", plan.members().size(), " members in ", plan.buckets().size(),
                      " buckets)");
}

void BindPlan(nb::module_& module) {
  using Self = const BucketPlan&;
  const std::vector<int64_t> limits = BucketOptions().size_limits;
  nb::class_<BucketPlan>(module, "BucketPlan", nb::is_final(), NoConstructor(),
                         "Which flat buffer each of many tensors goes into, and where.\n\n"
                         "BucketPlan.make makes one.")
      .def_static(
          "make", MakePlan<SpecOfTensor>, "tensors"_a, nb::kw_only(),
          "size_limits"_a.none() = ToTuple(limits), "member_alignment"_a = 1, "world_size"_a = 1,
          "order"_a = nb::none(), "alone"_a = nb::none(),
          nb::sig(
              "def make(tensors: collections.abc.Sequence[stridewise._typing.TensorLike], *, "
              "size_limits: stridewise._typing.Ints | None = (1048576, 26214400), "
              "member_alignment: typing.SupportsIndex = 1, world_size: typing.SupportsIndex = 1, "
              "order: stridewise._typing.Ints | None = None, "
              "alone: stridewise._typing.Ints | None = None) -> BucketPlan"),
          "Assigns tensors by dtype and size as DDP does, and aligns and pads as FSDP does.\n\n"
          "A dtype's bucket closes once its bytes reach the next of `size_limits`, of which the\n"
          "last repeats; with None, never. Members start at multiples of `member_alignment` "
          "bytes,\n"
          "and lengths are multiples of `world_size`. `order` is the permutation in which to add\n"
          "the members, and those in `alone` get a bucket each.\n\n"
          "No element is read, so PyTorch's tensors may require a gradient or be on any device.")
      .def_prop_ro(
          "buckets",
          [](Self self) {
            nb::typed<nb::list, nb::typed<nb::tuple, nb::int_, nb::ellipsis>> buckets = nb::list();
            for (const auto& bucket : self.buckets()) buckets.append(ToTuple(bucket.members));
            return buckets;
          },
          "The members of each bucket, by ascending offset.")
      .def_prop_ro(
          "lengths",
          [](Self self) {
            IntVector lengths;
            for (const auto& bucket : self.buckets()) lengths.push_back(bucket.numel);
            return ToTuple(lengths);
          },
          "The elements of each bucket, with its padding.")
      .def_prop_ro(
          "offsets",
          [](Self self) {
            IntVector offsets;
            for (const auto& member : self.members()) offsets.push_back(member.layout.offset());
            return ToTuple(offsets);
          },
          "The element of its bucket at which each member starts.")
      .def("__repr__", [](Self self) { return Describe("BucketPlan", self); });

  // For stridewise/_pickling.py.
  module.def("_save_bucket_plan", SavePlan,
             nb::sig("def _save_bucket_plan(plan: BucketPlan, /) -> tuple[typing.Any, ...]"));
  module.def("_load_bucket_plan", MakePlan<SpecOfPair>);
}

// The tensors of `objects`, with `stand_in(i)` for each None that has a member i.
template <typename StandIn>
std::vector<Tensor> ParseMembers(const char* operation, const Buckets& buckets, nb::handle objects,
                                 StandIn stand_in) {
  if (!IsSequence(objects)) RaiseWrongType("a list or tuple of tensors", objects);
  const nb::tuple items = Items(objects);
  if (items.size() != buckets.views().size()) {
    Raise(InvalidArgument(operation, ": ", items.size(), " tensors do not fit a plan of ",
                          buckets.views().size()));
  }
  std::vector<Tensor> tensors;
  tensors.reserve(items.size());
  for (const nb::handle item : items) {
    if (item.is_none()) {
      tensors.push_back(stand_in(tensors.size()));
      continue;
    }
    const Variable operand = ParseTensorVariable(item);
    RefuseGradients(operation, {operand});
    tensors.push_back(autograd::Held(operand.tensor()));
  }
  return tensors;
}

void Pack(const Buckets& self, nb::handle objects, std::optional<Int> bucket) {
  if (!self.flats().empty()) NoteOperand(self.flats()[0].device());
  std::optional<Tensor> zero;  // Of the widest type, so that it serves for all.
  const std::vector<Tensor> tensors = ParseMembers("pack", self, objects, [&](size_t i) {
    if (!zero) {
      zero =
          RunKernel([](const Context& context) { return Zeros(context, {}, DType::kComplex128); });
    }
    const Tensor& view = self.views()[i];
    const Layout repeated = OrRaise(Layout::Make(view.sizes(), IntVector(view.rank(), 0)));
    return OrRaise(zero->WithLayout(repeated, view.dtype()));
  });
  RunKernel([&](const Context& context) { return self.Pack(context, tensors, bucket); });
}

void Unpack(const Buckets& self, nb::handle objects, std::optional<Int> bucket) {
  // A member's own view is skipped.
  const std::vector<Tensor> tensors =
      ParseMembers("unpack", self, objects, [&](size_t i) { return self.views()[i]; });
  RunKernel([&](const Context& context) { return self.Unpack(context, tensors, bucket); });
}

}  // namespace

void BindBuckets(nb::module_& module) {
  BindPlan(module);
  using Self = const Buckets&;
  nb::class_<Buckets>(module, "Buckets", nb::is_final(), VariableSlots(),
                      "The flat buffers of a BucketPlan, and a view of them for each member.\n\n"
                      "The static methods make one.")
      .def_static(
          "zeros",
          [](const BucketPlan& plan) {
            return RunKernel([&](const Context& context) { return Buckets::Zeros(context, plan); });
          },
          "plan"_a, "New buffers, each with a storage of its own.")
      .def_static(
          "wrap",
          [](const BucketPlan& plan, const std::vector<Variable>& flats) {
            return OrRaise(Buckets::Wrap(*CurrentContext(), plan, Unrecorded("wrap", flats)));
          },
          "plan"_a, "flats"_a, "Over one contiguous buffer for each bucket, which is not copied.")
      .def_prop_ro(
          "plan", [](Self self) { return self.plan(); }, "Where each member lies.")
      .def_prop_ro(
          "flats", [](Self self) { return Opaque(self.flats()); }, "The buffer of each bucket.")
      .def_prop_ro(
          "views", [](Self self) { return Opaque(self.views()); },
          "A view for each member, in its shape and dimension order.")
      .def(
          "shard",
          [](Self self, Int bucket, Int rank) -> TensorVariable {
            return autograd::Opaque(OrRaise(self.Shard(bucket, rank)));
          },
          "bucket"_a, "rank"_a, "A view of one of the plan's `world_size` equal parts of a bucket.")
      .def(
          "pack", Pack, "tensors"_a, "bucket"_a = nb::none(),
          nb::sig("def pack(self, tensors: collections.abc.Sequence[stridewise._typing.TensorLike "
                  "| None], "
                  "bucket: typing.SupportsIndex | None = None) -> None"),
          "Copies a tensor for each member into the views: all of them, or those of one bucket.\n\n"
          "None stands for a missing gradient, and fills its view with zeros.")
      .def("unpack", Unpack, "tensors"_a, "bucket"_a = nb::none(),
           nb::sig("def unpack(self, tensors: "
                   "collections.abc.Sequence[stridewise._typing.TensorLike | None], "
                   "bucket: typing.SupportsIndex | None = None) -> None"),
           "Copies the views back into `tensors`, in place.\n\n"
           "None is skipped, so what other ranks added to a missing gradient is only in its view.")
      .def("__repr__", [](Self self) { return Describe("Buckets", self.plan()); });
}

}  // namespace stridewise::python
