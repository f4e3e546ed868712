#include "pmpi/layer.hpp"

#include "base/assert.hpp"
#include "drain/drain.hpp"
#include "handles/objects.hpp"
#include "pmpi/bodies/lifecycle.hpp"

namespace pmpi {

seqnum::Gate& gate() { return *handles::world.gate; }

MPI_Comm private_world() { return handles::world.private_comm; }

int ranks_on_host() { return handles::world.ranks_on_host; }

void use_two_phase(bool on) { drain::use_two_phase(on); }

bool wait_until(const std::function<bool()>& done) {
  if (process::where != process::Where::Application) return false;
  const Call call;
  if (Comm::lookup(MPI_COMM_WORLD) == nullptr) return false;
  while (!done()) drain::idle_politely();
  return true;
}

void before_exit(int status) {
  if (process::where == process::Where::Application) body::stop_if_sessions_have_ended(status);
}

std::string refusal() { return handles::Unsavable::refusal(); }

void make_progress() {
  if (!drain::interpreted_reduction_open()) handles::progress();
}

void begin_drain() {
  CKPT_ASSERT(handles::inside_mpi());
  drain::begin();
}

DrainSums drain_step() {
  const drain::Remainder left = drain::step();
  return {left.in_flight, left.unsettled};
}

void drain_step_agreed() { drain::all_have_begun(); }

void finish_drain() {
  drain::finish();
  handles::describe_objects();
  body::save_time();
}

std::vector<base::Range> shared_ranges() { return handles::shared_ranges(); }

void abandon_drain() noexcept { drain::abandon(); }

void resume() noexcept {
  try {
    handles::drop_saved_memory();
    drain::resume();
  } catch (const std::exception& error) {
    abort_job(fault_of(error).code, "a request that the checkpoint had held back");
  }
}

void forget_mpi() noexcept { drain::forget_mpi(); }

void rebuild(const std::vector<base::PathMapping>& path_map) {
  CKPT_ASSERT(handles::inside_mpi());
  body::continue_time();
  handles::open_world();
  handles::rebuild_objects(path_map);
  drain::rebuild();
}

}  // namespace pmpi
