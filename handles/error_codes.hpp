// The error classes and codes that the application adds. They are kept here, so MPI never needs to be told.
#pragma once

#include <optional>
#include <string>

namespace handles {

struct UserError {
  int error_class = 0;
  std::string text;
};

// Without `error_class` the new code is a class itself.
int add_user_error(std::optional<int> error_class);
// Null for MPI's own codes.
UserError* find_user_error(int code);
void remove_user_error(int code);
// The value of MPI_LASTUSEDCODE. Its address is stable.
int& last_used_code();

// For any code.
std::string error_text(int code);

}  // namespace handles
