load("//tools/build:defs.bzl", "UNOPTIMISED", "sw_library", "sw_test")

_PARTS = [
    "campaign",
    "corpus",
    "display",
    "engine",
    "failure",
    "files",
    "finding",
    "history",
    "record",
    "schedule",
    "shrink",
    "targets",
    "watchdog",
]

sw_library(
    name = "campaign",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS] + ["parallel.h"],
    # It only starts programs and reads their output, and every campaign waits for it to be built.
    copts = UNOPTIMISED,
    local_defines = ['SW_FUZZ_PACKAGE=\\"%s//fuzz\\"' % ("" if repository_name() == "@" else "@stridewise")],
    visibility = ["//fuzz:__pkg__"],
    deps = [
        "//core/base:status",
        "//core/internal:json",
        "//core/internal:json_writer",
        "//core/internal:text",
        "//proptest:property",
        "//tools/support:interrupt",
        "//tools/support:process",
        "//tools/support:table",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@nlohmann_json//:json",
    ],
)

_FOR_TESTS = [
    ":campaign",
    "//core/testing:scratch_folder",
    "//core/testing:status_matchers",
    "@abseil-cpp//absl/strings",
    "@abseil-cpp//absl/time",
]

sw_test(
    name = "parts_test",
    deps = _FOR_TESTS,
)

sw_test(
    name = "engine_test",
    size = "medium",
    data = ["//fuzz:plain_canary_fuzzer"],
    deps = _FOR_TESTS,
)
