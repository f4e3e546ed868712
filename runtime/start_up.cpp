// The library's constructor, and its part in MPI_Init and MPI_Finalize.
//
// A preloaded library also finds itself in shells and helpers. So the constructor acts only in a process that
// is surely the directory's job; any other complaint waits for MPI_Init.
#include "runtime/start_up.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <thread>

#include "base/hold_point.hpp"
#include "base/launcher.hpp"
#include "binding/binding.hpp"
#include "binding/runtime.hpp"
#include "criu_bridge/lineage.hpp"
#include "criu_bridge/mpi_record.hpp"
#include "criu_bridge/tool.hpp"
#include "files/files.hpp"
#include "files/programs/children.hpp"
#include "files/standard_streams.hpp"
#include "job/launch.hpp"
#include "job/moves.hpp"
#include "process/continuity/binding.hpp"
#include "process/continuity/identity.hpp"
#include "process/continuity/variables.hpp"
#include "process/process.hpp"
#include "process/threads/signals.hpp"
#include "process/threads/thread.hpp"
#include "runtime/boundary.hpp"
#include "runtime/exit.hpp"
#include "runtime/join.hpp"
#include "runtime/rank.hpp"

namespace runtime {
namespace {

// Async-signal-safe.
void on_signal(int /*signal*/) {
  const Rank& rank = this_rank();
  if (rank.pid != 0 && rank.pid != process::kernel_pid()) return;
  if (rank.checkpointing()) {
    control::note_signal();
  } else if (rank.settings.log_level <= base::LogLevel::Warn) {
    constexpr std::string_view kWhy =
        "ckptpmpi: warning: no checkpoint is taken, because CKPT_DIR is not set\n";
    const int saved = errno;
    base::write_all(STDERR_FILENO, kWhy.data(), kWhy.size());
    errno = saved;
  }
}

[[noreturn]] void refuse_without_mpi(const Rank& rank, std::string_view why) {
  if (rank.is_root()) {
    report_fatal(why);
  } else {
    std::this_thread::sleep_for(base::kHeadStartOfRoot);
  }
  exit_now(EXIT_FAILURE);
}

// By the name that it was started under, unless that is a script's.
std::string program_file(const Rank& rank) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes an address
  const auto* name = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  return name != nullptr && job::real_path(name) == rank.identity.program ? name : rank.identity.program;
}

[[noreturn]] void become_shepherd(const Rank& rank) {
  try {
    std::vector<std::string> command = store::own_command_line();
    command.insert(command.begin(), program_file(rank));
    process::restore_launchers_binding();
    ::setenv(criu_bridge::kLinkedMpi, binding::loaded_mpi().c_str(), 1);
    criu_bridge::exec_shepherd(criu_bridge::find_tool(), {rank.settings.dir, 0, command});
  } catch (const std::exception& error) {
    abort_job(fmt::format("rank {} cannot resume: {}", rank.number, error.what()));
  }
}

// Returns only if the program is to run from its beginning.
void decide_launch(Rank& rank, std::optional<int> ranks) {
  const job::Launch launch = job::decide_launch(rank.settings, rank.identity, ranks);
  if (launch.action == job::Launch::Action::Fresh) return;
  if (launch.action != job::Launch::Action::Refuse) become_shepherd(rank);
  if (launch.is_this_job) refuse_without_mpi(rank, launch.message);
  throw base::Error(launch.message);
}

__attribute__((constructor)) void start_library() {
  criu_bridge::leave_launcher();
  const std::optional<criu_bridge::SentAfresh> sent = criu_bridge::take_shepherds_word();
  process::start();
  process::note_first_launch();
  if (files::is_child_program()) return;
  const base::LaunchPlace place = base::launch_place();
  Rank& rank = this_rank();
  rank.launched = base::Clock::now();
  rank.number = place.rank;
  base::configure_hold_points(place.rank);
  try {
    rank.settings = base::read_settings(environ);
    if (base::was_spawned()) rank.settings.dir.clear();
    apply_settings();
    if (sent) process::change_signal_mask(SIG_SETMASK, sent->blocked_signals);
    if (!rank.checkpointing()) return;
    rank.identity = store::identify_this_process();
    if (!sent) decide_launch(rank, place.ranks);
    if (sent && sent->is_same_step) rank.beginning = script::Beginning::SameStepAgain;
    rank.tool = criu_bridge::find_tool();
    files::start(rank.settings);
    files::start_streams(place.rank);
    watch_for_success();
  } catch (const std::exception& error) {
    rank.refusal = error.what();
  }
}

class Runtime final : public binding::Runtime {
 public:
  int start_mpi(int* argc, char*** argv, int required, int* provided) override {
    base::hold_point("init.entered");
    Rank& rank = this_rank();
    rank.mpi = binding::layer().family().name;
    rank.own_mpi = binding::loaded_mpi();
    const base::ScopedFd mark = criu_bridge::mark_fresh_start();
    const int code = start_real_mpi(process::MpiStartUp::First, argc, argv, required, &rank.thread_level);
    if (code != 0) return code;
    if (provided != nullptr) *provided = rank.thread_level;
    rank.pid = process::kernel_pid();
    const binding::Layer::Place place = binding::layer().place();
    rank.number = place.rank;
    rank.ranks = place.ranks;
    if (place.has_parent) {
      rank.settings.dir.clear();
      rank.settings.warnings.clear();
      rank.refusal.clear();
    }
    return code;
  }

  bool checkpointing() override { return this_rank().checkpointing(); }

  void begin() override {
    try {
      join_job();
    } catch (const std::exception& error) {
      abort_job(fmt::format("rank {} cannot start: {}", this_rank().number, error.what()));
    }
  }

  bool ready_to_finalize() override { return !this_rank().plane || this_rank().plane->ready_to_finalize(); }

  // The launcher may be kept stopped for a checkpoint (cli/countdown.hpp), and MPI_Abort waits for it.
  void before_abort() override {
    const Rank& rank = this_rank();
    if (rank.plane && rank.pid == process::kernel_pid()) rank.plane->note_abort();
  }

  // The directory stays locked until the process ends.
  int stop_mpi() override {
    base::hold_point("finalize.agreed");
    Rank& rank = this_rank();
    const int code = binding::layer().stop_mpi();
    rank.plane.reset();
    rank.finalized = true;
    return code;
  }

  void lacks_layer(const char* why) override {
    if (this_rank().checkpointing())
      refuse_without_mpi(this_rank(), fmt::format("{}. To run without checkpoints, unset CKPT_DIR", why));
  }
};

constinit Runtime the_runtime;  // it has no state

}  // namespace

void apply_settings() {
  const base::Settings& settings = this_rank().settings;
  base::set_log_level(settings.log_level);
  process::claim_signals(settings.signals, on_signal);
}

int start_real_mpi(process::MpiStartUp::Occasion occasion, int* argc, char*** argv, int required,
                   int* provided) {
  const process::MpiStartUp threads_and_libraries(occasion);
  const files::MpiStartUp descriptors;
  return binding::layer().start_mpi(argc, argv, required, provided);
}

}  // namespace runtime

binding::Runtime& binding::runtime() { return ::runtime::the_runtime; }
