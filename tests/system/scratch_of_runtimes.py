"""The temporary files of Python, SQLite, R and Java, in a copy of the job and with another $TMPDIR.

test-mpi: openmpi
"""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import harness

# Each program prints its process id, waits for the file "go", and prints the same id with its result.
PYTHON = """
import os, shutil, sqlite3, tempfile, time
from mpi4py import MPI

kept = sqlite3.connect("kept.db")
kept.execute("create table t (n)")
scratch = tempfile.TemporaryDirectory()
logged = sqlite3.connect(f"{scratch.name}/logged.db")
logged.executescript("pragma journal_mode=wal; create table t (n); insert into t values (1)")
kept.executescript("pragma temp_store=file; pragma temp.cache_size=1; create temp table big (b);")
kept.executemany("insert into big values (?)", [(bytes(1000),)] * 500)
kept.commit()
kept.execute("insert into t values (1)")
named = tempfile.NamedTemporaryFile(buffering=0)
named.write(b"1")
print("waiting", os.getpid(), flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
for database in (kept, logged):
    database.commit()
    database.execute("insert into t values (2)")
    database.commit()
named.write(b"2")
copy = shutil.copy2(named.name, tempfile.mkdtemp(dir=scratch.name))
sums = [each.execute("select sum(n) from t").fetchone()[0] for each in (kept, logged)]
print("result", os.getpid(), *sums, *kept.execute("select count(*) from big").fetchone(), open(copy).read())
logged.close()
scratch.cleanup()
named.close()
"""

# It adds a row each time that the test lets it, and opens the database anew for each if told to.
SHARING = """
import os, sqlite3, sys, time
from mpi4py import MPI

held = sqlite3.connect("shared.db", timeout=60) if sys.argv[1] == "holds" else None
for row in range(3):
    print("waiting", row, flush=True)
    while not os.path.exists(f"go{row}"):
        time.sleep(0.01)
    with held or sqlite3.connect("shared.db", timeout=60) as shared:
        shared.execute("insert into t values (?)", (row,))
    if not held:
        shared.close()
"""

R = """
library(Rmpi)
numbers <- tempfile()
cat("2\\n", file = numbers)
cat("waiting", Sys.getpid(), "\\n")
while (!file.exists("go")) Sys.sleep(0.01)
cat("1\\n", file = numbers, append = TRUE)
sorted <- tempfile()
system(paste("sort", numbers, ">", sorted))
cat("result", Sys.getpid(), readLines(sorted), "\\n")
invisible(mpi.finalize())
"""

JAVA = """
import java.nio.file.*;

public class Main {
  static native void begin();
  static native void end();

  public static void main(String[] arguments) throws Exception {
    System.load(Path.of("binding.so").toAbsolutePath().toString());
    begin();
    Path numbers = Files.createTempFile(Files.createTempDirectory("job"), "numbers", null);
    Files.writeString(numbers, "1");
    long pid = ProcessHandle.current().pid();
    System.out.println("waiting " + pid);
    while (!Files.exists(Path.of("go"))) Thread.sleep(10);
    Files.writeString(numbers, "2", StandardOpenOption.APPEND);
    System.out.println("result " + pid + " " + Files.readString(numbers));
    end();
  }
}
"""

BINDING = """
#include <mpi.h>
void Java_Main_begin(void) { MPI_Init(0, 0); }
void Java_Main_end(void) { MPI_Finalize(); }
"""


class Runtimes(harness.TestCase):
    def finish_in_a_copy(self, job, result, line=lambda tmpdir: ()):
        job.dir = job.work / "ckpt"
        job.start(*line(job.root / "tmp"))
        job.launch.wait_for(r"waiting \d+")
        pid = job.output.split("waiting")[1].split()[0]
        job.stop()
        original = job.work
        before = {path: path.read_bytes() for path in original.iterdir() if path.is_file()}
        job.work = Path(shutil.copytree(original, job.root / "copy", symlinks=True))
        job.dir = job.work / "ckpt"
        shutil.rmtree(job.root / "tmp")
        tmpdir = job.root / "next"
        tmpdir.mkdir()
        (job.work / "go").touch()
        output = job.start(*line(tmpdir), env={"TMPDIR": str(tmpdir)}).expect_exit(0)
        self.assertIn(f"result {pid} {result}", output)
        self.assertNotIn("warning", output)
        self.assertEqual({path: path.read_bytes() for path in original.iterdir() if path.is_file()}, before)
        return tmpdir

    def test_python_and_sqlite(self):
        job = self.job(Path("/usr/bin/python3"), "main.py", ranks=1)
        (job.work / "main.py").write_text(PYTHON)
        tmpdir = self.finish_in_a_copy(job, "3 3 500 12")
        self.assertEqual(list(tmpdir.glob("tmp*")), [])
        with closing(sqlite3.connect(job.work / "kept.db")) as kept:
            self.assertEqual(kept.execute("select n from t").fetchall(), [(1,), (2,)])

    def test_a_database_that_another_job_adds_to(self):
        for mode, habit, has_company in (("delete", "reopens", True), ("wal", "holds", True),
                                         ("wal", "holds", False), ("delete", "holds", False)):
            with self.subTest(mode=mode, habit=habit, has_company=has_company):
                job = self.job(Path("/usr/bin/python3"), "main.py", habit, ranks=1)
                (job.work / "main.py").write_text(SHARING)

                def execute(statement):
                    with closing(sqlite3.connect(job.work / "shared.db", timeout=60)) as shared, shared:
                        return [row[0] for row in shared.execute(statement)]

                execute(f"pragma journal_mode={mode}")
                execute("create table t (n)")
                job.start().wait_for("waiting 0")
                job.checkpoint()
                for row in (0, 1):
                    (job.work / f"go{row}").touch()
                    job.launch.wait_for(f"waiting {row + 1}")
                    if has_company and row == 0:
                        execute("insert into t values (100)")
                job.kill()
                (job.work / "go2").touch()
                if has_company:
                    job.start().expect_failure("so did something else")
                else:
                    job.start().expect_exit(0)
                self.assertEqual(execute("select n from t"), [0, 100, 1] if has_company else [0, 1, 2])

    def test_r(self):
        job = self.job(Path("Rscript"), "main.R", ranks=1)
        (job.work / "main.R").write_text(R)
        self.finish_in_a_copy(job, "1 2")

    def test_java(self):
        job = self.job(ranks=1)
        (job.work / "Main.java").write_text(JAVA)
        subprocess.run([self.build.mpicc, "-shared", "-fPIC", "-x", "c", "-", "-o", job.work / "binding.so"],
                       input=BINDING, text=True, check=True, timeout=120)
        job.spawn("javac", "Main.java").expect_exit(0)
        self.finish_in_a_copy(job, "12", lambda tmpdir: ("java", "-Xmx16m", "-Xint", "-XX:+UseSerialGC",
                                                         f"-Djava.io.tmpdir={tmpdir}", "Main"))


if __name__ == "__main__":
    harness.main()
