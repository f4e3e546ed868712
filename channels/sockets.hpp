// What the kernel tells about one socket, and lets be changed. Everything throws base::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "channels/saved.hpp"

namespace channels {

int option_of(int fd, int level, int name);  // 0 if there is none
bool set_option(int fd, int level, int name, int value);
int events_of(int fd);  // as poll() has them now

// The bytes of a sockaddr; empty if there is none.
std::string local_address(int fd);
std::string peer_address(int fd);
bool bind_to(int fd, std::string_view address);

// Those that programs set, and that outlast a connection's start.
std::vector<SocketOption> options_of(int fd);
void set_options(int fd, const std::vector<SocketOption>& options);

// The inode at the other end of a Unix socket; 0 if nobody holds that.
std::uint64_t unix_peer_of(std::uint64_t inode);

int tcp_state_of(int fd);
// What the peer's kernel has yet to acknowledge. No call can read those bytes at this end.
std::size_t unsent_bytes(int fd);
// Sends what Nagle's rule or a cork holds back, and acknowledges what has come.
void hurry(int fd);
std::string peek_all(int fd);

// Lets a TCP socket receive more than it does by itself, for as long as this lives.
class Room {
 public:
  explicit Room(int fd);
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room();

  void make_for(std::size_t bytes);

 private:
  int fd_;
  int size_;
  int locks_;
  bool is_changed_ = false;
};

// So that what is in flight comes to fit into the receiver's Room.
void shrink_buffers(int fd);

}  // namespace channels
