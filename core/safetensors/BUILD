load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = ["//:__subpackages__"])

sw_library(
    name = "files",
    srcs = [
        "files.cc",
        "input_file.cc",
    ],
    hdrs = [
        "files.h",
        "input_file.h",
    ],
    deps = [
        "//core/base:status",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_library(
    name = "json",
    srcs = [
        "json.cc",
        "json_spelling.cc",
        "printable.cc",
        "signature.cc",
    ],
    hdrs = [
        "json.h",
        "json_spelling.h",
        "printable.h",
        "signature.h",
    ],
    deps = [
        "//core/base:status",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
        "@nlohmann_json//:json",
    ],
)

sw_library(
    name = "safetensors",
    srcs = [
        "checkpoint.cc",
        "entry.cc",
        "header.cc",
        "mapping.cc",
        "reader.cc",
        "writer.cc",
    ],
    hdrs = [
        "checkpoint.h",
        "entry.h",
        "header.h",
        "mapping.h",
        "reader.h",
        "writer.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":files",
        ":json",
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/layout",
        "//core/memory",
        "//core/numeric",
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

sw_library(
    name = "scratch_folder",
    testonly = True,
    hdrs = ["scratch_folder.h"],
    deps = ["@googletest//:gtest"],
)

sw_test(
    name = "safetensors_test",
    deps = [
        ":safetensors",
        ":scratch_folder",
        "//core/ops",
        "//core/testing",
    ],
)

sw_test(
    name = "json_test",
    deps = [
        ":json",
        "//core/testing:status_matchers",
    ],
)
