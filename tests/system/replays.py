"""Replays that wait for the straggler, although the calls that they repeat did not."""
# test-mpi: openmpi

import harness


class Replays(harness.TestCase):
    def start_over_tcp(self, scenario):
        job = self.job("late_receiver", scenario, ranks=2,
                       env={"OMPI_MCA_btl": "tcp,self", "OMPI_MCA_btl_tcp_if_include": "lo"})
        self.holds = job.hold("protocol.gate_closed")
        self.holds.only = lambda arrival: False
        job.run()
        job.wait_at(1)
        job.env["OMPI_MCA_btl"] = "^tcp"
        return job

    def stop_and_finish(self, scenario):
        job = self.start_over_tcp(scenario)
        job.stop()
        job.resume()
        job.finish(1)

    def test_an_open_collective_between_two_replays_is_started(self):
        self.stop_and_finish("open_barrier_between")

    def test_a_nonblocking_replay_does_not_hold_its_rank(self):
        self.stop_and_finish("message_before_nonblocking")

    def test_a_checkpoint_during_a_replay_drops_a_communicator_that_all_have_freed(self):
        job = self.start_over_tcp("freed_during_a_replay")
        job.stop()
        job.resume()
        job.release(1)
        job.launch.wait_for(r"@test meet 2 1 ")
        job.stop()
        job.resume()
        job.finish(2)

    def test_a_thread_that_was_saved_at_the_gate_does_not_overtake_the_replays(self):
        job = self.start_over_tcp("second_thread_at_the_gate")
        self.holds.only = lambda arrival: arrival.rank == 0
        stop = job.command("checkpoint", "--stop")
        self.holds.wait("protocol.gate_closed")
        job.release(1)
        job.wait_at(2)
        self.holds.release_all()
        stop.expect_exit(0)
        job.launch.expect_exit(harness.EXIT_STOPPED)
        job.resume()
        job.finish(2)


if __name__ == "__main__":
    harness.main()
