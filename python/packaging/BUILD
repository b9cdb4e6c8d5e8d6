load("//tools:release/notice.bzl", "notice")

# The build backend adds the licences that come with nanobind.
notice(
    name = "notice",
    out = "notice.txt",
    libraries = "NOTICE",
    packages = [
        "cuda-cudart",
        "cutlass",
        "dlpack",
        "libabseil",
        "libhwy",
        "lz4-c",
        "nlohmann_json",
        "zstd",
    ],
)
