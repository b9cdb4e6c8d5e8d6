#!/usr/bin/env bash
# Runs notice.sh on an environment in which one package has its licences and one has lost them.
set -euo pipefail

script=$PWD/$1
cd "$TEST_TMPDIR"
mkdir -p env/conda-meta "a cache/info/licenses/vendored"
echo "Terms of one." >"a cache/info/licenses/LICENSE"
echo "Terms of a part." >"a cache/info/licenses/vendored/COPYING"
echo "{\"extracted_package_dir\": \"$PWD/a cache\", \"fn\": \"x\"}" |
  tee env/conda-meta/two-devel-2.0-0.json >env/conda-meta/one-1.0-0.json
echo "{\"extracted_package_dir\": \"$PWD/cleaned\"}" >env/conda-meta/two-2.0-0.json
echo "The list." >list

LC_ALL=C "$script" env list one two >notice 2>warnings
diff - notice <<'TEXT'
The list.

==== one: LICENSE ====

Terms of one.

==== one: vendored ====

Terms of a part.

==== two: the text was not at hand when this was packed ====
TEXT
diff - warnings <<<"warning: no installed package has the licence of two; add it before you distribute"
