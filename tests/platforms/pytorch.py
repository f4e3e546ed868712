"""PyTorch's gloo back end under mpirun, through stops and a kill, and on other hosts."""

import common
import harness
from harness.hosts import Cluster
from harness.ordeal import Ordeal


class Gloo(harness.TestCase):
    def test_training_goes_on_on_other_hosts(self):
        python = common.conda("pytorch", "pytorch-cpu", "numpy") / "bin/python"
        build = common.installed_build("pytorch", "mpich", "mpirun.mpich", "mpicc.mpich", [])
        clusters = [self.enterContext(Cluster(build, names, network))
                    for network, names in enumerate([("alpha", "beta"), ("gamma", "delta")], 1)]
        job = self.adopt(Ordeal(python, "gloo.py", ranks=2, build=build,
                                env={"MASTER_ADDR": "10.213.1.1", "MASTER_PORT": "29500"}))
        clusters[0].place(job, 1)
        job.undergo([lambda: clusters[1].place(job, 1), lambda: clusters[0].place(job, 2),
                     lambda: clusters[1].place(job, 1)])


if __name__ == "__main__":
    common.main()
