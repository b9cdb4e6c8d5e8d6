load("//tools/build:defs.bzl", "sw_library", "sw_test")

sw_library(
    name = "safetensors",
    srcs = [
        "checkpoint.cc",
        "entry.cc",
        "header.cc",
        "mapping.cc",
        "reader.cc",
        "tensor_types.cc",
        "writer.cc",
    ],
    hdrs = [
        "checkpoint.h",
        "entry.h",
        "header.h",
        "mapping.h",
        "reader.h",
        "tensor_types.h",
        "writer.h",
    ],
    cold = True,
    visibility = ["//visibility:public"],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:json",
        "//core/internal:json_writer",
        "//core/internal:signature",
        "//core/internal:text",
        "//core/layout",
        "//core/memory",
        "//core/numeric",
        "//core/numeric:storage_only",
        "//core/ops",
        "//core/tensor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "safetensors_test",
    deps = [
        ":safetensors",
        "//core/ops",
        "//core/testing",
        "//core/testing:scratch_folder",
    ],
)
