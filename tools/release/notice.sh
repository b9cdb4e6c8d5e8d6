#!/usr/bin/env bash
# Prints a list of bundled libraries, and then the licence texts that their conda packages ship.
#
#   notice.sh PREFIX LIST PACKAGE...
#
# Conda leaves those texts in its package cache, outside the environment at PREFIX. A package that
# is not there, as after `conda clean`, gets a warning: it must not stop a build for one's own use.
set -euo pipefail
shopt -s nullglob

prefix=$1
cat -- "$2"
for package in "${@:3}"; do
  texts=()
  for record in "$prefix/conda-meta/$package"-[0-9]*.json; do
    folder=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")
    texts+=("$folder"/info/licenses/*)
  done
  if ((${#texts[@]} == 0)); then
    echo "warning: no installed package has the licence of $package; add it before you distribute" >&2
    printf '\n==== %s: the text was not at hand when this was packed ====\n' "$package"
  fi
  for text in "${texts[@]}"; do
    printf '\n==== %s: %s ====\n\n' "$package" "${text##*/}"
    find "$text" -type f -print0 | sort -z | xargs -0 cat
  done
done
