"""Each rank's task is a shell command, which outlasts a point. Its output goes through gzip."""

import subprocess

import points
import world

TASK = """
echo begun $1 >>"$2"
echo first
until [ -L "$TEST_BOARD/$1" ]; do sleep 0.02; done
echo last
exit $1
"""

rank = world.rank
with open(f"log.{rank}.gz", "wb") as log:
    gzip = subprocess.Popen(["gzip", "-n"], stdin=subprocess.PIPE, stdout=log)
for point in points.POINTS:
    task = subprocess.Popen(["sh", "-c", TASK, "sh", str(point), f"tasks.{rank}"], stdout=subprocess.PIPE)
    points.announce(point)
    gzip.stdin.write(task.stdout.read() * 10000)
    points.report(f"statuses.{rank}", world.allgather(task.wait()))
gzip.stdin.close()
assert gzip.wait() == 0
