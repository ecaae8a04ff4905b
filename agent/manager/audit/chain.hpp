// Where the hash chain stands, and how much of it each destination has.
#pragma once

#include <array>
#include <cstdint>

#include "agent/manager/audit/signatures.hpp"

namespace postern {

// With a signing key, no more records than this follow one another without a checkpoint.
constexpr std::uint64_t kMaxUnsigned = 1000;
constexpr std::size_t kMaxSinks = 2;

struct ChainLink {
  std::uint64_t seq = 0;
  Digest hash;  // of that record's line
};

// Records that a destination did not get, though it has later ones.
struct ChainLoss {
  ChainLink after;
  std::uint64_t count = 0;
};

// It is kept as these bytes, in the state directory, from one agent to the next. It fits in one page, so it
// is saved whole or not at all, and also when its file system is full.
struct Chain {
  static constexpr std::size_t kMaxLosses = 8;

  struct Reader {
    ChainLink has;  // the last record that it took
    std::uint64_t in_use = 0;
  };

  std::uint64_t version = 1;
  std::array<char, 36> boot_id{};
  std::array<char, 16> name{};
  std::array<char, 4> reserved{};
  ChainLink head;
  std::uint64_t signed_seq = 0;
  std::array<Reader, kMaxSinks> readers;

  // The rest may be missing from a file, and is then zero.
  std::array<std::array<ChainLoss, kMaxLosses>, kMaxSinks> undeclared{};
  // Events that are being recorded, and that their source still holds.
  std::uint64_t unsettled_sandbox = 0;
  std::uint64_t unsettled_events = 0;
  std::uint64_t sums_unsaved = 0;  // 1 while some sandbox's sums are only in memory

  static Chain begin();
  // The one that `file` holds, if it is of this boot and version.
  static std::optional<Chain> read(int file);
  bool save(int file) const;

  std::string_view id() const { return {name.data(), name.size()}; }
  std::string_view boot() const { return {boot_id.data(), boot_id[0] == 0 ? 0 : boot_id.size()}; }
};

}  // namespace postern
