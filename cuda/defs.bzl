"""Builds CUDA sources twice: by nvcc, and as C++ for the host executor.

    load("@stridewise//cuda:defs.bzl", "cuda_library")

    cuda_library(name = "scale", srcs = ["scale.cu"], hdrs = ["scale.h"])
"""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_library")

_ArchsInfo = provider("The value of --//cuda:archs.", fields = ["archs"])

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
"$nvcc" "$@" -Xptxas -v --keep --keep-dir "$kept" -c -o "$object" 2>"$report" ||
  { grep -v '^ptxas info' "$report" >&2; exit 1; }
grep -vE '^ptxas info|bytes stack frame' "$report" >&2 || true
cat "$kept"/*.ptx >>"$report"
"""

def _nvcc_impl(ctx):
    archs = ctx.attr._archs[_ArchsInfo].archs
    contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    args = ctx.actions.args()
    args.add_all(["-std=c++20", "-O2", "-Xcompiler", "-fPIC", "--expt-relaxed-constexpr"])
    args.add_all(["-gencode=arch=compute_%s,code=sm_%s" % (arch, arch) for arch in archs])

    # For the driver to compile on a later GPU.
    args.add("-gencode=arch=compute_%s,code=compute_%s" % (archs[-1], archs[-1]))
    args.add_all(ctx.attr.flags)
    args.add_all(depset(transitive = [c.defines for c in contexts]), format_each = "-D%s")
    args.add_all(
        depset(transitive = [d for c in contexts for d in [c.quote_includes, c.includes, c.system_includes, c.external_includes]]),
        format_each = "-I%s",
    )
    objects, reports = [], []
    for source in ctx.files.srcs:
        stem = "_nvcc/%s/%s" % (ctx.label.name, source.short_path.removeprefix("../"))
        objects.append(ctx.actions.declare_file(stem + ".pic.o"))
        reports.append(ctx.actions.declare_file(stem + ".txt"))
        ctx.actions.run_shell(
            command = _COMPILE,
            arguments = [ctx.file._nvcc.path, objects[-1].path, reports[-1].path, args, source.path],
            inputs = depset([source, ctx.file._nvcc], transitive = [c.headers for c in contexts]),
            outputs = [objects[-1], reports[-1]],
            mnemonic = "CudaCompile",
            progress_message = "Compiling %s for sm_%s" % (source.short_path, ", sm_".join(archs)),
            use_default_shell_env = True,
        )
    return [DefaultInfo(files = depset(objects)), OutputGroupInfo(reports = depset(reports))]

_nvcc = rule(
    implementation = _nvcc_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "flags": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "_archs": attr.label(default = Label("//cuda:archs")),
        "_nvcc": attr.label(default = Label("@stridewise_cuda_toolkit//:nvcc"), allow_single_file = True),
    },
)

# The executor sees each access through these. The rest keeps the optimiser from merging accesses,
# or from turning them into calls that would not be seen.
_CHECKED = [
    "-fsanitize-coverage=edge,trace-loads,trace-stores",
    "-fsanitize=alignment",
    "-fsanitize-recover=alignment",
    "-fno-sanitize-trap=alignment",
    "-fno-builtin-memset",
    "-fno-builtin-memmove",
    "-mllvm",
    "-disable-loop-idiom-all",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    # Locals must stay on the thread's stack, which is how the executor knows them.
    "-fsanitize-address-use-after-return=never",
    "-Wno-unused-command-line-argument",
    "-Wno-pass-failed",
]

def cuda_library(name, srcs, hdrs = [], deps = [], nvcc_flags = [], **kwargs):
    """Two C++ libraries with the same headers. A program uses one or the other.

    NAME is nvcc's build, for the architectures of --@stridewise//cuda:archs; it is skipped if there
    is no toolkit. NAME_on_host is the host executor's. NAME_reports has, for each source, what ptxas
    said and the PTX.

    Args:
      name: the target's name.
      srcs: .cu files, which include "stridewise/cuda/kernel.h".
      hdrs: as for cc_library.
      deps: libraries whose headers nvcc can read, which Abseil's it cannot.
      nvcc_flags: more arguments for nvcc.
      **kwargs: attributes of any rule, such as visibility.
    """
    cc_library(name = name + "_headers", hdrs = hdrs, deps = deps + [Label("//cuda:kernel")], **kwargs)
    _nvcc(name = name + "_objects", srcs = srcs, deps = [name + "_headers"], flags = nvcc_flags, **kwargs)
    native.filegroup(name = name + "_reports", srcs = [name + "_objects"], output_group = "reports", **kwargs)
    cc_library(
        name = name,
        srcs = [name + "_objects"],
        hdrs = hdrs,
        linkstatic = True,
        deps = deps + [Label("@stridewise_cuda_toolkit//:runtime")],
        **kwargs
    )
    cc_library(
        name = name + "_on_host",
        srcs = srcs,
        hdrs = hdrs,
        # CUDA code reads memory through any type that it likes.
        copts = ["-xc++", "-O1", "-fno-strict-aliasing"] + select({
            Label("//tools/build:clang"): _CHECKED,
            "//conditions:default": ["-Wno-unknown-pragmas"],
        }),
        linkstatic = True,
        deps = deps + [Label("//cuda:kernel"), Label("//cuda/executor:fibers")],
        **kwargs
    )
