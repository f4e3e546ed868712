// Reductions, and under MPICH keyvals and error handlers, that were made through the C++ bindings of MPI 2.
// test-ranks: 3
// test-bindings: C++
#include "mpitest.h"

namespace {

void add_with_toll(const void* in, void* inout, int length, const MPI::Datatype& type) {
  CHECK(type == MPI::INT);
  for (int i = 0; i < length; ++i) static_cast<int*>(inout)[i] += static_cast<const int*>(in)[i] + 100;
}

#ifndef OPEN_MPI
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
#endif

}  // namespace

int main() {
  test_init();
  MPI::Op op;
  op.Init(add_with_toll, true);
#ifndef OPEN_MPI
  int deleted = 0;
  const int keyval = MPI::Comm::Create_keyval(copy_value, count_deletion, &deleted);
  MPI::COMM_WORLD.Set_attr(keyval, &op);
  MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(note_error));
#endif

  test_checkpoint();
  MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
  const int one = 1;
  int sum = 0;
  copy.Allreduce(&one, &sum, 1, MPI::INT, op);
  CHECK_EQ(sum, world_size + 100 * (world_size - 1));
#ifndef OPEN_MPI
  void* value = nullptr;
  CHECK(copy.Get_attr(keyval, &value) && value == &op);
  copy.Delete_attr(keyval);
  CHECK_EQ(deleted, world_size);
  copy.Call_errhandler(MPI::ERR_OTHER);
  CHECK_EQ(noted, MPI::ERR_OTHER + world_size);
#endif
  copy.Free();
  op.Free();
  return test_finalize();
}
