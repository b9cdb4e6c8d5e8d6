"""The notice that goes with a program that bundles other people's libraries."""

def notice(name, libraries, packages, out, **kwargs):
    """Writes a list of libraries, followed by their licence texts.

    Args:
      name: the target's name.
      libraries: the file that lists them.
      packages: their names in environment.yml.
      out: the file to write.
      **kwargs: passed to genrule.
    """
    script = Label("//tools:release/notice.sh")
    native.genrule(
        name = name,
        srcs = [libraries, script],
        outs = [out],
        # The toolchain's strip is in PREFIX/bin.
        cmd = "$(location %s) \"$$(dirname '$(STRIP)')/..\" $(location %s) %s >$@" %
              (script, libraries, " ".join(packages)),
        # What it reads is no input of Bazel's, so a notice that lacks a text must not be kept.
        tags = ["no-cache"],
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
        **kwargs
    )
