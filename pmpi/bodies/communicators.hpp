// Making, freeing and labelling communicators.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

inline void Comm_rank(MPI_Comm comm, int* rank) { required(rank) = Comm::even_unfinished(comm).rank; }
inline void Comm_size(MPI_Comm comm, int* size) { required(size) = Comm::even_unfinished(comm).size; }

void Comm_dup(MPI_Comm comm, MPI_Comm* copy);
void Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* copy);
void Comm_idup(MPI_Comm comm, MPI_Comm* copy, MPI_Request* request);
void Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* copy, MPI_Request* request);
void Comm_free(MPI_Comm* comm);
void Comm_disconnect(MPI_Comm* comm);

void Comm_get_name(MPI_Comm comm, char* name, int* length);
void Comm_set_name(MPI_Comm comm, const char* name);
void Comm_get_info(MPI_Comm comm, MPI_Info* info);
void Comm_set_info(MPI_Comm comm, MPI_Info info);

void Group_free(MPI_Group* group);

// Defined in rendezvous.cpp: their callers share no counter yet.
void Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* made);
void Intercomm_create(MPI_Comm local, int local_leader, MPI_Comm bridge, int remote_leader, int tag,
                      MPI_Comm* made);
void Comm_create_from_group(MPI_Group group, const char* tag, MPI_Info info, MPI_Errhandler errhandler,
                            MPI_Comm* made);
void Intercomm_create_from_groups(MPI_Group local, int local_leader, MPI_Group remote, int remote_leader,
                                  const char* tag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm* made);

}  // namespace pmpi::body
