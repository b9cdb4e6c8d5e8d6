// The classes dtype, Storage and Tensor, apart from views.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/print.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/elements.h"
#include "stridewise/python/bindings/convert/layouts.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// The receiver of a method that may return it.
using Self = nb::typed<nb::object, TensorObject>;
using SelfHandle = nb::handle_t<TensorObject>;

void BindDType(nb::module_& module) {
  nb::enum_<DType> dtype(module, "DType", "The type of a tensor's elements.");
  for (DType value : kAllDTypes) dtype.value(std::string(DTypeName(value)).c_str(), value);
  dtype.def_prop_ro("itemsize", ElementSize, "The size of one element in bytes.");
  for (const char* method : {"__repr__", "__str__"}) {
    dtype.def(method, [](DType self) { return absl::StrCat("stridewise.", self); });
  }
}

std::string Describe(const Storage& storage) {
  return absl::StrCat(
      "Storage(", storage.released() ? "released" : absl::StrCat(storage.nbytes(), " bytes"),
      storage.read_only() ? ", read-only" : "", ", alias_count=", storage.alias_count(), ")");
}

using Bytes = absl::Span<const std::byte>;

// A new storage that holds each of `pieces` in turn.
Storage StorageOf(absl::Span<const Bytes> pieces, bool read_only) {
  int64_t nbytes = 0;
  for (const Bytes piece : pieces) nbytes += std::ssize(piece);
  return RunKernel([&](const Context& context) -> absl::StatusOr<Storage> {
    SW_ASSIGN_OR_RETURN(Storage storage, Storage::Allocate(context.allocator(), nbytes));
    SW_ASSIGN_OR_RETURN(const WritePin pin, storage.PinWrite());
    std::byte* end = pin.data();
    for (const Bytes piece : pieces) end = std::copy(piece.begin(), piece.end(), end);
    if (!read_only) return storage;
    // Only borrowed memory can be read-only. Nothing but the deleter can reach the lender.
    return Storage::Borrow(
        Buffer(absl::MakeSpan(pin.data(), end), Access::kReadOnly, [storage] {}));
  });
}

ReadPin PinFor(const char* operation, const Storage& storage) {
  absl::StatusOr<ReadPin> pin = storage.PinRead();
  OrRaise(Annotate(pin.status(), operation));
  return *std::move(pin);
}

Storage CopyStorage(const Storage& self) {
  const ReadPin pin = PinFor("copy", self);
  return StorageOf({Bytes(pin.data(), self.nbytes())}, self.read_only());
}

// The bytes in pieces of at most `limit`, and whether they are read-only.
nb::tuple SaveStorage(const Storage& storage, Int limit) {
  if (limit < 1) Raise(InvalidArgument("pickle: the limit of a piece must be positive"));
  const ReadPin pin = PinFor("pickle", storage);
  nb::list pieces;
  for (Bytes rest(pin.data(), storage.nbytes()); !rest.empty();) {
    const Bytes piece = rest.subspan(0, limit);
    pieces.append(OrRaise(
        PyBytes_FromStringAndSize(reinterpret_cast<const char*>(piece.data()), std::ssize(piece))));
    rest.remove_prefix(piece.size());
  }
  return nb::make_tuple(Items(pieces), storage.read_only());
}

Storage LoadStorage(const nb::tuple& pieces, bool read_only) {
  const auto bytes_of = [](nb::handle piece) {
    if (!PyBytes_Check(piece.ptr())) RaiseWrongType("bytes", piece);
    return Bytes(reinterpret_cast<const std::byte*>(PyBytes_AS_STRING(piece.ptr())),
                 PyBytes_GET_SIZE(piece.ptr()));
  };
  return StorageOf(ParseEach<Bytes>("", pieces, bytes_of), read_only);
}

void BindStorage(nb::module_& module) {
  nb::class_<Storage>(
      module, "Storage", nb::is_final(), nb::is_weak_referenceable(), NoConstructor(),
      "The memory that a tensor shares with its views, from Tensor.untyped_storage.")
      .def("nbytes", &Storage::nbytes, "The size in bytes, or 0 while released.")
      .def("data_ptr", &Storage::address, "The address of byte 0, or 0 if there is none.")
      .def_prop_ro("alias_count", &Storage::alias_count, "The number of live views.")
      .def("__repr__", Describe)
      .def(
          "__eq__",
          [](const Storage& self, nb::handle other) {
            return nb::isinstance<Storage>(other) && self == nb::cast<const Storage&>(other);
          },
          nb::arg().none(), "Whether the two are one storage.")
      .def("__hash__",
           [](const Storage& self) { return reinterpret_cast<intptr_t>(self.identity()); })
      .def("__copy__", CopyStorage, "A new storage with the same bytes.")
      .def(
          "__deepcopy__",
          [](nb::handle_t<Storage> self, const nb::dict& memo) -> nb::typed<nb::object, Storage> {
            // Many objects may stand for one storage, so the key is not the usual id.
            if (!memo.contains(self)) memo[self] = CopyStorage(nb::cast<const Storage&>(self));
            return nb::object(memo[self]);
          },
          nb::sig("def __deepcopy__(self, memo: dict[typing.Any, typing.Any], /) -> Storage"))
      .def(
          "resize_",
          [](nb::handle_t<Storage> self, Int size) -> nb::typed<nb::object, Storage> {
            const auto& storage = nb::cast<const Storage&>(self);
            if (size == 0) {
              OrRaise(storage.Release());  // May run a foreign deleter, so it keeps the GIL.
            } else {
              RunKernel([&](const Context&) { return storage.Resize(size); });
            }
            return nb::borrow(self);
          },
          "size"_a,
          "Sets the size in bytes. New bytes are zero.\n\n"
          "0 releases the memory under every view: they keep their shapes, and raise RuntimeError\n"
          "on access until it grows back. Any other size must hold every live view. Refused while\n"
          "a DLPack export of the storage is alive.");
}

int64_t Length(const TensorVariable& self) {
  if (self.tensor().rank() == 0) throw nb::type_error("a tensor of rank 0 has no length");
  return self.tensor().sizes()[0];
}

nb::object Item(const Tensor& self) {
  if (self.numel() != 1) {
    Raise(InvalidArgument("item: sizes ", FormatInts(self.sizes()), " do not hold one element"));
  }
  return ToList(self.Squeeze());
}

nb::bool_ Truth(const TensorVariable& self) {
  // Its item is a tuple, which is always true.
  if (const DType dtype = self.tensor().dtype(); dtype == DType::kFloat4E2M1x2) {
    Raise(InvalidArgument("bool: an element of ", dtype, " holds two numbers"));
  }
  return nb::bool_(Item(self.tensor()));
}

void BindQueries(nb::class_<TensorObject>& tensor) {
  tensor
      .def_prop_ro(
          "shape", [](const TensorVariable& self) { return ToTuple(self.tensor().sizes()); },
          "The size of each dimension.")
      .def_prop_ro(
          "ndim", [](const TensorVariable& self) { return self.tensor().rank(); },
          "The number of dimensions.")
      .def_prop_ro(
          "dtype", [](const TensorVariable& self) { return self.tensor().dtype(); },
          "The type of the elements.")
      .def(
          "numel", [](const TensorVariable& self) { return self.tensor().numel(); },
          "The number of elements.")
      .def(
          "stride", [](const TensorVariable& self) { return ToTuple(self.tensor().strides()); },
          "The step of each dimension, or of `dim`, in elements. May be negative or zero.")
      .def(
          "stride",
          [](const TensorVariable& self, Int dim) {
            return self.tensor().strides()[OrRaise(WrapDim("stride", dim, self.tensor().rank()))];
          },
          "dim"_a)
      .def(
          "storage_offset", [](const TensorVariable& self) { return self.tensor().offset(); },
          "Where index (0, ..., 0) lies in the storage, in elements.")
      .def(
          "data_ptr", [](const TensorVariable& self) { return self.tensor().address(); },
          "The address of index (0, ..., 0), or 0 if the tensor is empty or released.")
      .def(
          "is_contiguous", [](const TensorVariable& self) { return self.tensor().IsContiguous(); },
          "Whether the tensor is empty, or row-major once sizes of 1 are ignored.")
      .def(
          "untyped_storage", [](const TensorVariable& self) { return self.tensor().storage(); },
          "The storage that this tensor views.")
      .def("tolist", ToList, nb::sig("def tolist(self) -> typing.Any"),
           "The elements as nested lists, or one number for rank 0.")
      .def("item", Item, nb::sig("def item(self) -> typing.Any"), "The only element.")
      .def("__bool__", Truth)
      .def("__len__", Length)
      .def(
          "__iter__",
          [](SelfHandle self) {
            Length(ParseTensorVariable(self));
            return OrRaise(PySeqIter_New(self.ptr()));
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("__repr__", [](const TensorVariable& self) {
        return WithGradientNote(ToString(self.tensor()), self);
      });
}

void CopyInto(const Variable& destination, const Variable& source) {
  RunKernel([&](const Context& context) { return Copy(context, destination, source); });
}

void FillWith(const Variable& destination, nb::handle value) {
  nb::object number = nb::borrow(value);
  if (IsProducer(value)) {
    const Variable source = ParseTensorVariable(value);
    number = Item(source.tensor());
    // A Scalar cannot hold every element of a storage-only type.
    if (source.requires_grad() || (IsStorageOnly(source.tensor().dtype()) &&
                                   source.tensor().dtype() == destination.tensor().dtype())) {
      return CopyInto(destination, OrRaise(source.Squeeze()));
    }
  }
  const Scalar scalar = ParseScalar(number);
  RunKernel([&](const Context& context) { return Fill(context, destination, scalar); });
}

void Assign(const TensorVariable& self, nb::handle key, nb::handle value) {
  const Variable destination = Subscript(self, key);
  if (!IsProducer(value)) return FillWith(destination, value);
  const Variable source = ParseTensorVariable(value);
  IntVector extra_dims;  // Unlike copy_, an assignment ignores leading sizes of 1.
  for (int64_t d = 0; d < source.tensor().rank() - destination.tensor().rank(); ++d)
    extra_dims.push_back(d);
  CopyInto(destination, OrRaise(source.Squeeze(extra_dims)));
}

Self ResizeInPlace(SelfHandle self, const IntVector& size) {
  const Variable before = ParseTensorVariable(self);
  RefuseGradients("resize_", {before});
  Tensor after = before.tensor();
  RunKernel([&](const Context& context) { return Resize(context, after, size); });
  if (after.sizes() != before.tensor().sizes())
    nb::inst_ptr<TensorObject>(self)->Rebind(Variable(after));
  return nb::borrow(self);
}

void BindWrites(nb::class_<TensorObject>& tensor) {
  tensor
      .def(
          "copy_",
          [](SelfHandle self, const TensorVariable& src) -> Self {
            CopyInto(ParseTensorVariable(self), src);
            return nb::borrow(self);
          },
          "src"_a,
          "Broadcasts and converts `src` into this tensor, which must not overlap itself.\n\n"
          "If the two overlap, the result is as if all of `src` had been read first.")
      .def(
          "fill_",
          [](SelfHandle self, nb::handle value) -> Self {
            FillWith(ParseTensorVariable(self), value);
            return nb::borrow(self);
          },
          "value"_a,
          nb::sig("def fill_(self, value: float | stridewise._typing.TensorLike) -> Tensor"),
          "Sets every element to `value`, which must lie in the range of the dtype.")
      .def("__setitem__", Assign, "key"_a.none(), "value"_a,
           nb::sig("def __setitem__(self, key: stridewise._typing.Key, "
                   "value: float | stridewise._typing.TensorLike, /) -> None"),
           "self[key].fill_(value) for a number, and self[key].copy_(value) for a tensor.")
      .def(
          "resize_",
          [](SelfHandle self, const nb::args& size) {
            return ResizeInPlace(self, ParseVariadicInts(size));
          },
          nb::sig("def resize_(self, *size: stridewise._typing.Ints) -> Tensor"),
          "Makes this tensor a row-major view of `size`, growing the storage if it must.\n\n"
          "New elements are zero. An empty tensor that grows moves to a storage of its own.")
      .def("resize_", ResizeInPlace, nb::kw_only(), "size"_a);
}

TensorVariable CloneOf(const TensorVariable& self) {
  return RunKernel([&](const Context& context) { return Clone(context, self); });
}

void BindCopies(nb::class_<TensorObject>& tensor) {
  tensor.def("clone", CloneOf, "A copy on a new storage, in the same dimension order.")
      .def(
          "contiguous",
          [](const TensorVariable& self) -> TensorVariable {
            if (self.tensor().IsContiguous()) return self;
            return RunKernel([&](const Context& context) { return Contiguous(context, self); });
          },
          "This tensor if it is contiguous, else a row-major copy.")
      .def(
          "to",
          [](const TensorVariable& self, DTypeLike dtype, bool copy) -> TensorVariable {
            if (self.tensor().dtype() == dtype.value && !copy) return self;
            return RunKernel([&](const Context& context) { return Cast(context, self, dtype); });
          },
          "dtype"_a, nb::kw_only(), "copy"_a = false,
          "A copy as `dtype` in the same dimension order, or this tensor if it has that dtype and\n"
          "`copy` is false.");
}

}  // namespace

void BindTensor(nb::module_& module) {
  BindDType(module);
  BindStorage(module);
  nb::class_<TensorObject> tensor(
      module, "Tensor", nb::is_final(), nb::is_weak_referenceable(), VariableSlots(),
      "A view of a storage: a shape, strides, an offset and a dtype.\n\n"
      "from_dlpack, empty and zeros make one.");
  BindQueries(tensor);
  BindViews(tensor);
  BindArithmetic(module, tensor);
  BindWrites(tensor);
  BindCopies(tensor);
  BindExchange(module, tensor);

  // For stridewise/_pickling.py.
  module.def("_save_storage", SaveStorage,
             nb::sig("def _save_storage(storage: Storage, limit: int, /)"
                     " -> tuple[tuple[bytes, ...], bool]"));
  module.def(
      "_load_storage", LoadStorage,
      nb::sig("def _load_storage(pieces: tuple[bytes, ...], read_only: bool, /) -> Storage"));
  module.def("_load_tensor",
             [](const Storage& storage, nb::handle layout, DTypeLike dtype) -> TensorVariable {
               return Variable(OrRaise(Tensor::Make(storage, ParseLayoutObject(layout), dtype)));
             });
}

}  // namespace stridewise::python
