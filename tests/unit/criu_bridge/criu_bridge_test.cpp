#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/criu_run.hpp"
#include "criu_bridge/driver/dump.hpp"
#include "criu_bridge/driver/images.hpp"
#include "criu_bridge/driver/rehearsal.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/handover.hpp"
#include "criu_bridge/image_writer.hpp"
#include "criu_bridge/local_socket.hpp"
#include "criu_bridge/snapshot_wait.hpp"

namespace criu_bridge {
namespace {

using namespace std::string_literals;

template <class Action>
std::string failure_of(const Action& action) {
  try {
    action();
  } catch (const base::Error& error) {
    return error.what();
  }
  return "no failure";
}

TEST(Rehearsal, RealCriuDumpsAndRestoresThisProcess) {
  EXPECT_NO_THROW(rehearse(choose_criu(find_criu(""))));
}

TEST(Rehearsal, PassesOverACriuThatCannotStart) {
  std::vector<Criu> found = find_criu("");
  found.insert(found.begin(), {"/bin/false", found.front().privilege});
  EXPECT_NE(choose_criu(found).path, "/bin/false");
}

TEST(Rehearsal, NamesAProgramThatIsNotCriu) {
  EXPECT_NE(failure_of([] { rehearse(find_criu("/bin/true").front()); }).find("true ended without"),
            std::string::npos);
  EXPECT_NE(failure_of([] { find_criu("/no/criu"); }).find("CKPT_CRIU is '/no/criu'"), std::string::npos);
}

TEST(CriuLog, GivesTheCauseAndNotTheNoise) {
  EXPECT_EQ(explain_log("Error (criu/kerndat.c:1): a probe\n"
                        "(00.1) Error (criu/proc_parse.c:2): Can't handle /dev/x (y): z\n"
                        "Error (criu/cr-dump.c:3): Dumping FAILED.\n"),
            "Can't handle /dev/x (y): z");
  EXPECT_EQ(explain_log("Error (criu/kerndat.c:1): no vDSO"), "no vDSO");
  EXPECT_EQ(explain_log("Permission denied"), "Permission denied");
}

TEST(Lifeline, KillsItsTargetWhenItsHolderIsKilled) {
  const pid_t target = ::fork();
  if (target == 0) {
    ::alarm(60);
    ::pause();
  }
  const pid_t holder = ::fork();
  if (holder == 0) {
    const Lifeline lifeline(target);
    ::raise(SIGKILL);
  }
  reap(holder);
  EXPECT_EQ(describe_end(reap(target)), "was killed by SIGKILL");
}

TEST(Fields, KeepUsersTextAndIgnoreUnknownNames) {
  const Fields message(Fields().add("later", 1).add("a", "x=y \xff{}").add("ab", "no").add("a", "").bytes());
  EXPECT_EQ(message.all("a"), (std::vector<std::string>{"x=y \xff{}", ""}));
  EXPECT_THROW(message.number("a"), base::Error);
  EXPECT_THROW(message.text("b"), base::Error);
}

TEST(Fields, FramesHaveALimit) {
  const std::string bytes = frame("abc") + "\xff\xff\xff\xff";
  std::string_view rest = std::string_view(bytes).substr(0, 6);
  EXPECT_FALSE(take_frame(rest));
  rest = bytes;
  EXPECT_EQ(take_frame(rest), "abc");
  EXPECT_THROW(take_frame(rest), base::Error);
}

WriteRequest request_from(const std::string& body) {
  const auto pipe = make_pipe();
  const std::string bytes = frame(body);
  base::write_all(pipe[1].get(), bytes.data(), bytes.size());
  return read_write_request(pipe[0].get());
}

// Images hold a library that sends exactly this. Never change it: add a case for a new version instead.
TEST(Releases, TheWriterUnderstandsTheLibraryOfTheFirstRelease) {
  const WriteRequest request = request_from(
      "version=1\0release=0.1.0\0snapshot=12\0dir=/a b\0checkpoint=3\0rank=2\0criu=\0runs_on=0\0log_level=3\0"
      "compress=none\0sync=/x\0sync=/y\0"s);
  EXPECT_EQ(request.snapshot, 12);
  EXPECT_EQ(request.dir, "/a b");
  EXPECT_EQ(request.checkpoint, 3U);
  EXPECT_EQ(request.rank, 2);
  EXPECT_FALSE(request.job_runs_on);
  EXPECT_EQ(request.log_level, base::LogLevel::Warn);
  EXPECT_EQ(request.compression, base::Compression::None);
  EXPECT_EQ(request.files_to_sync, (std::vector<std::string>{"/x", "/y"}));
}

// Plays the library of the first release, byte for byte. Never change it either.
[[noreturn]] void receive_as_first_release() {
  wait_for_restore();
  const base::ScopedFd socket = connect_to(fmt::format("@ckptpmpi-handover-{:x}", wake_key()));
  send_bytes(socket.get(), frame("version=1\0release=0.1.0\0"s));
  const std::string message = '\0' + read_frame(socket.get()).value_or("");
  for (const char* field :
       {"dir=/d", "tool=/t", "mpi=mpich", "checkpoint=4", "milliseconds=1500", "fd=2", "env=A=b"}) {
    if (message.find('\0' + std::string(field) + '\0') == std::string::npos) ::_exit(1);
  }
  ::_exit(receive_descriptor(socket.get()) && send_bytes(socket.get(), frame("")) ? 0 : 1);
}

TEST(Releases, TheShepherdUnderstandsTheLibraryOfTheFirstRelease) {
  const pid_t pid = ::fork();
  if (pid == 0) receive_as_first_release();
  OwnedChild child(pid);
  await_snapshot(pid);
  send_handover(pid, {{2}, {"A=b"}, "/d", "/t", "mpich", "", "", {}, 4, 1.5});
  EXPECT_EQ(child.wait(), 0);
}

TEST(Releases, ANewerLibraryIsRefusedByName) {
  EXPECT_NE(failure_of([] { request_from("version=999\0release=9.9\0"s); }).find("ckptpmpi 9.9"),
            std::string::npos);
}

TEST(Images, AnEditKeepsFieldsThatWeDoNotKnow) {
  const std::string header = "12345678";
  Images images{{"files.img", header + frame("\x08\x01\x10\x05\x1a\x05\x08\x05\x32\x01x"s)}};
  redirect_files(images, {{"x", "y"}});
  EXPECT_EQ(images["files.img"], header + frame("\x10\x05\x1a\x05\x08\x05\x32\x01y\x08\x01"s));
  images["files.img"].pop_back();
  EXPECT_THROW(redirect_files(images, {}), base::Error);
}

}  // namespace
}  // namespace criu_bridge
