#!/bin/bash
# The rank's own work, before and after its program.
set -euo pipefail
# shellcheck source=tests/programs/members/points.sh
. "$(dirname "$0")/points.sh"
rank=${PMI_RANK:-$OMPI_COMM_WORLD_RANK}
echo before >>"log.$rank"
reach 1
BIRTHMARK=$birthmark "$@" | tee "printed.$rank"
echo after >>"log.$rank"
reach 4
echo last >>"log.$rank"
