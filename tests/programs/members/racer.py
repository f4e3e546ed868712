"""Its child waits for point 2, then starts one of its own and ends. The test chooses that moment."""

import os
import subprocess

import points

CHILD = """
until [ -L "$TEST_BOARD/2" ]; do sleep 0.01; done
(until [ -L "$TEST_BOARD/3" ]; do sleep 0.01; done; echo grandchild) &
echo ending >&2
exit 7
"""

child = subprocess.Popen(["sh", "-c", CHILD], stdout=subprocess.PIPE)
points.announce(1)
points.report("log", child.stdout.read(), child.wait(), os.getpgid(0) == os.getpgrp())
