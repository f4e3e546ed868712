#include "control/channel.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

namespace control {
namespace {

struct FrameHeader {
  std::uint64_t size;
  std::uint64_t received;
};

static_assert(std::endian::native == std::endian::little);
static_assert(std::has_unique_object_representations_v<Hello> && sizeof(Hello) == 64);

constexpr std::size_t kLargestRead = std::size_t{256} << 10;

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

template <class Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

Channel::Channel(base::ScopedFd socket, base::Seconds silence) : socket_(std::move(socket)) {
  const int seconds = std::max(3, static_cast<int>(silence.count()));
  set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPIDLE, seconds / 2);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, seconds / 10));
  set_option(socket_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

Channel Channel::dial(const Address::Ip& ip, std::uint16_t port, base::Seconds silence) {
  const SocketAddress place = socket_address(ip, port);
  base::ScopedFd socket(::socket(place.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool began = socket && (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&place.storage),
                                          place.size) == 0 ||
                                errno == EINPROGRESS);
  const int error = began ? 0 : errno;
  Channel channel(std::move(socket), silence);
  channel.error_ = error;
  return channel;
}

void Channel::send(const Hello& hello) {
  out_ += bytes_of(hello);
  flush();
}

void Channel::send(std::uint64_t received, std::string_view message) {
  out_ += bytes_of(FrameHeader{message.size(), received});
  out_ += message;
  flush();
}

std::optional<Hello> Channel::receive_hello() {
  if (!fill(sizeof(Hello))) return std::nullopt;
  Hello hello;
  std::memcpy(&hello, in_.data(), sizeof hello);
  in_.clear();
  if (hello.magic == Hello::kMagic) return hello;
  error_ = EPROTO;
  return std::nullopt;
}

std::optional<Frame> Channel::receive_frame(std::size_t longest) {
  FrameHeader header{};
  if (!fill(sizeof header)) return std::nullopt;
  std::memcpy(&header, in_.data(), sizeof header);
  if (header.size > longest) error_ = EMSGSIZE;
  if (header.size > longest || !fill(sizeof header + header.size)) return std::nullopt;
  in_.erase(0, sizeof header);
  return Frame{header.received, std::exchange(in_, {})};
}

void Channel::flush() {
  while (error_ == 0 && sent_ < out_.size()) {
    const ssize_t sent = ::send(socket_.get(), out_.data() + sent_, out_.size() - sent_, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    if (sent < 0 && errno != EINTR) error_ = errno;
    if (sent > 0) sent_ += static_cast<std::size_t>(sent);
  }
  std::string().swap(out_);
  sent_ = 0;
}

bool Channel::fill(std::size_t size) {
  while (in_.size() < size) {
    const std::size_t had = in_.size();
    in_.resize(std::min(size, had + kLargestRead));
    const ssize_t got = ::recv(socket_.get(), in_.data() + had, in_.size() - had, 0);
    const int error = got == 0 ? ECONNRESET : errno;
    in_.resize(had + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got > 0 || error == EINTR) continue;
    if (error != EAGAIN && error_ == 0) error_ = error;
    return false;
  }
  return true;
}

void wait_for(std::span<pollfd> fds, base::Deadline deadline) {
  const auto now = base::Clock::now();
  const std::chrono::nanoseconds left = std::max(deadline, now) - now;
  timespec span{left / std::chrono::seconds(1), (left % std::chrono::seconds(1)).count()};
  // Not through libc: the library wraps its ppoll for the application's sake.
  ::syscall(SYS_ppoll, fds.data(), fds.size(), deadline == seqnum::kNever ? nullptr : &span, nullptr, 0);
}

}  // namespace control
