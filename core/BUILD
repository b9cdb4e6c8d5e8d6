load("//tools/build:defs.bzl", "sw_library", "sw_test")

sw_library(
    name = "core",
    hdrs = ["stridewise.h"],
    # Lets a consumer with layering_check include each public header through this one target.
    textual_hdrs = [
        "//core/attention:public_headers",
        "//core/autograd:public_headers",
        "//core/base:public_headers",
        "//core/cost:public_headers",
        "//core/cpu:public_headers",
        "//core/embedding:public_headers",
        "//core/flatten:public_headers",
        "//core/grouped:public_headers",
        "//core/layout:public_headers",
        "//core/matmul:public_headers",
        "//core/memory:public_headers",
        "//core/numeric:public_headers",
        "//core/ops:public_headers",
        "//core/sharding:public_headers",
        "//core/tensor:public_headers",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/autograd",
        "//core/base:dtype",
        "//core/base:status",
        "//core/cost",
        "//core/cost:device",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/embedding",
        "//core/flatten",
        "//core/flatten:buckets",
        "//core/grouped",
        "//core/layout",
        "//core/matmul",
        "//core/memory",
        "//core/numeric",
        "//core/numeric:embedding_row",
        "//core/ops",
        "//core/sharding",
        "//core/tensor",
    ],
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
