#!/usr/bin/env bash
# Runs clang-tidy on all code that differs from a commit that has passed it. A changed header
# is seen through a source that includes it. .ci/slow runs it on the whole tree.
set -euo pipefail
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."

# To keep this quick, move it forward to a commit of main at which this script has passed.
clean=a77728b

tidy=(./bazelw build --noshow_progress --config=tidy //...)
if ! git diff --quiet "$clean" -- .clang-tidy environment.yml; then
  echo "The checks have changed since $clean, or this clone lacks it, so every source is checked."
  exec "${tidy[@]}"
fi

declare -A seen
sources=()
add() {
  local includer
  [[ -z ${seen[$1]-} ]] || return 0
  seen[$1]=1
  if [[ $1 == *.cc ]]; then
    sources+=("+$1")
  elif [[ -e ${1%.h}.cc ]]; then
    add "${1%.h}.cc"
  else
    for includer in $(git grep --untracked -lF "#include \"stridewise/$1\"" -- '*.cc' '*.h'); do
      add "$includer"
    done
  fi
}
changed=$(git diff --name-only --diff-filter=d "$clean" -- '*.cc' '*.h')
for file in $changed $(git ls-files --others --exclude-standard -- '*.cc' '*.h'); do add "$file"; done
echo "Checking ${#sources[@]} sources, for what has changed since $clean."
"${tidy[@]}" "${sources[@]/#/--output_groups=}" --output_groups=-tidy
