"""The orders of events that make a cut hard, forced on real MPI. Each job is stopped there and resumed."""
# test-once: yes

import harness


def wait_for_status(job, text):
    job.wait_until(lambda: text in job.command("status").expect_exit(0), f"the status to say {text!r}")


class Interleavings(harness.TestCase):
    def ask_to_stop(self, scenario, *held):
        """Returns once the gate is closed on every rank."""
        self.the_job = job = self.job("interleavings", scenario, ranks=4)
        self.holds = job.hold("protocol.gate_closed", "protocol.committed", "protocol.pushed", "protocol.cut",
                              "protocol.lowered")
        self.holds.only = lambda arrival: arrival.name in held and arrival.rank == 0
        job.run()
        job.wait_until_running()
        self.stop = job.command("checkpoint", "--stop")
        job.wait_until(lambda: self.count("protocol.gate_closed") == job.ranks, "the gates to close")
        return job

    def count(self, name):
        return sum(arrival.name == name for arrival in self.holds.seen)

    def resume(self):
        self.stop.expect_exit(0)
        self.the_job.launch.expect_exit(harness.EXIT_STOPPED)
        self.the_job.resume()
        self.the_job.finish(3)

    def let_rank_1_catch_up(self, scenario):
        job = self.ask_to_stop(scenario)
        wait_for_status(job, "rank 1 on ")
        job.release(1)
        self.resume()

    def test_a_rank_that_is_behind_needs_a_message_sent_after_a_later_collective(self):
        self.let_rank_1_catch_up("message_after_collective")
        self.assertGreater(self.count("protocol.committed"), 0)

    def test_a_nonblocking_collective_beyond_the_target_does_not_block_its_caller(self):
        self.let_rank_1_catch_up("nonblocking_beyond_target")

    def test_a_program_that_leans_on_a_broadcast_not_synchronising(self):
        self.let_rank_1_catch_up("leans_on_broadcast")
        self.assertGreater(self.count("protocol.pushed"), 0)

    def test_a_rank_reduces_and_frees_before_its_peers_arrive(self):
        self.let_rank_1_catch_up("freed_before_peer_arrives")

    def test_a_rank_is_in_finalize_while_its_peer_is_behind(self):
        self.let_rank_1_catch_up("finalizing_while_peer_is_behind")

    def test_the_drain_does_not_make_a_communicator_beside_one_that_waits_for_a_straggler(self):
        job = self.ask_to_stop("two_communicators_at_once")
        wait_for_status(job, "rank 0 makes two communicators at once")
        job.release(1)
        self.resume()

    def test_what_was_put_off_starts_before_a_blocking_collective(self):
        job = self.ask_to_stop("put_off_before_blocking")
        wait_for_status(job, "rank 0 on MPI_COMM_WORLD")
        job.release(1)
        job.wait_at(2)
        job.release(2)
        self.resume()

    def test_a_rank_is_saved_at_the_gate_before_its_peers_vote(self):
        job = self.ask_to_stop("saved_at_the_gate", "protocol.cut")
        self.holds.wait("protocol.cut")
        job.release(1)
        job.launch.wait_for(r"@test pass 3 0 ")
        self.holds.release_all()
        self.resume()

    def test_a_collective_completes_between_the_cut_and_the_freeze(self):
        job = self.ask_to_stop("completes_after_the_cut", "protocol.cut")
        self.holds.wait("protocol.cut")
        job.release(1)
        job.launch.wait_for(r"@test meet 2 0 ")
        self.holds.release_all()
        wait_for_status(job, "rank 1 on pair")
        job.release(2)
        self.resume()
        self.assertEqual(self.count("protocol.cut"), 2 * job.ranks)

    def test_a_straggler_arrives_between_the_lowered_cut_and_the_freeze(self):
        job = self.ask_to_stop("arrives_after_the_lowered_cut", "protocol.lowered")
        self.holds.wait("protocol.lowered")
        job.release(1)
        job.launch.wait_for(r"@test pass 2 0 ")
        self.holds.release_all()
        self.resume()

    def test_what_was_put_off_starts_while_its_rank_polls_a_window(self):
        job = self.ask_to_stop("put_off_while_polling_a_window", "protocol.cut")
        self.holds.wait("protocol.cut")
        job.release(1)
        job.launch.wait_for(r"@test pass 2 0 ")
        (job.dir / "ckptpmpi-000001.partial").rmdir()  # so that the checkpoint is given up
        self.holds.release_all()
        self.stop.expect_failure()
        job.finish(2)


if __name__ == "__main__":
    harness.main()
