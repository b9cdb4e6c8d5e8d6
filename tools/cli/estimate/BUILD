load("//tools/build:defs.bzl", "sw_library", "sw_test")

_PARTS = [
    "estimate",
    "options",
    "ranking",
]

sw_library(
    name = "estimate",
    srcs = [part + ".cc" for part in _PARTS],
    hdrs = [part + ".h" for part in _PARTS],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//core/base:status",
        "//core/cost",
        "//core/cost:device",
        "//core/cost:profile_json",
        "//core/internal:json_writer",
        "//core/internal:text",
        "//core/ops",
        "//core/sharding",
        "//tools/cli/files",
        "//tools/support:common_flags",
        "//tools/support:flags",
        "//tools/support:table",
        "//tools/support:terminal",
        "//tools/support:user_path",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sw_test(
    name = "estimate_test",
    deps = [
        "//core/internal:json_writer",
        "//tools/cli:cli_fixture",
    ],
)
