load("//tools/build:defs.bzl", "sw_library", "sw_test")

# What the project's programs share. It is built in consumers' projects too, and of our code it uses
# only //core/base and //core/internal.
package(default_visibility = [
    "//fuzz:__subpackages__",
    "//proptest:__subpackages__",
    "//tools:__subpackages__",
])

sw_library(
    name = "child_process",
    srcs = ["child_process.cc"],
    hdrs = ["child_process.h"],
    deps = ["@abseil-cpp//absl/functional:function_ref"],
)

sw_library(
    name = "common_flags",
    srcs = ["common_flags.cc"],
    hdrs = ["common_flags.h"],
    deps = [
        ":flags",
        ":user_path",
        "//core/base:status",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

sw_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    deps = [
        ":table",
        ":user_path",
        "//core/base:status",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "interrupt",
    srcs = [
        "interrupt.cc",
        "unfinished.cc",
    ],
    hdrs = [
        "interrupt.h",
        "unfinished.h",
    ],
    deps = ["@abseil-cpp//absl/status"],
)

sw_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        ":child_process",
        ":interrupt",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

sw_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = ["//core/internal:text"],
)

sw_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    deps = ["@abseil-cpp//absl/strings:str_format"],
)

sw_library(
    name = "user_path",
    srcs = ["user_path.cc"],
    hdrs = ["user_path.h"],
)

sw_test(
    name = "command_line_test",
    deps = [
        ":flags",
        ":table",
        ":user_path",
        "//core/testing:status_matchers",
    ],
)

sw_test(
    name = "process_test",
    deps = [
        ":child_process",
        ":process",
    ],
)
