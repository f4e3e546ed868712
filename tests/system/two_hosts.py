"""A job moves between hosts, and survives losing one."""
# Some cuts must be reached over TCP within a short CKPT_TIMEOUT.
# test-alone: yes

import re

import harness
from harness.hosts import Cluster


class TwoHosts(harness.TestCase):
    def cluster(self, *arguments):
        cluster = Cluster(self.build, *arguments)
        self.addCleanup(cluster.close)
        return cluster

    def expect_traffic(self, job, cluster, on_first):
        places = [cluster.first.runs(job.launch.rank(rank)) for rank in range(job.ranks)]
        self.assertEqual(places, [rank < on_first for rank in range(job.ranks)])
        enough = cluster.second.packets_received() + 300
        job.wait_until(lambda: cluster.second.packets_received() > enough, "the ranks to talk over TCP")

    def wait_for_control_links(self, job, cluster, count):
        """Each TCP connection recovers from an outage at its own next retransmission."""
        line = ["ss", "-Htn", "state", "established", f"sport = :{job.control_port()}"]

        def unacknowledged():
            return [int(row.split()[1]) for row in cluster.first.run(*line).splitlines()]

        job.wait_until(lambda: unacknowledged() == [0] * count, "rank 0's control links to recover")

    def finish_on_one_host(self, job, cluster):
        """Plain MPICH often hangs in MPI_Finalize over TCP, so every job here ends on one host."""
        cluster.place(job, job.ranks)
        job.resume()
        sharing = {process.rank for process in job.launch.processes()
                   if re.search(rb"rw-s .*(vader_segment|sm_segment|ucx_shm|SYSV)", process.read("maps"))}
        self.assertEqual(sharing - {None}, set(range(job.ranks)))
        job.finish()

    def test_other_placements_and_other_names(self):
        old = self.cluster()
        new = self.cluster(("gamma", "delta"), 2)
        job = self.job(ranks=4)
        old.place(job, 2)
        job.run()
        self.expect_traffic(job, old, 2)
        job.signal(3)
        job.wait_for_checkpoint()
        job.kill()

        old.place(job, 3)
        job.resume()
        self.expect_traffic(job, old, 3)
        job.stop()
        old.close()

        new.place(job, 2)
        job.resume()
        self.expect_traffic(job, new, 2)
        job.stop()
        self.finish_on_one_host(job, new)

    def test_windows_follow_their_ranks_to_another_host_and_back(self):
        cluster = self.cluster()
        # Debian turns off the one component of Open MPI that has windows over TCP.
        job = self.job("win_counters", ranks=3, env={"OMPI_MCA_osc": "^ucx"})
        for on_first in (3, 2):
            cluster.place(job, on_first)
            job.start()
            job.wait_at(1)
            job.wait_until_running()
            if on_first < job.ranks:
                self.expect_traffic(job, cluster, on_first)
            job.stop()
        self.finish_on_one_host(job, cluster)

    def test_ranks_that_share_memory_are_not_separated(self):
        cluster = self.cluster()
        job = self.job("win_shared", ranks=3)
        cluster.place(job, 3)
        job.run()
        job.stop()
        cluster.place(job, 2)
        self.assertRegex(job.start().expect_failure("MPI_Win_allocate_shared"), r"ranks 0\b.*2")
        cluster.place(job, 3)
        job.release(1)
        job.release(2)
        job.resume()
        job.finish(3)

    def test_a_host_is_cut_off_during_a_checkpoint(self):
        cluster = self.cluster()
        for step in ("protocol.gate_closed", "checkpoint.draining", "writer.syncing"):
            with self.subTest(step), harness.Job(ranks=3, env={"CKPT_TIMEOUT": "2s"}) as job:
                cluster.place(job, 2)
                holds = job.hold(step)
                holds.release_all()
                job.run()
                job.checkpoint()
                holds.only = lambda held: held.rank == 2
                command = job.command("checkpoint")
                holds.wait(step, 2)
                cluster.second.connect(False)
                holds.release_all()
                try:
                    command.expect_failure("rank 2")
                    self.assertEqual([checkpoint["id"] for checkpoint in job.checkpoints()], [1])
                    job.kill()
                finally:
                    cluster.second.connect(True)
                self.finish_on_one_host(job, cluster)

    def test_a_host_comes_back(self):
        cluster = self.cluster()
        job = self.job(ranks=3, env={"CKPT_TIMEOUT": "2s"})
        cluster.place(job, 2)
        job.run()
        self.expect_traffic(job, cluster, 2)
        cluster.second.connect(False)
        job.command("checkpoint").expect_failure("rank 2")
        cluster.second.connect(True)
        self.expect_traffic(job, cluster, 2)
        self.wait_for_control_links(job, cluster, 2)
        job.stop()
        self.finish_on_one_host(job, cluster)


if __name__ == "__main__":
    harness.main()
