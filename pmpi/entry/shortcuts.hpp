// The common case of the calls whose latency matters: one thread in MPI, a predefined datatype and operation,
// and no checkpoint near. It has no scope that must be unwound and keeps almost nothing across MPI's call, so
// it needs few registers saved. Every other case goes to the function's general entry point, given as
// `general`, before anything has changed.
#pragma once

#include "drain/messages/point_to_point.hpp"
#include "pmpi/entry/entry.hpp"

namespace pmpi::shortcut {

inline void leave() { process::set_where(process::Where::Application); }

// Null unless this is the common case. Otherwise the thread is now inside the layer.
[[gnu::always_inline]] inline Comm* enter(MPI_Comm handle, bool is_unusual) {
  if (process::where != process::Where::Application || is_unusual) [[unlikely]]
    return nullptr;
  process::set_where(process::Where::InsideMpi);
  if (!drain::idle_wanted()) [[likely]] {
    if (Comm* const comm = Comm::lookup(handle)) [[likely]]
      return comm;
  }
  leave();
  return nullptr;
}

// Ends a call that has stopped being the common case. `rest` throws on failure.
template <class Rest>
int finish(const char* function, const Comm& comm, Rest rest) {
  const MPI_Comm handle = comm.public_handle();
  Fault fault;
  try {
    rest();
  } catch (const std::exception& error) {
    fault = fault_of(error);
  }
  leave();
  return fault.code == MPI_SUCCESS ? MPI_SUCCESS : raise<Comm>(fault, function, handle);
}

[[gnu::cold, gnu::noinline]] inline int failed(int code, const char* function, const Comm& comm) {
  return finish(function, comm, [&] { check(code); });
}

// The communicator is the last argument of a collective. `Native` is a member of backend::Functions. run()
// does what drain::run_blocking() does, for a few bytes. None of these has a part to log when it works in
// place.
template <auto Native, const char* Function, class EffectsOf, class... Arguments>
struct Collective {
  static void run_blocking(Arguments... arguments, Comm& comm) {
    check(drain::run_blocking(comm, EffectsOf{}(comm, arguments...),
                              [&] { return (mpi.*Native)(arguments..., comm.real); }));
  }

  [[gnu::noinline]] static int at_closed_gate(Arguments... arguments, Comm& comm) {
    return finish(Function, comm, [&] {
      if (!handles::world.gate->pass_closed(*comm.counter)) drain::detail::wait_at_gate(*comm.counter);
      run_blocking(arguments..., comm);
    });
  }

  [[gnu::noinline]] static int with_much_input(Arguments... arguments, Comm& comm) {
    return finish(Function, comm, [&] { run_blocking(arguments..., comm); });
  }

  [[gnu::noinline]] static void log_slowly(Arguments... arguments, Comm& comm) {
    if (handles::world.checkpointing) drain::part_log.add(comm, EffectsOf{}(comm, arguments...).part, true);
  }

  [[gnu::cold, gnu::noinline]] static int failed_or_left(int code, const std::byte* input,
                                                         Arguments... arguments, Comm& comm) {
    return finish(Function, comm, [&] {
      drain::part_log.drop({comm.counter, comm.counter->issued()});
      if (code != drain::kIssueAgain) check(code);
      if (const drain::Data lost = EffectsOf{}(comm, arguments...).overwritten; lost.count != 0)
        std::memcpy(lost.buffer, input, lost.count * drain::element_size(lost.type));
      drain::start_put_off_collectives();
      run_blocking(arguments..., comm);
    });
  }

  [[gnu::always_inline]] static int run(auto general, bool is_unusual, Arguments... arguments,
                                        MPI_Comm handle) {
    Comm* const comm = enter(handle, is_unusual || drain::detail::two_phase);
    if (comm == nullptr) [[unlikely]]
      return general(arguments..., handle);
    if (!handles::world.gate->pass_if_open(*comm->counter)) [[unlikely]]
      return at_closed_gate(arguments..., *comm);
    const drain::Effects effects = EffectsOf{}(*comm, arguments...);
    if (effects.meets_first) [[unlikely]]
      return with_much_input(arguments..., *comm);
    std::array<std::byte, drain::kFewBytes> input;
    if (const drain::Data& lost = effects.overwritten; lost.count != 0) {
      const std::size_t bytes = lost.count * drain::known_element_size(lost.type);
      if (!drain::can_copy_few(lost.buffer, bytes)) [[unlikely]]
        return with_much_input(arguments..., *comm);
      drain::copy_few(input.data(), lost.buffer, bytes);
    }
    const bool logs = effects.part.kind != drain::Part::Kind::None && comm->remote_size == 0;
    if (logs && !effects.part.sends && !drain::part_log.add_quickly(*comm, effects.part))
      log_slowly(arguments..., *comm);
    const int code =
        drain::call_leavably_inline(*comm->counter, [&] { return (mpi.*Native)(arguments..., comm->real); });
    if (code != MPI_SUCCESS) [[unlikely]]
      return failed_or_left(code, input.data(), arguments..., *comm);
    if (logs && effects.part.sends && !drain::part_log.add_quickly(*comm, effects.part))
      log_slowly(arguments..., *comm);
    leave();
    return MPI_SUCCESS;
  }
};

[[gnu::always_inline]] inline Comm* enter_to_send(MPI_Comm handle, MPI_Datatype type, int to,
                                                  bool is_unusual) {
  Comm* const comm = enter(handle, is_unusual || handles::Datatype::is_virtual(type) || to == MPI_PROC_NULL);
  if (comm == nullptr || comm->open_synchronous_sends == 0) [[likely]]
    return comm;
  leave();
  return nullptr;
}

[[gnu::always_inline]] inline Comm* enter_to_receive(MPI_Comm handle, MPI_Datatype type, int from) {
  Comm* const comm = enter(handle, handles::Datatype::is_virtual(type) || from == MPI_PROC_NULL);
  if (comm == nullptr || !comm->inbox) [[likely]]
    return comm;
  leave();
  return nullptr;
}

[[gnu::noinline]] inline int finish_send(Comm& comm, MPI_Request real) {
  return finish("MPI_Send", comm, [&] { drain::detail::complete_send(comm, real); });
}

[[gnu::always_inline]] inline int Send(auto general, const void* buffer, int count, MPI_Datatype type, int to,
                                       int tag, MPI_Comm handle) {
  Comm* const comm = enter_to_send(handle, type, to, false);
  if (comm == nullptr) [[unlikely]]
    return general(buffer, count, type, to, tag, handle);
  MPI_Request real;
  if (const int code = mpi.Isend(buffer, count, type, to, tag, comm->real, &real); code != MPI_SUCCESS)
      [[unlikely]]
    return failed(code, "MPI_Send", *comm);
  ++comm->balance;
  if (real != handles::world.ended_send) [[unlikely]]
    return finish_send(*comm, real);
  leave();
  return MPI_SUCCESS;
}

[[gnu::noinline, gnu::flatten]] inline int finish_isend(Comm& comm, MPI_Request* request) {
  return finish("MPI_Isend", comm, [&] { *request = drain::detail::handle_for_send(comm, *request); });
}

[[gnu::always_inline]] inline int Isend(auto general, const void* buffer, int count, MPI_Datatype type,
                                        int to, int tag, MPI_Comm handle, MPI_Request* request) {
  Comm* const comm = enter_to_send(handle, type, to, request == nullptr);
  if (comm == nullptr) [[unlikely]]
    return general(buffer, count, type, to, tag, handle, request);
  if (const int code = mpi.Isend(buffer, count, type, to, tag, comm->real, request); code != MPI_SUCCESS)
      [[unlikely]]
    return failed(code, "MPI_Isend", *comm);
  ++comm->balance;
  if (*request != handles::world.ended_send || !drain::Request::has_ended_send()) [[unlikely]]
    return finish_isend(*comm, request);
  *request = drain::Request::ended_send();
  leave();
  return MPI_SUCCESS;
}

[[gnu::cold, gnu::noinline]] inline int failed_irecv(int code, MPI_Request* request) {
  drain::Request& posted = *drain::Request::find(std::exchange(*request, MPI_REQUEST_NULL));
  Comm& comm = *posted.comm;
  ++comm.balance;
  posted.release();
  return failed(code, "MPI_Irecv", comm);
}

// All is noted first, so that only one argument is needed after the call.
[[gnu::always_inline]] inline int post(drain::Request& posted, void* buffer, int count, MPI_Datatype type,
                                       int from, int tag, Comm& comm, MPI_Request* request) {
  drain::detail::describe_receive(posted, {buffer, count, type}, {from, tag});
  --comm.balance;
  *request = posted.handle();
  if (const int code = mpi.Irecv(buffer, count, type, from, tag, comm.real, &posted.real);
      code != MPI_SUCCESS) [[unlikely]]
    return failed_irecv(code, request);
  leave();
  return MPI_SUCCESS;
}

[[gnu::noinline, gnu::flatten]] inline int post_without_fitting_spare(void* buffer, int count,
                                                                      MPI_Datatype type, int from, int tag,
                                                                      Comm& comm, MPI_Request* request) {
  return post(drain::Request::new_receive(comm), buffer, count, type, from, tag, comm, request);
}

[[gnu::always_inline]] inline int Irecv(auto general, void* buffer, int count, MPI_Datatype type, int from,
                                        int tag, MPI_Comm handle, MPI_Request* request) {
  if (request == nullptr) [[unlikely]]
    return general(buffer, count, type, from, tag, handle, request);
  Comm* const comm = enter_to_receive(handle, type, from);
  if (comm == nullptr) [[unlikely]]
    return general(buffer, count, type, from, tag, handle, request);
  const drain::Request* const spare = drain::Request::next_spare();
  if (spare != nullptr && spare->comm.get() == comm) [[likely]]
    return post(drain::Request::take_spare(), buffer, count, type, from, tag, *comm, request);
  if (spare != nullptr || drain::Request::has_vacancy())
    return post_without_fitting_spare(buffer, count, type, from, tag, *comm, request);
  leave();
  return general(buffer, count, type, from, tag, handle, request);
}

struct Posted {
  drain::Data data;
  drain::Peer from;
  Comm* comm;
  MPI_Status* status;
  MPI_Request real;
  int complete;
};

// Freeing a request while the next receive waits takes that off the latency. So its completion must be found
// without freeing it, and without hiding an error: by MPI_Request_get_status where that returns errors, and
// otherwise by testing a persistent request.
enum class Ending { Freed, Looked, Persistent };
inline constexpr Ending kEndingAtHome =
    backend::Home::kGetStatusReturnsErrors ? Ending::Looked : Ending::Persistent;

template <Ending kEnding>
int start_receive(void* buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                  MPI_Request* real) {
  if constexpr (kEnding != Ending::Persistent) return mpi.Irecv(buffer, count, type, from, tag, comm, real);
  int code = mpi.Recv_init(buffer, count, type, from, tag, comm, real);
  if (code == MPI_SUCCESS && (code = mpi.Start(real)) != MPI_SUCCESS) [[unlikely]]
    mpi.Request_free(real);
  return code;
}

template <Ending kEnding>
int poll(Posted& posted) {
  if constexpr (kEnding == Ending::Looked) {
    if (mpi.Request_get_status(posted.real, &posted.complete, posted.status) == MPI_SUCCESS) [[likely]]
      return MPI_SUCCESS;
  }
  return mpi.Test(&posted.real, &posted.complete, posted.status);
}

[[gnu::cold, gnu::noinline]] inline int finish_receive(const Posted& posted) {
  return finish("MPI_Recv", *posted.comm, [&] {
    drain::await(drain::detail::track_receive(posted.data, posted.from, *posted.comm, posted.real),
                 posted.status);
  });
}

template <Ending kEnding>
[[gnu::always_inline]] inline int receive(void* buffer, int count, MPI_Datatype type, int from, int tag,
                                          Comm& comm, MPI_Status* status) {
  Posted posted{{buffer, count, type}, {from, tag}, &comm, status, {}, 0};
  int code = start_receive<kEnding>(buffer, count, type, from, tag, comm.real, &posted.real);
  if (code != MPI_SUCCESS) [[unlikely]]
    return failed(code, "MPI_Recv", *posted.comm);
  --posted.comm->balance;
  if (kEnding != Ending::Freed) handles::free_spent_receive();
  while ((code = poll<kEnding>(posted)) == MPI_SUCCESS && posted.complete == 0) {
    if (drain::idle_wanted()) [[unlikely]]
      return finish_receive(posted);
  }
  if (kEnding != Ending::Freed) handles::world.spent_receive = posted.real;
  if (code != MPI_SUCCESS) [[unlikely]]
    return failed(code, "MPI_Recv", *posted.comm);
  leave();
  return MPI_SUCCESS;
}

[[gnu::noinline, gnu::flatten]] inline int receive_away(void* buffer, int count, MPI_Datatype type, int from,
                                                        int tag, Comm& comm, MPI_Status* status) {
  return receive<Ending::Freed>(buffer, count, type, from, tag, comm, status);
}

[[gnu::always_inline]] inline int Recv(auto general, void* buffer, int count, MPI_Datatype type, int from,
                                       int tag, MPI_Comm handle, MPI_Status* status) {
  Comm* const comm = enter_to_receive(handle, type, from);
  if (comm == nullptr) [[unlikely]]
    return general(buffer, count, type, from, tag, handle, status);
  if (!backend::at_home) [[unlikely]]
    return receive_away(buffer, count, type, from, tag, *comm, status);
  return receive<kEndingAtHome>(buffer, count, type, from, tag, *comm, status);
}

}  // namespace pmpi::shortcut
