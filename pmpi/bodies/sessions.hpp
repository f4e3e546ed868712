// Sessions, with the two process sets that the standard requires.
#pragma once

#include "pmpi/bodies/errors.hpp"
#include "pmpi/bodies/point_to_point.hpp"

#ifdef CKPT_HAS_Session_init

namespace pmpi::body {

using handles::Session;

void Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session* session);
void Session_finalize(MPI_Session* session);
void Session_get_info(MPI_Session session, MPI_Info* info);
void Session_set_info(MPI_Session session, MPI_Info info);

void Session_get_num_psets(MPI_Session session, MPI_Info info, int* count);
void Session_get_nth_pset(MPI_Session session, MPI_Info info, int index, int* length, char* name);
void Session_get_pset_info(MPI_Session session, const char* name, MPI_Info* info);
void Group_from_session_pset(MPI_Session session, const char* name, MPI_Group* group);

void Session_create_errhandler(auto... arguments) {
  create_errhandler<MPI_Session>(handles::Kind::Session, arguments...);
}
inline void Session_get_errhandler(MPI_Session session, MPI_Errhandler* errhandler) {
  required(errhandler) = Session::at(session).errhandler.get();
}
inline void Session_set_errhandler(MPI_Session session, MPI_Errhandler errhandler) {
  Session::at(session).errhandler.set(errhandler, handles::Kind::Session);
}
inline void Session_call_errhandler(MPI_Session session, int code) {
  invoke_handler(Session::at(session).errhandler, session, code, "MPI_Session_call_errhandler");
}

inline void Session_attach_buffer(MPI_Session session, void* buffer, MPI_Count size) {
  drain::attach_buffer(&Session::at(session), {buffer, size});
}
void Session_detach_buffer(MPI_Session session, void* address, auto* size) {
  give_back(drain::detach_buffer(&Session::at(session)), address, size);
}
inline void Session_flush_buffer(MPI_Session) { Buffer_flush(); }
inline void Session_iflush_buffer(MPI_Session, MPI_Request* request) { Buffer_iflush(request); }

}  // namespace pmpi::body

#endif
