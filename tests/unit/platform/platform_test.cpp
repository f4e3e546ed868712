#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "platform/cpu.hpp"
#include "platform/elf_file.hpp"
#include "platform/processes.hpp"

namespace platform {
namespace {

TEST(Cpu, MayGainInstructionsButNeitherLoseAnyNorWidenItsRegisters) {
  using arch::cpu_mismatch;
  EXPECT_NE(arch::cpu_features().find("sse2 "), std::string::npos);
  EXPECT_EQ(cpu_mismatch("sse2 avx ", "avx sse2 avx2 "), "");
  EXPECT_TRUE(cpu_mismatch("sse2 avx avx2 fma ", "sse2 avx ").starts_with("lacks avx2, fma,"));
  EXPECT_NE(cpu_mismatch("frame-part-5-at-1088 ", "frame-part-5-at-832 ").find("layout"), std::string::npos);
  EXPECT_NE(cpu_mismatch("frame-size-1088 ", "frame-size-832 ").find("layout"), std::string::npos);
  EXPECT_EQ(cpu_mismatch("frame-size-832 ", "frame-size-1088 "), "");
  EXPECT_EQ(cpu_mismatch(arch::cpu_features(), arch::cpu_features()), "");
  EXPECT_NE(cpu_mismatch("avx ", "avx avx512f ").find("avx512f"), std::string::npos);
}

TEST(Processes, AChildIsReadWhateverItsNameHolds) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::prctl(PR_SET_NAME, "a) R 7 (b"));
  siginfo_t end{};
  ASSERT_EQ(::waitid(P_PID, child, &end, WEXITED | WNOWAIT), 0);
  const ProcessState state = state_of(child);
  EXPECT_TRUE(state.is_zombie);
  EXPECT_EQ(state.parent, ::getpid());
  EXPECT_EQ(state.exit_signal, SIGCHLD);
  EXPECT_GE(state.start_time, state_of(::getpid()).start_time);
  EXPECT_EQ(process_name(child), "a) R 7 (b");
  EXPECT_TRUE(descends_from(child, ::getppid()));
  EXPECT_EQ(family_of(::getpid()), (std::vector{::getpid(), child}));
  EXPECT_EQ(child_processes(), std::vector{child});
  ::waitpid(child, nullptr, 0);
  EXPECT_EQ(parent_process(child), 0);
}

TEST(Procfs, TakesTheMarkOffADeletedFile) {
  EXPECT_EQ(name_before_deletion("/a/b (deleted)"), "/a/b");
  EXPECT_EQ(name_before_deletion("/a (deleted)/b"), std::nullopt);
  EXPECT_EQ(without_deletion_mark("/a/b"), "/a/b");
}

TEST(Procfs, TheBootIdIsOneWord) { EXPECT_EQ(boot_id().size(), 36); }

TEST(ElfFile, ReadsThisProgramAndRejectsOtherFiles) {
  EXPECT_EQ(std::ranges::count(read_imports("/proc/self/exe").libraries, "libc.so.6"), 1);
  EXPECT_THROW(read_imports("/proc/self/status"), base::Error);
  const std::string head = read_kernel_file("/proc/self/exe").substr(0, 4096);
  EXPECT_EQ(kind_of_program(head), ProgramKind::Dynamic);
  EXPECT_EQ(kind_of_program(head.substr(0, 20)), ProgramKind::Unknown);
  EXPECT_EQ(kind_of_program("#!/bin/sh\n"), ProgramKind::Unknown);
}

}  // namespace
}  // namespace platform
