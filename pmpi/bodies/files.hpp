// MPI-IO, but for the reads and writes, which are generated.
#pragma once

#include "handles/file.hpp"
#include "pmpi/bodies/errors.hpp"

namespace pmpi::body {

using handles::File;

void File_open(MPI_Comm comm, const char* name, int mode, MPI_Info info, MPI_File* file);
void File_close(MPI_File* file);
void File_delete(const char* name, MPI_Info info);
inline void File_get_amode(MPI_File file, int* mode) { required(mode) = File::at(file).mode(); }
void File_set_info(MPI_File file, MPI_Info info);
void File_set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype element, MPI_Datatype layout,
                   const char* representation, MPI_Info info);
void File_end_split(MPI_File file, const void* buffer, MPI_Status* status);

// MPI calls the functions with real handles, which is what its own entry points take meanwhile.
void Register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                      MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                      void* state);
#ifdef CKPT_HAS_Register_datarep_c
void Register_datarep(const char* name, MPI_Datarep_conversion_function_c* read,
                      MPI_Datarep_conversion_function_c* write, MPI_Datarep_extent_function* extent,
                      void* state);
#endif

handles::ErrhandlerSlot& errhandler_of(MPI_File file);
void File_create_errhandler(auto... arguments) {
  create_errhandler<MPI_File>(handles::Kind::File, arguments...);
}
inline void File_get_errhandler(MPI_File file, MPI_Errhandler* handler) {
  required(handler) = errhandler_of(file).get();
}
inline void File_set_errhandler(MPI_File file, MPI_Errhandler handler) {
  errhandler_of(file).set(handler, handles::Kind::File);
}
inline void File_call_errhandler(MPI_File file, int code) {
  invoke_handler(errhandler_of(file), file, code, "MPI_File_call_errhandler");
}

}  // namespace pmpi::body
