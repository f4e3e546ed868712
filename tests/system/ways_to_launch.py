"""Jobs that are put together in less usual ways resume too."""

import os
import re
import sys
from pathlib import Path

import harness


class WaysToLaunch(harness.TestCase):
    def stop_and_finish(self, job):
        job.run()
        job.stop()
        job.resume()
        job.checkpoint()
        job.finish()

    def test_mpi_opened_late_by_an_interpreter(self):
        script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).run())"
        self.stop_and_finish(self.job(Path(sys.executable), "-c", script, self.build.program("late_mpi.so")))

    def test_mpi_reached_past_the_global_scope(self):
        script = f"""if 1:
            import ctypes, os, sys
            plugin = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND)
            name = "{'libmpi.so.40' if self.build.mpi == 'openmpi' else 'libmpich.so.12'}"
            address = lambda library: ctypes.cast(library.MPI_Send, ctypes.c_void_p).value
            assert address(ctypes.CDLL(name)) == address(ctypes.CDLL(None))
            sys.exit(plugin.run())"""
        self.stop_and_finish(self.job(Path(sys.executable), "-c", script, self.build.program("late_mpi.so")))

    def test_a_library_is_found_after_its_directory_has_moved(self):
        script = """if 1:
            import ctypes, os, sys
            later = os.path.abspath("later.so")
            ctypes.CDLL(sys.argv[1]).run()
            ctypes.CDLL(later)"""
        job = self.job(Path(sys.executable), "-c", script, self.build.program("late_mpi.so"))
        old = job.work
        (old / "later.so").write_bytes(self.build.program("yield.so").read_bytes())
        job.run()
        job.stop()
        job.work = old.rename(job.root / "moved")
        job.resume({"CKPT_PATH_MAP": f"{old}={job.work}"})
        job.finish()

    def test_openmp_threads_get_the_new_launchers_cpus(self):
        first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
        for cpus, expected in (({first, last}, {("0", first), ("0", last), ("1", first)}),
                               ({last}, {("0", last), ("1", last)})):
            job = self.job("bound_threads", ranks=1, env={"OMP_PROC_BIND": "true"})
            job.launch_with("taskset", "-c", first, *job.launch_line())
            job.wait_at(1)
            job.stop()
            job.launch_with("taskset", "-c", ",".join(map(str, cpus)), *job.launch_line())
            job.finish()
            found = re.findall(r"thread (\d) may use CPU (\d+)", job.output)
            self.assertEqual({(thread, int(cpu)) for thread, cpu in found}, expected)

    def test_a_preloaded_profiler_above_the_library(self):
        job = self.job()
        below = job.rank_variables()["LD_PRELOAD"]
        job.env["LD_PRELOAD"] = f"{self.build.program('counting_profiler.so')}:{below}"
        self.stop_and_finish(job)
        counts = re.findall(r"profile: (\d+) sends, (\d+) receives", job.output)
        self.assertEqual(counts, [(counts[0][0], counts[0][0])] * job.ranks)
        self.assertGreater(int(counts[0][0]), 0)

    def test_one_rank_with_no_launcher(self):
        job = self.job(ranks=1)
        job.launch_with(*job.line, env=job.rank_variables())
        job.wait_at(1)
        job.stop()
        job.launch_with(*job.line, env=job.rank_variables())
        job.wait_until_running()
        job.finish()

    def test_ranks_with_different_arguments(self):
        job = self.job(ranks=3)
        variables = job.rank_variables()
        program = ["env", f"LD_PRELOAD={variables.pop('LD_PRELOAD')}", *job.line]
        line = [*self.build.launch_line(1, {}), *program, "1", ":", "-n", "2", *program, "2"]
        job.launch_with(*line, env=variables)
        job.wait_at(1)
        job.stop()
        job.launch_with(*line, env=variables)
        job.wait_until_running()
        job.finish()

    def test_an_abort_after_a_restart_keeps_its_code_and_the_checkpoint(self):
        job = self.job("aborting")
        job.run()
        job.stop()
        job.release()
        for _ in range(2):
            job.start().expect_exit(42)
        self.assertEqual(sum(said.kind == "begin" for said in job.announcements()), job.ranks)


if __name__ == "__main__":
    harness.main()
