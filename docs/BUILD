load("@rules_cc//cc:defs.bzl", "cc_test")
load("//proptest:engines.bzl", "replay_defines")
load("//tools/build:defs.bzl", "sw_library", "sw_test")

# The tests run the manual's C++. A test declares what a block takes for granted, includes the
# block, and checks what it made. python/tests/peers/test_manual.py checks the rest of the manual.

# PAGE_N is the Nth C++ block of PAGE.md.
_BLOCKS = [block + ".inc" for block in [
    "README_1",
    "buckets_1",
    "checking-kernels_1",
    "cuda_1",
    "distributed_1",
    "distributed_2",
    "distributed_3",
    "dlpack_1",
    "embedding_1",
    "grouped_1",
    "mx_1",
    "properties_1",
    "safetensors_1",
    "safetensors_2",
    "tensors_1",
]]

filegroup(
    name = "test_sources",
    srcs = glob(["tests/*.cc"]),
)

filegroup(
    name = "pages",
    srcs = ["//:README.md"] + glob(
        ["*.md"],
        exclude = ["evidence.md"],  # Its block needs //proptest/fault_injection:call_checker, which is private.
    ),
)

genrule(
    name = "extract",
    srcs = [
        "tests/extract.awk",
        ":pages",
        ":test_sources",
    ],
    outs = _BLOCKS,
    cmd = "awk -v folder=$(RULEDIR) -f $(location tests/extract.awk) $(locations :test_sources) $(locations :pages)",
)

sw_library(
    name = "blocks",
    testonly = True,
    hdrs = _BLOCKS,
)

sw_test(
    name = "core_test",
    srcs = ["tests/core_test.cc"],
    deps = [
        ":blocks",
        "//core",
        "//core/checkpoint",
        "//core/dlpack",
        "//core/safetensors",
        "//core/testing",
        "//core/testing:scratch_folder",
    ],
)

sw_test(
    name = "checker_test",
    srcs = ["tests/checker_test.cc"],
    local_defines = [
        'SW_LAYOUT_BAZEL=\\"./bazelw\\"',
        'SW_LAYOUT_TARGET=\\"//docs:checker\\"',
    ],
    deps = [
        ":blocks",
        "//core/testing:status_matchers",
        "//proptest/layouts",
    ],
)

sw_test(
    name = "cuda_test",
    srcs = ["tests/cuda_test.cc"],
    deps = [
        ":blocks",
        "//core",
        "//core/testing",
        "//cuda:executor",
        "//cuda:gpu_calls",
    ],
)

sw_test(
    name = "distributed_test",
    srcs = ["tests/distributed_test.cc"],
    # Keeps MPI off the network.
    env = {
        "FI_PROVIDER": "shm",
        "UCX_TLS": "self,sm",
    },
    deps = [
        ":blocks",
        "//core",
        "//core/distributed",
        "//core/testing",
        "@mpi",
    ],
)

# Not an sw_property, which would join the fuzzing campaign.
cc_test(
    name = "property_test",
    size = "small",
    srcs = ["tests/property_test.cc"],
    local_defines = replay_defines("SW_PROPERTY", "property"),
    deps = [
        ":blocks",
        "//core/layout",
        "//proptest:generators",
        "//proptest:property",
        "//proptest:rapidcheck_main",
    ],
)
