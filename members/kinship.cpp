#include "members/kinship.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include <sys/syscall.h>
#include "base/hold_point.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "criu_bridge/kin.hpp"
#include "files/files.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"
#include "process/continuity/environment.hpp"
#include "process/continuity/identity.hpp"
#include "process/continuity/variables.hpp"
#include "process/threads/offspring.hpp"
#include "process/threads/relay.hpp"
#include "process/threads/termination.hpp"
#include "process/threads/thread.hpp"
#include "store/checksum.hpp"

namespace members {
namespace {

struct Place {
  std::string tool;
  pid_t reaper = 0;
  pid_t owner_of_reaper = 0;
  char* mark_in_environment = nullptr;
};

// Global, since a fork's interposer starts the reaper.
Place& own_place() { return base::immortal<Place>(); }

std::uint64_t mask_of(const base::Settings& settings) {
  process::SignalMask mask = 0;
  for (const int signal : settings.signals) mask |= process::signal_bit(signal);
  return mask;
}

void start_reaper() {
  try {
    const pid_t own = process::kernel_pid();
    const criu_bridge::Marks marks{files::kinship().mark, platform::state_of(own).stack_start};
    criu_bridge::wear_mark(marks.mark);
    own_place().reaper = criu_bridge::start_reaper(own_place().tool, marks);
    own_place().owner_of_reaper = own;
  } catch (const base::Error& error) {
    base::warn("if this rank is killed, its child processes will live on: {}", error.what());
  }
}

void guard_children(const std::string& tool, bool has_members) {
  own_place().tool = tool;
  own_place().reaper = 0;
  process::before_next_child(nullptr);
  if (has_members) return start_reaper();
  process::before_next_child(start_reaper);
}

std::string ids_of(pid_t kernel) {
  return fmt::format("{} {} {} {}", process::to_application_pid(kernel), kernel,
                     process::to_application_group(::getpgid(kernel)),
                     process::to_application_session(::getsid(kernel)));
}

}  // namespace

void become_root(const std::string& tool, const base::Settings& settings, int rank,
                 files::Kinship::Head head) {
  files::set_kinship({store::random_id(), head, mask_of(settings), rank, process::kernel_pid()});
  guard_children(tool, !files::child_processes().empty());
}

void dismiss_reaper() {
  Place& place = own_place();
  if (place.reaper != 0 && place.owner_of_reaper == process::kernel_pid())
    arch::system_call(SYS_kill, std::exchange(place.reaper, 0), SIGKILL);
}

void relay_to_root(const files::Kinship& kinship, bool is_program) {
  process::relay_signals({kinship.root, kinship.root, is_program});
}

void note_mark_in_environment(char* digits) { own_place().mark_in_environment = digits; }

void take_new_ids(const criu_bridge::Handover& handover, const base::Settings& settings) {
  const process::OwnPids& own = process::own_pids();
  const bool has_members = !handover.numbers.processes.empty();
  process::renumber(has_members ? handover.numbers : criu_bridge::Renumbering{{{own.first, own.now}}});
  files::Kinship kinship = files::kinship();
  kinship.mark = has_members ? handover.mark : store::random_id();
  kinship.signals = mask_of(settings);
  kinship.root = process::renumbering()->processes.front().kernel;
  files::set_kinship(kinship);
}

void take_new_launch(const criu_bridge::Handover& handover, const base::Settings& settings) {
  const files::Kinship kinship = files::kinship();
  const bool is_root = kinship.root == process::kernel_pid();
  process::adopt_environment(
      is_root ? process::note_new_launch(handover.environment, settings.accept.environment)
              : process::note_new_launch_of_member(handover.former_environment, handover.environment));
  base::configure_hold_points(kinship.rank);
  files::use_installation(handover.tool);
  if (is_root) return guard_children(handover.tool, handover.leader != 0);
  criu_bridge::wear_mark(kinship.mark);
  if (char* const digits = own_place().mark_in_environment)
    criu_bridge::mark_as_text(kinship.mark).copy(digits, std::string::npos);
}

void add_own_place(criu_bridge::Fields& fields) {
  fields.add("ids", ids_of(process::kernel_pid()));
  for (const pid_t child : files::child_processes()) {
    siginfo_t end{};
    if (::waitid(P_PID, static_cast<id_t>(child), &end, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
    const int status =
        end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : W_EXITCODE(0, end.si_status);
    if (end.si_pid != 0) process::note_child_status(status);
    end.si_pid == 0 ? fields.add("child", static_cast<std::uint64_t>(child))
                    : fields.add("ended", fmt::format("{} {}", ids_of(child), status));
  }
  if (process::child_may_have_been_hit()) fields.add("hit", "");
  if (files::kinship().root != process::kernel_pid()) return;
  for (const auto& [name, value] : process::launch_variables()) fields.add("env", name + '=' + value);
}

ParentDeathSignal::ParentDeathSignal() { ::prctl(PR_GET_PDEATHSIG, &signal_); }

void ParentDeathSignal::put_back() const {
  const pid_t parent = ::getppid();
  const auto& processes = process::renumbering()->processes;
  if (std::ranges::count(processes, parent, &criu_bridge::Renumbering::Pair::kernel) != 0)
    ::prctl(PR_SET_PDEATHSIG, signal_);
}

}  // namespace members
