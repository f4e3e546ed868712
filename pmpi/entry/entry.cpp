#include "pmpi/entry/entry.hpp"

namespace pmpi {

MPI_Comm adopt_foreign(MPI_Comm real, const char* function) {
  if (real == MPI_COMM_NULL) return real;
  auto comm = Ref<Comm>::adopt(Comm::create());
  comm->foreign =
      std::make_shared<handles::Unsavable>(function, "its communicators are disconnected or freed");
  comm->open(real, {}, function);
  return hand_out(std::move(comm));
}

}  // namespace pmpi
