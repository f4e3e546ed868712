#include "drain/collectives/replay.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <sched.h>
#include <list>
#include "base/clock.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "drain/collectives/collective.hpp"
#include "process/threads/lead_thread.hpp"

namespace drain {
namespace {

class Replay {
 public:
  Replay(Comm& comm, const LoggedPart& part) : comm_(&comm), part_(part) {
    std::span<const std::byte> sent = part_log.sent_by(part);
    if (part.kind == Part::Kind::Scatterv && is_root()) {
      counts_.resize(comm.size);
      std::memcpy(counts_.data(), sent.data(), comm.size * sizeof(int));
      sent = sent.subspan(comm.size * sizeof(int));
      std::exclusive_scan(counts_.begin(), counts_.end(), std::back_inserter(displacements_), 0);
    }
    in_.assign(sent.begin(), sent.end());
  }

  Comm& comm() const { return *comm_; }
  NativeCall call() const { return {comm_->counter, part_.number}; }
  bool is_issued() const { return is_issued_; }

  // False if the process has been restored meanwhile.
  bool issue() {
    out_.resize(std::max<std::size_t>(1, std::size_t{part_.count} * part_.element_size));
    MPI_Datatype type = part_.type;
    if (handles::Datatype::is_virtual(type)) {
      // MPI chooses its algorithm by the count and the size of an element.
      mpi.Type_contiguous(static_cast<int>(part_.element_size), MPI_BYTE, &type);
      mpi.Type_commit(&type);
    }
    const int code = call_leavably(call(), [&] { return call_mpi(type); });
    if (code == kIssueAgain) return false;
    require_success(code);
    if (type != part_.type) mpi.Type_free(&type);
    is_issued_ = true;
    return true;
  }

  bool test() {
    int is_complete = 0;
    if (is_issued_ && request_ != MPI_REQUEST_NULL)
      require_success(mpi.Test(&request_, &is_complete, MPI_STATUS_IGNORE));
    return is_issued_ && request_ == MPI_REQUEST_NULL;
  }

 private:
  bool is_root() const { return part_.root == comm_->rank; }

  static void require_success(int code) {
    if (code == MPI_SUCCESS) return;
    base::error(
        "rank {} cannot resume: MPI fails to repeat a collective for its peers ({}). The checkpoint is "
        "untouched",
        handles::world.rank, handles::Failure(code, MPI_COMM_NULL).what());
    mpi.Abort(MPI_COMM_WORLD, 1);
  }

  int call_mpi(MPI_Datatype type) {
    const auto either = [&](auto blocking, auto nonblocking, auto... arguments) {
      return part_.is_blocking ? blocking(arguments..., comm_->real)
                               : nonblocking(arguments..., comm_->real, &request_);
    };
    const int count = static_cast<int>(part_.count);
    const int root = part_.root;
    in_.reserve(1);
    void* const in = in_.data();
    void* const out = out_.data();
    void* const own = is_root() ? MPI_IN_PLACE : out;
    switch (part_.kind) {
      case Part::Kind::Bcast:
        return either(mpi.Bcast, mpi.Ibcast, is_root() ? in : out, count, type, root);
      case Part::Kind::Reduce:
        return either(mpi.Reduce, mpi.Ireduce, in, out, count, type, part_.op, root);
      case Part::Kind::Gather:
        return either(mpi.Gather, mpi.Igather, in, count, type, out, count, type, root);
      case Part::Kind::Gatherv:
        return either(mpi.Gatherv, mpi.Igatherv, in, count, type, out, nullptr, nullptr, type, root);
      case Part::Kind::Scatter:
        return either(mpi.Scatter, mpi.Iscatter, in, count, type, own, count, type, root);
      case Part::Kind::Scatterv:
        return either(mpi.Scatterv, mpi.Iscatterv, in, counts_.data(), displacements_.data(), type, own,
                      count, type, root);
      case Part::Kind::Scan:
        return either(mpi.Scan, mpi.Iscan, in, out, count, type, part_.op);
      case Part::Kind::Exscan:
        return either(mpi.Exscan, mpi.Iexscan, in, out, count, type, part_.op);
      case Part::Kind::None:
        break;
    }
    return MPI_SUCCESS;
  }

  Comm* comm_;
  LoggedPart part_;
  std::vector<std::byte> in_;
  std::vector<std::byte> out_;
  std::vector<int> counts_;
  std::vector<int> displacements_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool is_issued_ = false;
};

// Interposer state.
struct Replays {
  std::list<Replay> in_order;  // those that have not ended
  bool are_running = false;
};
Replays& replays() { return base::immortal<Replays>(); }

Replay* next_to_issue() {
  const auto next = std::ranges::find(replays().in_order, false, &Replay::is_issued);
  return next != replays().in_order.end() ? &*next : nullptr;
}

void run_replays() {
  if (std::exchange(replays().are_running, true)) return;  // it was saved in one, and comes back there
  const process::ScopedWhere as_it_was(process::Where::InsideMpi);
  std::optional<handles::Call> call;
  {
    const process::NoParking only_the_replays_have_safe_points;
    call.emplace();
  }
  while (Replay* const replay = next_to_issue()) {
    if (!replay->issue()) continue;  // the restart has replaced the list
    start_put_off_collectives();
    finish_replays();
  }
  replays().are_running = false;
  // The program has seen a nonblocking one complete, and may not call MPI again for long. But it never waited
  // for it, so neither may this.
  constexpr base::Seconds kTimeToPassOn{0.5};
  for (const base::Deadline end = base::deadline_in(kTimeToPassOn);
       !replays().in_order.empty() && base::Clock::now() < end; ::sched_yield()) {
    finish_replays();
  }
}

}  // namespace

void plan_replays(const std::vector<LoggedPart>& parts) {
  replays().in_order.clear();
  if (parts.empty()) return;
  std::map<seqnum::CommId, Comm*> comms;
  Comm::for_each([&](Comm& comm) {
    if (comm.counter != nullptr) comms[comm.counter->id()] = &comm;
  });
  for (const LoggedPart& part : parts) {
    Comm& comm = *comms.at(part.comm());
    comm.begin_replay();
    replays().in_order.emplace_back(comm, part);
  }
  process::follow_lead_task_with(run_replays);
}

void finish_replays() {
  std::list<Replay>& open = replays().in_order;
  for (auto replay = open.begin(); replay != open.end();) {
    if (!replay->test()) {
      ++replay;
      continue;
    }
    Comm& comm = replay->comm();
    replay = open.erase(replay);
    if (std::ranges::none_of(open, [&](const Replay& other) { return &other.comm() == &comm; }))
      comm.end_replay();
  }
  if (std::ranges::any_of(open, &Replay::is_issued)) {
    idle_tasks.add(IdleTask::FinishReplays, finish_replays);
  } else {
    idle_tasks.remove(IdleTask::FinishReplays);
  }
}

std::vector<NativeCall> open_replays() {
  std::vector<NativeCall> open;
  for (const Replay& replay : replays().in_order) open.push_back(replay.call());
  return open;
}

bool awaits_replay(const seqnum::Counter& counter) {
  return std::ranges::any_of(replays().in_order, [&](const Replay& replay) {
    return !replay.is_issued() && replay.call().counter == &counter;
  });
}

}  // namespace drain
