load("//tools/build:defs.bzl", "sw_library", "sw_test")

_PARTS = [
    "namings",
    "quantized_entry",
    "records",
]

sw_library(
    name = "checkpoint",
    srcs = [part + ".cc" for part in _PARTS] + ["weights.cc"],
    hdrs = [part + ".h" for part in _PARTS],
    cold = True,
    public_hdrs = ["weights.h"],
    deps = [
        "//core/base:checked_int",
        "//core/base:dtype",
        "//core/base:status",
        "//core/internal:files",
        "//core/internal:json",
        "//core/mx",
        "//core/numeric",
        "//core/ops",
        "//core/safetensors",
        "//core/tensor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

sw_test(
    name = "weights_test",
    deps = [
        ":checkpoint",
        "//core/mx",
        "//core/ops",
        "//core/safetensors",
        "//core/testing",
        "//core/testing:scratch_folder",
        "@abseil-cpp//absl/strings",
    ],
)
