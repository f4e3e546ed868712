"""Ranks with child processes, and with pipes and sockets of their own."""

import harness
from harness.hosts import Cluster
from harness.ordeal import PYTHON, Ordeal


class Members(harness.TestCase):
    def ordeal(self, *line, **options):
        return self.adopt(Ordeal(*line, ranks=2, **options))

    def test_a_pool_of_forked_workers(self):
        job = self.ordeal(PYTHON, "pool.py", "fork", "mpi", ordinary_user=True)
        job.run_options = ["--mpi-only"]
        job.undergo()

    def test_a_pool_of_spawned_workers(self):
        self.ordeal(PYTHON, "pool.py", "spawn", "mpi", ordinary_user=True).undergo()

    def test_a_task_farm_with_compressed_output(self):
        self.ordeal(PYTHON, "farm.py", ordinary_user=True).undergo()

    def test_a_wrapper_script_does_each_part_once(self):
        self.ordeal("wrapper.sh", PYTHON, "wrapped.py", ordinary_user=True).undergo()

    def test_the_spawned_workers_of_mpi4py_futures(self):
        if self.build.mpi != "openmpi":
            self.skipTest("Debian's MPICH cannot spawn")
        self.adopt(Ordeal(PYTHON, "futures.py", ranks=1, ordinary_user=True,
                          env={"OMPI_MCA_btl_tcp_if_include": "lo"})).undergo()

    def test_a_restart_does_not_go_back_past_a_spawn_that_has_stayed_outside(self):
        if self.build.mpi != "openmpi":
            self.skipTest("Debian's MPICH cannot spawn")
        job = self.adopt(Ordeal(PYTHON, "stranger.py", ranks=1, env={"OMPI_MCA_btl_tcp_if_include": "lo"}))
        job.go_to(1)
        job.checkpoint()
        job.release(1)
        job.await_point(2)
        job.kill()
        job.go().expect_failure("through MPI_Comm_spawn", "CKPT_ACCEPT=files")
        self.assertEqual((job.work / "log").read_text(), "spawned\n")

    def test_unix_connections(self):
        self.ordeal(PYTHON, "sockets.py", "unix", ordinary_user=True).undergo()

    def test_tcp_connections(self):
        self.ordeal(PYTHON, "sockets.py", ordinary_user=True).undergo()

    def test_tcp_connections_go_to_other_hosts(self):
        if self.build.mpi != "openmpi":
            self.skipTest("plain MPICH often hangs in MPI_Finalize over TCP")
        clusters = [self.enterContext(Cluster(self.build, names, network))
                    for network, names in enumerate([("alpha", "beta"), ("gamma", "delta")], 1)]
        job = self.ordeal(PYTHON, "sockets.py", "hosts")
        clusters[0].place(job, 1)
        job.undergo([lambda: clusters[1].place(job, 1), lambda: clusters[0].place(job, 2),
                     lambda: clusters[1].place(job, 1)])


if __name__ == "__main__":
    harness.main()
