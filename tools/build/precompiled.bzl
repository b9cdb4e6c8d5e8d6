"""Precompiled headers, which spare three quarters of the time that a typical source takes.

Only ./bazelw uses them: they need the pinned clang, and an Abseil that is installed beside it. This
file uses Bazel 7's built-in C++ API, so nothing that plain Bazel reads may load it.
"""

# buildifier: disable=native-cc-common
def compiler_and_flags(ctx):
    """How the current configuration compiles C++, less what depends on the target.

    Args:
      ctx: the context of a rule or aspect that has the C++ toolchain and fragment.

    Returns:
      The compiler's path, and its flags.
    """
    toolchain = ctx.toolchains["@bazel_tools//tools/cpp:toolchain_type"]
    toolchain = getattr(toolchain, "cc", toolchain)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        unsupported_features = ["layering_check", "module_maps"],
    )
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        use_pic = True,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
    )
    return toolchain.compiler_executable, cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = variables,
    )

def _precompiled_header_impl(ctx):
    compiler, flags = compiler_and_flags(ctx)
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    args = ctx.actions.args()
    args.add_all(flags + ctx.attr.copts)

    # Every input has an absolute path and no recorded time, so that the result holds in any sandbox.
    args.add_all(["-isystem", ctx.attr.include, "-Xclang", "-fno-pch-timestamp"])
    args.add_all(ctx.attr.headers, before_each = "-include")
    args.add_all(["-xc++-header", ctx.attr.include + "/absl/base/options.h"])  # Any main file will do.
    args.add_all(["-fpch-instantiate-templates", "-o", output])
    ctx.actions.run(
        executable = compiler,
        arguments = [args],
        outputs = [output],
        mnemonic = "CppPrecompile",
        progress_message = "Precompiling headers for %{label}",
    )
    return [
        DefaultInfo(files = depset([output])),
        # The headers serve as well without optimisation or sanitizers, but clang would refuse them.
        platform_common.TemplateVariableInfo({"PRECOMPILED": "-Xclang -fno-validate-pch -include-pch " + output.path}),
    ]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(doc = "Those of its users that clang requires to be the same."),
        "headers": attr.string_list(),
        "include": attr.string(doc = "The toolchain's folder of library headers."),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
