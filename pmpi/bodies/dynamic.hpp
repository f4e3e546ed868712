// Dynamic processes and the tool interface. They work, and no checkpoint is taken while they are in use.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

void Comm_spawn(const char* command, char** arguments, int processes, MPI_Info info, int root, MPI_Comm comm,
                MPI_Comm* made, int* errors);
void Comm_spawn_multiple(int count, char** commands, char*** arguments, const int* processes,
                         const MPI_Info* infos, int root, MPI_Comm comm, MPI_Comm* made, int* errors);
void Comm_accept(const char* port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made);
void Comm_connect(const char* port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made);
void Comm_join(int descriptor, MPI_Comm* made);
void Comm_get_parent(MPI_Comm* parent);
void forget_parent_if_freed();
void Open_port(MPI_Info info, char* port);
void Close_port(const char* port);
void Publish_name(const char* service, MPI_Info info, const char* port);
void Unpublish_name(const char* service, MPI_Info info, const char* port);

void T_init_thread(int wanted, int* provided);
void T_finalize();
void T_cvar_handle_alloc(int index, void* object, MPI_T_cvar_handle* handle, int* count);
void T_pvar_handle_alloc(MPI_T_pvar_session session, int index, void* object, MPI_T_pvar_handle* handle,
                         int* count);

}  // namespace pmpi::body
