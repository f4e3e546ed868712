// How a snapshot waits to be dumped, and how it learns that it has been restored.
//
// It has no descriptor to listen on, so it waits for a queued signal whose value is an order. It shows
// through its name in /proc that it is ready. Stopping itself would be simpler, but batch systems send
// SIGCONT, and checkpoint signals, to every process of a job. Every signal that is not an order is thrown
// away.
//
// Images hold this code: what the orders and names mean can never change.
#pragma once

#include <cstdint>
#include <string_view>

namespace criu_bridge {

// Both take a line of /proc/PID/maps, and are async-signal-safe. The snapshot puts ordinary anonymous memory
// in the place of huge pages and of deleted files. A mapping that it cannot read stays, for the writer to
// name.
void copy_huge_pages(std::string_view line);
bool is_private_and_deleted(std::string_view line);

// Returns once a writer is about to dump the snapshot. Work before that would take the core from a rank that
// has yet to run on. Every signal must be blocked. Async-signal-safe.
void wait_for_writer();

// The last call of the snapshot, which leads a session and has one thread, no descriptors and no shared
// mappings. It blocks every signal and moves to "/". It returns only in a restored process, which is then a
// child of its shepherd, dies with it, and still has all signals blocked. Async-signal-safe.
void wait_for_restore();

// What woke this process: the key to its shepherd's handover socket.
std::uint64_t wake_key();

inline constexpr int kOrderSignal = 64;
inline constexpr std::uint64_t kPrepare = 0;
inline constexpr std::uint64_t kEnterUserNamespace = 1;
// Plus the sender's descriptor of a PageWindow. Only for a snapshot that has kNameWhenServing.
inline constexpr std::uint64_t kServePages = 2;
inline constexpr std::uint64_t kLeastWakeKey = std::uint64_t{1} << 32;
inline constexpr const char* kNameWhenForked = "ckpt-snapshot.";  // a member's
inline constexpr const char* kNameWhenReady = "ckpt-snapshot";
// Ready too, and able to serve its pages first. Those of earlier releases are not.
inline constexpr const char* kNameWhenServing = "ckpt-snapshot>";
inline constexpr const char* kNameWhenEntered = "ckpt-snapshot+";
inline constexpr const char* kNameWhenRefused = "ckpt-snapshot-";

}  // namespace criu_bridge
