load("//tools/build:defs.bzl", "sw_library", "sw_test")

# Files, JSON and text. Nothing here is public, or knows about tensors.
package(default_visibility = [
    "//core:__subpackages__",
    "//fuzz:__subpackages__",
    "//proptest:__subpackages__",
    "//tools:__subpackages__",
])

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
    ],
    hdrs = [
        "json.h",
        "json_spelling.h",
    ],
    deps = [
        ":json_writer",
        ":signature",
        ":text",
        "//core/base:status",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@nlohmann_json//:json",
    ],
)

sw_library(
    name = "json_writer",
    srcs = ["json_writer.cc"],
    hdrs = ["json_writer.h"],
    deps = ["@nlohmann_json//:json"],
)

sw_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = ["signature.h"],
)

sw_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = ["@abseil-cpp//absl/strings"],
)

sw_test(
    name = "json_test",
    deps = [
        ":json",
        "//core/testing:status_matchers",
    ],
)

sw_test(
    name = "json_writer_test",
    deps = [":json_writer"],
)

sw_test(
    name = "text_test",
    deps = [
        ":json",
        ":text",
    ],
)
