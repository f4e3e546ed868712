#include "drain/collectives/collective.hpp"

#include <dlfcn.h>

#include <limits>
#include <map>

#include "base/assert.hpp"
#include "drain/collectives/blocking.hpp"
#include "drain/collectives/replay.hpp"
#include "drain/requests/completion.hpp"
#include "drain/requests/persistent.hpp"

namespace drain {
namespace {

using handles::world;

using Place = std::pair<const Comm*, seqnum::Seq>;

// Interposer state: the nonblocking collectives that need more than MPI's own progress.
struct OpenCollectives {
  std::map<Place, Request*> put_off;  // not yet started
  int interpreted_reductions = 0;
};
OpenCollectives& open_collectives() { return base::immortal<OpenCollectives>(); }
auto& put_off() { return open_collectives().put_off; }

// An interpreter cannot be entered at whatever instruction its thread was parked. So a reduction that may be
// written in its language holds the cut off until the application's own calls have completed it.
bool has_interpreter() {
  static const bool found = [] {
    const bool any =
        std::ranges::any_of(std::array{"PyGILState_Ensure", "jl_init", "JNI_CreateJavaVM", "Rf_eval"},
                            [](const char* symbol) { return ::dlsym(RTLD_DEFAULT, symbol) != nullptr; });
    ::dlerror();
    return any;
  }();
  return found;
}

class Collective final : public Operation {
 public:
  Collective(Comm& comm, std::shared_ptr<CollectiveCall> call)
      : comm_(comm), call_(std::move(call)), holds_(call_->calls_application() && has_interpreter()) {
    if (holds_) {
      while (!world.gate->try_hold("in a nonblocking reduction with a function of its own")) idle_politely();
      ++open_collectives().interpreted_reductions;
    }
    const Effects& effects = call_->effects;
    const bool destroys_input = effects.overwritten.count != 0;
    if (destroys_input && world.checkpointing) input_.emplace(effects.overwritten);
    firm_ = call_->makes_communicator || holds_ || comm.remote_size != 0 ||
            (destroys_input && !(input_ && input_->is_whole()));
  }

  static Collective& of(Request& request) { return static_cast<Collective&>(*request.operation); }

  void issue(Request& request) {
    const auto next = put_off().lower_bound({&comm_, 0});
    const bool queued = (next != put_off().end() && next->first.first == &comm_) || awaits_replay(comm_);
    if (queued) world.gate->put_off(*comm_.counter);
    const bool passes = !queued && world.gate->pass_nonblocking(*comm_.counter, firm_);
    number_ = comm_.counter->issued();
    const Part& part = call_->effects.part;
    if (world.checkpointing && can_be_replayed(comm_, part) && thread_may_log())
      part_log.add(comm_, part, false);
    if (passes) {
      launch(request);
    } else {
      postpone(request);
    }
  }

  bool admitted() const { return world.gate->admitted(*comm_.counter, number_); }
  bool makes_communicator() const { return call_->makes_communicator && number_ <= comm_.counter->cut(); }
  NativeCall call() const { return {comm_.counter, number_}; }
  bool is_firm(const Request& request) const { return firm_ && request.real != MPI_REQUEST_NULL; }

  void start_late(Request& request) {
    world.gate->started(*comm_.counter, number_, firm_);
    launch(request);
  }

  void advance(Request& request) override {
    if (request.real == MPI_REQUEST_NULL) {
      handles::progress();
    } else if (request.test_real()) {
      world.gate->saw_complete(*comm_.counter, number_);
      end(request);
    }
  }

  bool settle(Request& request) override {
    if (number_ > comm_.counter->cut()) return true;
    return request.test();
  }

  void forget_mpi(Request& request) override {
    request.real = MPI_REQUEST_NULL;
    postpone(request);
  }

 private:
  void postpone(Request& request) {
    put_off()[{&comm_, number_}] = &request;
    idle_tasks.add(IdleTask::StartPutOffCollectives, start_admitted_collectives);
  }

  void launch(Request& request) {
    if (std::exchange(was_launched_, true) && input_ && input_->is_whole()) input_->put_back();
    const int code = call_->start(comm_.real, &request.real);
    if (code == MPI_SUCCESS) return;
    part_log.drop(call());
    request.finish(empty_status(), code);
    end(request);
  }

  void end(const Request& request) {
    if (request.error == MPI_SUCCESS) call_->completed();
    call_.reset();
    input_.reset();
    if (holds_) {
      CKPT_ASSERT(open_collectives().interpreted_reductions > 0);
      --open_collectives().interpreted_reductions;
      world.gate->unhold();
    }
  }

  Comm& comm_;  // the request keeps it
  std::shared_ptr<CollectiveCall> call_;
  seqnum::Seq number_ = 0;
  bool holds_;
  bool firm_;
  bool was_launched_ = false;
  std::optional<InputCopy> input_;
};

void start_put_off(bool regardless) {
  auto& waiting = put_off();
  for (auto entry = waiting.begin(); entry != waiting.end();) {
    Request& request = *entry->second;
    if (!awaits_replay(*entry->first.first) && (regardless || Collective::of(request).admitted())) {
      entry = waiting.erase(entry);
      Collective::of(request).start_late(request);
    } else {
      entry = waiting.upper_bound({entry->first.first, std::numeric_limits<seqnum::Seq>::max()});
    }
  }
  if (waiting.empty()) idle_tasks.remove(IdleTask::StartPutOffCollectives);
}

}  // namespace

constinit bool detail::two_phase = false;

void detail::wait_at_gate(seqnum::Counter& counter) {
  const seqnum::Seq number = counter.issued();
  while (!world.gate->admitted(counter, number)) idle_politely();
  await_turn({&counter, number});  // it may have been saved at the gate
}

void detail::enter_slowly(Comm& comm) {
  run_idle_tasks();
  while (awaits_replay(comm)) idle_politely();
  if (two_phase && comm.size + comm.remote_size > 1 && !comm.foreign) {
    await(start_collective(comm, collective_call([](MPI_Comm real_comm, MPI_Request* real) {
                             return mpi.Ibarrier(real_comm, real);
                           })));
  }
  enter_collective(*comm.counter);
}

void enter_collective(seqnum::Counter& counter) {
  if (world.gate->pass(counter)) {
    start_put_off_collectives();
  } else {
    detail::wait_at_gate(counter);
  }
}

void start_put_off_collectives() {
  if (idle_tasks.has(IdleTask::StartPutOffCollectives)) start_put_off(true);
}

void start_admitted_collectives() { start_put_off(false); }

Ref<Request> start_collective(Comm& comm, std::shared_ptr<CollectiveCall> call) {
  run_idle_tasks();
  Ref<Request> request = Request::driven_by(std::make_unique<Collective>(comm, std::move(call)), &comm);
  Collective::of(*request).issue(*request);
  if (!request->is_open()) check(request->error);
  return request;
}

// Ranks may start persistent collectives in different orders, so each runs on a communicator of its own. If
// MPI has none left, which all members find alike, it shares the application's.
Ref<Request> make_persistent_collective(Comm& comm, std::shared_ptr<CollectiveCall> call) {
  Comm::collect_retired();
  Ref<Comm> channel = comm.make_child();
  enter_collective(comm);
  const seqnum::CommId id = comm.last_call();
  MPI_Comm made = MPI_COMM_NULL;
  const int code = run_constructor(*comm.counter, [&] { return mpi.Comm_dup(comm.real, &made); });
  call->effects.part.counts = nullptr;  // the program's array may be gone when the collective starts
  if (code == MPI_SUCCESS) {
    channel->open(made, id, "a persistent collective");
  } else {
    channel = Ref(&comm);
  }
  return make_persistent(comm,
                         [channel, call = std::move(call)] { return start_collective(*channel, call); });
}

OpenNonblocking open_nonblocking_collectives() {
  OpenNonblocking open;
  Request::for_each([&](const Request& request) {
    const auto* const collective = dynamic_cast<const Collective*>(request.operation.get());
    if (collective == nullptr || !request.is_open()) return;
    (collective->is_firm(request) ? open.firm : open.repeatable).push_back(collective->call());
    open.makes_communicator |= collective->makes_communicator();
  });
  return open;
}

bool interpreted_reduction_open() { return open_collectives().interpreted_reductions != 0; }

}  // namespace drain
