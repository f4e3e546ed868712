#include "runtime/own_checkpoints.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <iterator>

#include "files/files.hpp"
#include "process/threads/thread_state.hpp"
#include "runtime/boundary.hpp"
#include "runtime/rank.hpp"

namespace runtime {
namespace {

constinit std::atomic<int> unrestored_sets = 0;

}  // namespace

void count_unrestored_sets(int change) { unrestored_sets += change; }

bool may_finish() { return !told_to_stop() && unrestored_sets == 0; }

void flush_for_commit() {
  using FlushUnit = void(const int* unit);  // null: all
  static auto* const flush_unit = reinterpret_cast<FlushUnit*>(::dlsym(RTLD_DEFAULT, "_gfortran_flush_i4"));
  if (flush_unit != nullptr) flush_unit(nullptr);
  std::fflush(nullptr);
}

CommitShare cut_for_commit(std::uint64_t period) {
  const process::ScopedWhere ours(process::Where::InsideMpi);
  CommitShare share;
  share.files_to_sync = save_boundary(period, share.records);
  std::ranges::move(files::enter_period(period, this_rank().number), std::back_inserter(share.files_to_sync));
  return share;
}

}  // namespace runtime
