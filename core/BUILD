load("//tools/build:defs.bzl", "sw_library", "sw_test")

_FEATURES = [
    "//core/attention:attention",
    "//core/attention:plan",
    "//core/autograd:autograd",
    "//core/base:dtype",
    "//core/base:status",
    "//core/cost:cost",
    "//core/cost:device",
    "//core/cpu:cpu_backend",
    "//core/cpu:reference_backend",
    "//core/embedding:embedding",
    "//core/flatten:buckets",
    "//core/flatten:flatten",
    "//core/grouped:grouped",
    "//core/layout:layout",
    "//core/matmul:matmul",
    "//core/memory:memory",
    "//core/numeric:embedding_row",
    "//core/numeric:numeric",
    "//core/ops:ops",
    "//core/sharding:sharding",
    "//core/tensor:tensor",
]

sw_library(
    name = "core",
    hdrs = ["stridewise.h"],
    # Lets a consumer with layering_check include each public header through this one target.
    textual_hdrs = [feature + "_public_hdrs" for feature in _FEATURES] + ["//core/ops:mx.h"],
    visibility = ["//visibility:public"],
    deps = _FEATURES + ["//core/mx"],
)

sw_test(
    name = "out_of_memory_test",
    deps = [
        ":core",
        "//core/dlpack",
        "//core/safetensors",
        "//core/testing",
        "//core/testing:counting_new",
    ],
)

sw_test(
    name = "scaling_test",
    linkopts = ["-Wl,--wrap=pthread_mutex_lock"],
    deps = [
        ":core",
        "//core/testing",
        "//core/testing:counting_allocator",
        "//core/testing:counting_new",
    ],
)

sw_test(
    name = "threads_test",
    tags = ["threads"],
    deps = [
        "//core/dlpack",
        "//core/grouped",
        "//core/ops",
        "//core/testing:counting_allocator",
        "//core/testing:status_matchers",
    ],
)
