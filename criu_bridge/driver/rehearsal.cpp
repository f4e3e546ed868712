#include "criu_bridge/driver/rehearsal.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/paths.hpp"
#include "base/scope_exit.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/bulk.hpp"
#include "criu_bridge/driver/dump.hpp"
#include "criu_bridge/driver/restore.hpp"
#include "criu_bridge/handover.hpp"
#include "criu_bridge/snapshot_wait.hpp"

namespace criu_bridge {
namespace {

constexpr int kMillisecondsToAnswer = 60000;
constexpr std::size_t kStride = 1000;

// Large enough to take both ways in which pages return.
std::string make_memory() {
  std::string memory(std::size_t{12} << 20, '\0');
  for (std::size_t i = 0; i < memory.size(); i += kStride) memory[i] = static_cast<char>(i / kStride % 251);
  return memory;
}

[[noreturn]] void play_snapshot(const std::string& memory, const std::vector<std::string>& files) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setsid();
  for (const std::string& file : files) {
    ::syscall(SYS_mmap, nullptr, 1, PROT_READ, MAP_PRIVATE, ::open(file.c_str(), O_RDONLY), 0);
  }
  close_from(0);
  wait_for_restore();
  try {
    base::write_all(receive_handover().descriptors.at(0), memory.data(), memory.size());
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace

void rehearse(const Criu& criu, const std::vector<std::string>& files) {
  const auto on_broken_pipe = ::signal(SIGPIPE, SIG_IGN);
  const base::ScopeExit put_back([&] { ::signal(SIGPIPE, on_broken_pipe); });
  const std::string memory = make_memory();
  const pid_t child = ::fork();
  if (child < 0) base::fail_errno("cannot fork");
  if (child == 0) play_snapshot(memory, files);
  const OwnedChild snapshot(child);

  await_snapshot(child);
  const std::string executable = executable_name(child);
  std::string pages;
  const auto keep = [&](std::span<const std::byte> piece) {
    pages.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  };
  const Bulk bulk = take_bulk(child, keep, [] { return false; });
  Images images = dump(criu, child, "", keep);
  list_bulk(images, bulk.ranges);

  redirect_files(images, {{executable, base::link_target("/proc/self/exe")}});
  Restorer restorer(criu, fmt::format("rehearsal {}", ::getpid()));
  const auto read = [&](std::uint64_t offset, std::uint64_t size, const PageSink& write) {
    write(std::as_bytes(std::span(pages)).subspan(offset, size));
  };
  const auto restored = restorer.restore(std::move(images), {pages.size(), read});
  auto [answer, output] = make_pipe();
  Handover handover;
  handover.descriptors = {output.get()};
  send_handover(restored->pid(), handover);
  output.reset();

  std::string heard(memory.size(), '\0');
  pollfd answered{answer.get(), POLLIN, 0};
  if (::poll(&answered, 1, kMillisecondsToAnswer) > 0)
    base::read_full(answer.get(), heard.data(), heard.size());
  if (heard != memory) base::fail("the restored process does not have the memory that was dumped");
}

Criu choose_criu(const std::vector<Criu>& candidates) {
  for (const Criu& criu : std::span(candidates).first(candidates.size() - 1)) {
    try {
      rehearse(criu);
      return criu;
    } catch (const base::Error& error) {
      base::debug("passing over {}: {}", criu.path, error.what());
    }
  }
  return candidates.back();
}

}  // namespace criu_bridge
