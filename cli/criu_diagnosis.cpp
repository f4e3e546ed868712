#include "cli/criu_diagnosis.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/command_output.hpp"
#include "base/error.hpp"
#include "base/paths.hpp"
#include "base/values.hpp"
#include "criu_bridge/driver/namespaces.hpp"
#include "criu_bridge/driver/rehearsal.hpp"
#include "platform/procfs.hpp"

namespace cli {
namespace {

using criu_bridge::Criu;
using criu_bridge::Privilege;
using Remedies = std::vector<std::string>;
using CriuVersion = std::pair<std::uint64_t, std::uint64_t>;

constexpr CriuVersion kOldestCriu{3, 19};  // the first with --network-lock=skip
constexpr base::Seconds kTimeToTellVersion{60};

struct Fault {
  std::string cause;
  Remedies remedies;
};

bool sysctl_is(const char* name, std::string_view value) {
  return platform::read_kernel_file(std::string("/proc/sys/") + name).starts_with(std::string(value) + "\n");
}

// Zero for a program that does not start, or is not CRIU.
CriuVersion version_of(const Criu& criu) {
  std::vector<std::string> words = criu.command();
  words.emplace_back("--version");
  try {
    const std::string text = base::output_of(words, {}, kTimeToTellVersion);
    if (!text.starts_with("Version:")) return {};
    return {platform::number_after(text, "Version:").value_or(0),
            platform::number_after(text.substr(text.find('.') + 1), "").value_or(0)};
  } catch (const base::Error&) {
    return {};
  }
}

Remedies ways_to_another_criu(bool was_chosen) {
  if (was_chosen) return {"unset CKPT_CRIU, or make it name a later CRIU. 4.1 runs on all supported kernels"};
  return {"use the release archive, which has its own CRIU", "run ci/setup",
          "set CKPT_CRIU to a later CRIU. 4.1 runs on all supported kernels"};
}

bool is_in_user_namespace() {
  return platform::read_kernel_file("/proc/self/uid_map").find("4294967295") == std::string::npos;
}

// The kernel lets no user mount a /proc that would show what these hide.
bool has_hidden_parts_of_proc() {
  const std::string mounts = platform::read_kernel_file("/proc/self/mounts");
  return std::ranges::any_of(base::split_list(mounts, "\n"), [](std::string_view line) {
    line.remove_prefix(line.find(' ') + 1);
    return line.starts_with("/proc/") && !line.starts_with("/proc/sys/fs/binfmt_misc ") &&
           !line.starts_with("/proc/fs/nfsd ");
  });
}

Remedies ways_to_namespaces() {
  Remedies ways;
  for (const char* kind : {"user", "pid", "mnt"}) {
    if (sysctl_is(fmt::format("user/max_{}_namespaces", kind).c_str(), "0"))
      ways.push_back(fmt::format("as root: sysctl user.max_{}_namespaces=10000", kind));
  }
  if (sysctl_is("kernel/unprivileged_userns_clone", "0"))
    ways.emplace_back("as root: sysctl kernel.unprivileged_userns_clone=1");
  if (sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
    ways.emplace_back("as root: sysctl kernel.apparmor_restrict_unprivileged_userns=0");
  if (has_hidden_parts_of_proc()) {
    ways.emplace_back(
        "run where no mount hides a part of /proc. Docker needs --security-opt systempaths=unconfined, and "
        "Podman --security-opt unmask=ALL");
  }
  if (ways.empty()) {
    ways.emplace_back(
        "run where 'unshare -U -m -p -f --mount-proc true' works. A chroot, a security module or the host's "
        "user.max_*_namespaces can forbid it");
  }
  return ways;
}

Remedies ways_to_privilege(const Criu& criu) {
  Remedies ways = ways_to_namespaces();
  // Then no file's capability counts, as under Apptainer.
  if (::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0) return ways;
  constexpr const char* kGive = "setcap cap_checkpoint_restore+eip";
  struct statvfs mount {};
  if (!criu.loader.empty()) {
    ways.push_back(fmt::format("as root: copy {0} to {1}, and {2} {1}/bin/criu",
                               base::parent_of(base::parent_of(criu.path)), criu_bridge::kCriuHome, kGive));
  } else if (::statvfs(criu.path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0) {
    ways.push_back(
        fmt::format("as root: put {} on a file system that is not nosuid, and {} it", criu.path, kGive));
  } else {
    ways.push_back(fmt::format("as root: {} {}", kGive, criu.path));
  }
  return ways;
}

// What no other CRIU would mend.
std::optional<Fault> fault_of_host(const Criu& criu) {
  if (sysctl_is("kernel/yama/ptrace_scope", "3")) {
    return Fault{
        "kernel.yama.ptrace_scope is 3, which lets nobody trace a process, and CRIU must",
        {"as root: set kernel.yama.ptrace_scope to 1 in /etc/sysctl.d and reboot, since 3 lasts until "
         "then"}};
  }
  if (sysctl_is("kernel/yama/ptrace_scope", "2") && criu.privilege != Privilege::Root) {
    return Fault{"kernel.yama.ptrace_scope is 2, which lets only root trace a process, and CRIU must",
                 {"as root: sysctl kernel.yama.ptrace_scope=1"}};
  }
  if (::prctl(PR_GET_SECCOMP) > 0) {
    return Fault{"this process runs under a seccomp filter, which CRIU cannot lift from inside",
                 {"run without the filter. Docker needs --security-opt seccomp=unconfined --cap-add "
                  "CHECKPOINT_RESTORE --cap-add SYS_PTRACE"}};
  }
  return std::nullopt;
}

Fault explain(const Criu& criu, const base::Error& error, bool was_chosen) {
  if (std::optional<Fault> fault = fault_of_host(criu)) return *fault;
  const std::string said = error.what();
  if (dynamic_cast<const criu_bridge::NoNamespace*>(&error) != nullptr)
    return {said.substr(0, said.rfind(criu_bridge::NoNamespace::kAdvice)), ways_to_privilege(criu)};
  const CriuVersion version = version_of(criu);
  if (version == CriuVersion{}) return {said, ways_to_another_criu(was_chosen)};
  if (version < kOldestCriu) {
    return {fmt::format("{} is CRIU {}.{}, and the oldest that will do is {}.{}", criu.path, version.first,
                        version.second, kOldestCriu.first, kOldestCriu.second),
            ways_to_another_criu(was_chosen)};
  }
  if (criu.privilege != Privilege::UserNamespace && is_in_user_namespace()) {
    return {said + ". Privilege inside a user namespace does not suffice for CRIU",
            {"run as yourself, without --fakeroot, 'unshare -r' or the like"}};
  }
  Remedies remedies;
  if (criu.loader.empty() && !base::is_within(criu.path, criu_bridge::kCriuHome))
    remedies = ways_to_another_criu(was_chosen);
  remedies.emplace_back(
      "see what 'CKPT_LOG=debug ckptpmpi doctor' prints of CRIU's log. It needs Linux 5.9 or later with "
      "CONFIG_CHECKPOINT_RESTORE");
  return {said, remedies};
}

// CRIU may fail on the files of one file system alone. At a job's start the parent is a rank, so this gives
// one file of each that its code lies on.
std::vector<std::string> code_of_parent() {
  const std::string maps = platform::read_kernel_file(fmt::format("/proc/{}/maps", ::getppid()));
  std::set<dev_t> seen;
  std::vector<std::string> files;
  for (const std::string_view line : base::split_list(maps, "\n")) {
    const std::optional<platform::Mapping> mapping = platform::parse_mapping(line);
    if (!mapping || (mapping->protection & PROT_EXEC) == 0 || !mapping->path.starts_with('/')) continue;
    const std::optional<base::Status> status = base::status_of(std::string(mapping->path));
    if (status && S_ISREG(status->st_mode) && seen.insert(status->st_dev).second)
      files.emplace_back(mapping->path);
  }
  return files;
}

const char* describe(Privilege privilege) {
  if (privilege == Privilege::Root) return "as root";
  return privilege == Privilege::Capability ? "with a capability" : "without privilege, in a user namespace";
}

void add_once(std::vector<std::string>& texts, const std::string& text) {
  if (std::ranges::find(texts, text) == texts.end()) texts.push_back(text);
}

}  // namespace

void check_criu(Finding& finding, const std::string& chosen, const std::string& program) {
  std::vector<std::string> files = code_of_parent();
  if (!program.empty()) files.push_back(program);
  std::vector<std::string> causes;
  for (const Criu& criu : criu_bridge::find_criu(chosen)) {
    try {
      criu_bridge::rehearse(criu, files);
    } catch (const base::Error& error) {
      Fault fault = explain(criu, error, !chosen.empty());
      add_once(causes, fault.cause);
      finding.remedies = std::move(fault.remedies);  // those for the last, which a job falls back on
      continue;
    }
    finding.remedies.clear();
    finding.detail = fmt::format("{} dumped and restored a process {}", criu.path, describe(criu.privilege));
    for (const std::string& cause : causes) finding.detail += ". Passed over: " + cause;
    return;
  }
  finding.verdict = Finding::Verdict::Failed;
  for (const std::string& cause : causes)
    finding.detail += (finding.detail.empty() ? "" : ". Then: ") + cause;
}

}  // namespace cli
