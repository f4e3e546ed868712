"""A real Slurm of one node, on the first host of a Cluster."""

import re
import shutil

from .hosts import PATH, Cluster
from .job import Job, Word
from .waiting import require, wait_until

# A requeued job waits for its credentials to expire; five seconds is the least that Slurm accepts.
CONFIGURATION = """\
ClusterName=ckptpmpi
SlurmctldHost={host}
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName={host} CPUs=16
PartitionName=all Nodes={host} Default=YES
"""


class Slurm:
    def __init__(self, cluster: Cluster) -> None:
        require(shutil.which("slurmctld", path=PATH), "Slurm is not installed. Run ci/setup.")
        self._host = cluster.first
        self._configuration = cluster.root / "slurm.conf"
        self._configuration.write_text(CONFIGURATION.format(host=self._host.name))
        (cluster.root / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self._host.run("mkdir", "/run/munge", "/run/slurm-state", "/run/slurm-spool")
        self._host.run("mungekey", "--create", "--keyfile=/run/munge/key")
        munged = ["munged", "--foreground", "--key-file=/run/munge/key", "--seed-file=/run/munge/seed"]
        cluster.start("munged", *self._host.enter, *munged).wait_for("Created .* work thread")
        for daemon, ready in (("slurmctld", "Running as primary"), ("slurmd", "slurmd started")):
            cluster.start(daemon, *self._host.enter, daemon, "-D",
                          SLURM_CONF=str(self._configuration)).wait_for(ready)
        wait_until(lambda: self.run("sinfo", "--noheader", "--format=%t") == "idle\n", "an idle node")

    def run(self, *line: Word) -> str:
        """A command of Slurm's, as its administrator."""
        return self._host.run("env", f"SLURM_CONF={self._configuration}", *line)

    def admit(self, job: Job) -> None:
        """The job's later commands run on the node, where they find this Slurm."""
        job.prefix = [*self._host.enter, "env", f"--chdir={job.work}", f"SLURM_CONF={self._configuration}",
                      *job.prefix]

    def srun_line(self, job: Job, *options: Word) -> list[Word]:
        """Like Job.launch_line, with srun as the launcher."""
        interface = "pmix" if job.build.mpi == "openmpi" else "pmi2"
        variables = [f"{name}={value}" for name, value in job.rank_variables().items()]
        return ["srun", f"--mpi={interface}", f"--ntasks={job.ranks}", *options, "env", *variables,
                *job.line]

    def describe(self, number: Word) -> dict[str, str]:
        """The fields of a Slurm job, such as JobState and Restarts."""
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", number)))
