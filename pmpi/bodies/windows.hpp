// One-sided communication.
#pragma once

#include "drain/rma/epochs.hpp"
#include "pmpi/bodies/attributes.hpp"
#include "pmpi/bodies/errors.hpp"

namespace pmpi::body {

using handles::Win;

// `base` is really a void** where the call allocates.
void Alloc_mem(MPI_Aint size, MPI_Info info, void* base);
void Free_mem(void* base);

void Win_create(void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win* win);
void Win_allocate(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void* base, MPI_Win* win);
void Win_allocate_shared(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void* base,
                         MPI_Win* win);
void Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win);
void Win_free(MPI_Win* win);
inline void Win_attach(MPI_Win win, void* base, MPI_Aint size) { Win::at(win).data->attach(base, size); }
inline void Win_detach(MPI_Win win, const void* base) { Win::at(win).data->detach(base); }

// Returns the unit.
MPI_Aint query_shared(MPI_Win win, int rank, MPI_Aint* size, void* base);
template <class Unit>
void Win_shared_query(MPI_Win win, int rank, MPI_Aint* size, Unit* unit, void* base) {
  required(unit) = static_cast<Unit>(query_shared(win, rank, size, base));
}

void Win_get_group(MPI_Win win, MPI_Group* group);
void Win_get_info(MPI_Win win, MPI_Info* info);
void Win_set_info(MPI_Win win, MPI_Info info);
void Win_get_name(MPI_Win win, char* name, int* length);
void Win_set_name(MPI_Win win, const char* name);

void Win_create_keyval(auto... arguments) { create_keyval<MPI_Win>(Kind::Win, arguments...); }
inline void Win_free_keyval(int* keyval) { free_keyval(Kind::Win, keyval); }
void Win_get_attr(MPI_Win win, int keyval, void* value, int* flag);
void Win_set_attr(MPI_Win win, int keyval, void* value);
void Win_delete_attr(MPI_Win win, int keyval);

void Win_create_errhandler(auto... arguments) { create_errhandler<MPI_Win>(Kind::Win, arguments...); }
inline void Win_get_errhandler(MPI_Win win, MPI_Errhandler* handler) {
  required(handler) = Win::at(win).errhandler.get();
}
inline void Win_set_errhandler(MPI_Win win, MPI_Errhandler handler) {
  Win::at(win).errhandler.set(handler, Kind::Win);
}
inline void Win_call_errhandler(MPI_Win win, int code) {
  invoke_handler(Win::at(win).errhandler, win, code, "MPI_Win_call_errhandler");
}

// Defined in one_sided.cpp. With a request, each of the first four is its MPI_R form.
void Put(const void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request* request = nullptr);
void Get(void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request* request = nullptr);
void Accumulate(const void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                MPI_Request* request = nullptr);
void Get_accumulate(const void* origin, MPI_Count count, MPI_Datatype type, void* result,
                    MPI_Count result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
                    MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                    MPI_Request* request = nullptr);
void Fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank, MPI_Aint displacement,
                  MPI_Op op, MPI_Win win);
void Compare_and_swap(const void* origin, const void* expected, void* result, MPI_Datatype type, int rank,
                      MPI_Aint displacement, MPI_Win win);

inline void Win_fence(int assertions, MPI_Win win) {
  drain::fence(Win::at(win), (assertions & MPI_MODE_NOSUCCEED) != 0);
}
void Win_lock(int kind, int rank, int assertions, MPI_Win win);
void Win_unlock(int rank, MPI_Win win);
void Win_lock_all(int assertions, MPI_Win win);
void Win_unlock_all(MPI_Win win);
void Win_flush(int rank, MPI_Win win);
void Win_flush_local(int rank, MPI_Win win);
void Win_flush_all(MPI_Win win);
void Win_flush_local_all(MPI_Win win);
inline void Win_sync(MPI_Win win) { drain::synchronize(*Win::at(win).data); }
void Win_post(MPI_Group group, int assertions, MPI_Win win);
void Win_start(MPI_Group group, int assertions, MPI_Win win);
inline void Win_complete(MPI_Win win) { drain::complete_access(Win::at(win)); }
void Win_wait(MPI_Win win);
void Win_test(MPI_Win win, int* flag);

}  // namespace pmpi::body
