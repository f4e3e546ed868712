// The channels at a restart.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/words.hpp"
#include "channels/channels.hpp"
#include "channels/connections.hpp"
#include "channels/moves.hpp"
#include "criu_bridge/local_socket.hpp"
#include "files/descriptors/channels.hpp"
#include "process/continuity/neighbours.hpp"

namespace channels {
namespace {

using files::Endpoint;

constexpr base::Seconds kLeastPatience{60};
constexpr std::size_t kNameAt = offsetof(sockaddr_un, sun_path);

// A description of its own for each end. None of these opens waits, since the pipe has a reader.
void open_ends(const Pipe& pipe, const std::string& path, files::Loans& loans) {
  for (const Pipe::End& end : pipe.ends) {
    base::ScopedFd opened(::open(path.c_str(), (end.flags & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC));
    if (!opened) base::fail_errno("cannot open the pipe {} again", path);
    loans[end.key].descriptor = std::move(opened);
  }
}

void remake_pipes(const Saved& saved, files::Loans& loans) {
  for (const Pipe& pipe : saved.pipes) {
    const std::array<base::ScopedFd, 2> ends = files::make_channel(pipe.contents);
    open_ends(pipe, base::proc_path(ends[0].get()), loans);
  }
}

// Returns what holds the pipe open, and so its contents, until every rank has its ends.
base::ScopedFd remake_named_pipe(const Pipe& pipe, const base::Settings& settings, files::Loans& loans) {
  const std::string path = base::map_path(settings.path_map, pipe.path);
  ::mkfifo(path.c_str(), pipe.mode);  // unless it is there
  if (!S_ISFIFO(base::status_of(path).value_or(base::Status{}).st_mode))
    base::fail("{} is no longer a named pipe", path);
  base::ScopedFd holder(pipe.awaits_first_writer ? -1
                                                 : ::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (holder && pipe.contents.capacity > ::fcntl(holder.get(), F_GETPIPE_SZ))
    ::fcntl(holder.get(), F_SETPIPE_SZ, pipe.contents.capacity);
  for (const std::string& bytes : pipe.contents.unread[0]) {
    if (!base::write_all(holder.get(), bytes.data(), bytes.size()))
      base::fail_errno("cannot fill the named pipe {} again", path);
  }
  open_ends(pipe, path, loans);
  return holder;
}

// Through its directory, since the path may be longer than an address can be.
void bind_in_file_system(int fd, const std::string& path, mode_t mode) {
  const base::ScopedFd directory(::open(base::parent_of(path).c_str(), O_PATH | O_CLOEXEC));
  const std::string name = fmt::format("{}/{}", base::proc_path(directory.get()), base::name_of(path));
  if (S_ISSOCK(base::status_of(path).value_or(base::Status{}).st_mode)) {
    if (criu_bridge::connect_to(name))
      base::fail("another process listens at {}. Resume once it has ended", path);
    ::unlink(path.c_str());
  }
  const sa_family_t family = AF_UNIX;
  if (!bind_to(fd, std::string(reinterpret_cast<const char*>(&family), kNameAt) + name))
    base::fail_errno("cannot listen at {} again", path);
  ::chmod(path.c_str(), mode);
}

void bind_unix(int fd, const Socket& socket, files::SocketNames& names, const base::Settings& settings) {
  const bool is_abstract = socket.local.size() > kNameAt && socket.local[kNameAt] == '\0';
  if (!names.path.empty()) {
    names.path = base::map_path(settings.path_map, names.path);
    bind_in_file_system(fd, names.path, socket.mode);
  } else if (socket.local.size() > kNameAt &&
             !bind_to(fd, is_abstract ? socket.local : socket.local.substr(0, kNameAt))) {
    base::fail_errno("cannot listen at the abstract Unix address '{}' again", &socket.local[kNameAt + 1]);
  }
}

class Binder {
 public:
  Binder(const Saved& saved, const std::vector<Move>& moves, const base::Settings& settings)
      : own_(moves.at(saved.rank)),
        is_parted_(std::ranges::any_of(moves,
                                       [&](const Move& other) {
                                         return other.before.id == own_.before.id &&
                                                other.now.id != own_.now.id;
                                       })),
        settings_(settings) {}

  files::Loan remake(const Socket& socket) {
    files::Loan loan{base::ScopedFd(::socket(socket.family, socket.type | SOCK_CLOEXEC, 0)), socket.names};
    const int fd = loan.descriptor.get();
    if (fd < 0) base::fail_errno("cannot make a socket again");
    set_options(fd, socket.options);
    if (socket.family == AF_UNIX) {
      bind_unix(fd, socket, loan.names, settings_);
    } else {
      bind_tcp(fd, socket, loan.names);
    }
    if (socket.state == Socket::State::Listening && ::listen(fd, SOMAXCONN) != 0)
      base::fail_errno("cannot listen again");
    return loan;
  }

  const std::vector<MovedListener>& moved() const { return moved_; }

 private:
  // It keeps its port if that is free.
  void bind_tcp(int fd, const Socket& socket, files::SocketNames& names) {
    const Endpoint old = Endpoint::of(socket.local).value_or(Endpoint{});
    if (old.port == 0) return;
    Endpoint place = old;
    if (old.is_loopback() && is_parted_) {
      place.ip = {};
      names.is_widened = true;
    } else if (!old.is_loopback() && !old.is_wildcard()) {
      place.ip = own_.successor_of(old.ip);
    }
    const auto try_port = [&](std::uint16_t port) {
      return bind_to(fd, Endpoint{place.ip, port}.as_address(socket.family).value_or(""));
    };
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, socket.state == Socket::State::Listening ? 1 : 0);
    if (!try_port(old.port) && !try_port(0))
      base::fail_errno("cannot bind a socket to {} again", place.text());
    moved_.push_back({old, Endpoint::of(local_address(fd)).value_or(Endpoint{})});
  }

  const Move& own_;
  bool is_parted_;
  const base::Settings& settings_;
  std::vector<MovedListener> moved_;
};

}  // namespace

Remade remake(const Saved& saved, const files::Redirects& before, const base::Settings& settings,
              const AllGather& all_gather) {
  Remade remade{{}, before};
  remake_pipes(saved, remade.ends);
  if (!saved.job_has_outer_ends) return remade;

  Connector connector(saved, std::max(settings.timeout, kLeastPatience));
  const Move own{{saved.host, saved.ips}, {process::own_residence().host, control::own_ips()}};
  std::vector<Move> moves;
  std::vector<Door> doors;
  for (const std::string_view text : all_gather(connector.door().encode() + '|' + own.encode())) {
    doors.push_back(Door::decode(text.substr(0, text.find('|'))));
    moves.push_back(Move::decode(text.substr(text.find('|') + 1)));
  }

  std::vector<base::ScopedFd> holders;
  for (const Pipe& pipe : saved.named_pipes)
    holders.push_back(remake_named_pipe(pipe, settings, remade.ends));
  // These come first, since a connection's own end could take a listener's port.
  Binder binder(saved, moves, settings);
  for (const Socket& socket : saved.sockets) {
    if (socket.state != Socket::State::Connected) remade.ends[socket.key] = binder.remake(socket);
  }
  for (auto& [key, descriptor] : connector.connect_all(doors))
    remade.ends[key].descriptor = std::move(descriptor);
  for (const Socket& socket : saved.sockets) {
    files::Loan& loan = remade.ends.at(socket.key);
    if (socket.state == Socket::State::Connected) loan.names = socket.names;
    const bool is_bound = socket.family == AF_UNIX
                              ? socket.local.size() > kNameAt
                              : Endpoint::of(socket.local).value_or(Endpoint{}).port != 0;
    if (loan.names.local.empty() && is_bound) loan.names.local = socket.local;
    if (loan.names.peer.empty()) loan.names.peer = socket.peer;
    set_options(loan.descriptor.get(), socket.options);
  }

  std::vector<std::vector<MovedListener>> listeners;
  for (const std::string& text : all_gather(files::Redirects{binder.moved(), {}, {}}.encode()))
    listeners.push_back(files::Redirects::decode(text).peers);
  remade.redirects = redirects_for(saved.rank, moves, listeners, before);
  return remade;
}

}  // namespace channels
