// One sandbox's flows, summed by destination and verdict, in a file that outlives the agent.
#pragma once

#include <array>
#include <cstring>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/host/files.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

// Text of a fixed size, cut if need be.
template <std::size_t kSize>
struct FixedText {
  std::array<char, kSize> bytes{};

  FixedText() = default;
  FixedText(std::string_view text) { text.copy(bytes.data(), kSize); }  // NOLINT(google-explicit-constructor)
  std::string_view text() const { return {bytes.data(), ::strnlen(bytes.data(), kSize)}; }
};

struct TallyRow {
  struct Key {
    FixedText<256> host;  // or the address
    FixedText<64> rule;
    FixedText<128> credentials;
    FixedText<64> model;
    FixedText<4> protocol;
    std::uint16_t port = 0;
    Layer layer{};
    Verdict verdict{};
    Reason reason{};
    bool is_address = false;
    bool inbound = false;
    bool folded = false;  // it stands for all of its verdict that found no room
    bool unchecked = false;
    Action action{};  // only in a budget's sums
    std::array<char, 2> reserved{};

    // Was it allowed, and then did not complete?
    bool has_failed() const {
      return verdict == Verdict::allow && reason != Reason::none && reason != Reason::allowed &&
             reason != Reason::unchecked_address;
    }
  } key;
  std::uint64_t count = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  TokenUsage tokens;
  std::int64_t first_ns = 0;
  std::int64_t last_ns = 0;
  std::uint64_t pid = 0;  // of the latest
  FixedText<16> comm;
};

class Tally {
 public:
  // For each verdict, so that noise of one kind crowds out no other.
  static constexpr std::size_t kMaxRows = 256;

  // Takes what the file holds, if there is one.
  explicit Tally(fs::path file);

  void add(const FlowEvent& event);
  // Under a key of the caller's making. One that is `folded` always gets a row.
  void add(const TallyRow::Key& key, const FlowEvent& event, std::uint64_t count);
  // Has the key a row, or its verdict fewer than `max_rows`?
  bool has_room(const TallyRow::Key& key, std::size_t max_rows) const;
  // Also removes the file.
  void clear();
  // Writes the rows that have changed. False if that failed; they are tried again next time.
  bool save();
  const std::vector<TallyRow>& rows() const { return rows_; }

 private:
  std::optional<std::size_t> find(const TallyRow::Key& key) const;
  std::size_t row_for(const TallyRow::Key& key);
  std::size_t insert(const TallyRow& row);

  fs::path path_;
  Descriptor file_;
  std::vector<TallyRow> rows_;
  std::unordered_multimap<std::size_t, std::size_t> places_;  // by the key's hash
  std::array<std::size_t, 3> rows_of_verdict_{};
  std::set<std::size_t> changed_;
  std::size_t latest_ = 0;
};

// A worker can claim any number, which must not wrap a total round to a small one.
constexpr void add_up(std::uint64_t& total, std::uint64_t more) {
  total = more > UINT64_MAX - total ? UINT64_MAX : total + more;
}

constexpr void add_up(TokenUsage& total, const TokenUsage& more) {
  add_up(total.input, more.input);
  add_up(total.output, more.output);
  add_up(total.cache_read, more.cache_read);
  add_up(total.cache_write, more.cache_write);
}

}  // namespace postern
