// A correct MPI program drawn from a seed. Each rank ends by printing a digest of all that it has received,
// which depends only on the seed, the number of ranks and the number of rounds. Usage: random_program SEED
// [ROUNDS]. Without ROUNDS it runs until the test ends its storm.
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "random/collectives.hpp"
#include "random/communicators.hpp"
#include "random/messages.hpp"

namespace {

constexpr int kEventsPerRound = 100;
// For all the buffered sends of one round.
constexpr int kBufferBytes = 2 << 20;

void combine(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    const unsigned first = static_cast<unsigned*>(left)[i];
    unsigned& second = static_cast<unsigned*>(right)[i];
    second += first + 2 * first * second;
  }
}

// One rank falls so far behind that a cut is lowered, and the others go ahead.
void straggle(Script& script, Communicators& comms) {
  const int rank = script.pick(world_size);
  const std::chrono::milliseconds span(script.pick(250));
  if (script.one_in(2)) script.run_all_left();
  if (rank == world_rank) std::this_thread::sleep_for(span);
  for (int count = script.pick(6); count > 0; --count) Collective::loose_event(script, comms.any_intra());
}

// One rank falls behind the others.
void dawdle(Script& script) {
  const int rank = script.pick(world_size);
  const std::chrono::microseconds span(script.pick(300));
  const bool sleeps = script.one_in(2);
  if (rank != world_rank) return;
  if (sleeps) return std::this_thread::sleep_for(span);
  const auto end = std::chrono::steady_clock::now() + span / 8;
  while (std::chrono::steady_clock::now() < end) {
  }
}

void event(Script& script, Communicators& comms, MPI_Op own_op) {
  const int draw = script.pick(100);
  if (draw < 22) return Burst::event(script, comms.any());
  if (draw < 46) return Collective::event(script, comms.any(), own_op);
  if (draw < 76) return script.run_one_left();
  if (draw < 81) return comms.make();
  if (draw < 84) return comms.free();
  if (draw < 87) return shift(script, comms.any_intra());
  if (draw < 90) return sparse_exchange(script, comms.any_intra());
  if (draw < 92) return cancelled_receive(script, comms.any());
  if (script.one_in(12)) return straggle(script, comms);
  dawdle(script);
}

bool goes_on(long rounds_done, long rounds_wanted) {
  if (rounds_wanted == 0) return test_storm_lasts();
  MPI_Barrier(MPI_COMM_WORLD);
  return rounds_done < rounds_wanted;
}

}  // namespace

int main(int argc, char** argv) {
  test_init();
  CHECK(argc > 1);
  const long rounds_wanted = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0;
  Script script(std::strtoull(argv[1], nullptr, 10));
  Communicators comms(script);
  MPI_Op own_op = MPI_OP_NULL;
  MPI_Op_create(combine, 1, &own_op);
  MPI_Buffer_attach(test_allocate(kBufferBytes), kBufferBytes);

  test_storm_begin();
  long rounds = 0;
  do {
    for (int count = 0; count < kEventsPerRound; ++count) event(script, comms, own_op);
    script.run_all_left();
  } while (goes_on(++rounds, rounds_wanted));

  std::printf("rank %d made %ld rounds with digest %" PRIx64 "\n", world_rank, rounds, script.digest());
  std::fflush(stdout);
  return test_finalize();
}
