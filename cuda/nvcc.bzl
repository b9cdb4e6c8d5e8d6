"""Runs nvcc, for a GPU or for the host executor. cuda_library in defs.bzl is the public rule."""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_library")
load("//tools/build:fuzzing.bzl", "without_fuzzing")

_ArchsInfo = provider("The value of --//cuda:archs or --//cuda:executor_archs.", fields = ["archs"])

def _cuda_archs_impl(ctx):
    archs = [arch.removeprefix("sm_") for arch in ctx.build_setting_value]
    if not archs or not all([arch.rstrip("af").isdigit() for arch in archs]):
        fail("--%s takes architectures such as 80,90,100, not %r" % (ctx.label, ",".join(ctx.build_setting_value)))
    return [_ArchsInfo(archs = sorted({arch: None for arch in archs}, key = lambda arch: int(arch.rstrip("af"))))]

cuda_archs = rule(implementation = _cuda_archs_impl, build_setting = config.string_list(flag = True))

# nvcc leaves its PTX in a folder, and what ptxas says of registers on standard error.
_COMPILE = """
set -e
nvcc=$1 object=$2 report=$3
shift 3
kept=$(mktemp -d)
trap 'rm -rf "$kept"' EXIT
"$nvcc" "$@" --keep --keep-dir "$kept" -c -o "$object" 2>"$report" ||
  { grep -v '^ptxas info' "$report" >&2; exit 1; }
grep -vE '^ptxas info|bytes stack frame' "$report" >&2 || true
cat "$kept"/*.ptx >>"$report"
"""

# nvcc records absolute paths, and this one is the same in every sandbox.
_HERE = "/proc/self/cwd/"

def _nvcc_impl(ctx):
    archs = ctx.attr.archs[_ArchsInfo].archs
    contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    args = ctx.actions.args()
    args.add_all(["-std=c++20", "-O2", "-Xcompiler", "-fPIC", "--expt-relaxed-constexpr"])
    if ctx.attr.machine_code:
        args.add_all(["-Xptxas", "-v"] + ["-gencode=arch=compute_%s,code=sm_%s" % (arch, arch) for arch in archs])
    else:
        args.add_all(["-lineinfo", "--no-compress"])

    # Machine code comes with the newest as PTX too, for the driver to compile on a later GPU, and
    # with the oldest, for `stridewise cuda-check`.
    as_ptx = [arch for arch in archs if not ctx.attr.machine_code or arch in (archs[0], archs[-1])]
    args.add_all(["-gencode=arch=compute_%s,code=compute_%s" % (arch, arch) for arch in as_ptx])
    args.add_all(ctx.attr.flags)
    args.add_all(depset(transitive = [c.defines for c in contexts]), format_each = "-D%s")
    args.add_all(depset(transitive = [d for c in contexts for d in [c.quote_includes, c.includes]]), format_each = "-I" + _HERE + "%s")
    args.add_all(depset(transitive = [d for c in contexts for d in [c.system_includes, c.external_includes]]), format_each = "-isystem=" + _HERE + "%s")
    objects, reports = [], []
    for source in ctx.files.srcs:
        stem = "_nvcc/%s/%s" % (ctx.label.name, source.short_path.removeprefix("../"))
        objects.append(ctx.actions.declare_file(stem + ".pic.o"))
        reports.append(ctx.actions.declare_file(stem + ".txt"))
        ctx.actions.run_shell(
            command = _COMPILE,
            arguments = [ctx.file._nvcc.path, objects[-1].path, reports[-1].path, args, _HERE + source.path],
            inputs = depset([source, ctx.file._nvcc], transitive = [c.headers for c in contexts]),
            outputs = [objects[-1], reports[-1]],
            mnemonic = "CudaCompile",
            progress_message = "Compiling %s for %s" % (source.short_path, ", ".join([("sm_" if ctx.attr.machine_code else "compute_") + arch for arch in archs])),
            use_default_shell_env = True,
        )
    return [DefaultInfo(files = depset(objects)), OutputGroupInfo(reports = depset(reports))]

_nvcc = rule(
    implementation = _nvcc_impl,
    # No sanitizer reaches nvcc, so tests and fuzzers share one build.
    cfg = without_fuzzing,
    attrs = {
        "archs": attr.label(mandatory = True),
        "deps": attr.label_list(providers = [CcInfo]),
        "flags": attr.string_list(),
        "machine_code": attr.bool(),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "_nvcc": attr.label(default = Label("@stridewise_cuda_toolkit//:nvcc"), allow_single_file = True),
    },
)

def _library(name, srcs, hdrs, deps, nvcc_flags, runtime, archs, machine_code, **kwargs):
    cc_library(name = name + "_headers", hdrs = hdrs, deps = deps, **kwargs)
    _nvcc(name = name + "_objects", srcs = srcs, archs = archs, deps = [name + "_headers"], flags = nvcc_flags, machine_code = machine_code, **kwargs)
    native.filegroup(name = name + "_reports", srcs = [name + "_objects"], output_group = "reports", **kwargs)
    cc_library(name = name, srcs = [name + "_objects"], hdrs = hdrs, linkstatic = True, deps = deps + [runtime], **kwargs)

def gpu_library(name, srcs, hdrs = [], deps = [], nvcc_flags = [], **kwargs):
    """Machine code for --//cuda:archs, with CUDA's own runtime. The arguments are cuda_library's."""
    _library(name, srcs, hdrs, deps, nvcc_flags, Label("@stridewise_cuda_toolkit//:runtime"), Label("//cuda:archs"), True, **kwargs)

def ptx_library(name, srcs, runtime, hdrs = [], deps = [], nvcc_flags = [], **kwargs):
    """PTX for --//cuda:executor_archs, with `runtime` in the place of CUDA's."""
    _library(name, srcs, hdrs, deps, nvcc_flags, runtime, Label("//cuda:executor_archs"), False, **kwargs)
