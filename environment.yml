# The toolchain that ./bazelw installs. Library versions match MODULE.bazel.
name: stridewise
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - clangxx=20.1
  - compiler-rt=20.1
  - cuda-nvcc-impl=13.0
  - lld=20.1
  - llvm-tools=20.1
  # Old headers keep what we ship loadable with a distribution's own runtimes.
  - libgcc-devel_linux-64=12.4
  - libstdcxx-devel_linux-64=12.4
  - sysroot_linux-64=2.28
  # Libraries
  - benchmark=1.9.5
  - cutlass=4.3.5  # Neither conda-forge nor the registry has the other's release.
  - dlpack=1.3
  - gmock=1.17.0
  - gtest=1.17.0
  - libabseil=20260107.1
  - libhwy=1.4.0
  - lz4-c=1.9.4
  - lz4-c-static=1.9.4
  - mpich=5.0
  - nlohmann_json=3.12.0
  - rapidcheck=2023.4.13
  - zstd-static=1.5.7
  # Packaging and linters
  - buildifier=8.5.1
  - clang-tools=20.1
  - patchelf=0.17.2
  - shellcheck=0.11.0
