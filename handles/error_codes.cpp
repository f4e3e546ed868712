#include "handles/error_codes.hpp"

#include <array>
#include <map>

#include "base/immortal.hpp"
#include "handles/failure.hpp"

namespace handles {
namespace {

// Interposer state.
struct UserErrors {
  std::map<int, UserError> by_code;
  int last_code = MPI_ERR_LASTCODE;
};
UserErrors& user_errors() { return base::immortal<UserErrors>(); }

}  // namespace

int add_user_error(std::optional<int> error_class) {
  const int code = ++user_errors().last_code;
  user_errors().by_code[code].error_class = error_class.value_or(code);
  return code;
}

UserError* find_user_error(int code) {
  if (code <= MPI_ERR_LASTCODE) return nullptr;
  const auto found = user_errors().by_code.find(code);
  return found == user_errors().by_code.end() ? nullptr : &found->second;
}

void remove_user_error(int code) {
  if (user_errors().by_code.erase(code) == 0) fail(MPI_ERR_ARG);
}

int& last_used_code() { return user_errors().last_code; }

std::string error_text(int code) {
  if (const UserError* added = find_user_error(code)) return added->text;
  int started = 0;
  int ended = 0;
  mpi.Initialized(&started);
  mpi.Finalized(&ended);
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (started != 0 && ended == 0 && mpi.Error_string(code, text.data(), &length) == MPI_SUCCESS) {
    return text.data();
  }
  return fmt::format("MPI error {}", code);
}

}  // namespace handles
