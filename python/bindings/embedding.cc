// The class EmbeddingTables.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/devices.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

// Python reports repairs as a warning.
enum class OnBadBounds : uint8_t { kError, kWarning, kIgnore };

template <>
struct Option<OnBadBounds> {
  static constexpr std::string_view kName = "bounds_check";
  static constexpr Choice<OnBadBounds> kChoices[] = {{"error", OnBadBounds::kError},
                                                     {"warning", OnBadBounds::kWarning},
                                                     {"ignore", OnBadBounds::kIgnore}};
};

template <>
struct Option<Pooling> {
  static constexpr std::string_view kName = "mode";
  static constexpr Choice<Pooling> kChoices[] = {
      {"sum", Pooling::kSum}, {"mean", Pooling::kMean}, {"none", Pooling::kNone}};
};

namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const EmbeddingTables&;
using Formats = std::vector<EmbeddingFormat>;

EmbeddingFormat ParseFormat(nb::handle object) {
  using enum EmbeddingFormat;
  const bool named = PyUnicode_Check(object.ptr());
  const std::string given =
      named ? ParseText(object).substr(0, 64) : absl::StrCat(ParseInt(object).value);
  for (const EmbeddingFormat format : {kFp32, kFp16, kInt8, kInt4, kInt2, kFp8}) {
    if (given ==
        (named ? std::string(EmbeddingFormatName(format)) : absl::StrCat(EmbeddingBits(format))))
      return format;
  }
  Raise(InvalidArgument("bits '", given,
                        "' is not one of the numbers 32, 16, 8, 4, 2 or the names fp32, fp16, fp8, "
                        "int8, int4, int2"));
}

EmbeddingSplit ParseSplit(int64_t mode) {
  // By FBGEMM's numbers.
  constexpr EmbeddingSplit kSplits[] = {EmbeddingSplit::kWholeRows, EmbeddingSplit::kScaleBiasBytes,
                                        EmbeddingSplit::kScaleAndBias};
  if (mode < 0 || mode > 2) Raise(InvalidArgument("mode ", mode, " is not 0, 1 or 2"));
  return kSplits[mode];
}

std::optional<EmbeddingSplit> ParseOptionalSplit(std::optional<Int> mode) {
  return mode ? std::optional(ParseSplit(*mode)) : std::nullopt;
}

EmbeddingLayout ParseLayout(nb::handle shapes, const Formats& formats,
                            const EmbeddingOptions& options) {
  std::vector<EmbeddingSpec> specs;
  const auto sizes = ParseEach<IntVector>("a list or tuple of shapes", shapes, ParseInts);
  if (formats.size() != 1 && formats.size() != sizes.size()) {
    Raise(InvalidArgument(formats.size(), " formats do not fit ", sizes.size(), " tables"));
  }
  for (const IntVector& shape : sizes) {
    if (shape.size() != 2)
      Raise(InvalidArgument("a table's shape is (rows, dim), not ", FormatInts(shape)));
    specs.push_back({shape[0], shape[1], formats[specs.size() % formats.size()]});
  }
  return OrRaise(EmbeddingLayout::Make(specs, options));
}

// Defines name(FIRST, *, bits, ...), with the options that every factory has, as
// `make(first..., formats, options)`.
template <typename... First, typename Make, typename... Names>
void DefineFactory(nb::class_<EmbeddingTables>& tables, const char* name, const char* first,
                   const char* doc, Make make, Names... arguments) {
  const std::string signature = absl::StrCat(
      "def ", name, "(", first,
      ", *, bits: stridewise._typing.RowFormats, row_alignment: int = 16, cacheline_alignment: "
      "bool = True, "
      "feature_table_map: collections.abc.Sequence[int] | None = None, "
      "names: collections.abc.Sequence[str] | None = None, fp8_exponent_bits: int = 4, "
      "fp8_exponent_bias: int = 7) -> EmbeddingTables");
  const auto call = [make](First... leading, nb::handle bits, Int row_alignment,
                           bool cacheline_alignment,
                           const std::optional<IntVector>& feature_table_map, nb::handle names,
                           int fp8_bits, int fp8_bias) {
    EmbeddingOptions options{
        row_alignment, cacheline_alignment, Owned(feature_table_map), {}, {fp8_bits, fp8_bias}};
    if (!names.is_none())
      options.names = ParseEach<std::string>("a list or tuple of str", names, ParseText);
    return make(leading...,
                IsSequence(bits) ? ParseEach<EmbeddingFormat>("", bits, ParseFormat)
                                 : Formats{ParseFormat(bits)},
                options);
  };
  tables.def_static(name, call, arguments..., nb::kw_only(), "bits"_a, "row_alignment"_a = 16,
                    "cacheline_alignment"_a = true, "feature_table_map"_a = nb::none(),
                    "names"_a = nb::none(), "fp8_exponent_bits"_a = 4, "fp8_exponent_bias"_a = 7,
                    nb::sig(signature.c_str()), doc);
}

auto Converting(const char* name, decltype(&QuantizeEmbeddings) convert) {
  return [=](const std::vector<Variable>& operands, const Formats& formats,
             const EmbeddingOptions& options) {
    const std::vector<Tensor> sources = Unrecorded(name, operands);
    return RunKernel(
        [&](const Context& context) { return convert(context, sources, formats, options); });
  };
}

void BindFactories(nb::class_<EmbeddingTables>& tables) {
  DefineFactory<const std::vector<Variable>&>(
      tables, "quantize", "weights: collections.abc.Sequence[stridewise._typing.TensorLike]",
      "A table for each matrix of floats. `bits` is one format for all, or one for each.\n\n"
      "8, 4 and 2 are integer rows with a float16 scale and bias; 32, 16 and \"fp8\" are floats.\n"
      "The other options are those of FBGEMM's IntNBitTableBatchedEmbeddingBagsCodegen.",
      Converting("quantize", QuantizeEmbeddings), "weights"_a);
  DefineFactory<const std::vector<Variable>&>(
      tables, "from_prepacked",
      "prepacked: collections.abc.Sequence[stridewise._typing.TensorLike]",
      "A table for each result of torch.ops.quantized.embedding_bag_{byte,4bit,2bit}_prepack.",
      Converting("from_prepacked", EmbeddingsFromPrepacked), "prepacked"_a);
  DefineFactory<nb::handle>(
      tables, "zeros", "shapes: collections.abc.Sequence[tuple[int, int]]",
      "Tables of zeros, to load a state dict into.",
      [](nb::handle shapes, const Formats& formats, const EmbeddingOptions& options) {
        const EmbeddingLayout layout = ParseLayout(shapes, formats, options);
        return RunKernel(
            [&](const Context& context) { return EmbeddingTables::Zeros(context, layout); });
      },
      "shapes"_a);
  DefineFactory<const TensorVariable&, nb::handle>(
      tables, "wrap",
      "buffer: stridewise._typing.TensorLike, shapes: collections.abc.Sequence[tuple[int, int]]",
      "Tables over a uint8 buffer, such as FBGEMM's `weights_host`, which is not copied.",
      [](const TensorVariable& buffer, nb::handle shapes, const Formats& formats,
         const EmbeddingOptions& options) {
        return OrRaise(EmbeddingTables::Wrap(ParseLayout(shapes, formats, options),
                                             Unrecorded("wrap", {buffer})[0]));
      },
      "buffer"_a, "shapes"_a);
}

// A read-only list of `fact(table)` for each table.
template <typename Fact>
void DefineFact(nb::class_<EmbeddingTables>& tables, const char* name, const char* doc, Fact fact) {
  using Item = decltype(fact(EmbeddingLayout::Table()));
  tables.def_prop_ro(
      name,
      [fact](Self self) {
        nb::typed<nb::list, Item> facts = nb::list();
        for (const EmbeddingLayout::Table& table : self.layout().tables())
          facts.append(fact(table));
        return facts;
      },
      doc);
}

void BindQueries(nb::class_<EmbeddingTables>& tables) {
  using Table = const EmbeddingLayout::Table&;
  DefineFact(tables, "names", "The name of each table.", [](Table table) { return table.name; });
  DefineFact(tables, "shapes", "The (rows, dim) of each table.",
             [](Table table) { return ToTuple({table.rows, table.dim}); });
  DefineFact(tables, "formats", "The format of each table, by name.",
             [](Table table) { return std::string(EmbeddingFormatName(table.format)); });
  DefineFact(tables, "offsets", "The byte of `buffer` at which each table starts.",
             [](Table table) { return table.offset; });
  tables.def_prop_ro(
            "buffer", [](Self self) { return self.buffer(); }, "The bytes of all tables.")
      .def_prop_ro(
          "feature_table_map", [](Self self) { return ToTuple(self.layout().feature_table_map()); },
          "The table that each feature reads.")
      .def("__len__", [](Self self) { return self.layout().table_count(); })
      .def("__repr__", [](Self self) {
        return absl::StrCat("EmbeddingTables(", self.layout().table_count(), " tables in ",
                            self.layout().nbytes(), " bytes)");
      });
}

nb::list Split(Self self, Int mode) {
  nb::list triples;
  for (const auto& [weights, scale, bias] : OrRaise(self.Split(ParseSplit(mode)))) {
    triples.append(nb::make_tuple(weights, OrNone(scale), OrNone(bias)));
  }
  return triples;
}

void BindSplits(nb::class_<EmbeddingTables>& tables) {
  tables
      .def(
          "split_embedding_weights_with_scale_bias", Split, "mode"_a = 1,
          nb::sig("def split_embedding_weights_with_scale_bias(self, mode: int = 1) -> "
                  "list[tuple[Tensor, Tensor | None, Tensor | None]]"),
          "Views of each table that write through, with FBGEMM's shapes, dtypes and strides.\n\n"
          "Mode 0 gives whole rows. Mode 1 gives the codes, and the four bytes of scale and bias.\n"
          "Mode 2 gives the codes, the scale and the bias. Float tables have only the first.")
      .def(
          "state_dict",
          [](Self self, std::optional<Int> mode) {
            return ToDict(OrRaise(self.StateDict(ParseOptionalSplit(mode))));
          },
          "mode"_a = nb::none(),
          nb::sig("def state_dict(self, mode: int | None = None) -> dict[str, Tensor]"),
          "Those views by name: by default of mode 2, or of mode 1 for rows at odd bytes.\n\n"
          "NAME.weight_format follows for each table, so that no other format can misread it.")
      .def(
          "load_state_dict",
          [](Self self, nb::handle state_dict, std::optional<Int> mode) {
            const NamedTensors state = ParseNamedTensors(state_dict);
            const std::optional<EmbeddingSplit> split = ParseOptionalSplit(mode);
            RunKernel(
                [&](const Context& context) { return self.LoadStateDict(context, state, split); });
          },
          "state_dict"_a, "mode"_a = nb::none(),
          nb::sig("def load_state_dict(self, state_dict: dict[str, typing.Any], mode: int | None = "
                  "None) -> None"),
          "Copies into the views of state_dict(mode). A wrong name, shape, dtype or recorded "
          "format changes nothing.")
      .def(
          "with_index_remapping",
          [](Self self, const std::vector<Tensor>& maps) {
            return RunKernel(
                [&](const Context& context) { return self.WithIndexRemapping(context, maps); });
          },
          "maps"_a,
          "The same buffer as pruned tables. Each table's map gives the row of every index, or "
          "-1.\n\n"
          "The maps are copied, and an empty one is the identity.");
}

TensorVariable Lookup(Self self, const Tensor& indices, const Tensor& offsets,
                      const std::optional<TensorVariable>& weights, nb::handle mode,
                      std::optional<DTypeLike> dtype, nb::handle bounds_check,
                      const std::optional<TensorVariable>& out) {
  const OnBadBounds on_bad = ParseOption<OnBadBounds>(bounds_check);
  int64_t repairs = 0;
  LookupOptions options{ParseOption<Pooling>(mode),
                        {},
                        on_bad == OnBadBounds::kError ? BoundsCheck::kError : BoundsCheck::kRepair,
                        &repairs};
  if (weights) options.per_sample_weights = Unrecorded("lookup", {*weights})[0];
  if (out) CheckOut("lookup", *out, dtype, {});
  // A warning can be raised as an error, which must leave `out` as it was.
  const bool staged = out && on_bad == OnBadBounds::kWarning;
  const Tensor result = RunKernel([&](const Context& context) -> absl::StatusOr<Tensor> {
    if (!out) {
      return LookupEmbeddings(context, self, indices, offsets, options, OrFloat32(dtype));
    }
    Tensor into = out->tensor();
    if (staged) {
      SW_ASSIGN_OR_RETURN(into, EmptyLike(context, into));
    }
    SW_RETURN_IF_ERROR(LookupEmbeddingsInto(context, into, self, indices, offsets, options));
    return into;
  });
  if (repairs != 0 && on_bad == OnBadBounds::kWarning) {
    const std::string text = absl::StrCat("lookup: repaired ", repairs, " bad indices or offsets");
    if (EnterPython([&] { return PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1); }) != 0)
      nb::raise_python_error();
  }
  if (staged)
    RunKernel([&](const Context& context) { return Copy(context, out->tensor(), result); });
  return out.value_or(Variable(result));
}

void BindKernels(nb::class_<EmbeddingTables>& tables) {
  tables
      .def("lookup", Lookup, "indices"_a, "offsets"_a, "per_sample_weights"_a = nb::none(),
           "mode"_a = "sum", nb::kw_only(), "dtype"_a = nb::none(), "bounds_check"_a = "error",
           "out"_a = nb::none(),
           nb::sig("def lookup(self, indices: stridewise._typing.TensorLike, offsets: "
                   "stridewise._typing.TensorLike, "
                   "per_sample_weights: stridewise._typing.TensorLike | None = None, "
                   "mode: stridewise._typing.Pooling = 'sum', *, dtype: "
                   "stridewise._typing.DTypeLike | None = None, "
                   "bounds_check: stridewise._typing.BoundsCheck = 'error', "
                   "out: stridewise._typing.TensorLike | None = None) -> Tensor"),
           "Pools a batch of bags for every feature, into float32 (the default), bfloat16 or "
           "float16.\n\n"
           "There are features * batch + 1 offsets, and indices from the last on are ignored.\n"
           "The index -1 adds nothing. Unless "
           "`bounds_check`\n"
           "is \"error\", bad indices and offsets give FBGEMM's results, and are left as they are.")
      .def(
          "quantize_rows_",
          [](Self self, Int table, const TensorVariable& weights, Int first_row) {
            RefuseGradients("quantize_rows_", {weights});
            RunKernel([&](const Context& context) {
              return QuantizeEmbeddingsInto(context, self, table, weights.tensor(), first_row);
            });
          },
          "table"_a, "weights"_a, "first_row"_a = 0,
          "Quantizes `weights` into one table, from `first_row` on.")
      .def(
          "dequantize",
          [](Self self, Int table, std::optional<DTypeLike> dtype) {
            NoteOperand(self.buffer().device());
            return RunKernel([&](const Context& context) {
              return DequantizeEmbeddings(context, self, table, OrFloat32(dtype));
            });
          },
          "table"_a, "dtype"_a = nb::none(), "The values of every stored row of one table.")
      .def(
          "to_prepacked",
          [](Self self, Int table) {
            NoteOperand(self.buffer().device());
            return RunKernel([&](const Context& context) {
              return EmbeddingsToPrepacked(context, self, table);
            });
          },
          "table"_a, "One integer table as the rows that PyTorch's quantized embedding bags take.");
}

// For stridewise/_pickling.py: what `wrap` takes or leaves out, and no property gives.
void BindState(nb::module_& module) {
  module.def(
      "_table_options",
      [](Self self) {
        const EmbeddingOptions& options = self.layout().options();
        nb::dict keywords;
        keywords["row_alignment"] = options.row_alignment;
        keywords["cacheline_alignment"] = options.cacheline_alignment;
        keywords["fp8_exponent_bits"] = options.fp8.exponent_bits;
        keywords["fp8_exponent_bias"] = options.fp8.exponent_bias;
        return keywords;
      },
      nb::sig("def _table_options(tables: EmbeddingTables, /) -> dict[str, typing.Any]"));
  module.def("_index_remapping", [](Self self) { return Opaque(self.index_remapping()); });
  module.def("_wrap_index_remapping", [](Self self, const std::vector<Tensor>& maps) {
    return OrRaise(EmbeddingTables::Wrap(self.layout(), self.buffer(), maps));
  });
}

}  // namespace

void BindEmbedding(nb::module_& module) {
  nb::class_<EmbeddingTables> tables(
      module, "EmbeddingTables", nb::is_final(), VariableSlots(),
      "Quantized embedding tables in one buffer, in FBGEMM's bytes.\n\n"
      "The static methods make one.");
  BindFactories(tables);
  BindQueries(tables);
  BindSplits(tables);
  BindKernels(tables);
  BindState(module);
}

}  // namespace stridewise::python
