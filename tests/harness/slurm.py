"""A real Slurm on a Cluster, whose first host has the controller."""

import re
import shutil

from .hosts import PATH, Cluster
from .job import Job, Word
from .waiting import require, wait_until

# A requeued job waits for its credentials to expire; five seconds is the least that Slurm accepts.
# PMIx needs a TmpFS that the nodes do not share.
CONFIGURATION = """\
ClusterName=ckptpmpi
SlurmctldHost={host}
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
TmpFS=/dev/shm
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName={nodes} CPUs={cpus}
PartitionName=all Nodes={nodes} Default=YES
"""


class Slurm:
    def __init__(self, cluster: Cluster, nodes: int = 1, cpus: int = 16, more: str = "") -> None:
        """`more` is added to slurm.conf. A plugstack.conf in the cluster's root counts."""
        require(shutil.which("slurmctld", path=PATH), "Slurm is not installed. Run ci/setup.")
        self._host = cluster.first
        hosts = cluster.hosts[:nodes]
        self._configuration = cluster.root / "slurm.conf"
        names = ",".join(host.name for host in hosts)
        usual = CONFIGURATION.format(host=self._host.name, nodes=names, cpus=cpus)
        self._configuration.write_text(usual + more)
        (cluster.root / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        key = cluster.root / "munge.key"
        self._host.run("mungekey", "--create", f"--keyfile={key}")
        for host in hosts:
            host.run("mkdir", "/run/munge", "/run/slurm-state", "/run/slurm-spool")
            host.run("cp", key, "/run/munge/key")
            munged = ["munged", "--foreground", "--key-file=/run/munge/key", "--seed-file=/run/munge/seed"]
            cluster.start(f"munged-{host.name}", *host.enter, *munged).wait_for("Created .* work thread")
        daemons = [(self._host, "slurmctld", "Running as primary"),
                   *((host, "slurmd", "slurmd started") for host in hosts)]
        for host, daemon, ready in daemons:
            cluster.start(f"{daemon}-{host.name}", *host.enter, daemon, "-D",
                          SLURM_CONF=str(self._configuration)).wait_for(ready)
        states = ["sinfo", "--noheader", "--format=%t"]
        wait_until(lambda: set(self.run(*states).split()) == {"idle"}, "idle nodes")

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
