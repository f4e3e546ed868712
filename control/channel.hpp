// One TCP connection that never blocks. It begins with the Hellos of proof.hpp. Frames follow: a length, the
// number of messages received so far, and one message.
#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "base/scoped_fd.hpp"
#include "control/address.hpp"
#include "control/proof.hpp"

namespace control {

struct Frame {
  std::uint64_t received = 0;
  std::string message;
};

class Channel {
 public:
  // The connection breaks once the peer's host has not answered for `silence`.
  Channel(base::ScopedFd socket, base::Seconds silence);
  static Channel dial(const Address::Ip& ip, std::uint16_t port, base::Seconds silence);

  void send(const Hello& hello);
  void send(std::uint64_t received, std::string_view message);
  // Each returns nothing until the whole of it has come. A frame over `longest` breaks the connection.
  std::optional<Hello> receive_hello();
  std::optional<Frame> receive_frame(std::size_t longest);
  void flush();

  bool flushed() const { return out_.empty(); }
  // The errno that ended the connection, or 0. Frames that came before the end can still be received.
  int error() const { return error_; }
  pollfd interest() const {
    return {socket_.get(), static_cast<short>(flushed() ? POLLIN : POLLIN | POLLOUT), 0};
  }
  // Forgets the descriptor without closing it.
  void disown() { socket_.release(); }

 private:
  // Reads no further than `size` bytes in all, so that a peer cannot make the buffer grow.
  bool fill(std::size_t size);

  base::ScopedFd socket_;
  std::string in_;
  std::string out_;
  std::size_t sent_ = 0;  // of out_
  int error_ = 0;
};

// Sleeps until one of `fds` is ready, or until `deadline`.
void wait_for(std::span<pollfd> fds, base::Deadline deadline);

}  // namespace control
