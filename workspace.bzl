"""For projects that use WORKSPACE: declares the libraries that Stridewise's public targets need."""

load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load("//cuda:toolkit.bzl", "cuda_toolkit")
load("//tools/build:mpi.bzl", "mpi_repository")

_RAPIDCHECK = """
cc_library(
    name = "rapidcheck",
    srcs = glob(["src/**/*.cpp", "src/**/*.h"]),
    includes = ["include"],
    textual_hdrs = glob(["include/**"]),
    visibility = ["//visibility:public"],
)
"""

_LZ4 = """
cc_library(
    name = "lz4",
    srcs = ["lib/lz4.c"],
    hdrs = ["lib/lz4.h"],
    includes = ["lib"],
    visibility = ["//visibility:public"],
)
"""

# Only what decompresses.
_ZSTD = """
cc_library(
    name = "zstd",
    srcs = glob(["lib/common/*.c", "lib/common/*.h", "lib/decompress/*.c", "lib/decompress/*.h"]),
    hdrs = ["lib/zstd.h", "lib/zstd_errors.h"],
    includes = ["lib"],
    local_defines = ["ZSTD_DISABLE_ASM"],
    visibility = ["//visibility:public"],
)
"""

def _github(name, path, **kwargs):
    maybe(http_archive, name = name, url = "https://github.com/" + path, **kwargs)

def _header_only(name, pattern):
    return 'cc_library(name = "%s", hdrs = glob(["%s"]), includes = ["include"], visibility = ["//visibility:public"])' % (name, pattern)

# buildifier: disable=unnamed-macro
def stridewise_dependencies():
    """Declares each repository that the project has not, so its own Abseil is the one linked."""
    _github(
        "abseil-cpp",
        "abseil/abseil-cpp/releases/download/20260107.1/abseil-cpp-20260107.1.tar.gz",
        integrity = "sha256-QxTip8usicrCWi8jIocPND2BV5dWzv9/QxgDwskJAZU=",
        strip_prefix = "abseil-cpp-20260107.1",
    )
    _github(
        "highway",
        "google/highway/releases/download/1.4.0/highway-1.4.0.tar.gz",
        integrity = "sha256-NvZyq0jds8hVXp6J4W/kAM19FsbrRVoaPQwUamOrq9w=",
        strip_prefix = "highway-1.4.0",
    )
    _github(
        "dlpack",
        "dmlc/dlpack/archive/refs/tags/v1.3.tar.gz",
        build_file_content = _header_only("dlpack", "include/dlpack/*.h"),
        integrity = "sha256-89Vn+IX2wUIYOvyRpYhzsx0OCzb6ouRcIyuYx0WWQE8=",
        strip_prefix = "dlpack-1.3",
    )
    _github(
        "nlohmann_json",
        "nlohmann/json/releases/download/v3.12.0/include.zip",
        build_file_content = _header_only("json", "include/nlohmann/**/*.hpp"),
        integrity = "sha256-uMsO8t1/V/GJM5l8mTS7H6liWU9wHNWo08LIBUFVk3I=",
    )
    maybe(mpi_repository, name = "mpi")

    # Looked for only when a target needs nvcc.
    maybe(cuda_toolkit, name = "stridewise_cuda_toolkit")

    # Fetched only for the CUDA kernels.
    _github(
        "cutlass",
        "NVIDIA/cutlass/archive/refs/tags/v4.2.1.tar.gz",
        build_file_content = _header_only("cutlass", "include/**"),
        integrity = "sha256-pFE7ozroL9dUhDxthDe+4axxpu8cdN+IbeIzjjkX1N8=",
        strip_prefix = "cutlass-4.2.1",
    )

    # Fetched only for sw_property and sw_layout_check.
    _github(
        "rapidcheck",
        "emil-e/rapidcheck/archive/ff6af6fc683159deb51c543b065eba14dfcf329b.tar.gz",
        build_file_content = _RAPIDCHECK,
        integrity = "sha256-eueo1ZVg+U62jtCf2lmr2Ycf47DPxazGBQbeUGKJqiQ=",
        strip_prefix = "rapidcheck-ff6af6fc683159deb51c543b065eba14dfcf329b",
    )

    # Fetched only for the command.
    _github(
        "lz4",
        "lz4/lz4/releases/download/v1.9.4/lz4-1.9.4.tar.gz",
        build_file_content = _LZ4,
        integrity = "sha256-Cw46oHyMBj3fQLCCvffjehVivaQKD/UnKVfz6Yfg5Us=",
        strip_prefix = "lz4-1.9.4",
    )
    _github(
        "zstd",
        "facebook/zstd/releases/download/v1.5.7/zstd-1.5.7.tar.gz",
        build_file_content = _ZSTD,
        integrity = "sha256-6zPlH0mhXgI5UM14Jcp0pKK0Pbg1SCWsJPwbfuCeb6M=",
        strip_prefix = "zstd-1.5.7",
    )

    # What the BUILD files of Abseil and Highway load.
    _github(
        "rules_cc",
        "bazelbuild/rules_cc/releases/download/0.1.5/rules_cc-0.1.5.tar.gz",
        integrity = "sha256-uLkYqF+RRMAfbP4PReTyg4x0E5Yaj/I7wMbN+LsHo7Y=",
        strip_prefix = "rules_cc-0.1.5",
    )
    _github(
        "bazel_skylib",
        "bazelbuild/bazel-skylib/releases/download/1.8.2/bazel-skylib-1.8.2.tar.gz",
        integrity = "sha256-bnjw5X3iaAH29WT6fEpI3Is2hz5BYlepK7sJN+6shEY=",
    )
    _github(
        "rules_license",
        "bazelbuild/rules_license/releases/download/1.0.0/rules_license-1.0.0.tar.gz",
        integrity = "sha256-JtQCH2iY4juC75UweDid1JrCtWGKxWSt5O+HzO0Uezg=",
    )
