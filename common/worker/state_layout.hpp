// The bytes of a state file, shared by its reader and its writer. A change here needs a new version.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>

#include "common/worker/state_file.hpp"

namespace postern {

constexpr std::uint64_t kStateFileMagic = 0x73'6e'72'65'74'73'6f'70;  // "posterns"
constexpr std::size_t kLaneBytes = std::size_t{1} << 20;
constexpr std::uint32_t kNameSlots = 65536;
constexpr std::size_t kMaxNameLength = 253;
constexpr std::size_t kUploadAccounts = 4096;

enum class Counter : std::uint8_t { connections, requests, denials, bytes_out, bytes_in, events_dropped };
constexpr std::size_t kCounters = 6;

struct StateHeader {
  std::uint64_t magic = kStateFileMagic;
  std::uint32_t version = kStateFileVersion;
  std::uint32_t reserved = 0;
};

// Positions count bytes and never wrap. An event exists once `written` has moved past it.
struct LaneControl {
  alignas(64) std::atomic<std::uint64_t> written;
  std::atomic<std::uint64_t> open_flows;
  std::array<std::atomic<std::uint64_t>, kCounters> counters;
  alignas(64) std::atomic<std::uint64_t> consumed;
};

struct NameSlot {
  std::uint8_t length;
  std::uint8_t wildcard;
  std::array<char, kMaxNameLength + 1> text;
};

// The bytes sent under one rule with maxUpload, by all of the sandbox's workers.
struct UploadAccount {
  std::atomic<std::uint64_t> key;  // zero while the account is free
  std::atomic<std::uint64_t> spent;
};

struct StateLayout {
  StateHeader header;
  std::atomic<std::uint32_t> name_count;  // a name exists once this has moved past its slot
  std::array<LaneControl, kLanes> lanes;
  std::array<NameSlot, kNameSlots> names;
  alignas(4096) std::array<std::array<char, kLaneBytes>, kLanes> rings;
  std::array<UploadAccount, kUploadAccounts> uploads;
};

// The texts of an event, in the order in which they follow its record, and where each is cut.
struct EventText {
  std::string_view FlowEvent::* field;
  std::size_t longest;
};
constexpr std::size_t kMaxOperationsText = 2048;
constexpr std::array<EventText, 9> kEventTexts{{{&FlowEvent::rule, 256},
                                                {&FlowEvent::host, 256},
                                                {&FlowEvent::method, 32},
                                                {&FlowEvent::path, 1024},
                                                {&FlowEvent::credentials, 512},
                                                {&FlowEvent::comm, 16},
                                                {&FlowEvent::detail, 256},
                                                {&FlowEvent::model, 256},
                                                {&FlowEvent::operations, kMaxOperationsText}}};

struct EventRecord {
  std::int64_t time_ns;
  std::uint64_t bytes_out;
  std::uint64_t bytes_in;
  std::uint64_t duration_ms;
  TokenUsage tokens;
  std::array<std::uint8_t, 16> address;
  std::uint32_t pid;
  std::uint16_t port;
  std::uint16_t status;
  std::array<std::uint16_t, kEventTexts.size() - 1> text_lengths;
  Layer layer;
  Verdict verdict;
  Action action;
  Reason reason;
  std::uint8_t has_address;
  std::uint8_t unchecked;
  std::uint16_t last_text_length;  // a worker of release 0.1.0 leaves it zero

  std::uint16_t& text_length(std::size_t text) {
    return text < text_lengths.size() ? text_lengths[text] : last_text_length;
  }
  std::uint16_t text_length(std::size_t text) const {
    return text < text_lengths.size() ? text_lengths[text] : last_text_length;
  }
  std::size_t size_of_texts() const {
    return std::accumulate(text_lengths.begin(), text_lengths.end(), std::size_t{last_text_length});
  }
};
static_assert(sizeof(EventRecord) == 112 && sizeof(NameSlot) == 256);

// Owns the mapping of a state file.
class StateMapping {
 public:
  // Throws Error if the file has another version or size.
  explicit StateMapping(int fd);
  StateMapping(const StateMapping&) = delete;
  StateMapping& operator=(const StateMapping&) = delete;
  ~StateMapping();

  StateLayout& layout() const { return *layout_; }
  // Gives these bytes of the layout their pages. False if the tmpfs has no room, when touching them would
  // raise SIGBUS. The first page always has its own.
  [[nodiscard]] bool back(const void* start, std::size_t size) const;
  // Both wrap round the end of the ring, and fail as back() does.
  [[nodiscard]] bool read_ring(std::uint32_t lane, std::uint64_t position, void* target,
                               std::size_t size) const;
  [[nodiscard]] bool write_ring(std::uint32_t lane, std::uint64_t position, const void* source,
                                std::size_t size) const;
  std::uint32_t name_count() const;
  // A copy, so that it cannot change after it has been checked. Nothing if the slot holds no host name.
  std::optional<std::string> name_at(std::uint32_t slot) const;

 private:
  static constexpr std::size_t kSmallestPage = 4096;

  StateLayout* layout_ = nullptr;
  mutable std::bitset<sizeof(StateLayout) / kSmallestPage + 1> backed_;
};

// The name in slot N has the range's address N + 1. Nothing if that lies outside the range, or is its last.
std::optional<Address> address_of_slot(std::uint32_t slot, const Cidr& range);
std::optional<std::uint32_t> slot_of_address(const Address& address, const SyntheticRanges& ranges);

}  // namespace postern
