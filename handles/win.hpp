// A window. Its epochs are plain data here (drain/rma/epochs.hpp runs them), so they cross a checkpoint with
// the rest of memory.
#pragma once

#include <map>
#include <optional>

#include "handles/exposure.hpp"

namespace handles {

class Win : public Object<Win, MPI_Win, Kind::Win> {
 public:
  struct Lock {
    enum class State { Wanted, Acquiring, Held, Unchecked };
    bool exclusive = false;
    State state = State::Wanted;
  };

  static MPI_Win null() { return MPI_WIN_NULL; }
  static Win* lookup(MPI_Win handle) { return find(handle); }
  static Win& at(MPI_Win handle) {
    Win* const win = find(handle);
    if (win == nullptr) fail(MPI_ERR_WIN);
    return *win;
  }

  explicit Win(Ref<Comm> own_comm) : comm(std::move(own_comm)) {}

  // The values of MPI_WIN_SIZE and its kin; null for another keyval.
  void* predefined_attribute(int keyval);

  // A duplicate that only this window uses. Its counter counts the window's collective calls.
  const Ref<Comm> comm;
  std::unique_ptr<Exposure> data;
  std::unique_ptr<Exposure> lock_words;  // one on each rank

  bool fenced = false;        // a fence may have begun an epoch, and no other kind has begun since
  std::map<int, Lock> locks;  // by target
  // Set during MPI_Win_lock_all: what a target that is not in `locks` yet needs.
  std::optional<Lock> lock_for_all;
  std::optional<std::vector<int>> access_group;    // from MPI_Win_start
  std::optional<std::vector<int>> exposure_group;  // from MPI_Win_post: the origins that have not completed

  Attributes attributes;
  ErrhandlerSlot errhandler;
  Hints hints;
  std::string name;

 private:
  MPI_Aint size_ = 0;
  int unit_ = 0;
  int flavor_ = 0;
  int model_ = MPI_WIN_UNIFIED;
};

}  // namespace handles
