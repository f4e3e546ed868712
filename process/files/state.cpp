#include "process/files/state.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "process/files/files.hpp"
#include "process/files/stdio_writes.hpp"

namespace process::files {
namespace {

// Beyond this it is cheaper to sync the file system.
constexpr std::size_t kMostUnsyncedPaths = 1024;

constinit State* state = nullptr;
constinit pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
constinit thread_local bool holding __attribute__((tls_model("initial-exec"))) = false;
constinit std::atomic<int> pid{0};

void lock() {
  holding = true;
  ::pthread_mutex_lock(&mutex);
}

void unlock() {
  ::pthread_mutex_unlock(&mutex);
  holding = false;
}

}  // namespace

constinit std::atomic<Mode> mode{Mode::NotStarted};
constinit std::atomic<std::uint32_t> epoch_count{0};
constinit std::atomic<bool> has_mpi_files{false};

void Unsynced::insert(const std::string& path, ino_t inode) {
  if (paths_.size() < kMostUnsyncedPaths || paths_.contains(path)) {
    paths_[path] = inode;
  } else if (const auto directory = status_of(parent_of(path));
             directory && whole_devices_.insert(directory->st_dev).second) {
    paths_.try_emplace(parent_of(path) + "//");
  }
}

void Unsynced::add(const std::string& path, ino_t inode) {
  if (!paths_.contains(path)) insert(parent_of(path));
  insert(path, inode);
}

void Unsynced::remove(const std::string& path) {
  paths_.erase(path);
  insert(parent_of(path));
}

void Unsynced::merge(const Unsynced& older) {
  for (const auto& [path, inode] : older.paths_) {
    if (path.ends_with("//")) {
      paths_.try_emplace(path);
    } else if (!paths_.contains(path)) {
      insert(path, inode);
    }
  }
}

std::vector<std::string> Unsynced::entries() const {
  std::vector<std::string> entries;
  for (const auto& [path, inode] : paths_)
    entries.push_back(inode != 0 ? std::to_string(inode) + path : path);
  return entries;
}

bool holds_state() { return holding; }

Locked::Locked() : errno_before_(errno) { lock(); }

Locked::~Locked() {
  unlock();
  errno = errno_before_;
}

State& Locked::operator*() const { return *state; }

void create_state(const base::Settings& settings) {
  state = new State{settings, Exclusions(settings)};
  forget_other_threads();
  ::pthread_atfork(lock, unlock, forget_other_threads);
}

int state_pid() { return pid.load(std::memory_order_relaxed); }

void forget_other_threads() {
  mutex = PTHREAD_MUTEX_INITIALIZER;
  holding = false;
  pid = static_cast<int>(::syscall(SYS_getpid));
}

void open_journal(State& held, std::uint64_t epoch, int rank) {
  held.journal.emplace(held.settings, held.excluded, epoch, rank);
  ++epoch_count;
  if (!watch_stdio_writes()) {
    held.journal->note(
        "what the job wrote through stdio is not rolled back: this C library is unknown to us");
  }
}

}  // namespace process::files
