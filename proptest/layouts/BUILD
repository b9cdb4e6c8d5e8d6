load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

# The checker's layers, from the bottom: :types, cases/, run/, judge/, report/, :engine, and then
# the front ends: :layouts for C++, and examples/ with python/bindings/layout_checker.cc for Python.

sw_library(
    name = "types",
    srcs = ["element_type.cc"],
    hdrs = [
        "element_type.h",
        "options.h",
    ],
    harness = True,
    visibility = [
        ":__subpackages__",
        "//python/bindings:__pkg__",
    ],
    deps = [
        "//core/base:dtype",
        "//core/numeric",
        "@dlpack",
    ],
)

sw_library(
    name = "report_types",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    cold = True,
    harness = True,
    visibility = [":__subpackages__"],
    deps = [
        ":types",
        "//proptest/layouts/cases",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

# What both front ends share. It must not need RapidCheck, because the Python extension links it.
sw_library(
    name = "engine",
    srcs = ["checker.cc"],
    hdrs = ["checker.h"],
    cold = True,
    harness = True,
    visibility = [
        "//proptest/layouts/examples:__pkg__",
        "//python/bindings:__pkg__",
    ],
    deps = [
        ":report_types",
        ":types",
        "//proptest:property",
        "//proptest/layouts/cases",
        "//proptest/layouts/judge",
        "//proptest/layouts/report",
        "//proptest/layouts/run",
        "@abseil-cpp//absl/strings",
    ],
)

sw_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    cold = True,
    visibility = ["//visibility:public"],
    deps = [
        ":report_types",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)

sw_library(
    name = "layouts",
    srcs = [
        "call.cc",
        "kernel.cc",
        "kernel_front_end.cc",
    ],
    hdrs = [
        "call.h",
        "kernel.h",
        "kernel_front_end.h",
    ],
    cold = True,
    harness = True,
    visibility = ["//visibility:public"],
    deps = [
        ":engine",
        ":report_types",
        ":types",
        "//core/base:dtype",
        "//core/base:status",
        "//proptest:property",
        "//proptest/layouts/cases",
        "//proptest/layouts/judge",
        "//proptest/layouts/run",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@dlpack",
    ],
)

sw_library(
    name = "drawn_kernels",
    srcs = ["drawn_kernels.cc"],
    hdrs = ["drawn_kernels.h"],
    cold = True,
    harness = True,
    deps = [
        ":engine",
        ":layouts",
        "//core/base:status",
        "//proptest:property",
        "//proptest/layouts/cases",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
    alwayslink = True,
)

# The two mains are public only for sw_layout_check.

sw_library(
    name = "test_main",
    srcs = ["test_main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":drawn_kernels",
        ":json",
        ":layouts",
        "//proptest:property",
        "//proptest:rapidcheck_engine",
        "//proptest:test_flags",
        "//tools/support:flags",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

cc_library(
    name = "fuzzer_main",
    visibility = ["//visibility:public"],
    deps = [
        ":drawn_kernels",
        "//proptest:libfuzzer_main",
    ],
)

sw_library(
    name = "planted",
    testonly = True,
    srcs = ["planted.cc"],
    hdrs = ["planted.h"],
    deps = [
        ":layouts",
        "@dlpack",
    ],
)

sw_test(
    name = "layouts_test",
    size = "medium",
    srcs = [
        "engine_test.cc",
        "kernel_test.cc",
    ],
    deps = [
        ":drawn_kernels",
        ":json",
        ":layouts",
        ":planted",
        "//core/kernel:thread_pool",
        "//proptest:property",
        "//proptest:rapidcheck_engine",
        "//proptest/layouts/cases",
        "//proptest/layouts/judge",
        "//proptest/layouts/report",
        "//proptest/layouts/run",
        "@abseil-cpp//absl/status",
    ],
)

sw_library(
    name = "cuda",
    srcs = ["cuda.cc"],
    hdrs = ["cuda.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":layouts",
        "//cuda:executor",
        "//cuda/cudart",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)
