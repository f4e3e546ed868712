#include "handles/errhandler.hpp"

#include <map>

#include "base/immortal.hpp"

namespace handles {
namespace {

// Interposer state.
auto& defined_errhandlers() {
  return base::immortal<std::map<std::pair<MPI_Errhandler, Kind>, Errhandler*>>();
}

}  // namespace

void define_errhandler(MPI_Errhandler predefined, Kind kind, Errhandler::Function function) {
  defined_errhandlers()[{predefined, kind}] = &Errhandler::create(kind, std::move(function));
}

bool is_predefined_errhandler(MPI_Errhandler handle) {
  return handle != MPI_ERRHANDLER_NULL && !Errhandler::is_virtual(handle);
}

void ErrhandlerSlot::set(MPI_Errhandler handle, Kind kind) {
  Errhandler* const user = Errhandler::find(handle);
  if (user != nullptr ? user->kind != kind : !is_predefined_errhandler(handle)) fail(MPI_ERR_ARG);
  const auto defined = defined_errhandlers().find({handle, kind});
  user_ = Ref(defined != defined_errhandlers().end() ? defined->second : user);
  handle_ = handle;
  chosen_ = true;
}

MPI_Errhandler ErrhandlerSlot::get() const {
  if (Errhandler::is_virtual(handle_)) user_->retain();
  return handle_;
}

}  // namespace handles
