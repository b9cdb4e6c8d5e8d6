load("//tools/build:defs.bzl", "sw_library")

# Generators of contexts, devices, enums, groups and view operations. Those of layouts are in //proptest:generators.
package(default_visibility = [
    "//proptest/fault_injection:__pkg__",
    "//proptest/properties:__pkg__",
])

sw_library(
    name = "block_formats",
    srcs = ["block_formats.cc"],
    hdrs = ["block_formats.h"],
    harness = True,
    deps = [
        ":enums",
        "//core/base:dtype",
        "//core/kernel:reference",
        "//core/numeric",
        "//proptest:generators",
        "//proptest:property",
    ],
)

sw_library(
    name = "contexts",
    srcs = ["contexts.cc"],
    harness = True,
    public_hdrs = ["contexts.h"],
    deps = [
        ":mirrored_device",
        "//core/cpu:cpu_backend",
        "//core/cpu:reference_backend",
        "//core/cpu:targets",
        "//core/ops",
        "//proptest:property",
        "@highway//:hwy",
    ],
)

sw_library(
    name = "groups",
    srcs = ["groups.cc"],
    harness = True,
    public_hdrs = ["groups.h"],
    deps = [
        "//core/grouped",
        "//proptest:property",
    ],
)

sw_library(
    name = "devices",
    srcs = [
        "devices.cc",
        "mirror.cc",
    ],
    hdrs = [
        "devices.h",
        "mirror.h",
    ],
    cold = True,
    harness = True,
    visibility = [
        "//proptest:__subpackages__",
        "//tools/gpu_check:__pkg__",
    ],
    deps = [
        "//core/base:checked_int",
        "//core/base:status",
        "//core/cpu:cpu_backend",
        "//core/kernel",
        "//core/ops",
        "//cuda:executor",
        "//cuda/runtime",
        "//proptest:property",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sw_library(
    name = "mirrored_device",
    srcs = select({
        "@stridewise_cuda_toolkit//:found": ["mirrored_device.cc"],
        "//conditions:default": ["no_device.cc"],
    }),
    hdrs = ["mirrored_device.h"],
    harness = True,
    deps = [
        "//core/ops",
        "//proptest:property",
    ] + select({
        "@stridewise_cuda_toolkit//:found": [":devices"],
        "//conditions:default": [],
    }),
)

sw_library(
    name = "enums",
    hdrs = ["enums.h"],
    deps = [
        "//core/attention",
        "//core/attention:plan",
        "//core/embedding",
        "//core/mx",
        "//core/ops",
    ],
)

sw_library(
    name = "view_step",
    srcs = ["view_step.cc"],
    hdrs = ["view_step.h"],
    deps = [
        "//core/tensor",
        "//proptest:generators",
        "//proptest:model",
        "//proptest:property",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
