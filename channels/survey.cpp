// The channels at a cut.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <map>
#include <thread>

#include <set>
#include "base/error.hpp"
#include "base/host.hpp"
#include "base/words.hpp"
#include "channels/channels.hpp"
#include "channels/sockets.hpp"
#include "control/address.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/fields.hpp"
#include "files/descriptors/channels.hpp"
#include "files/needs/needs.hpp"
#include "platform/procfs.hpp"
#include "process/continuity/neighbours.hpp"

namespace channels {
namespace {

using files::Endpoint;
using files::HeldEnd;
using Ends = std::vector<const HeldEnd*>;

// A sender that meets a closed window asks again only after a while.
constexpr base::Seconds kLongestStandstill{1};
constexpr base::Seconds kLookAgainAfter{0.001};
constexpr std::size_t kMostAtOneSender = std::size_t{16} << 20;

enum class Passes { No, Perhaps };

[[noreturn]] void refuse(const HeldEnd& end, const std::string& what, Passes passes = Passes::No) {
  const std::string why = fmt::format(
      "{} is {}, which cannot be saved. Checkpoints work again once it is closed", end.what, what);
  if (passes == Passes::Perhaps || end.is_members) throw base::PassingError(why);
  throw base::Error(why);
}

[[noreturn]] void refuse_for_now(const HeldEnd& end, std::string_view state) {
  throw base::PassingError(
      fmt::format("{} is {}, and {}", end.what, files::describe_socket(end.descriptor.get()), state));
}

base::Status status_of(const HeldEnd& end) {
  return base::status_of(end.descriptor.get()).value_or(base::Status{});
}
bool reads(const HeldEnd* end) { return (end->flags & O_ACCMODE) != O_WRONLY; }
bool writes(const HeldEnd* end) { return (end->flags & O_ACCMODE) != O_RDONLY; }

bool has_writer(const HeldEnd& reader) {
  const int events = events_of(reader.descriptor.get());
  if ((events & (POLLHUP | POLLIN)) != 0) return (events & POLLHUP) == 0;
  const base::ScopedFd again(
      ::open(base::proc_path(reader.descriptor.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto [unused, spare] = criu_bridge::make_pipe();
  return ::tee(again.get(), spare.get(), 1, SPLICE_F_NONBLOCK) != 0;
}

// `elsewhere` tells whether another rank has a reader, and a writer.
void require_both_ends(const Ends& ends, const std::string& what, std::pair<bool, bool> elsewhere = {}) {
  const HeldEnd& end = *ends.front();
  const bool lacks_reader = !elsewhere.first && std::ranges::none_of(ends, reads);
  const bool lacks_writer = !elsewhere.second && std::ranges::none_of(ends, writes);
  if (lacks_reader && !files::peer_has_closed(end.descriptor.get())) refuse(end, what);
  if (lacks_writer && has_writer(end)) refuse(end, what);
}

Pipe describe_pipe(const Ends& ends) {
  Pipe pipe;
  for (const HeldEnd* end : ends) pipe.ends.push_back({end->key, end->flags});
  pipe.contents.capacity = ::fcntl(ends.front()->descriptor.get(), F_GETPIPE_SZ);
  return pipe;
}

void save_contents(Pipe& pipe, const Ends& ends) {
  if (const auto reader = std::ranges::find_if(ends, reads); reader != ends.end())
    files::save_pipe_contents((*reader)->descriptor.get(), pipe.contents);
}

std::string name_of_tcp_end(std::uint64_t host, const Endpoint& own, const Endpoint& peer) {
  const bool is_local = own.is_loopback() || own.ip == peer.ip;
  return fmt::format("tcp,{:x},{},{}", is_local ? host : 0, own.text(), peer.text());
}

void examine_tcp(Socket& socket, const HeldEnd& end, std::uint64_t host) {
  const int fd = end.descriptor.get();
  const int state = tcp_state_of(fd);
  if (state == TCP_SYN_SENT || state == TCP_SYN_RECV) refuse_for_now(end, "its connect() has not ended");
  if ((events_of(fd) & POLLPRI) != 0) refuse_for_now(end, "urgent data waits in it");
  if (state == TCP_CLOSE && (events_of(fd) & POLLRDHUP) == 0) return;
  socket.state = Socket::State::Connected;
  const std::optional<Endpoint> own = Endpoint::of(socket.local);
  const std::optional<Endpoint> peer = Endpoint::of(socket.peer);
  if (!own || !peer) return;
  socket.name = name_of_tcp_end(host, *own, *peer);
  socket.peer_name = name_of_tcp_end(host, *peer, *own);
}

void examine_unix(Socket& socket, const HeldEnd& end, std::uint64_t host) {
  if (socket.peer.empty() && socket.type == SOCK_DGRAM)
    refuse(end, files::describe_socket(end.descriptor.get()));
  if (socket.peer.empty()) return;
  const std::string info =
      platform::read_kernel_file(fmt::format("/proc/self/fdinfo/{}", end.descriptor.get()));
  if (base::to_number(files::info_field(info, "scm_fds")) != 0)
    refuse_for_now(end, "a descriptor is on its way to it");
  socket.state = Socket::State::Connected;
  const std::uint64_t peer = unix_peer_of(status_of(end).st_ino);
  socket.name = fmt::format("unix,{:x},{}", host, status_of(end).st_ino);
  if (peer != 0) socket.peer_name = fmt::format("unix,{:x},{}", host, peer);
}

void locate_file(Socket& socket) {
  const std::string name = socket.local.size() > offsetof(sockaddr_un, sun_path)
                               ? &socket.local[offsetof(sockaddr_un, sun_path)]
                               : "";
  std::string& path = socket.names.path;
  if (path.empty() && name.starts_with('/')) path = name;
  const base::Status status = base::status_of(path).value_or(base::Status{});
  socket.mode = status.st_mode & ALLPERMS;
  if (!S_ISSOCK(status.st_mode)) path.clear();
}

Socket examine_socket(const HeldEnd& end, std::uint64_t host) {
  const int fd = end.descriptor.get();
  Socket socket{.key = end.key,
                .family = option_of(fd, SOL_SOCKET, SO_DOMAIN),
                .type = option_of(fd, SOL_SOCKET, SO_TYPE),
                .local = local_address(fd),
                .peer = peer_address(fd),
                .names = end.names,
                .options = options_of(fd)};
  const bool is_tcp = (socket.family == AF_INET || socket.family == AF_INET6) && socket.type == SOCK_STREAM &&
                      option_of(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
  if (!is_tcp && socket.family != AF_UNIX) refuse(end, files::describe_socket(fd));
  if (option_of(fd, SOL_SOCKET, SO_ACCEPTCONN) != 0) {
    if ((events_of(fd) & POLLIN) != 0)
      refuse_for_now(end, "a connection waits there that the program has not accepted");
    socket.state = Socket::State::Listening;
  } else if (is_tcp) {
    examine_tcp(socket, end, host);
  } else {
    examine_unix(socket, end, host);
  }
  if (!is_tcp && socket.state != Socket::State::Connected) locate_file(socket);
  return socket;
}

bool is_closed_by_peer(const Socket& socket, int fd) {
  if (socket.family != AF_UNIX) return (events_of(fd) & POLLRDHUP) != 0;
  return socket.peer_name.empty() && (socket.type == SOCK_DGRAM || (events_of(fd) & POLLHUP) != 0);
}

bool is_live_tcp(const Socket& socket) { return socket.family != AF_UNIX && socket.peer_rank; }

std::map<base::FileId, Ends> by_pipe(const std::vector<HeldEnd>& ends) {
  std::map<base::FileId, Ends> pipes;
  for (const HeldEnd& end : ends) {
    if (S_ISFIFO(status_of(end).st_mode)) pipes[base::id_of(status_of(end))].push_back(&end);
  }
  return pipes;
}

bool has_name(const HeldEnd& end) {
  return status_of(end).st_nlink > 0 &&
         base::link_target(base::proc_path(end.descriptor.get())).starts_with('/');
}

}  // namespace

// The ranks that have told of each name. A note is a name and a rank.
struct Survey::Found {
  std::map<std::string, std::vector<int>, std::less<>> ranks;

  explicit Found(const std::vector<std::string>& notes) {
    for (const std::string& note : notes) {
      const std::size_t space = note.find(' ');
      ranks[note.substr(0, space)].push_back(static_cast<int>(base::to_number(note.substr(space + 1))));
    }
  }

  std::optional<int> lowest_with(const std::string& name) const {
    const auto found = ranks.find(name);
    return found != ranks.end() ? std::optional(std::ranges::min(found->second)) : std::nullopt;
  }
};

Survey::Survey(std::vector<HeldEnd> ends, int rank) {
  saved_.rank = rank;
  for (const auto& [id, of_pipe] : by_pipe(ends)) {
    if (has_name(*of_pipe.front())) continue;
    require_both_ends(of_pipe, "a pipe to a process outside the rank");
    save_contents(saved_.pipes.emplace_back(describe_pipe(of_pipe)), of_pipe);
  }
  for (HeldEnd& end : ends) {
    if (!S_ISFIFO(status_of(end).st_mode) || has_name(end)) open_.push_back(std::move(end));
  }
}

void Survey::examine(control::Tally& tally) {
  saved_.job_has_outer_ends = true;
  saved_.host = process::own_residence().host;
  saved_.ips = control::own_ips();
  const auto tell = [&](const std::string& name) {
    tally.notes.push_back(fmt::format("{} {}", name, saved_.rank));
  };
  for (const auto& [id, ends] : by_pipe(open_)) {
    Pipe& pipe = saved_.named_pipes.emplace_back(describe_pipe(ends));
    pipe_ends_.push_back(ends);
    pipe.path = base::link_target(base::proc_path(ends.front()->descriptor.get()));
    pipe.mode = status_of(*ends.front()).st_mode & ALLPERMS;
    pipe.name = fmt::format("fifo,{:x},{},{}", saved_.host, id.device, id.inode);
    if (std::ranges::any_of(ends, reads)) tell(pipe.name + ",r");
    if (std::ranges::any_of(ends, writes)) tell(pipe.name + ",w");
  }
  std::set<std::string> own_names;
  for (const HeldEnd& end : open_) {
    if (!S_ISSOCK(status_of(end).st_mode)) continue;
    own_names.insert(saved_.sockets.emplace_back(examine_socket(end, saved_.host)).name);
    socket_ends_.push_back(&end);
  }
  for (Socket& socket : saved_.sockets) {
    if (socket.state == Socket::State::Listening) ++tally.sums[0];
    if (socket.peer_name.empty()) continue;
    if (own_names.contains(socket.peer_name)) socket.peer_rank = saved_.rank;
    if (!socket.peer_rank) tell(socket.name);
  }
}

void Survey::match_named_pipe(Pipe& pipe, const Ends& ends, const Found& found) const {
  const std::optional<int> reader = found.lowest_with(pipe.name + ",r");
  const std::optional<int> writer = found.lowest_with(pipe.name + ",w");
  require_both_ends(ends, fmt::format("the named pipe {}, which leads out of the job", pipe.path),
                    {reader.has_value(), writer.has_value()});
  if (reader == saved_.rank) save_contents(pipe, ends);
  pipe.awaits_first_writer = !writer && events_of(ends.front()->descriptor.get()) == 0;
}

void Survey::match(const control::Verdict& verdict) {
  const Found found(verdict.notes);
  for (std::size_t index = 0; index < pipe_ends_.size(); ++index)
    match_named_pipe(saved_.named_pipes[index], pipe_ends_[index], found);
  for (std::size_t index = 0; index < socket_ends_.size(); ++index) {
    Socket& socket = saved_.sockets[index];
    const HeldEnd& end = *socket_ends_[index];
    if (socket.state != Socket::State::Connected || socket.peer_rank) continue;
    socket.peer_rank = found.lowest_with(socket.peer_name);
    // It may be on its way to a listener of the job's.
    if (!socket.peer_rank && !is_closed_by_peer(socket, end.descriptor.get())) {
      refuse(end, files::describe_socket(end.descriptor.get()) + ", outside the job",
             verdict.sums[0] > 0 ? Passes::Perhaps : Passes::No);
    }
  }
}

// Bytes can be looked at only in the receiver's queue, so each receiver makes room until all are there.
void Survey::flush(const Agree& agree) {
  std::map<std::size_t, Room> rooms;  // by socket
  std::uint64_t unsent = UINT64_MAX;
  base::Deadline patience{};
  for (int round = 0; unsent > 0; ++round) {
    const std::uint64_t now =
        agree([&](control::Tally& tally) {
          if (round > 0) std::this_thread::sleep_for(kLookAgainAfter * std::min(round, 10));
          const bool is_stuck = round > 0 && base::Clock::now() > patience;
          if (is_stuck) rooms.clear();
          const HeldEnd* full = nullptr;
          for (std::size_t index = 0; index < socket_ends_.size(); ++index) {
            const int fd = socket_ends_[index]->descriptor.get();
            if (!is_live_tcp(saved_.sockets[index])) continue;
            if (round > 1 && !is_stuck && (events_of(fd) & POLLIN) != 0)
              rooms.try_emplace(index, fd).first->second.make_for(
                  std::min<std::uint64_t>(unsent, kMostAtOneSender));
            if (round > 0) hurry(fd);
            const std::size_t left = unsent_bytes(fd);
            tally.sums[0] += left;
            if (left > 0) full = socket_ends_[index];
            if (is_stuck && (left > 0 || (events_of(fd) & POLLIN) != 0)) shrink_buffers(fd);
          }
          if (is_stuck && full != nullptr)
            refuse_for_now(
                *full, "more is in flight than its peer can take before it reads. Raise net.ipv4.tcp_rmem");
        }).sums[0];
    if (now < unsent) patience = base::deadline_in(kLongestStandstill);
    unsent = now;
  }
}

void Survey::compare(const Agree& agree) {
  const control::Verdict verdict = agree([&](control::Tally& tally) { examine(tally); });
  agree([&](control::Tally&) { match(verdict); });
  flush(agree);
  for (std::size_t index = 0; index < socket_ends_.size(); ++index) {
    Socket& socket = saved_.sockets[index];
    const int fd = socket_ends_[index]->descriptor.get();
    if (socket.state != Socket::State::Connected) continue;
    if (socket.family == AF_UNIX) {
      files::save_socket_contents(fd, 0, socket.contents);
    } else {
      socket.contents.unread[0] = {peek_all(fd)};
      socket.contents.at_end_of_input[0] = (events_of(fd) & POLLRDHUP) != 0;
    }
  }
}

Saved Survey::finish(base::Records& records) {
  criu_bridge::Fields sharing;
  const auto bind = [&](const std::string& object, const std::string& what) {
    if (sharing.bytes().empty()) sharing.add("host", base::host_name());
    sharing.add("object", object)
        .add("what", what)
        .add("use", static_cast<std::uint64_t>(files::SharedUse::Binds));
  };
  for (const Pipe& pipe : saved_.named_pipes) bind(pipe.name, "the named pipe " + pipe.path);
  for (const Socket& socket : saved_.sockets) {
    if (socket.family == AF_UNIX && socket.peer_rank.value_or(saved_.rank) != saved_.rank)
      bind(std::min(socket.name, socket.peer_name), "a Unix socket");
  }
  if (!sharing.bytes().empty()) records[std::string(files::kSharingRecord)] += sharing.bytes();
  return std::move(saved_);
}

}  // namespace channels
