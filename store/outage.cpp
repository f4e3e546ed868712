#include "store/outage.hpp"

#include <unistd.h>

namespace store {
namespace {

bool denies_access(int number) { return number == EACCES || number == EPERM; }

const char* remedy_for_read(int number) {
  if (denies_access(number)) return "Give this user the right to read it";
  if (number == EMFILE) return "Raise 'ulimit -n', and try again";
  if (number == ENOMEM) return "Try again with more memory";
  return "Try again once the file system answers";
}

}  // namespace

Unreadable::Unreadable(std::string_view path, int number)
    : base::Error(
          fmt::format("cannot read {}: {}. {}", path, base::errno_text(number), remedy_for_read(number))),
      may_pass_(!denies_access(number)) {}

bool is_outage(int number) {
  return number == EIO || number == ESTALE || number == ETIMEDOUT || number == ENOTCONN ||
         number == EREMOTEIO;
}

void fail_to_read(std::string_view path) {
  for (const int lasting : {ENOENT, ENOTDIR, EISDIR, ELOOP, ENXIO, ESPIPE, ENAMETOOLONG}) {
    if (errno == lasting) base::fail_errno("cannot read {}", path);
  }
  throw Unreadable(path, errno);
}

bool is_present(const std::string& path) {
  return through_outage([&] {
    if (::access(path.c_str(), F_OK) == 0) return true;
    if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) fail_to_read(path);
    return false;
  });
}

}  // namespace store
