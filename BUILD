exports_files([
    ".clang-tidy",
    "MODULE.bazel",
    "bazelw",
    "environment.yml",
])
