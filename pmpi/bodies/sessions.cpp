#include "pmpi/bodies/sessions.hpp"

#include <strings.h>

#include <array>

#include "pmpi/bodies/lifecycle.hpp"
#include "pmpi/entry/names.hpp"

#ifdef CKPT_HAS_Session_init

namespace pmpi::body {
namespace {

constexpr std::array kProcessSets{"mpi://WORLD", "mpi://SELF"};

const char* name_of_thread_level(int level) {
  if (level == MPI_THREAD_MULTIPLE) return "MPI_THREAD_MULTIPLE";
  if (level == MPI_THREAD_SERIALIZED) return "MPI_THREAD_SERIALIZED";
  return level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE";
}

const Comm& process_set(MPI_Session session, const char* name) {
  Session::at(session);
  if (::strcasecmp(&required(name), kProcessSets[0]) == 0) return Comm::at(MPI_COMM_WORLD);
  if (::strcasecmp(name, kProcessSets[1]) != 0) fail(MPI_ERR_ARG);
  return Comm::at(MPI_COMM_SELF);
}

}  // namespace

// A later session may want more threads than the first, and MPI starts only once.
void Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session* session) {
  auto made = Ref<Session>::adopt(Session::create());
  if (errhandler != MPI_ERRHANDLER_NULL) made->errhandler.set(errhandler, handles::Kind::Session);
  const char* const level = name_of_thread_level(begin_session(MPI_THREAD_MULTIPLE));
  made->hints = hints_of(info);
  handles::merge_hints(made->hints, {{"thread_level", level}, {"mpi_thread_support_level", level}});
  required(session) = hand_out(std::move(made));
}

void Session_finalize(MPI_Session* session) {
  Session& ended = Session::at(required(session));
  drain::detach_buffer(&ended);
  ended.free_handle(MPI_ERR_SESSION);
  *session = MPI_SESSION_NULL;
  end_session();
}

void Session_get_info(MPI_Session session, MPI_Info* info) {
  required(info) = handles::Info::adopt(handles::info_of(Session::at(session).hints));
}

void Session_set_info(MPI_Session session, MPI_Info info) {
  handles::merge_hints(Session::at(session).hints, hints_of(info));
}

void Session_get_num_psets(MPI_Session session, MPI_Info, int* count) {
  Session::at(session);
  required(count) = kProcessSets.size();
}

void Session_get_nth_pset(MPI_Session session, MPI_Info, int index, int* length, char* name) {
  Session::at(session);
  if (index < 0 || index >= std::ssize(kProcessSets)) fail(MPI_ERR_ARG);
  const std::string text = kProcessSets[index];
  if (required(length) > 0) give_text(text, *length, name, length);
  *length = static_cast<int>(text.size()) + 1;
}

void Session_get_pset_info(MPI_Session session, const char* name, MPI_Info* info) {
  const std::string size = std::to_string(process_set(session, name).size);
  required(info) = handles::Info::adopt(handles::info_of({{"mpi_size", size}}));
}

void Group_from_session_pset(MPI_Session session, const char* name, MPI_Group* group) {
  MPI_Group real = MPI_GROUP_NULL;
  check(mpi.Comm_group(process_set(session, name).real, &real));
  required(group) = handles::Group::adopt(real);
}

}  // namespace pmpi::body

#endif
