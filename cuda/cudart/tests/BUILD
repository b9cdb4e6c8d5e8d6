load("//cuda:defs.bzl", "cuda_library")
load("//tools/build:defs.bzl", "sw_test")

cuda_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cu"],
    hdrs = ["kernels.h"],
)

# As text, since a cuda_library has no device link.
genrule(
    name = "device_launches",
    testonly = True,
    srcs = [
        "device_launches.cu",
        "device_launches.h",
        "@stridewise_cuda_toolkit//:nvcc",
    ],
    outs = ["device_launches.ptx"],
    cmd = "$(location @stridewise_cuda_toolkit//:nvcc) -rdc=true -arch=compute_80 -lineinfo -ptx $(location device_launches.cu) -o $@",
)

sw_test(
    name = "cudart_test",
    srcs = [
        "cudart_test.cc",
        "device_launches.h",
        "device_launches_test.cc",
        "fixture.h",
        "graphs_test.cc",
        "image_instructions_test.cc",
        "textures_test.cc",
    ],
    data = [":device_launches"],
    tags = ["threads"],
    deps = [
        ":kernels_on_host",
        "//cuda/cudart",
    ],
)
