"""driver.py LAUNCH LINE...: works for a while, and then launches an MPI job."""

import subprocess
import sys

import points

points.await_release(9)
sys.exit(subprocess.call(sys.argv[1:]))
