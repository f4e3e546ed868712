// Whether a process that started on one CPU can go on on another.
//
// libc, BLAS and their kin choose their code once, at start-up, so a restored process may use any instruction
// that the old CPU had. The loader also sizes its register save area once, so wider vector registers than the
// old CPU's are no safer: the new MPI would use them, and the next lazily bound call would overrun that area.
// A parked thread's registers lie in a signal frame, which the kernel reads by the present CPU's layout.
#pragma once

#include <string>
#include <string_view>

namespace arch {

// This host's instruction sets, as words that /proc/cpuinfo uses, and the layout of its signal frames.
std::string cpu_features();

// Empty if a process from a CPU with `saved` can run on one with `here`. Otherwise "lacks avx2, fma" or such.
std::string cpu_mismatch(std::string_view saved, std::string_view here);

}  // namespace arch
