#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <iostream>

#include "base/error.hpp"
#include "platform/glibc/self_test.hpp"
#include "platform/glibc/streams.hpp"

namespace platform::glibc {
namespace {

std::string refusal_of(const CLibrary& library) {
  try {
    self_test(Host::Program, library);
  } catch (const base::Error& error) {
    return error.what();
  }
  return "";
}

// Ends a child process, in which a test has changed the C library.
[[noreturn]] void exit_with_verdict() {
  const std::string refusal = refusal_of(running_c_library());
  std::cerr << refusal << '\n';
  ::_exit(refusal.empty() ? 0 : 1);
}

TEST(SelfTestDeathTest, EachAssumptionHoldsHere) {
  for (const Assumption& assumption : assumptions())
    EXPECT_EXIT(::_exit(assumption.holds() ? 0 : 1), testing::ExitedWithCode(0), "") << assumption.subject;
}

TEST(SelfTest, NamesTheRunningLibrary) {
  EXPECT_EQ(running_c_library().describe(), std::string("glibc ") + ::gnu_get_libc_version());
}

TEST(SelfTest, RefusesAnotherLibraryAndAnOldReleaseByName) {
  for (const CLibrary& library : {CLibrary{"ld-musl-x86_64.so.1", ""}, {"glibc", "2.27"}, {"glibc", "2.9"}}) {
    EXPECT_TRUE(refusal_of(library).starts_with("the C library is " + library.describe() +
                                                ", and checkpoints need glibc 2.28 or later. Run the job"));
  }
}

TEST(SelfTest, AcceptsALaterReleaseThatBehavesTheSame) {
  EXPECT_EQ(refusal_of({"glibc", "2.100"}), "");
  EXPECT_EQ(refusal_of({"glibc", "3.0"}), "");
}

TEST(SelfTestDeathTest, RefusesALibraryThatKeepsTheThreadIdElsewhere) {
  pid_t elsewhere = 0;
  EXPECT_EXIT(
      (::syscall(SYS_set_tid_address, &elsewhere), exit_with_verdict()), testing::ExitedWithCode(1),
      "the C library, glibc 2\\.[0-9.]+, differs .* in its record of a thread, so .* Use a later ckptpmpi");
}

TEST(SelfTestDeathTest, RefusesStreamTablesInAnotherOrder) {
  const auto swap_slots = [] {
    const auto seek =
        reinterpret_cast<decltype(StreamTransfers::write)>(::dlsym(RTLD_DEFAULT, "_IO_file_seek"));
    replace_stream_transfers({seek, own_stream_transfers().read});
    ::_exit(refusal_of(running_c_library()).find("in the functions behind a FILE,") != std::string::npos ? 1
                                                                                                         : 0);
  };
  EXPECT_EXIT(swap_slots(), testing::ExitedWithCode(1), "");
}

TEST(StreamsDeathTest, WritesPassThroughTheReplacementAndTheSelfTestAllowsThat) {
  const auto write_through_ours = [] {
    const auto shout = [](FILE* stream, const void*, ssize_t size) {
      return ::write(descriptor_of(stream), "replaced", 8) == 8 ? size : 0;
    };
    replace_stream_transfers({shout, own_stream_transfers().read});
    std::fputs("plain", stderr);
    exit_with_verdict();
  };
  EXPECT_EXIT(write_through_ours(), testing::ExitedWithCode(0), "^replaced");
}

}  // namespace
}  // namespace platform::glibc
