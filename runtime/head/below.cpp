#include "runtime/head/below.hpp"

#include <thread>

#include "base/launcher.hpp"
#include "base/paths.hpp"
#include "base/patience.hpp"
#include "criu_bridge/tool.hpp"
#include "platform/processes.hpp"
#include "process/continuity/identity.hpp"
#include "process/mpi_half/mpi_libraries.hpp"
#include "process/threads/relay.hpp"
#include "runtime/boundary.hpp"
#include "runtime/exit.hpp"
#include "runtime/head/requests.hpp"
#include "runtime/start_up.hpp"
#include "store/disk.hpp"

namespace runtime {
namespace {

constexpr base::Seconds kLookAgainEvery{0.01};
constexpr base::Seconds kTimeForLeaderToEnd{5};

class MemberAdditions final : public members::Additions {
 public:
  void in_forked_child() override { forget_requests_after_fork(); }

  void take_answer(std::uint64_t answer) override { take_answer_of_head(answer); }

  void begin() override {
    Rank& rank = this_rank();
    if (rank.sections > 0) throw base::PassingError("it is in a no-checkpoint section", true);
    if (rank.pid == process::kernel_pid() && !rank.is_head())
      throw base::PassingError("it has used MPI, and has yet to exit", true);
    rank.hooks.run(CKPT_BEFORE_CHECKPOINT);
  }

  std::vector<std::string> save(std::uint64_t checkpoint, base::Records& records) override {
    if (!this_rank().is_head()) return {};
    records.merge(identity_records());
    return save_script_and_streams(checkpoint, records);
  }

  void forget_old_launch() override {
    if (this_rank().is_head()) runtime::forget_old_launch(this_rank());
  }

  void restore(const criu_bridge::Handover& handover, const base::Settings& /*settings*/) override {
    Rank& rank = this_rank();
    if (rank.is_head() || rank.is_below_head()) adopt_new_launch(rank, handover);
    if (!rank.is_head()) rank.pid = 0;
    if (rank.is_head()) process::relay_signals({rank.pid, handover.leader, true});
  }

  void go_on(bool is_restored) override {
    this_rank().hooks.run(is_restored ? CKPT_AFTER_RESTART : CKPT_AFTER_CONTINUE);
  }

  // The leader has its launcher to speak to, and the reaper would not let it.
  void end() override {
    if (!this_rank().is_head()) return;
    for (base::Patience patience(kTimeForLeaderToEnd);
         !platform::state_of(process::relayed_to()).has_ended() && !patience.has_run_out();)
      std::this_thread::sleep_for(kLookAgainEvery);
    exit_now(base::kExitStopped);
  }
};

constinit MemberAdditions the_additions;  // it has no state

bool is_launchers_process() {
  const std::vector<std::string> words = store::own_command_line();
  return criu_bridge::is_launchers_name(base::link_target("/proc/self/exe")) ||
         (words.size() > 1 && criu_bridge::is_launchers_name(words[1]) && store::exists(words[1]) &&
          platform::process_name(process::kernel_pid()) == base::name_of(words[1])) ||
         base::launch_place().ranks != 1;
}

// A rank of a launcher that is not known by its name may be on another host.
void dismiss_head(const files::Kinship& kinship, const std::string& dir) {
  if (platform::descends_from(process::kernel_pid(), kinship.root)) {
    if (ask_head(Request::Dismiss) != 0) base::fail("another of its processes uses MPI");
    return;
  }
  const std::string note = note_of_dismissal(dir, kinship.mark);
  store::make_private_dir(heads_dir(dir));
  store::create_private_file(note);
  for (base::Patience patience(kTimeForLeaderToEnd); store::exists(note) && !patience.has_run_out();)
    std::this_thread::sleep_for(kLookAgainEvery);
}

}  // namespace

members::Additions& member_additions() { return the_additions; }

void start_below_head(const files::Inheritance& inheritance) {
  const process::ScopedWhere ours(process::Where::InsideMpi);
  const files::Kinship& kinship = inheritance.kinship();
  members::start_program(inheritance, &the_additions);
  Rank& rank = this_rank();
  rank.head = kinship.head;
  rank.number = kinship.rank;
  rank.settings = files::present_settings();
  rank.identity.working_dir = files::launch_dir();
  const bool is_alone = kinship.head == files::Kinship::Head::WithoutLauncher;
  if (!(is_alone && is_launchers_process()) && !process::application_imports("ckpt_data_open")) return;
  try {
    dismiss_head(kinship, rank.settings.dir);
  } catch (const std::exception& error) {
    abort_job(fmt::format("{} cannot start: {}. Give 'ckptpmpi run' the option --mpi-only",
                          platform::process_name(process::kernel_pid()), error.what()));
  }
  start_again();
}

void take_lead(Rank& rank) {
  const Lease lease = Lease::unpack(ask_head(Request::Lead));
  if (!lease.is_granted)
    base::fail(
        "another of its processes uses MPI, or has failed with it. Give 'ckptpmpi run' the option "
        "--mpi-only");
  const base::Settings inherited = files::present_settings();
  rank.settings = base::read_settings(environ, files::launch_dir());
  rank.settings.dir = inherited.dir;
  rank.settings.warnings.clear();
  rank.launched =
      base::deadline_in(base::Seconds(-0.001) * static_cast<double>(lease.milliseconds_since_launch));
  if (rank.tool.empty()) rank.tool = criu_bridge::find_tool();
  process::stop_relaying();
  apply_settings();
  files::use_installation(rank.tool, files::kChildLibrary);
}

}  // namespace runtime
