#include "files/owners/services.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/paths.hpp"
#include "platform/elf.hpp"

namespace files {
namespace {

// libnss_ldap reaches socket() through libldap, about ten calls down.
constexpr int kMostCallers = 20;

constexpr std::array kServiceSockets{
    "/dev/log",       "/run/systemd/journal", "/run/systemd/userdb", "/run/systemd/resolve",
    "/run/nscd",      "/run/nslcd",           "/run/samba/winbindd", "/run/winbindd",
    "/tmp/.winbindd", "/var/lib/sss/pipes"};

struct CallerSearch {
  int callers = 0;
  bool found = false;
};

_Unwind_Reason_Code visit_caller(_Unwind_Context* context, void* result) {
  auto& search = *static_cast<CallerSearch*>(result);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as numbers
  const std::optional<platform::Library> library =
      platform::library_at(reinterpret_cast<const void*>(_Unwind_GetIP(context)));
  search.found = library && library->name().starts_with("libnss_");
  return search.found || ++search.callers == kMostCallers ? _URC_END_OF_STACK : _URC_NO_REASON;
}

}  // namespace

bool called_by_name_service() {
  CallerSearch search;
  _Unwind_Backtrace(visit_caller, &search);
  return search.found;
}

bool is_service_socket(int fd) {
  sockaddr_un peer{};
  socklen_t size = sizeof peer;
  if (::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) != 0 || peer.sun_family != AF_UNIX)
    return false;
  std::string_view path(peer.sun_path, ::strnlen(peer.sun_path, sizeof peer.sun_path));
  if (path.starts_with("/var/run/")) path.remove_prefix(std::strlen("/var"));
  if (path.empty()) return false;
  return path == base::link_target("/dev/log") ||
         std::ranges::any_of(kServiceSockets,
                             [&](const char* place) { return base::is_within(path, place); });
}

bool is_service_cache(std::string_view path) { return base::is_within(path, "/var/lib/sss/mc"); }

base::ScopedFd make_hung_up_socket(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0)
    base::fail_errno("cannot make a socket");
  ::close(ends[1]);
  return base::ScopedFd(ends[0]);
}

}  // namespace files
