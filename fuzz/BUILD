load("//proptest:defs.bzl", "sw_property")
load("//tools/build:defs.bzl", "sw_binary", "sw_library", "sw_test")
load("//tools/build:fuzzing.bzl", "NEEDS_CLANG", "fuzzer_binary")

_COMMON = [
    "//core/base:status",
    "//core/internal:text",
    "//tools/support:process",
    "//tools/support:interrupt",
    "@abseil-cpp//absl/cleanup",
    "@abseil-cpp//absl/flags:flag",
    "@abseil-cpp//absl/functional:function_ref",
    "@abseil-cpp//absl/status",
    "@abseil-cpp//absl/status:statusor",
    "@abseil-cpp//absl/strings",
    "@abseil-cpp//absl/strings:str_format",
    "@abseil-cpp//absl/strings:string_view",
    "@abseil-cpp//absl/time",
    "@abseil-cpp//absl/types:span",
]

[
    sw_binary(
        name = name,
        srcs = [source],
        visibility = ["//visibility:public"],
        deps = _COMMON + [
            ":runner",
        ],
    )
    for name, source in {
        "coverage": "coverage_main.cc",
        "fuzz": "main.cc",
        "regress": "regress_main.cc",
    }.items()
]

_PARTS = [
    "campaign",
    "command_line",
    "corpus",
    "coverage_report",
    "display",
    "engine",
    "failure",
    "files",
    "finding",
    "history",
    "schedule",
    "shrink",
    "targets",
    "watchdog",
]

sw_library(
    name = "runner",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS] + ["parallel.h"],
    # It only starts programs and reads their output, and every campaign waits for it to be built.
    copts = ["-O0"],
    local_defines = ['SW_FUZZ_PACKAGE=\\"%s//fuzz\\"' % ("" if repository_name() == "@" else "@stridewise")],
    precompiled = "test",
    deps = _COMMON + [
        "//core/internal:json",
        "//proptest:property",
        "@abseil-cpp//absl/flags:config",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
    ],
)

sw_property(
    name = "canary",
    corpus = "//fuzz/corpus:canary.txt",
    expect_failure = True,
)

sw_binary(
    name = "plain_canary",
    srcs = ["plain_canary.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
)

fuzzer_binary(
    name = "plain_canary_fuzzer",
    binary = ":plain_canary",
    corpus = "//fuzz/corpus:canary.txt",
    tags = ["manual"],
    target_compatible_with = NEEDS_CLANG,
)

_FOR_TESTS = _COMMON + [
    ":runner",
    "//core/internal:json",
    "//core/testing:scratch_folder",
    "//core/testing:status_matchers",
]

sw_test(
    name = "parts_test",
    deps = _FOR_TESTS,
)

sw_test(
    name = "campaign_test",
    size = "medium",
    data = [
        ":canary_fuzzer",
        ":fuzz",
        ":plain_canary_fuzzer",
        ":regress",
    ],
    deps = _FOR_TESTS,
)

sw_test(
    name = "engine_test",
    size = "medium",
    data = [":plain_canary_fuzzer"],
    deps = _FOR_TESTS,
)
