// The ranks of a data set, and how they come to one result.
//
// Every collective call opens with the same reduction, which carries the kind of call, a digest of its
// arguments and any local error. So ranks that disagree learn it at once and together, whatever they called.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <new>
#include <span>
#include <string>

#include "base/error.hpp"
#include "ckptpmpi/data.h"
#include "store/manifest.hpp"

namespace malleable {

// A result of <ckptpmpi/data.h> and its cause. It is thrown only if every rank throws it, or within
// attempt().
struct Failure {
  int code = 0;
  std::string why;
};

// Runs local work, and returns how it failed for the ranks to agree on.
template <class Work>
Failure attempt(int code_for_errors, Work work) {
  try {
    work();
    return {};
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return {CKPT_DATA_ERR_MEMORY, "there is too little memory"};
  } catch (const std::exception& error) {
    return {code_for_errors, error.what()};
  }
}

// The same for work that reads a commit. Only damage is a reason to try an older one: a read error may pass.
template <class Work>
Failure attempt_reading(Work work) {
  return attempt(CKPT_DATA_ERR_STORAGE, [&] {
    try {
      work();
    } catch (const store::Damaged& damage) {
      throw Failure{CKPT_DATA_ERR_DAMAGED, damage.what()};
    }
  });
}

// In the order in which a program makes them.
enum class Call : std::int64_t {
  Open,
  Protect,
  Unprotect,
  Count,
  Agents,
  Restore,
  Probe,
  Commit,
  Wait,
  Close
};

class Group {
 public:
  explicit Group(MPI_Comm comm);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() { MPI_Comm_free(&comm_); }

  MPI_Comm comm() const { return comm_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  // Throws on every rank if any has failed or differs. Returns the largest `news`.
  std::int64_t enter(Call call, std::uint64_t arguments = 0, const Failure& local = {},
                     std::int64_t news = 0) const;
  // Within a call: throws on every rank the failure of the lowest that has one.
  void agree(const Failure& local) const;

  void combine(std::span<std::int64_t> values, MPI_Op op) const;
  void share(std::string& text, int from = 0) const;

 private:
  std::int64_t urgency(const Failure& local) const { return local.code != 0 ? size_ - rank_ : 0; }
  [[noreturn]] void throw_from(std::int64_t urgency, Failure failure) const;

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

// Gives way to others meanwhile: the agents that a rank waits for may need its core.
void finish(MPI_Request& request);

}  // namespace malleable
