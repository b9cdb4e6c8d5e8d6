load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:layers.bzl", "layers_above")

package(default_visibility = layers_above())

sw_library(
    name = "embedding",
    srcs = [
        "convert.cc",
        "embedding_layout.cc",
        "embedding_tables.cc",
        "format_record.cc",
        "lookup.cc",
    ],
    hdrs = [
        "format_record.h",
        "rows.h",
    ],
    cold = True,
    public_hdrs = [
        "convert.h",
        "embedding_layout.h",
        "embedding_tables.h",
        "lookup.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/base:wide_float",
        "//core/embedding/kernels",
        "//core/embedding/kernels:args",
        "//core/layout",
        "//core/numeric:embedding_row",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "embedding_test",
    deps = [
        ":embedding",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/ops",
        "//core/safetensors",
        "//core/testing",
        "//core/testing:counting_allocator",
        "//core/testing:scratch_folder",
        "@abseil-cpp//absl/strings",
    ],
)
