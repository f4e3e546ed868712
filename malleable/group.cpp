#include "malleable/group.hpp"

#include <array>
#include <thread>

#include "base/clock.hpp"

namespace malleable {

Group::Group(MPI_Comm comm) {
  MPI_Comm_dup(comm, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
}

// A rank whose peers are at an earlier kind of call lets those fail and waits for them to reach its own. So a
// rank that protects one array more than the others does not put all later calls out of step.
std::int64_t Group::enter(Call call, std::uint64_t arguments, const Failure& local, std::int64_t news) const {
  const auto kind = static_cast<std::int64_t>(call);
  const auto digest = static_cast<std::int64_t>(arguments);
  const Failure different_calls{CKPT_DATA_ERR_DISAGREE, "the ranks have not made the same calls"};
  for (Failure own = local;; own = different_calls) {
    std::array values{kind, ~kind, digest, ~digest, urgency(own), news};
    combine(values, MPI_MAX);
    const auto [last_kind, not_first_kind, high_digest, not_low_digest, most_urgent, all_news] = values;
    if (last_kind != ~not_first_kind) {
      if (kind == ~not_first_kind) throw Failure(different_calls);
      continue;
    }
    if (most_urgent != 0) throw_from(most_urgent, own);
    if (high_digest != ~not_low_digest) {
      throw Failure{CKPT_DATA_ERR_DISAGREE, "the ranks have given different names, counts, types or layouts"};
    }
    return all_news;
  }
}

void Group::agree(const Failure& local) const {
  std::int64_t most_urgent = urgency(local);
  combine({&most_urgent, 1}, MPI_MAX);
  if (most_urgent != 0) throw_from(most_urgent, local);
}

void Group::throw_from(std::int64_t urgency, Failure failure) const {
  const int from = size_ - static_cast<int>(urgency);
  MPI_Bcast(&failure.code, 1, MPI_INT, from, comm_);
  share(failure.why, from);
  throw Failure{failure.code, from == 0 ? failure.why : fmt::format("on rank {}, {}", from, failure.why)};
}

void Group::combine(std::span<std::int64_t> values, MPI_Op op) const {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, op, comm_,
                 &request);
  finish(request);
}

void Group::share(std::string& text, int from) const {
  auto size = rank_ == from ? static_cast<std::int64_t>(text.size()) : 0;
  combine({&size, 1}, MPI_MAX);
  text.resize(static_cast<std::size_t>(size));
  MPI_Bcast(text.data(), static_cast<int>(size), MPI_CHAR, from, comm_);
}

void finish(MPI_Request& request) {
  using namespace std::chrono_literals;
  const base::Clock::time_point start = base::Clock::now();
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    const base::Clock::duration waited = base::Clock::now() - start;
    if (waited > 20ms) {
      std::this_thread::sleep_for(100us);
    } else if (waited > 10us) {
      std::this_thread::yield();
    }
  }
}

}  // namespace malleable
