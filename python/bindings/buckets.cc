// The classes BucketPlan and Buckets.

#include "stridewise/core/flatten/buckets.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using OptionalInts = std::optional<IntVector>;

BucketPlan MakePlan(const std::vector<Tensor>& tensors, const OptionalInts& size_limits,
                    Int member_alignment, Int world_size, const OptionalInts& order,
                    const OptionalInts& alone) {
  return OrRaise(BucketPlan::Make(
      tensors, {Owned(size_limits), member_alignment, world_size, Owned(order), Owned(alone)}));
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
          "make", MakePlan, "tensors"_a, nb::kw_only(), "size_limits"_a.none() = ToTuple(limits),
          "member_alignment"_a = 1, "world_size"_a = 1, "order"_a = nb::none(),
          "alone"_a = nb::none(),
          "Assigns tensors by dtype and size as DDP does, and aligns and pads as FSDP does.\n\n"
          "A dtype's bucket closes once its bytes reach the next of `size_limits`, of which the\n"
          "last repeats; with None, never. Members start at multiples of `member_alignment` "
          "bytes,\n"
          "and lengths are multiples of `world_size`. `order` is the permutation in which to add\n"
          "the members, and those in `alone` get a bucket each.")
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
}

template <auto method>
auto Transfer(const char* name) {
  return [name](const Buckets& self, const std::vector<Variable>& operands,
                std::optional<Int> bucket) {
    const std::vector<Tensor> tensors = Unrecorded(name, operands);
    RunKernel([&](const Context& context) { return (self.*method)(context, tensors, bucket); });
  };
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
      .def("pack", Transfer<&Buckets::Pack>("pack"), "tensors"_a, "bucket"_a = nb::none(),
           "Copies a tensor for each member into the views: all of them, or those of one bucket.")
      .def("unpack", Transfer<&Buckets::Unpack>("unpack"), "tensors"_a, "bucket"_a = nb::none(),
           "Copies the views back into `tensors`, in place.")
      .def("__repr__", [](Self self) { return Describe("Buckets", self.plan()); });
}

}  // namespace stridewise::python
