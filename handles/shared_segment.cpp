#include "handles/shared_segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <array>

#include "base/scoped_fd.hpp"
#include "handles/failure.hpp"
#include "process/threads/thread.hpp"

namespace handles {
namespace {

// This turns a full /dev/shm into an error rather than a SIGBUS. On older kernels any signal, such as a
// checkpoint's, makes the call fail and undo its work.
bool claim_pages(int fd, std::size_t start, std::size_t size) {
  const process::SignalMask mask = process::change_signal_mask(SIG_SETMASK, process::kAllSignals);
  const int error = ::posix_fallocate(fd, static_cast<off_t>(start), static_cast<off_t>(size));
  process::change_signal_mask(SIG_SETMASK, mask);
  return error == 0;
}

}  // namespace

// The name is random, so a rank that can open it shares the first rank's host.
std::byte* map_shared_segment(MPI_Comm real_comm, SegmentPlan plan, std::byte* address) {
  int rank = 0;
  check(mpi.Comm_rank(real_comm, &rank));
  std::array<std::uint64_t, 2> key{};
  const auto name = [&] {
    return fmt::format("/ckptpmpi-{}{:016x}{:016x}", plan.program_shares ? "window-" : "", key[0], key[1]);
  };
  base::ScopedFd file;
  if (rank == 0 && ::getrandom(key.data(), sizeof key, 0) == sizeof key) {
    file.reset(::shm_open(name().c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    ::fchmod(file.get(), S_IRUSR | S_IWUSR);  // whatever the umask is
  }
  check(mpi.Bcast(key.data(), sizeof key, MPI_BYTE, 0, real_comm));
  if (rank != 0) file.reset(::shm_open(name().c_str(), O_RDWR, 0));
  const auto on_all_ranks = [&](bool here) {
    int everywhere = here ? 1 : 0;
    check(mpi.Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, real_comm));
    return everywhere != 0;
  };
  const bool one_host = on_all_ranks(static_cast<bool>(file));
  if (rank == 0) ::shm_unlink(name().c_str());
  if (!one_host) return nullptr;

  const auto [size, start, end, program_shares] = plan;
  const bool has_room = start == end || claim_pages(file.get(), start, end - start);
  const int flags = MAP_SHARED | (address != nullptr ? MAP_FIXED : 0);
  void* const mapped = ::mmap(address, size, PROT_READ | PROT_WRITE, flags, file.get(), 0);
  if (on_all_ranks(has_room && mapped != MAP_FAILED)) return static_cast<std::byte*>(mapped);
  if (mapped != MAP_FAILED && address == nullptr) ::munmap(mapped, size);
  return nullptr;
}

}  // namespace handles
