load("//tools/build:defs.bzl", "sw_library", "sw_test")
load("//tools/build:script_test.bzl", "script_test")

# Where there is no MPI, all of this is skipped: see //tools/build:mpi.bzl.

sw_library(
    name = "distributed",
    srcs = [
        "agreement.cc",
        "coalesced.cc",
        "gather.cc",
        "ranks.cc",
        "tokens.cc",
    ],
    hdrs = [
        "agreement.h",
        "ranks.h",
    ],
    public_hdrs = [
        "coalesced.h",
        "gather.h",
        "tokens.h",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:hash",
        "//core/base:status",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/layout",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/ops:plan",
        "//core/ops:type_checks",
        "//core/ops/kernels",
        "//core/tensor",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
        "@mpi",
    ],
)

sw_test(
    name = "ranks_test",
    tags = ["manual"],  # The tests below start it.
    deps = [
        ":distributed",
        "//core/ops",
        "//core/tensor",
        "//core/testing",
        "//core/testing:counting_allocator",
        "//core/testing:counting_new",
        "@mpi",
    ],
)

[
    script_test(
        name = name,
        size = size,
        args = [
            "$(rootpath @mpi//:local_mpiexec)",
            "-n",
            ranks,
            "$(rootpath :ranks_test)",
            "--gtest_brief",
            "--gtest_filter=" + tests,
        ],
        data = [
            ":ranks_test",
            "@mpi//:local_mpiexec",
        ],
        script = "launch.sh",
        tags = ["manual"] if size == "large" else [],  # .ci/slow runs it.
    )
    for name, size, ranks, tests in [
        ("two_ranks_test", "medium", "2", "-Huge.*"),
        ("three_ranks_test", "medium", "3", "-Huge.*"),
        ("four_ranks_test", "medium", "4", "-Huge.*"),
        ("huge_messages_test", "large", "2", "Huge.*"),
    ]
]
