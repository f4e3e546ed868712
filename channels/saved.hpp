// What is kept of the channels. It lives in the leader's memory, so it needs no stored form.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "files/descriptors/addresses.hpp"
#include "files/saved.hpp"

namespace channels {

struct Pipe {
  struct End {
    std::uint64_t key = 0;
    int flags = 0;
  };

  std::vector<End> ends;
  files::Channel contents{};  // if this rank is to put them back
  std::string path{};         // of a named one
  mode_t mode = 0;
  std::string name{};  // the same on all ranks that have it
  bool awaits_first_writer = false;
};

struct SocketOption {
  int level = 0;
  int name = 0;
  std::string value;
};

struct Socket {
  enum class State { Idle, Listening, Connected };

  std::uint64_t key = 0;
  int family = 0;
  int type = 0;
  State state = State::Idle;
  std::string local{};  // the bytes of a sockaddr, as the kernel had it
  std::string peer{};
  files::SocketNames names{};
  mode_t mode = 0;  // of a Unix socket's file
  std::vector<SocketOption> options{};

  // Of a connection. Each end's name is the other's peer_name.
  std::string name{};
  std::string peer_name{};
  std::optional<int> peer_rank{};  // none if the peer has closed it
  files::Channel contents{};       // with this socket as end 0
};

struct Saved {
  int rank = 0;
  bool job_has_outer_ends = false;
  std::uint64_t host = 0;
  std::vector<files::Endpoint::Ip> ips;
  std::vector<Pipe> pipes;
  std::vector<Pipe> named_pipes;
  std::vector<Socket> sockets;
};

}  // namespace channels
