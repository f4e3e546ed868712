#include "pmpi/bodies/files.hpp"

namespace pmpi::body {

using handles::Info;
using handles::real_of;

void File_open(MPI_Comm comm, const char* name, int mode, MPI_Info info, MPI_File* file) {
  Comm& parent = Comm::at(comm);
  required(file) = MPI_FILE_NULL;
  if (parent.remote_size != 0) fail(MPI_ERR_COMM);
  // One collective as far as the gate knows: there is no safe point from here on.
  Ref<Comm> own = duplicate_of(parent, "a file");
  auto made = Ref<File>::adopt(File::create());
  made->comm = std::move(own);
  made->hints = hints_of(info);
  made->errhandler = errhandler_of(MPI_FILE_NULL);
  natively([&] {
    made->open(name, mode);
    return MPI_SUCCESS;
  });
  made->comm->set_name(name);
  *file = hand_out(std::move(made));
}

void File_close(MPI_File* file) {
  File& open = File::at(required(file));
  drain::enter_together(*open.comm);
  natively([&] {
    open.close();
    return MPI_SUCCESS;
  });
  open.free_handle(MPI_ERR_FILE);
  *file = MPI_FILE_NULL;
  Comm::collect_retired();
}

void File_delete(const char* name, MPI_Info info) { File::remove(name, real_of<Info>(info)); }

void File_set_info(MPI_File file, MPI_Info info) {
  File& open = File::at(file);
  drain::enter_together(*open.comm);
  natively([&] { return mpi.File_set_info(open.real, real_of<Info>(info)); });
  handles::merge_hints(open.hints, hints_of(info));
}

void File_set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype element, MPI_Datatype layout,
                   const char* representation, MPI_Info info) {
  File& open = File::at(file);
  drain::enter_together(*open.comm);
  natively([&] { return open.set_view(displacement, element, layout, representation, real_of<Info>(info)); });
  open.keep_view_types();
  handles::merge_hints(open.hints, hints_of(info));
}

void File_end_split(MPI_File file, const void*, MPI_Status* status) {
  const std::optional<MPI_Status> ended = std::exchange(File::at(file).split_status, std::nullopt);
  if (!ended) fail(MPI_ERR_IO);
  drain::copy_status(*ended, status);
}

void Register_datarep(const char* name, MPI_Datarep_conversion_function* read,
                      MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                      void* state) {
  File::register_representation([=, kept = std::string(&required(name))] {
    return mpi.Register_datarep(kept.c_str(), read, write, extent, state);
  });
}

#ifdef CKPT_HAS_Register_datarep_c
void Register_datarep(const char* name, MPI_Datarep_conversion_function_c* read,
                      MPI_Datarep_conversion_function_c* write, MPI_Datarep_extent_function* extent,
                      void* state) {
  File::register_representation([=, kept = std::string(&required(name))] {
    return mpi.Register_datarep_c(kept.c_str(), read, write, extent, state);
  });
}
#endif

handles::ErrhandlerSlot& errhandler_of(MPI_File file) {
  return (file == MPI_FILE_NULL ? *File::lookup(file) : File::at(file)).errhandler;
}

}  // namespace pmpi::body
