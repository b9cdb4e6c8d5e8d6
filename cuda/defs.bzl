"""Builds plain CUDA twice: for a GPU, and for the host executor.

    load("@stridewise//cuda:defs.bzl", "cuda_library")

    cuda_library(name = "scale", srcs = ["scale.cu"], hdrs = ["scale.h"])
"""

load(":nvcc.bzl", "gpu_library", "ptx_library")

def cuda_library(name, srcs, hdrs = [], deps = [], nvcc_flags = [], **kwargs):
    """Two C++ libraries with the same headers. A program uses one or the other.

    NAME is for the GPUs of --@stridewise//cuda:archs. NAME_on_host has PTX for those of
    --@stridewise//cuda:executor_archs, and a stand-in for CUDA's runtime that runs it on the host.
    Both are skipped if there is no toolkit. NAME_reports has, for each source, what ptxas said and
    the PTX.

    Args:
      name: the target's name.
      srcs: .cu files.
      hdrs: as for cc_library.
      deps: libraries whose headers nvcc can read. It cannot read Abseil's.
      nvcc_flags: more arguments for nvcc.
      **kwargs: attributes of any rule, such as visibility.
    """
    gpu_library(name, srcs, hdrs, deps, nvcc_flags, **kwargs)
    ptx_library(name + "_on_host", srcs, Label("//cuda/cudart"), hdrs, deps, nvcc_flags, **kwargs)
