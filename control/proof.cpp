#include "control/proof.hpp"

#include <algorithm>
#include <bit>

namespace control {
namespace {

using Row = std::array<std::uint32_t, 4>;

// ChaCha's quarter round on each column of the four rows or, with a slant of 1, on each diagonal.
void mix_rows(std::array<Row, 4>& rows, std::size_t slant) {
  for (std::size_t column = 0; column < 4; ++column) {
    const auto word = [&](std::size_t row) -> std::uint32_t& {
      return rows[row][(column + row * slant) % 4];
    };
    word(3) = std::rotl(word(3) ^ (word(0) += word(1)), 16);
    word(1) = std::rotl(word(1) ^ (word(2) += word(3)), 12);
    word(3) = std::rotl(word(3) ^ (word(0) += word(1)), 8);
    word(1) = std::rotl(word(1) ^ (word(2) += word(3)), 7);
  }
}

Nonce first_half(const Token& token) { return std::bit_cast<std::array<Nonce, 2>>(token.bytes)[0]; }

}  // namespace

Token derive_key(const Token& key, const Nonce& input) {
  constexpr Row kConstants{0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};  // "expand 32-byte k"
  constexpr std::size_t kRounds = 20;
  const auto [low, high] = std::bit_cast<std::array<Row, 2>>(key.bytes);
  std::array<Row, 4> rows{kConstants, low, high, std::bit_cast<Row>(input)};
  for (std::size_t round = 0; round < kRounds; ++round) mix_rows(rows, round % 2);
  return std::bit_cast<Token>(std::array<Row, 2>{rows[0], rows[3]});
}

// Each block of the message turns the key into the next. That is a sound MAC since all have the same length.
Proof Handshake::proof_of(Step step, const Hello& hello) const {
  const std::array<std::int32_t, 4> parties{hello.from, hello.to, static_cast<std::int32_t>(step), 0};
  const std::array<std::uint64_t, 2> numbers{hello.version, hello.received};
  Token key = token_;
  for (const Nonce& block :
       {std::bit_cast<Nonce>(parties), std::bit_cast<Nonce>(numbers), nonces_[0], nonces_[1]})
    key = derive_key(key, block);
  return first_half(key);
}

Hello Handshake::sign(Step step, Hello hello) {
  if (step != Step::Entry)
    nonces_.at(static_cast<std::size_t>(step)) = hello.nonce = first_half(random_token());
  hello.proof = proof_of(step, hello);
  return hello;
}

// Takes the same time wherever the proofs differ.
bool Handshake::check(Step step, const Hello& hello) {
  if (step != Step::Entry) nonces_.at(static_cast<std::size_t>(step)) = hello.nonce;
  const Proof expected = proof_of(step, hello);
  unsigned difference = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) difference |= expected[i] ^ hello.proof[i];
  return difference == 0;
}

}  // namespace control
