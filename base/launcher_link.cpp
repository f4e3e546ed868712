#include "base/launcher_link.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "base/launcher.hpp"

namespace base {
namespace {

constexpr int kLauncherAnswerMs = 2000;
constexpr int kMostDescriptors = 65536;

int number_at(const std::string& text, std::size_t start = 0) {
  return static_cast<int>(std::strtol(&text[start], nullptr, 10));
}

// The connection that speaks the PMI protocol, or -1. MPI has made it itself if it was given a port.
int pmi_socket() {
  if (const std::string fd(variable("PMI_FD")); !fd.empty()) return number_at(fd);
  const std::string address(variable("PMI_PORT"));
  if (address.empty()) return -1;
  for (int fd = 0; fd < kMostDescriptors; ++fd) {
    sockaddr_in6 peer{};  // the port is at the same place in sockaddr_in
    socklen_t size = sizeof peer;
    if (::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        (peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6) &&
        ntohs(peer.sin6_port) == number_at(address, address.rfind(':') + 1)) {
      return fd;
    }
  }
  return -1;
}

bool say_by_pmi(int socket, std::string_view line) {
  return ::send(socket, line.data(), line.size(), MSG_NOSIGNAL) >= 0;
}

}  // namespace

void await_output() {
  const auto is_unread = [](int fd) {
    struct stat status {};
    int bytes = 0;
    return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && ::ioctl(fd, FIONREAD, &bytes) == 0 &&
           bytes > 0;
  };
  for (int waited = 0; waited < kLauncherAnswerMs && (is_unread(STDOUT_FILENO) || is_unread(STDERR_FILENO));
       ++waited)
    ::poll(nullptr, 0, 1);
}

void take_leave_of_launcher() {
  pollfd launcher{pmi_socket(), POLLIN, 0};
  if (!say_by_pmi(launcher.fd, "cmd=finalize\n")) return;
  std::array<char, 64> answer{};
  if (::poll(&launcher, 1, kLauncherAnswerMs) > 0)
    ::recv(launcher.fd, answer.data(), answer.size(), MSG_DONTWAIT);
}

bool ask_launcher_to_end_job(int status) {
  await_output();
  if (say_by_pmi(pmi_socket(), fmt::format("cmd=abort exitcode={}\n", status))) return true;
  void* const pmix = ::dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
  void* const function = pmix != nullptr ? ::dlsym(pmix, "PMIx_Abort") : nullptr;
  using Abort = int (*)(int status, const char* why, void* processes, std::size_t count);
  return function != nullptr && reinterpret_cast<Abort>(function)(status, "ckptpmpi", nullptr, 0) == 0;
}

}  // namespace base
