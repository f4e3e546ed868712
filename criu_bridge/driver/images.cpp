#include "criu_bridge/driver/images.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "criu_bridge/driver/locate.hpp"
#include "criu_bridge/driver/messages.hpp"

namespace criu_bridge {
namespace {

void adopt_limits(Criu__Limits& saved) {
  for (std::size_t resource = 0; resource < saved.n_limits; ++resource) {
    rlimit now{};
    if (::getrlimit(static_cast<int>(resource), &now) != 0) continue;
    Criu__Limit& limit = *saved.limits[resource];
    const bool stays_raised = resource == RLIMIT_STACK || resource == RLIMIT_NOFILE;
    limit.soft = stays_raised ? std::clamp<rlim_t>(limit.soft, now.rlim_cur, now.rlim_max) : now.rlim_cur;
    limit.hard = now.rlim_max;
  }
}

void adopt_priority(Criu__Thread& thread) {
  sched_param parameters{};
  ::sched_getparam(0, &parameters);
  thread.has_nice = thread.has_policy = thread.has_priority = 1;
  thread.nice = ::getpriority(PRIO_PROCESS, 0);
  thread.policy = static_cast<std::uint32_t>(::sched_getscheduler(0) & ~SCHED_RESET_ON_FORK);
  thread.priority = static_cast<std::uint32_t>(parameters.sched_priority);
}

// CRIU changes only what differs from what it inherits, so none of this needs a privilege.
void adopt_credentials(Criu__Credentials& saved) {
  ::getresuid(&saved.uid, &saved.euid, &saved.suid);
  ::getresgid(&saved.gid, &saved.egid, &saved.sgid);
  saved.fsuid = saved.euid;
  saved.fsgid = saved.egid;
  saved.n_groups = 0;
  saved.secure_bits = static_cast<std::uint32_t>(::prctl(PR_GET_SECUREBITS));
  saved.security_profile = nullptr;
  const auto set = [](std::uint32_t* words, std::size_t count, const Capabilities::Set& value) {
    std::copy_n(value.begin(), std::min(count, value.size()), words);
  };
  const Capabilities own = own_capabilities();
  set(saved.inheritable, saved.n_inheritable, {});
  set(saved.ambient, saved.n_ambient, {});
  set(saved.permitted, saved.n_permitted, own.permitted);
  set(saved.effective, saved.n_effective, own.effective);
  set(saved.bounding, saved.n_bounding, {~0U, ~0U});
}

}  // namespace

void adopt_surroundings(Images& images, int parent_death_signal) {
  edit<Criu__Core>(images, "core-", criu__core__descriptor, [&](Criu__Core& core) {
    if (core.task == nullptr || core.task->limits == nullptr || core.thread == nullptr ||
        core.thread->credentials == nullptr) {
      base::fail("CRIU's image of the process is incomplete");
    }
    core.task->has_login_uid = core.task->has_oom_score_adjustment = 0;
    core.thread->has_parent_death_signal = 1;
    core.thread->parent_death_signal = static_cast<std::uint32_t>(parent_death_signal);
    adopt_limits(*core.task->limits);
    adopt_priority(*core.thread);
    adopt_credentials(*core.thread->credentials);
  });
}

void redirect_files(Images& images, const std::map<std::string, std::string>& to_by_from) {
  edit<Criu__File>(images, "files.img", criu__file__descriptor, [&](Criu__File& file) {
    if (file.regular == nullptr) return;
    file.regular->has_mode = 0;
    const auto found = to_by_from.find(file.regular->name);
    if (found == to_by_from.end()) return;
    file.regular->name = const_cast<char*>(found->second.c_str());
    file.regular->has_external = file.regular->has_size = 0;
  });
}

}  // namespace criu_bridge
