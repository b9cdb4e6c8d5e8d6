"""The clang of environment.yml as a C++ toolchain."""

_BUILD = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

filegroup(name = "files", srcs = ["module.modulemap"])

cc_toolchain_config(
    name = "config",
    abi_libc_version = "glibc",
    abi_version = "clang",
    compile_flags = {flags} + ["-fcolor-diagnostics"],
    compiler = "clang",
    coverage_compile_flags = ["-fprofile-instr-generate", "-fcoverage-mapping"],
    coverage_link_flags = ["-fprofile-instr-generate"],
    cpu = "k8",
    cxx_builtin_include_directories = {include_directories},
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = {flags} + {link_flags},
    opt_compile_flags = ["-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    supports_start_end_lib = True,
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {tool_paths},
    toolchain_identifier = "prebuilt",
)

cc_toolchain(
    name = "clang",
    all_files = ":files",
    compiler_files = ":files",
    dwp_files = ":files",
    linker_files = ":files",
    module_map = "module.modulemap",
    objcopy_files = ":files",
    strip_files = ":files",
    supports_param_files = True,
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":clang",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
"""

_TOOLS = {
    "ar": "llvm-ar",
    "cpp": "clang-cpp",
    "dwp": "llvm-dwp",
    "gcc": "clang++",
    "gcov": "llvm-profdata",
    "ld": "ld.lld",
    "llvm-cov": "llvm-cov",
    "nm": "llvm-nm",
    "objcopy": "llvm-objcopy",
    "objdump": "llvm-objdump",
    "strip": "llvm-strip",
}

def toolchain_prefix(ctx):
    """Returns the folder into which ./bazelw installed environment.yml.

    Args:
      ctx: the context of a repository rule whose `environ` has STRIDEWISE_TOOLCHAIN.

    Returns:
      An absolute path.
    """
    prefix = ctx.os.environ.get("STRIDEWISE_TOOLCHAIN")
    if not prefix:
        fail("This WORKSPACE is for ./bazelw. Plain Bazel uses MODULE.bazel: drop --noenable_bzlmod.")
    return prefix

def _include_directories(ctx, compiler, flags):
    result = ctx.execute([compiler, "-E", "-v", "-xc++", "/dev/null"] + flags)
    if result.return_code:
        fail("%s does not run: %s" % (compiler, result.stderr))
    listing = result.stderr.partition("<...> search starts here:")[2].partition("End of search")[0]
    return [str(ctx.path(line.strip()).realpath) for line in listing.strip().splitlines()]

def _prebuilt_toolchain_impl(ctx):
    prefix = toolchain_prefix(ctx)
    compiler = prefix + "/bin/clang++"

    # The default configuration puts every installed header on the system path, where
    # layering_check cannot tell who declared it.
    flags = ["--no-default-config", "--sysroot=%s/x86_64-conda-linux-gnu/sysroot" % prefix]
    directories = _include_directories(ctx, compiler, flags)
    headers = ctx.execute(["find", "-L"] + directories + ["-type", "f"]).stdout.splitlines()
    ctx.file("module.modulemap", 'module "crosstool" [system] {\n%s}\n' % "".join([
        '  textual header "%s"\n' % header
        for header in sorted({header: None for header in headers})
    ]))

    # Not the whole prefix, which holds Bazel's output too.
    system_directories = ["%s/%s" % (prefix, folder) for folder in ["include", "lib", "x86_64-conda-linux-gnu"]]
    for directory in system_directories:
        if str(ctx.path(".")).startswith(directory + "/"):
            fail("Under %s, Bazel takes every header for the system's and ignores edits to it." % directory)
    ctx.file("BUILD", _BUILD.format(
        flags = flags,
        include_directories = system_directories,
        link_flags = [
            "-fuse-ld=lld",
            "-pthread",
            # Otherwise the linker finds a static libstdc++, a second one beside the libraries' own.
            "-L%s/lib" % prefix,
            "-Wl,-rpath,%s/lib" % prefix,
            "-Wl,-z,relro,-z,now",
            "-Wl,--threads=1",  # Bazel keeps every core busy already.
        ],
        tool_paths = {role: "%s/bin/%s" % (prefix, tool) for role, tool in _TOOLS.items()},
    ))

prebuilt_toolchain = repository_rule(
    implementation = _prebuilt_toolchain_impl,
    environ = ["STRIDEWISE_TOOLCHAIN"],
)
