"""The variables that a program has read are part of its job's identity, and no others are."""

import shutil
import unittest
from pathlib import Path

import harness

FIRST_ALLOCATION = {"SLURM_JOB_ID": "4711", "HOSTNAME": "a", "LABEL": "run-4711", "STAMP": "monday",
                    "SSH_CLIENT": "1", "OLDPWD": "/", "ONLY_THEN": "1", "OMP_NUM_THREADS": "1"}
SECOND_ALLOCATION = {"SLURM_JOB_ID": "4712", "HOSTNAME": "b", "LABEL": "run-4712", "STAMP": "tuesday",
                     "SSH_CLIENT": None, "DISPLAY": ":1", "ONLY_THEN": None, "ONLY_NOW": "1",
                     "OMP_NUM_THREADS": "2", "PYTHONUNBUFFERED": "1"}

# Each adds an x to "lives", prints "waiting", waits for the file "go", and prints its variables.
PYTHON = """\
import os, subprocess, sys, time
sys.path.append("lib/python3/site-packages")
import installed
from mpi4py import MPI
# "STAMP" is not looked at.
assert "STAMP is no name here"
derived = os.environ["".join(reversed("DEVIRED"))]
subprocess.run(["true"], env=os.environ.copy(), check=True)
with open("lives", "a") as lives:
    lives.write("x")
os.write(1, b"waiting\\n")
while not os.path.exists("go"):
    time.sleep(0.01)
print("result", derived, installed.value, os.environ["LATER"])
"""

R = """\
library(Rmpi)
direct <- Sys.getenv(paste(rev(c("T", "C", "E", "R", "I", "D")), collapse = ""))
all <- Sys.getenv()
cat("x", file = "lives", append = TRUE)
cat("waiting\\n")
while (!file.exists("go")) Sys.sleep(0.01)
cat("result", direct, all[["COPIED"]], "\\n")
invisible(mpi.finalize())
"""

JAVA = """\
public class Main {
  static native void start();
  static native void end();
  public static void main(String[] arguments) throws Exception {
    System.load(new java.io.File("binding.so").getAbsolutePath());
    start();
    String values = System.getenv("WHOLE") + " " + System.getenv("PART_" + arguments.length);
    try (var lives = new java.io.FileWriter("lives", true)) { lives.write("x"); }
    System.out.println("waiting");
    while (!new java.io.File("go").exists()) Thread.sleep(10);
    System.out.println("result " + values);
    end();
  }
}
"""

BINDING = """\
#include <mpi.h>
void Java_Main_start(void) { MPI_Init(0, 0); }
void Java_Main_end(void) { MPI_Finalize(); }
"""


def only_for(mpi):
    return unittest.skipUnless(harness.Build.current().mpi == mpi, f"it runs with {mpi}")


class InC(harness.TestCase):
    def stopped(self, **variables):
        job = self.job("variables_reader", ranks=1, env={"PARAM": "1", **variables})
        job.run()
        job.stop()
        return job

    def finish(self, job):
        job.release(1)
        job.finish(2)
        return job.launch.output

    def test_each_way_to_read_counts_and_a_refusal_changes_nothing(self):
        job = self.stopped(TEMP="300", EARLY="1", WALKED="1", API_TOKEN="first secret")
        for change, text in (({"PARAM": "2"}, "it read PARAM=1, and this launch has PARAM=2"),
                             ({"PARAM": None}, "it read PARAM=1, and this launch does not set it"),
                             ({"OPTIONAL": "1"}, "it read OPTIONAL, which was not set"),
                             ({"TEMP": "310"}, "TEMP=310"), ({"EARLY": "2"}, "EARLY=2"),
                             ({"WALKED": "2"}, "WALKED=2"),
                             ({"API_TOKEN": "second secret"}, "API_TOKEN, which has another value")):
            output = job.start(env=change).expect_failure(text, "CKPT_ACCEPT=environment")
            self.assertNotIn("secret", output)
        job.restart(env={"PARAM": "2"}).expect_failure("PARAM=2")
        job.start()
        self.assertIn("had 1 1 1 1", self.finish(job))

    def test_an_unchanged_script_chains_through_allocations(self):
        job = self.stopped(**FIRST_ALLOCATION, PINNED="own", LATE="1", OUTPUT="/old/place/out")
        job.env |= SECOND_ALLOCATION | {"PINNED": "launcher's", "LATE": "2", "OUTPUT": "/new/place/out"}
        job.resume(env={"CKPT_PATH_MAP": "/old/place=/new/place"})
        job.stop()
        job.start(env={"SLURM_JOB_ID": "4713", "LABEL": "run-4713"})
        self.assertIn("finds 1 2 own", self.finish(job))

    def test_an_accepted_value_becomes_the_jobs_and_restart_keeps_a_missing_one(self):
        job = self.stopped()
        job.resume(env={"PARAM": "2", "CKPT_ACCEPT": "environment"})
        job.stop()
        job.start().expect_failure("it read PARAM=2, and this launch has PARAM=1")
        job.restart(env={"PARAM": None})
        job.wait_until_running()
        job.stop()
        job.start(env={"PARAM": "2"})
        self.assertIn("finds 2 ", self.finish(job))

    def test_what_a_child_program_names_counts(self):
        job = self.job("variables_reader", ranks=1, env={"IN_COMMAND": "1", "IN_SCRIPT": "1", "STAMP": "1"})
        (job.work / "command").write_text("sh helper $IN_COMMAND")
        (job.work / "helper").write_text('test -n "${IN_SCRIPT}"\n')
        job.run()
        job.stop()
        for name in ("IN_COMMAND", "IN_SCRIPT"):
            job.start(env={name: "2"}).expect_failure(f"{name}=2")
        job.start(env={"STAMP": "2"})
        self.finish(job)


class InRuntimes(harness.TestCase):
    def check(self, job, *names):
        """Each of `names` is 1 at first."""
        job.env |= FIRST_ALLOCATION | dict.fromkeys(names, "1")
        job.start().wait_for("^waiting")
        job.stop()
        job.env |= SECOND_ALLOCATION
        for name in names:
            job.start(env={name: "2"}).expect_failure(f"{name}=1, and this launch has {name}=2")
        job.resume()
        self.assertIn("resuming", job.launch.output)
        job.stop()
        job.restart()
        job.wait_until_running()
        (job.work / "go").touch()
        self.assertIn("result" + " 1" * len(names), job.launch.expect_exit(0))
        self.assertEqual((job.work / "lives").read_text(), "x")

    @only_for("openmpi")
    def test_python(self):
        job = self.job(Path("/usr/bin/python3"), "main.py", ranks=1)
        (job.work / "main.py").write_text(PYTHON)
        packages = job.work / "lib/python3/site-packages"
        packages.mkdir(parents=True)
        (packages / "installed.py").write_text("import os\nvalue = os.getenv('IN_PACKAGE')\n")
        self.check(job, "DERIVED", "IN_PACKAGE", "LATER")

    @only_for("openmpi")
    def test_r(self):
        job = self.job(Path(shutil.which("Rscript")), "main.R", ranks=1)
        (job.work / "main.R").write_text(R)
        self.check(job, "DIRECT", "COPIED")

    @only_for("mpich")
    def test_java(self):
        job = self.job(Path(shutil.which("java")), "-Xmx16m", "-Xint", "-XX:+UseSerialGC", "-jar", "main.jar",
                       ranks=1)
        (job.work / "Main.java").write_text(JAVA)
        (job.work / "binding.c").write_text(BINDING)
        job.spawn(self.build.mpicc, "-shared", "-fPIC", "binding.c", "-o", "binding.so").expect_exit(0)
        job.spawn("javac", "Main.java").expect_exit(0)
        job.spawn("jar", "cfe", "main.jar", "Main", "Main.class").expect_exit(0)
        self.check(job, "WHOLE", "PART_0")


if __name__ == "__main__":
    harness.main()
