// The names that the application gives its objects. They are kept on our side.
#pragma once

#include <cstring>
#include <string>

#include "handles/failure.hpp"

namespace pmpi {

inline std::string take_name(const char* name) {
  return {name, ::strnlen(&handles::required(name), MPI_MAX_OBJECT_NAME - 1)};
}

// `out` has room for `room` characters, the terminator included.
inline void give_text(const std::string& text, std::size_t room, char* out, int* length) {
  const std::size_t size = text.copy(&handles::required(out), room - 1);
  out[size] = '\0';
  handles::required(length) = static_cast<int>(size);
}

}  // namespace pmpi
