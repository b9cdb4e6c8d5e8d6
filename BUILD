exports_files([
    ".clang-tidy",
    "MODULE.bazel",
    "README.md",
    "bazelw",
    "environment.yml",
])
