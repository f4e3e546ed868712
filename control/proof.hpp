// How both ends of a connection show that they know the job's token, without sending it.
//
//   dialler  ─ Knock:   its random number, and a proof over it ──────────►  listener
//            ◄─ Welcome: another random number, and a proof over both ───
//            ── Entry:   a proof over both ──────────────────────────────►
//
// Each is a Hello, and its proof also covers the Hello's other fields. A knock can be replayed, and earns
// only a welcome. It is there so that a stranger is sent nothing at all.
#pragma once

#include <array>
#include <cstdint>

#include "control/address.hpp"
#include "control/message.hpp"

namespace control {

using Nonce = std::array<std::uint8_t, 16>;
using Proof = std::array<std::uint8_t, 16>;

// Its layout never changes, so that any two releases can tell that they differ.
struct Hello {
  static constexpr std::int32_t kCommand = -1;
  static constexpr std::array<char, 8> kMagic{'c', 'k', 'p', 't', 'p', 'm', 'p', 'i'};

  std::array<char, 8> magic = kMagic;
  std::uint64_t version = kProtocolVersion;
  std::int32_t from = kCommand;
  std::int32_t to = 0;
  std::uint64_t received = 0;
  Nonce nonce{};
  Proof proof{};
};

// One end's part. Throws base::Error if the kernel has no random bytes.
class Handshake {
 public:
  enum class Step : std::uint8_t { Knock, Welcome, Entry };

  explicit Handshake(const Token& token) : token_(token) {}

  Hello sign(Step step, Hello hello);
  bool check(Step step, const Hello& hello);

 private:
  Proof proof_of(Step step, const Hello& hello) const;

  Token token_;
  std::array<Nonce, 2> nonces_{};  // of the knock and of the welcome
};

// HChaCha20: a new key from a key and 16 bytes.
Token derive_key(const Token& key, const Nonce& input);

}  // namespace control
