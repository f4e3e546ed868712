#include "process/snapshot/pinned_memory.hpp"

#include "base/error.hpp"
#include "platform/elf.hpp"
#include "platform/kernel.hpp"
#include "platform/procfs.hpp"
#include "process/snapshot/snapshot_memory.hpp"

namespace process {
namespace {

// A vendor's old kernel may have been taught to copy. Then it tells the verbs library.
bool verbs_call_forks_safe() {
  constexpr int kPrecautionsUnneeded = 2;  // IBV_FORK_UNNEEDED
  const platform::SymbolName name("ibv_is_fork_initialized");
  const std::vector<platform::Library> all = platform::loaded_libraries();
  const platform::Library* const verbs = platform::first_definer(all, name);
  return verbs != nullptr && reinterpret_cast<int (*)()>(verbs->address_of(name))() == kPrecautionsUnneeded;
}

}  // namespace

void require_safe_pins() {
  if (platform::kernel_is_at_least(5, 12)) return;
  if (platform::number_after(platform::read_kernel_file("/proc/self/status"), "VmPin:").value_or(0) == 0)
    return;
  const bool copies_small_pages = platform::kernel_is_at_least(5, 9);
  if ((copies_small_pages && private_huge_mappings().empty()) || verbs_call_forks_safe()) return;
  base::fail(
      "memory is pinned for a device, as for RDMA, and after a fork Linux {} would leave the device with "
      "stale "
      "{}. {}, have MPI use TCP and shared memory (UCX_TLS=tcp,sm or FI_PROVIDER=tcp), or use Linux 5.12 or "
      "later",
      platform::kernel_release(), copies_small_pages ? "huge pages" : "pages",
      copies_small_pages ? "Run without private huge pages"
                         : "Save the program's data with <ckptpmpi/data.h>");
}

}  // namespace process
