#include "handles/errhandler.hpp"

namespace handles {

bool is_predefined_errhandler(MPI_Errhandler handle) {
  return handle != MPI_ERRHANDLER_NULL && !Errhandler::is_virtual(handle);
}

void ErrhandlerSlot::set(MPI_Errhandler handle, Kind kind) {
  Errhandler* const user = Errhandler::find(handle);
  if (user != nullptr ? user->kind != kind : !is_predefined_errhandler(handle)) fail(MPI_ERR_ARG);
  user_ = Ref(user);
  handle_ = handle;
  chosen_ = true;
}

MPI_Errhandler ErrhandlerSlot::get() const {
  if (user_) user_->retain();
  return handle_;
}

}  // namespace handles
