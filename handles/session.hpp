// A session. All sessions and the world model share the one real MPI, so it has no real handle.
#pragma once

#include "handles/errhandler.hpp"
#include "handles/info.hpp"

#ifdef CKPT_HAS_Session_init

namespace handles {

class Session : public Object<Session, MPI_Session, Kind::Session> {
 public:
  static MPI_Session null() { return MPI_SESSION_NULL; }
  static Session* lookup(MPI_Session handle) { return find(handle); }
  static Session& at(MPI_Session handle) {
    Session* const session = find(handle);
    if (session == nullptr) fail(MPI_ERR_SESSION);
    return *session;
  }

  ErrhandlerSlot errhandler;
  Hints hints;
};

}  // namespace handles

#endif
