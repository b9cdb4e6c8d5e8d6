load("//tools/build:defs.bzl", "sw_library", "sw_test")

sw_library(
    name = "files",
    srcs = [
        "other_files.cc",
        "output.cc",
        "output_folder.cc",
    ],
    hdrs = [
        "other_files.h",
        "output.h",
        "output_folder.h",
    ],
    visibility = ["//tools/cli:__subpackages__"],
    deps = [
        ":interrupt",
        "//core/base:status",
        "//core/safetensors",
        "//core/safetensors:files",
        "//core/safetensors:json",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sw_library(
    name = "interrupt",
    srcs = ["interrupt.cc"],
    hdrs = ["interrupt.h"],
    visibility = [
        "//fuzz:__pkg__",
        "//tools/cli:__subpackages__",
    ],
    deps = ["@abseil-cpp//absl/status"],
)

sw_test(
    name = "output_test",
    deps = ["//tools/cli:cli_fixture"],
)
