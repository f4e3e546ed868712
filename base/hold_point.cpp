// hold_point() runs in signal handlers and in the snapshot: keep it async-signal-safe.
#include "base/hold_point.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "base/scoped_fd.hpp"

namespace base {
namespace {

constexpr std::size_t kLongestName = 64;

struct HoldPoints {
  std::array<char, 1024> wanted{};
  sockaddr_un listener{};
  int rank = -1;
};
// Global for signal handlers and the snapshot.
constinit HoldPoints hold_points;

bool is_wanted(std::string_view name) {
  for (std::string_view rest = hold_points.wanted.data(); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    if (item == name || item == "*") return true;
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
  }
  return false;
}

}  // namespace

void configure_hold_points(int rank) {
  const char* names = std::getenv("CKPT_TEST_HOLD_AT");
  const char* path = std::getenv("CKPT_TEST_HOLD_SOCKET");
  hold_points.rank = rank;
  hold_points.wanted.fill('\0');
  if (names == nullptr || path == nullptr) return;
  hold_points.listener = {};
  hold_points.listener.sun_family = AF_UNIX;
  std::string_view(path).copy(hold_points.listener.sun_path, sizeof hold_points.listener.sun_path - 1);
  std::string_view(names).copy(hold_points.wanted.data(), hold_points.wanted.size() - 1);
}

void hold_point(const char* name) {
  if (hold_points.wanted[0] == '\0' || !is_wanted(name)) return;
  const int saved = errno;
  std::array<char, kLongestName + 48> line{};
  char* end = line.data() + std::string_view(name).copy(line.data(), kLongestName);
  for (const long number : {long{hold_points.rank}, ::syscall(SYS_getpid)}) {
    *end++ = ' ';
    end = std::to_chars(end, end + 20, number).ptr;
  }
  *end++ = '\n';
  const ScopedFd test(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (test &&
      ::connect(test.get(), reinterpret_cast<const sockaddr*>(&hold_points.listener),
                sizeof hold_points.listener) == 0 &&
      ::send(test.get(), line.data(), end - line.data(), MSG_NOSIGNAL) > 0) {
    read_full(test.get(), line.data(), 1);
  }
  errno = saved;
}

}  // namespace base
