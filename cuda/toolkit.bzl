"""Finds the machine's CUDA Toolkit. Without one, whatever needs it is skipped.

CUDA_HOME, or else CUDA_PATH, names the toolkit, or is "none". By default it is the one whose nvcc is on PATH, or else
/usr/local/cuda. CUDAHOSTCXX names the compiler that nvcc uses for host code.
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

# No platform has this.
constraint_setting(name = "setting")

constraint_value(name = "cuda_toolkit_installed", constraint_setting = ":setting")

config_setting(name = "found", constraint_values = ["@platforms//cpu:x86_64"] + {needs})

filegroup(name = "driver_header", srcs = glob(["include/cuda.h"], allow_empty = True), target_compatible_with = {needs})

filegroup(
    name = "runtime_headers",
    srcs = glob(["include/cuda_gl_interop.h", "include/cuda_runtime_api.h", "include/driver_types.h"], allow_empty = True),
    target_compatible_with = {needs},
)

filegroup(name = "nvcc", srcs = ["nvcc.sh"], target_compatible_with = {needs})

filegroup(
    name = "header_files",
    srcs = glob(["include/*.h", "include/*.hpp", "include/crt/*", "include/nv/**"], allow_empty = True),
)

cc_library(
    name = "headers",
    includes = ["include"],
    target_compatible_with = {needs},
    textual_hdrs = [":header_files"],
)

# Static, so that a program needs only a driver, and starts without one.
cc_library(
    name = "runtime",
    srcs = glob(["libcudart_static.a"], allow_empty = True),
    linkopts = ["-ldl", "-lrt", "-lpthread"],
    linkstatic = True,
    deps = [":headers"],
)

cc_library(name = "shared_runtime", linkopts = {shared}, deps = [":headers"])
"""

# The version is there so that Bazel's cache tells two toolkits in one place apart.
_NVCC = """#!/bin/sh
# {version}
export PATH={path}:/usr/bin:/bin
exec {nvcc} -ccbin {compiler} "$@"
"""

def _quote(text):
    return "'%s'" % str(text).replace("'", "'\\''")

def _find_nvcc(ctx):
    variable = "CUDA_HOME" if ctx.os.environ.get("CUDA_HOME") else "CUDA_PATH"
    home = ctx.os.environ.get(variable)
    if home == "none":
        return None
    if home:
        nvcc = ctx.path(home + "/bin/nvcc")
        if not nvcc.exists:
            fail("%s is %s, which has no bin/nvcc. Set CUDA_HOME to \"none\" to build without CUDA." % (variable, home))
        return nvcc.realpath
    nvcc = ctx.which("nvcc") or ctx.path("/usr/local/cuda/bin/nvcc")
    return nvcc.realpath if nvcc.exists else None

def _first_with(ctx, root, folders, name):
    for folder in folders:
        if ctx.path("%s/%s/%s" % (root, folder, name)).exists:
            return ctx.path("%s/%s" % (root, folder))
    return None

def _link_toolkit(ctx, nvcc):
    """Returns why the toolkit cannot be used, or None."""
    version = ctx.execute([nvcc, "--version"]).stdout.partition("release ")[2].partition("\n")[0]
    release = [int(part) for part in version.partition(",")[0].split(".") if part.isdigit()]
    if release < [12, 8]:
        return "sm_100 needs CUDA 12.8 or later, and %s is \"%s\"" % (nvcc, version)

    # NVIDIA's layout, conda's and Debian's.
    root = nvcc.dirname.dirname
    include = _first_with(ctx, root, ["include", "targets/x86_64-linux/include"], "cuda_runtime_api.h")
    lib = _first_with(ctx, root, ["lib64", "lib", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu"], "libcudart_static.a")
    if not include or not lib:
        return "%s lacks cuda_runtime_api.h or libcudart_static.a" % root
    named = ctx.os.environ.get("CUDAHOSTCXX")
    compiler = (ctx.which(named) if "/" not in named else ctx.path(named)) if named else ctx.which("g++") or ctx.which("clang++")
    if not compiler or not compiler.exists:
        return "nvcc needs a host compiler, and there is no %s" % (named or "g++ or clang++")

    # Only CUDA's own, for the folder may be /usr/include.
    for entry in include.readdir():
        if entry.basename == "nv" or entry.basename.startswith(("crt", "cu", "builtin_", "channel_", "device_", "driver_", "library_", "surface_", "texture_", "vector_")):
            ctx.symlink(entry, "include/" + entry.basename)
    ctx.symlink(lib.get_child("libcudart_static.a"), "libcudart_static.a")
    ctx.file("nvcc.sh", _NVCC.format(version = version, path = _quote(compiler.dirname), nvcc = _quote(nvcc), compiler = _quote(compiler)))
    return None

def _cuda_toolkit_impl(ctx):
    nvcc = _find_nvcc(ctx)
    problem = _link_toolkit(ctx, nvcc) if nvcc else None
    if problem:
        print("Skipping the targets that need CUDA: %s." % problem)  # buildifier: disable=print
    found = nvcc and not problem
    if not found:
        ctx.file("nvcc.sh")
    lib = ctx.path("libcudart_static.a").realpath.dirname if found else None
    ctx.file("BUILD", _BUILD.format(
        needs = [] if found else [":cuda_toolkit_installed"],
        shared = ["%s/libcudart.so" % lib, "-Wl,-rpath,%s" % lib] if found else [],
    ))

cuda_toolkit = repository_rule(
    implementation = _cuda_toolkit_impl,
    environ = ["CUDA_HOME", "CUDA_PATH", "CUDAHOSTCXX", "PATH"],
    local = True,
)
