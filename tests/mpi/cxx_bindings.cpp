// Reductions, keyvals and error handlers that were made through the C++ bindings of MPI 2.
// test-ranks: 3
// test-bindings: C++
#include "mpitest.h"

namespace {

void add_with_toll(const void* in, void* inout, int length, const MPI::Datatype& type) {
  CHECK(type == MPI::INT);
  for (int i = 0; i < length; ++i) static_cast<int*>(inout)[i] += static_cast<const int*>(in)[i] + 100;
}

int copy_value(const MPI::Comm& comm, int /*keyval*/, void* /*state*/, void* in, void* out, bool& keep) {
  keep = comm.Get_size() == world_size;
  *static_cast<void**>(out) = in;
  return MPI::SUCCESS;
}

int count_deletion(MPI::Comm& comm, int /*keyval*/, void* /*value*/, void* count) {
  *static_cast<int*>(count) += comm.Get_size();
  return MPI::SUCCESS;
}

int noted = 0;

void note_error(MPI::Comm& comm, int* code, ...) { noted = *code + comm.Get_size(); }

}  // namespace

int main() {
  MPI::Init();
  test_begin(MPI::COMM_WORLD.Get_rank(), MPI::COMM_WORLD.Get_size());
  MPI::COMM_SELF.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
  MPI::Op op;
  op.Init(add_with_toll, true);
  int deleted = 0;
  const int keyval = MPI::Comm::Create_keyval(copy_value, count_deletion, &deleted);
  MPI::COMM_WORLD.Set_attr(keyval, &op);
  MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(note_error));

  test_checkpoint();
  MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
  const int one = 1;
  int sum = 0;
  copy.Allreduce(&one, &sum, 1, MPI::INT, op);
  CHECK_EQ(sum, world_size + 100 * (world_size - 1));
  void* value = nullptr;
  CHECK(copy.Get_attr(keyval, &value) && value == &op);
  copy.Delete_attr(keyval);
  CHECK_EQ(deleted, world_size);
  copy.Call_errhandler(MPI::ERR_OTHER);
  CHECK_EQ(noted, MPI::ERR_OTHER + world_size);
  try {
    MPI::COMM_SELF.Send(&one, 1, MPI::INT, 1, 0);
#ifdef OPEN_MPI
    CHECK_EQ(MPI::mpi_errno, MPI::ERR_RANK);  // in a build without exceptions
#else
    FAIL("a send to nobody has thrown nothing");
#endif
  } catch (MPI::Exception& error) {
    CHECK_EQ(error.Get_error_class(), MPI::ERR_RANK);
  }
  copy.Free();
  op.Free();
  return test_finalize();
}
