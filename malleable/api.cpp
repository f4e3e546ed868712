// The entry points of <ckptpmpi/data.h>, and those that its Fortran module adds.
#include <memory>

#include "base/export.hpp"
#include "base/log.hpp"
#include "malleable/data_set.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name
struct ckpt_data : malleable::DataSet {
  using DataSet::DataSet;
};

namespace {

using malleable::Call;
using malleable::Failure;

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

// `speaks`: this is the one rank that logs what all have met.
template <class Body>
std::int64_t guarded(const char* function, bool speaks, std::string_view set, Body body) noexcept {
  std::int64_t result = 0;
  const Failure failure = malleable::attempt(CKPT_DATA_ERR_STORAGE, [&] {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      result = body();
    }
  });
  if (failure.code == 0) return result;
  const std::string_view meaning = ckpt_data_strerror(failure.code);
  if (speaks)
    base::error("{} on data set {}: {} ({})", function, set, failure.why,
                meaning.substr(0, meaning.find(':')));
  return failure.code;
}

template <class Result = int, class Body>
Result on_set(const char* function, const ckpt_data* set, Body body) noexcept {
  if (set == nullptr || !mpi_is_running()) return CKPT_DATA_ERR_ARGUMENT;
  return static_cast<Result>(guarded(function, set->group().rank() == 0, set->name(), body));
}

// A program cannot name the layout that stands for given blocks.
std::int64_t public_layout(ckpt_layout layout) { return layout == malleable::kGivenBlocks ? 0 : layout; }

std::optional<malleable::Comb> own_elements(const ckpt_data* set, std::int64_t count, ckpt_layout layout) {
  if (set == nullptr) return std::nullopt;
  const malleable::Distribution distribution{count, 1, layout, set->group().size(), {}};
  if (!distribution.is_valid()) return std::nullopt;
  return distribution.held_by(set->group().rank());
}

}  // namespace

static_assert(CKPT_BLOCK == malleable::kBlock && CKPT_REPLICATED == malleable::kReplicated &&
              CKPT_EXIT_STOPPED == base::kExitStopped);

CKPT_EXPORT int ckpt_data_open(MPI_Comm comm, const char* name, ckpt_data** set) {
  if (set != nullptr) *set = nullptr;
  if (!mpi_is_running() || comm == MPI_COMM_NULL) return CKPT_DATA_ERR_ARGUMENT;
  int is_inter = 0;
  int rank = 0;
  MPI_Comm_test_inter(comm, &is_inter);
  MPI_Comm_rank(comm, &rank);
  if (is_inter != 0) return CKPT_DATA_ERR_ARGUMENT;
  return static_cast<int>(guarded(__func__, rank == 0, name != nullptr ? name : "(null)", [&] {
    auto opened = std::make_unique<ckpt_data>(comm, name, set != nullptr);
    if (set != nullptr) *set = opened.release();
  }));
}

CKPT_EXPORT int64_t ckpt_data_local_count(const ckpt_data* set, int64_t global_count, ckpt_layout layout) {
  const auto own = own_elements(set, global_count, layout);
  return own ? own->size() : std::int64_t{CKPT_DATA_ERR_ARGUMENT};
}

CKPT_EXPORT int64_t ckpt_data_global_index(const ckpt_data* set, int64_t global_count, ckpt_layout layout,
                                           int64_t local_index) {
  const auto own = own_elements(set, global_count, layout);
  if (!own || local_index < 0 || local_index >= own->size()) return CKPT_DATA_ERR_ARGUMENT;
  return own->global(local_index);
}

CKPT_EXPORT int ckpt_data_protect(ckpt_data* set, const char* name, void* buffer, int64_t global_count,
                                  MPI_Datatype type, ckpt_layout layout) {
  return on_set(__func__, set,
                [&] { set->protect(name, buffer, global_count, type, public_layout(layout)); });
}

CKPT_EXPORT int ckpt_data_protect_block(ckpt_data* set, const char* name, void* buffer, int64_t local_count,
                                        MPI_Datatype type) {
  return on_set(__func__, set,
                [&] { set->protect(name, buffer, local_count, type, malleable::kGivenBlocks); });
}

CKPT_EXPORT int ckpt_data_unprotect(ckpt_data* set, const char* name) {
  return on_set(__func__, set, [&] { set->unprotect(name); });
}

CKPT_EXPORT int64_t ckpt_data_saved_count(ckpt_data* set, const char* name) {
  return on_set<int64_t>(__func__, set, [&] { return set->saved_count(name); });
}

CKPT_EXPORT int ckpt_data_restore(ckpt_data* set) {
  return on_set(__func__, set, [&] { return set->restore() ? 1 : 0; });
}

CKPT_EXPORT int ckpt_data_commit(ckpt_data* set) {
  return on_set(__func__, set, [&] { set->commit(); });
}

CKPT_EXPORT int ckpt_data_wait(ckpt_data* set) {
  return on_set(__func__, set, [&] { set->wait(Call::Wait); });
}

CKPT_EXPORT int ckpt_data_probe_resize(ckpt_data* set) {
  return on_set(__func__, set, [&] { return set->probe_resize(); });
}

CKPT_EXPORT int ckpt_data_agents(const ckpt_data* set) {
  return on_set(__func__, set, [&] { return set->agents(); });
}

CKPT_EXPORT int ckpt_data_probe_agents(const ckpt_data* set) {
  return on_set(__func__, set, [&] { return set->advised_agents(); });
}

CKPT_EXPORT int ckpt_data_set_agents(ckpt_data* set, int agents) {
  return on_set(__func__, set, [&] { set->set_agents(agents); });
}

CKPT_EXPORT int ckpt_data_close(ckpt_data* set) {
  const int result = on_set(__func__, set, [&] { set->wait(Call::Close); });
  if (mpi_is_running()) delete set;
  return result;
}

CKPT_EXPORT const char* ckpt_data_strerror(int result) {
  switch (result) {
    case CKPT_DATA_ERR_ARGUMENT:
      return "CKPT_DATA_ERR_ARGUMENT: an argument is invalid, or MPI is not running";
    case CKPT_DATA_ERR_NAME:
      return "CKPT_DATA_ERR_NAME: a name is missing or invalid";
    case CKPT_DATA_ERR_DUPLICATE:
      return "CKPT_DATA_ERR_DUPLICATE: the name is in use";
    case CKPT_DATA_ERR_TYPE:
      return "CKPT_DATA_ERR_TYPE: an array was saved with another type";
    case CKPT_DATA_ERR_COUNT:
      return "CKPT_DATA_ERR_COUNT: an array was saved with another count";
    case CKPT_DATA_ERR_DISAGREE:
      return "CKPT_DATA_ERR_DISAGREE: the ranks disagree";
    case CKPT_DATA_ERR_DAMAGED:
      return "CKPT_DATA_ERR_DAMAGED: there is no whole commit to restore";
    case CKPT_DATA_ERR_STORAGE:
      return "CKPT_DATA_ERR_STORAGE: the checkpoint directory cannot be used or written";
    case CKPT_DATA_ERR_MEMORY:
      return "CKPT_DATA_ERR_MEMORY: there is too little memory";
    case CKPT_DATA_ERR_UNRESTORED:
      return "CKPT_DATA_ERR_UNRESTORED: a commit would replace data that have not been restored";
    default:
      return result >= 0 ? "no error" : "not a result of <ckptpmpi/data.h>";
  }
}

#ifdef MPI_H_ABI
using MPI_Fint = int;
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Type_f2c MPI_Type_fromint
#endif

CKPT_EXPORT int ckpt_data_open_f(MPI_Fint comm, const char* name, ckpt_data** set) {
  return ckpt_data_open(mpi_is_running() ? MPI_Comm_f2c(comm) : MPI_COMM_NULL, name, set);
}

CKPT_EXPORT int ckpt_data_protect_f(ckpt_data* set, const char* name, void* buffer, int64_t global_count,
                                    MPI_Fint type, ckpt_layout layout) {
  return ckpt_data_protect(set, name, buffer, global_count, MPI_Type_f2c(type), layout);
}

CKPT_EXPORT int ckpt_data_protect_block_f(ckpt_data* set, const char* name, void* buffer, int64_t local_count,
                                          MPI_Fint type) {
  return ckpt_data_protect_block(set, name, buffer, local_count, MPI_Type_f2c(type));
}
