load("//tools/build:defs.bzl", "sw_library", "sw_test")

package(default_visibility = [
    "//docs:__pkg__",
    "//fuzz:__subpackages__",
    "//proptest:__subpackages__",
    "//tools/cli:__subpackages__",
    "//tools/gpu_check:__pkg__",
])

sw_library(
    name = "property",
    srcs = [
        "corpus.cc",
        "drawn.cc",
        "replay.cc",
        "source.cc",
    ],
    hdrs = [
        "corpus.h",
        "drawn.h",
        "replay.h",
    ],
    harness = True,
    public_hdrs = [
        "property.h",
        "random.h",
        "source.h",
    ],
    deps = [
        "//core/base:status",
        "@abseil-cpp//absl/crc:crc32c",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "rapidcheck_engine",
    srcs = ["rapidcheck_engine.cc"],
    hdrs = ["rapidcheck_engine.h"],
    deps = [
        ":property",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@rapidcheck",
    ],
)

# The two mains are public only for sw_property.

sw_library(
    name = "rapidcheck_main",
    srcs = ["rapidcheck_main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":property",
        ":rapidcheck_engine",
        ":test_flags",
        "//tools/support:flags",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

sw_library(
    name = "test_flags",
    srcs = ["test_flags.cc"],
    hdrs = ["test_flags.h"],
    visibility = ["//proptest/layouts:__pkg__"],
    deps = [
        "//tools/support:flags",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "test_flags_test",
    deps = [
        ":test_flags",
        "//tools/support:flags",
    ],
)

sw_library(
    name = "libfuzzer_main",
    srcs = ["libfuzzer_main.cc"],
    harness = True,
    visibility = ["//visibility:public"],
    deps = [
        ":property",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
    alwayslink = True,
)

# No dependencies: the oracle shares no code with the library.
sw_library(
    name = "model",
    srcs = ["model.cc"],
    harness = True,
    public_hdrs = ["model.h"],
    deps = [
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_library(
    name = "generators",
    srcs = ["generators.cc"],
    harness = True,
    public_hdrs = ["generators.h"],
    deps = [
        ":model",
        ":property",
        "//core/base:dtype",
        "//core/layout",
        "//core/tensor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "harness_test",
    deps = [
        ":property",
        ":rapidcheck_engine",
        "//core/testing:status_matchers",
        "@abseil-cpp//absl/strings",
    ],
)

sw_test(
    name = "generators_test",
    deps = [":generators"],
)
