#pragma once

#include <csignal>
#include <thread>
#include <utility>

#include "base/scope_exit.hpp"

namespace base {

// A thread that takes no signals, so that they keep going to the program's own threads.
template <class Body>
std::thread quiet_thread(Body body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const ScopeExit unblock([&before] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  return std::thread(std::move(body));
}

}  // namespace base
