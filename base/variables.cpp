#include "base/variables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/family/families.hpp"
#include "base/temporary_dirs.hpp"
#include "base/values.hpp"

namespace base {
namespace {

// docs/environment.md lists them for users.
constexpr std::string_view kSurroundings =
    // Batch systems
    "SLURM* SRUN_* SBATCH_* SALLOC_* PBS_* LSB_* LSF_* LS_JOBPID LS_SUBCWD LS_EXEC* SGE_* JOB_ID JOB_NAME "
    "JOB_SCRIPT NSLOTS NHOSTS NQUEUES RESTARTED PE_HOSTFILE COBALT_* FLUX_JOB* FLUX_TASK* FLUX_URI PALS_* "
    "ALPS_* OAR_* "
    "_CONDOR_* NCPUS "
    // Launchers, MPIs and networks, besides what backend/family/ lists
    "PMI_* PMIX_* MPIEXEC_* MPIRUN_* MPI_HOME MPI_ROOT MPI_DIR "
    "UCX_* UCC_* FI_* PSM_* PSM2_* PSM3_* HFI_* IPATH_* HWLOC_* "
    "GFORTRAN_UNBUFFERED_PRECONNECTED "
    // The host and the devices that the job was given
    "HOST HOSTNAME HOSTTYPE *_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK "
    // The login session
    "SSH_* DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_* DBUS_* KRB5CCNAME TERM TERM_* TERMCAP COLORTERM COLUMNS "
    "LINES LS_COLORS TMUX TMUX_* STY WINDOWID GPG_* MAIL HOME USER LOGNAME SHELL EDITOR VISUAL PAGER "
    "LANG LANGUAGE LC_* TZ INVOCATION_ID JOURNAL_STREAM SYSTEMD_* "
    // The shell, modules and the loader
    "_ PWD OLDPWD SHLVL PS1 BASH_* PATH MANPATH INFOPATH LD_* LOADEDMODULES _LMFILES_* MODULEPATH* MODULES* "
    "MODULE_VERSION* LMOD_* "
    "__LMOD_* __MODULES_* _ModuleTable* *_modshare FAKETIME_SHARED "
    // Ours
    "CKPT_* CKPTPMPI_*";

constexpr std::string_view kTuning =
    "OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* GOTO_* GOTOBLAS_* BLIS_* TBB_* *_NUM_THREADS *_MAX_THREADS MALLOC_* "
    "TCMALLOC_* MIMALLOC_* GLIBC_TUNABLES *SAN_OPTIONS CUDA_* NCCL_*";

constexpr std::string_view kInstallation =
    "PYTHON* VIRTUAL_ENV* CONDA_* JAVA_HOME CLASSPATH R_HOME R_LIBS* R_PROFILE* R_ENVIRON* _R_* PERL* "
    "GFORTRAN_* "
    "SSL_CERT_* *_proxy *_PROXY NO_COLOR FORCE_COLOR";

constexpr std::string_view kSecrets =
    "*secret* *token* *passw* *pass *_pw *key *key_* *credential* *auth* *cookie*";
constexpr std::size_t kLongestPlainValue = 64;
constexpr char kDigestMark = '\x01';

// A pattern may begin and end with a star, which stands for any text.
bool matches(std::string_view pattern, std::string_view name) {
  const bool any_start = pattern.starts_with('*');
  const bool any_end = pattern.ends_with('*');
  pattern.remove_prefix(any_start ? 1 : 0);
  pattern.remove_suffix(any_end ? 1 : 0);
  if (any_start) return any_end ? name.find(pattern) != name.npos : name.ends_with(pattern);
  return any_end ? name.starts_with(pattern) : name == pattern;
}

template <const std::string_view& Patterns>
bool matches_any(std::string_view name) {
  static const auto* const patterns = new std::vector(split_list(Patterns, " "));
  return std::ranges::any_of(*patterns, [&](std::string_view pattern) { return matches(pattern, name); });
}

// A path must stay readable for the path map. A URL may hold a password.
bool may_be_secret(std::string_view name, std::string_view value) {
  if (value.starts_with('/')) return false;
  return value.size() > kLongestPlainValue || value.find('@') != std::string_view::npos ||
         matches_any<kSecrets>(lower_case(name));
}

}  // namespace

Variables parse_variables(std::span<const std::string> entries) {
  Variables variables;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

Variables present_variables() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return parse_variables(entries);
}

void remove_variable(std::string_view name) {
  if (environ == nullptr) return;
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with(name) || !text.substr(name.size()).starts_with('=')) *kept++ = *entry;
  }
  *kept = nullptr;
}

VariableKind kind_of_variable(std::string_view name) {
  if (matches_any<kSurroundings>(name) || family::lists(&family::Facts::variables, name))
    return VariableKind::Surroundings;
  if (matches_any<kInstallation>(name)) return VariableKind::Installation;
  return matches_any<kTuning>(name) ? VariableKind::Tuning : VariableKind::Input;
}

bool is_scratch_setting(std::string_view name, std::string_view value) {
  return names_temporary_dir(name) && (value.empty() || value.starts_with('/'));
}

std::string allocation_id(const Variables& variables) {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"}) {
    if (const auto found = variables.find(name); found != variables.end()) return found->second;
  }
  return {};
}

std::string stored_value(std::string_view name, std::string_view value) {
  if (!may_be_secret(name, value)) return std::string(value);
  return fmt::format("{}{:016x}", kDigestMark, hash_text(value));
}

bool is_digest(std::string_view stored) { return stored.starts_with(kDigestMark); }

}  // namespace base
