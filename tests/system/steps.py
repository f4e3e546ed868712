"""A script of several steps with one CKPT_DIR, and what else makes a launch the same job or another."""
# test-once: yes

import shutil

import harness
from harness.scripts import Script


class Steps(harness.TestCase):
    def script(self, text, **options):
        return self.adopt(Script(text, **options))

    def test_finished_steps_are_skipped_and_their_output_is_put_back(self):
        job = self.script("""exec >log
            echo begin
            step a print=1 append=all
            size=$(step b print=2 append=all)
            step c "print=3 $size" append=all gate=middle print=4 append=all
            step d print=5 append=all""")
        job.stop_at("middle")
        self.assertEqual(job.complete().count("skipping this step"), 2)
        self.assertEqual(job.read("log"), "begin\n1\n3 2\n4\n5\n")
        self.assertEqual(job.read("all").split(), ["1", "1", "1", "2", "1"])
        job.expect_lives("a", "b", "c", "d")
        job.complete()  # a script that has come to its end runs again as a whole
        job.expect_lives(*"aabbccdd")

    def test_the_script_saves_each_steps_result_before_the_next_overwrites_it(self):
        for keep, is_saved in (("cp", True), ("mv", True), ("cp", False), ("mv", False)):
            job = self.script("for each in x y z; do NAME=$each step a env=NAME write=result gate=@ "
                              f"add=result; {keep} result result.$each; done")
            job.open("x", "y")
            if is_saved:
                job.stop_at("z")
            else:
                job.kill_at("z")
            before = [job.read(f"result.{each}") for each in "xy"]
            job.complete()
            self.assertEqual([job.read(f"result.{each}") for each in "xy"], before)
            self.assertEqual([line.split()[0] for line in job.read("result.z").splitlines()], ["z", "z"])
            self.assertEqual((job.work / "result").exists(), keep == "cp")
            self.assertEqual(len(job.lives()), 3 if is_saved else 4)

    def test_a_header_that_the_script_writes_again_refuses(self):
        job = self.script("echo header >table; step a add=table gate=middle add=table")
        job.stop_at("middle")
        job.start_script().expect_failure("table had", "CKPT_ACCEPT=files")

    def test_a_job_that_works_in_a_tmpdir_that_is_gone(self):
        job = self.script('home=$PWD; export TMPDIR=$TMPDIR/$$; mkdir $TMPDIR; cd $TMPDIR\n'
                          "step a append=table gate=save append=table gate=die; cp table $home")
        job.kill_at("die", saved_at="save")
        shutil.rmtree(job.root / "tmp")
        (job.root / "tmp").mkdir()
        job.complete()
        self.assertEqual(len(job.read("table").splitlines()), 2)
        job.expect_lives("a")

    def test_steps_that_differ_in_their_input_or_a_variable(self):
        for form in ("echo $each | step a word {}", "NAME=$each step a env=NAME {}"):
            line = form.format("append=all gate=@ print=@")
            job = self.script(f"for each in x y z; do {line} >log.$each; done")
            job.open("x", "z")
            job.stop_at("y")
            job.complete()
            self.assertEqual([job.read(f"log.{each}") for each in "xyz"], ["x\n", "y\n", "z\n"])
            self.assertEqual(job.read("all").split(), ["x1", "y1", "z1"])
            job.expect_lives(*"aaa")

    def test_steps_with_the_very_same_command(self):
        job = self.script("""for each in 1 2 3; do
              echo $each >control
              [ $each != 2 ] || [ -e ../again ] || rm -r "../board/open middle" "../board/reached middle"
              touch ../in-step-$each
              step a show=control append=all gate=middle >log.$each
            done""")
        job.open("middle")
        job.start_script()
        job.wait_until((job.root / "in-step-2").exists, "the second step")
        job.reach("middle")
        job.stop()
        job.open("middle")
        (job.root / "again").touch()
        job.complete()
        self.assertEqual([job.read(f"log.{each}") for each in "123"], ["1\n", "2\n", "3\n"])
        self.assertEqual(job.read("all").split(), ["1", "1", "1"])
        job.expect_lives(*"aaa")

    def test_a_step_that_is_killed_before_its_first_checkpoint(self):
        job = self.script("step a print=1 append=all >>log; "
                          "step b print=2 append=all gate=die append=all >>log")
        job.kill_at("die", printed=("log", "2"))
        job.complete()
        self.assertEqual((job.read("log"), job.read("all")), ("1\n2\n", "1\n1\n2\n"))
        self.assertEqual(job.lives(), ["a", "b", "b"])

    def test_a_step_whose_results_are_gone_is_not_skipped(self):
        text = "rm -f mesh; step a append=mesh; step b gate=middle show=mesh >log"
        job = self.script(text)
        job.kill_at("middle")
        job.complete()
        self.assertEqual((job.read("log"), job.lives()), ("1\n", ["a", "a", "b", "b"]))

        job = self.script(text)
        job.stop_at("middle")
        job.start_script().expect_failure("mesh has been removed", "CKPT_ACCEPT=files")
        self.assertEqual(job.lives(), ["a", "b"])

    def test_a_job_that_is_requeued_between_two_steps(self):
        job = self.script("step a append=all; [ -n \"$SLURM_RESTART_COUNT\" ]; step b append=all",
                          env={"CKPT_WALLTIME": "1h"})
        job.start_script(env={"SLURM_JOB_ID": "7"}).expect_failure()
        job.complete(env={"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": "1"})
        job.expect_lives("a", "b")

    def test_a_job_that_slurm_has_ended_between_two_steps(self):
        job = self.script("step a append=all; step b append=all; [ $SLURM_JOB_ID != 7 ]; step c append=all",
                          env={"CKPT_WALLTIME": "1h"})
        tools = job.root / "tools"
        tools.mkdir()
        (tools / "sacct").write_text(
            '#!/bin/sh\ncase "$*" in *--jobs=7) echo TIMEOUT;; *) echo COMPLETED;; esac\n')
        (tools / "squeue").write_text("#!/bin/sh\nexit 1\n")
        for tool in tools.iterdir():
            tool.chmod(0o755)
        job.file_name = "slurm_script"
        job.text = f'MPIRUN+=(env "PATH={tools}:$PATH"); {job.text}'
        job.start_script(env={"SLURM_JOB_ID": "7"}).expect_failure()
        job.complete(env={"SLURM_JOB_ID": "8"})
        job.expect_lives("a", "b", "c")
        job.complete(env={"SLURM_JOB_ID": "9"})
        job.expect_lives(*"aabbcc")

    def test_a_directory_of_mktemps_is_made_anew_by_each_run(self):
        job = self.script('export MESH=$(mktemp -d) && work=$(mktemp -d) && echo 1 >"$MESH/in" && '
                          'step a append="$work/rows" env=MESH gate=middle append="$work/rows" && '
                          'cp "$work/rows" rows')
        job.env["TMPDIR"] = str(job.root)
        job.stop_at("middle")
        for made in job.root.glob("tmp.*"):
            shutil.rmtree(made)
        job.complete()
        job.expect_lives("a")
        self.assertEqual(len(job.read("rows").splitlines()), 2)

    def test_the_tasks_of_an_array_are_different_jobs(self):
        job = self.script("step a gate=middle")
        job.start_script(env={"PBS_ARRAY_INDEX": "1"})
        job.reach("middle")
        job.stop()
        job.open("middle")
        for name in ("PBS_ARRAY_INDEX", "PBS_ARRAYID", "LSB_JOBINDEX", "SGE_TASK_ID"):
            job.start_script(env={name: "2"}).expect_failure("job-array index is '1', not '2'")
        job.complete(env={"PBS_ARRAY_INDEX": "1"})
        job.expect_lives("a")

    def test_restart_in_another_directory(self):
        job = self.script("step a append=all gate=middle append=all")
        job.dir = job.work / "ckpt"
        job.stop_at("middle")
        restart = '"${MPIRUN[@]}" "$CKPT" restart'
        elsewhere = job.start_script(f"cd ..; {restart} work/ckpt")
        elsewhere.expect_failure(f"the job ran in {job.work}", "CKPT_PATH_MAP")
        shutil.copytree(job.work, job.root / "copy", symlinks=True)
        job.complete(f"cd ../copy; {restart} ckpt")
        self.assertEqual((job.read("all"), job.read("../copy/all")), ("1\n", "1\n2\n"))
        job.complete(f"{restart} ckpt")
        self.assertEqual((job.read("all"), job.read("../copy/all")), ("1\n2\n", "1\n2\n"))
        job.expect_lives("a")


if __name__ == "__main__":
    harness.main()
