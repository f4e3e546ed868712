"""One rank drains while its peer has yet to begin."""
# test-mpi: openmpi

import harness


class DrainOrder(harness.TestCase):
    def test_a_synchronous_send_stays_open_though_its_receiver_has_probed_it_and_drains_first(self):
        job = self.job("p2p_synchronous_probed", ranks=2)
        holds = job.hold("checkpoint.frozen", "checkpoint.drain_step")
        holds.only = lambda arrival: (arrival.name == "checkpoint.frozen") == (arrival.rank == 1)
        job.start()
        job.wait_at(1)
        checkpoint = job.command("checkpoint")
        holds.wait("checkpoint.frozen", 1)
        holds.wait("checkpoint.drain_step", 0)
        holds.release_all()
        checkpoint.expect_exit(0)
        job.release(1, "continued")
        job.launch.expect_exit(0)
        job.expect_one_life()


if __name__ == "__main__":
    harness.main()
