"""Unmodified jobs of an ordinary user, under a real Slurm of four nodes that has the SPANK plugin."""
# test-alone: yes
# test-longer: yes

import re
import shlex
import shutil
import unittest

import harness
from harness.hosts import Cluster
from harness.ordeal import Ordeal, contents_of
from harness.slurm import Slurm

NODES = ("n1", "n2", "n3", "n4")
# An urgent job preempts those of `all` at once, and those of `graced` after a warning.
PARTITIONS = """\
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=graced Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Plugin(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        build = harness.Build.current()
        if not (build.directory / "lib/ckptpmpi/spank.so").exists():
            raise unittest.SkipTest("the plugin is not built")
        cls.cluster = Cluster(build, NODES)
        cls.addClassCleanup(cls.cluster.close)
        cls.plugin = build.copy_to(cls.cluster.root / "prefix").directory / "lib/ckptpmpi/spank.so"
        cls.configure("mtbf=3y")
        prolog = cls.cluster.root / "prolog"
        prolog.write_text("#!/bin/sh\necho export PROLOG=ran\n")
        prolog.chmod(0o755)
        cls.slurm = Slurm(cls.cluster, nodes=len(NODES), cpus=1,
                          more=f"{PARTITIONS}TaskProlog={prolog}\nTaskEpilog={prolog}\n")

    @classmethod
    def configure(cls, words):
        (cls.cluster.root / "plugstack.conf").write_text(f"optional {cls.plugin} {words}\n")

    def tearDown(self):
        self.slurm.run("scancel", "--user=nobody")
        harness.wait_until(lambda: not self.slurm.run("squeue", "--noheader"), "an empty queue")

    def user_job(self, *arguments, **options):
        """Nothing of the library's reaches it but through the plugin."""
        job = self.job(*arguments, ranks=4, ordinary_user=True, preload=False, **options)
        job.env.update(CKPT_DIR=None, UCX_TLS="tcp,self", OMPI_MCA_btl="tcp,self")
        self.slurm.admit(job)
        return job

    def srun(self, job):
        return shlex.join(["srun", self.slurm.srun_line(job)[1], *job.line])

    def script_with_srun(self, job):
        return f'{self.srun(job)}\necho "summary of $?"'

    def submit(self, job, text, *options):
        (job.work / "script").write_text(f"#!/bin/bash\n{text}\n")
        self.output_file = job.work / "output"
        submission = job.spawn("sbatch", "--parsable", "--output=output", "--open-mode=append", *options,
                               "script", env=job.rank_variables())
        self.number = submission.expect_exit(0).strip()
        job.dir = job.work / f"ckpt-{self.number}"

    def output(self):
        return self.output_file.read_text() if self.output_file.exists() else ""

    def wait_for(self, condition):
        def probe():
            fields = self.slurm.describe(self.number)
            met = condition(fields)
            self.assertTrue(met or fields["JobState"] not in ("FAILED", "COMPLETED"), fields)
            return met

        try:
            harness.wait_until(probe, f"Slurm's job {self.number}", longest_pause=0.2)
        except AssertionError:
            print(self.output())
            raise

    def wait_until_running(self, job, launches=1):
        self.wait_for(lambda _: self.output().count("checkpointing every") >= launches
                      and self.output().count("@test storm") >= job.ranks
                      and (job.dir / "ckptpmpi-job/contact").exists())

    def finish(self, job):
        """No rank has begun twice, and the script's last line has run once."""
        job.release()
        self.wait_for(lambda fields: fields["JobState"] == "COMPLETED")
        begun, ended = (set(re.findall(rf"@test {kind} \d+ (\d+ \w+)", self.output()))
                        for kind in ("begin", "end"))
        self.assertEqual((len(begun), begun), (job.ranks, ended), self.output())
        self.assertEqual(re.findall("summary of .*", self.output()), ["summary of 0"])

    def preempt(self, job):
        urgent = job.spawn("srun", "--partition=urgent", "--nodes=4", "true")
        self.wait_for(lambda fields: fields["Restarts"] == "1")
        urgent.expect_exit(0)

    def test_a_preempted_script_is_saved_and_resumes(self):
        job = self.user_job()
        self.submit(job, f'#SBATCH --ckpt --ntasks=4\necho "prolog $PROLOG"\n{self.script_with_srun(job)}')
        self.wait_until_running(job)
        self.assertRegex(self.output(), "(?s)prolog ran.*CKPT_MTBF of 1095.0 days, on 4 hosts")
        self.preempt(job)
        self.finish(job)
        self.assertIn("resuming 4 ranks from checkpoint 1", self.output())
        self.assertEqual(len(list(job.dir.glob("*/steps/*"))), 1, "the prolog or the epilog was a step")

    def test_a_job_gives_its_nodes_up_early_in_its_grace_time(self):
        job = self.user_job()
        self.submit(job, self.script_with_srun(job), "--ckpt", "--ntasks=4", "--partition=graced")
        self.wait_until_running(job)
        self.preempt(job)
        self.finish(job)
        self.assertIn("Slurm is preempting the job", self.output())

    def test_mpirun_is_preempted_and_then_stopped(self):
        job = self.user_job(env={"OMPI_MCA_odls_base_sigkill_timeout": "2"})
        self.submit(job, f'{shlex.join([job.build.mpirun, *job.line])}\necho "summary of $?"',
                    "--ckpt=elsewhere", "--ckpt-keep=3", "--ntasks=4")
        job.dir = job.work / "elsewhere"
        self.wait_until_running(job)
        self.preempt(job)
        self.wait_until_running(job, 2)
        job.checkpoint()
        job.command("checkpoint", "--stop").expect_exit(0)
        self.finish(job)
        self.assertEqual(self.slurm.describe(self.number)["Restarts"], "2")
        self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [1, 2, 3])

    def announce_resize(self, job):
        job.spawn("scancel", "--batch", "--signal=URG", self.number).expect_exit(0)
        self.wait_for(lambda _: "waits for Slurm to take nodes away" in self.output())

    def shrink(self, nodes):
        self.slurm.run("env", f"--chdir={self.cluster.root}", "scontrol", "update", f"JobId={self.number}",
                       f"NodeList={nodes}")

    def test_an_announced_resize_loses_no_work(self):
        job = self.user_job()
        self.submit(job, self.script_with_srun(job), "--ckpt", "--nodes=4")
        self.wait_until_running(job)
        self.announce_resize(job)
        self.shrink("n1,n3,n4")
        self.finish(job)
        self.assertRegex(self.output(), r"(?s)4 tasks on n\[1,3-4\].*from checkpoint 1")
        self.assertEqual(self.slurm.describe(self.number)["Restarts"], "0")

    def test_a_sudden_resize_goes_back_to_a_checkpoint(self):
        job = self.user_job()
        self.submit(job, self.script_with_srun(job), "--ckpt", "--ntasks=4")
        self.wait_until_running(job)
        job.checkpoint()
        self.shrink("n1,n4")
        self.wait_until_running(job, 2)
        self.finish(job)
        self.assertRegex(self.output(), r"(?s)4 tasks on n\[1,4\].*from checkpoint 1")

    def test_a_malleable_job_takes_the_size_that_is_left(self):
        job = self.user_job(self.build.directory / "examples" / "heat", 61, 1000000000, 1000000000)
        job.line[0] = shutil.copy(job.line[0], job.root)
        self.submit(job, self.srun(job), "--ckpt", "--ntasks=4")
        self.wait_for(lambda _: "at step 0 on 4 ranks" in self.output())
        self.announce_resize(job)
        self.shrink("n1,n2")
        self.wait_for(lambda _: re.search(r"at step [1-9]\d* on 2 ranks", self.output()))

    def test_a_script_without_mpi_is_saved_whole(self):
        job = self.adopt(Ordeal("pipeline.sh", ordinary_user=True))
        expected = job.plain_results()
        self.slurm.admit(job)
        script = job.root / "script"
        script.write_text(f"#!/bin/bash\n{shlex.join(job.line)}\necho summary of $?\n")
        self.output_file = job.root / "output"
        self.number = job.spawn("sbatch", "--parsable", f"--output={self.output_file}", "--open-mode=append",
                                f"--ckpt={job.dir}", script, env=job.rank_variables()).expect_exit(0).strip()
        job.release(1)
        self.wait_for(lambda _: "@at 2" in self.output())
        job.command("checkpoint", "--stop").expect_exit(0)
        self.wait_for(lambda fields: fields["Restarts"] == "1")
        for point in (2, 3, 4):
            job.release(point)
        self.wait_for(lambda fields: fields["JobState"] == "COMPLETED")
        self.assertEqual(len(set(re.findall(r"@at \d (\w+)", self.output()))), 1)
        self.assertEqual(re.findall("summary of .*", self.output()), ["summary of 0"])
        self.assertEqual(contents_of(job.work), expected)

    def test_srun_alone_resumes_when_it_is_typed_again(self):
        job = self.user_job()
        job.dir = job.work / "ckpt"
        line = ["srun", "--ckpt", "--ntasks=4", *shlex.split(self.srun(job))[1:]]
        job.launch_with(*line, env=job.rank_variables())
        job.wait_at(1)
        job.stop()
        job.launch_with(*line, env=job.rank_variables()).wait_for("resuming 4 ranks")
        job.finish()

    def test_a_failing_step_and_a_job_without_the_option_go_on_as_they_would(self):
        job = self.user_job()
        text = 'srun /bin/sh -c "exit 3"; echo "status $? ${CKPT_DIR:-off} ${CKPT_KEEP:-}"; exit 4'
        for options, expected in ((["--ckpt-keep=5", "--export=NONE"], r"status 3 /.*/ckpt-\d+ 5"),
                                  ([], "status 3 off")):
            self.submit(job, text, *options)
            self.wait_for(lambda fields: fields["JobState"] == "FAILED")
            self.assertEqual(self.slurm.describe(self.number)["ExitCode"], "4:0")
            self.assertEqual(len(re.findall(expected, self.output())), 1, self.output())

    def test_a_crashed_job_is_resumed_if_the_user_asks(self):
        job = self.user_job()
        self.submit(job, f'set -e\n{self.script_with_srun(job)}', "--ckpt-restarts=1", "--ntasks=4")
        self.wait_until_running(job)
        job.checkpoint()
        job.spawn("scancel", "--signal=KILL", f"{self.number}.0").expect_exit(0)
        self.wait_until_running(job, 2)
        self.finish(job)

    def test_mistakes_are_refused_at_submission_and_harm_no_other_job(self):
        job = self.user_job()
        submit = ["sbatch", "--output=/dev/null", "--wrap=true"]
        job.spawn(*submit, "--ckpt-interval=often").expect_failure("CKPT_INTERVAL='often'")
        job.spawn(*submit, "--ckpt-restarts=%s").expect_failure("needs a whole number", "'%s'")
        job.spawn("srun", "--ckpt-keep=0", "true").expect_failure("CKPT_KEEP='0'")
        self.addCleanup(self.configure, "mtbf=3y")
        for words, cause in (("intervall=1h", "plugstack.conf has 'intervall=1h'"),
                             ("prefix=/nowhere", "cannot use /nowhere/bin/ckptpmpi")):
            self.configure(words)
            job.spawn(*submit, "--ckpt").expect_failure(cause)
            job.spawn("srun", "true").expect_exit(0)
        self.configure(f"dir={job.work}/%u/%j")
        self.submit(job, 'echo "$CKPT_DIR"', "--ckpt")
        self.wait_for(lambda fields: fields["JobState"] == "COMPLETED")
        self.assertIn(f"{job.work}/nobody/{self.number}\n", self.output())


if __name__ == "__main__":
    harness.main()
