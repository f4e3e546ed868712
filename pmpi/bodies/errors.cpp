#include "pmpi/bodies/errors.hpp"

#include "handles/error_codes.hpp"
#include "pmpi/entry/names.hpp"

namespace pmpi::body {

// Each MPI_*_get_errhandler hands out one more reference under the same handle.
void Errhandler_free(MPI_Errhandler* errhandler) {
  if (handles::Errhandler* const user = handles::Errhandler::find(required(errhandler))) {
    user->release();
  } else if (!handles::is_predefined_errhandler(*errhandler)) {
    fail(MPI_ERR_ARG);
  }
  *errhandler = MPI_ERRHANDLER_NULL;
}

void Add_error_class(int* error_class) { required(error_class) = handles::add_user_error(std::nullopt); }

void Add_error_code(int error_class, int* code) { required(code) = handles::add_user_error(error_class); }

void Add_error_string(int code, const char* text) {
  handles::UserError* const added = handles::find_user_error(code);
  if (added == nullptr) fail(MPI_ERR_ARG);
  added->text = &required(text);
}

void Remove_error_code(int code) { handles::remove_user_error(code); }

void Error_class(int code, int* error_class) {
  if (const handles::UserError* added = handles::find_user_error(code)) {
    required(error_class) = added->error_class;
  } else {
    check(mpi.Error_class(code, error_class));
  }
}

void Error_string(int code, char* text, int* length) {
  if (const handles::UserError* added = handles::find_user_error(code)) {
    give_text(added->text, MPI_MAX_ERROR_STRING, text, length);
  } else {
    check(mpi.Error_string(code, text, length));
  }
}

}  // namespace pmpi::body
