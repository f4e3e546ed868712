#!/bin/bash
set -euo pipefail
# shellcheck source=tests/programs/members/points.sh
. "$(dirname "$0")/points.sh"
for point in 1 2 3 4; do
  seq "$point" 30000
  reach "$point"
done | awk '{ sum += $1; print sum }' | tee sums | gzip -n >sums.gz
echo "ended with ${PIPESTATUS[*]}" >>log
