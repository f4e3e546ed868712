#!/bin/bash
# Starts short programs without a pause, until the last point is released.
set -euo pipefail
# shellcheck source=tests/programs/members/points.sh
. "$(dirname "$0")/points.sh"
echo "@at 1 $birthmark" >&2
count=0
until [ -L "$TEST_BOARD/4" ]; do
  count=$(echo "$count" | cat | xargs expr 1 +)
  /bin/echo "$count" >>counted &
  wait $!
done
seq "$count" | cmp - counted
mv counted "$TMPDIR"
echo whole >verdict
