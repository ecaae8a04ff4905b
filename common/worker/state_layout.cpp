#include "common/worker/state_layout.hpp"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "common/policy/host.hpp"

namespace postern {
namespace {

constexpr std::size_t kLowWord = 12;

std::uint32_t low_word(const Address& address) {
  std::uint32_t word = 0;
  std::memcpy(&word, &address.bytes[kLowWord], sizeof word);
  return ntohl(word);
}

}  // namespace

void format_state_file(int fd) {
  check(::ftruncate(fd, sizeof(StateLayout)), "size the state file");
  const StateHeader header;
  if (check(::pwrite(fd, &header, sizeof header, 0), "write the state file") != sizeof header) {
    throw Error("cannot write the state file: its file system is full");
  }
}

StateMapping::StateMapping(int fd) {
  StateHeader header{.magic = 0};
  check(::pread(fd, &header, sizeof header, 0), "read the state file");
  if (header.magic != kStateFileMagic) throw Error("the state file is damaged: its header is not postern's");
  if (header.version != kStateFileVersion) {
    throw Error("the state file has version {}, and this program reads version {}", header.version,
                kStateFileVersion);
  }
  struct stat status{};
  check(::fstat(fd, &status), "examine the state file");
  if (status.st_size != sizeof(StateLayout)) {
    throw Error("the state file has {} bytes instead of {}", status.st_size, sizeof(StateLayout));
  }
  void* memory = ::mmap(nullptr, sizeof(StateLayout), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) check(-1, "map the state file");
  layout_ = static_cast<StateLayout*>(memory);
}

StateMapping::~StateMapping() {
  ::munmap(layout_, sizeof(StateLayout));
}

bool StateMapping::back(const void* start, std::size_t size) const {
  char* const base = reinterpret_cast<char*>(layout_);
  const auto offset = static_cast<std::size_t>(static_cast<const char*>(start) - base);
  for (std::size_t part = offset / kSmallestPage; size != 0 && part * kSmallestPage < offset + size; ++part) {
    if (backed_[part]) continue;
    const auto page = static_cast<std::size_t>(::getpagesize());
    if (::madvise(base + part * kSmallestPage / page * page, page, MADV_POPULATE_READ) != 0) return false;
    backed_[part] = true;
  }
  return true;
}

bool StateMapping::read_ring(std::uint32_t lane, std::uint64_t position, void* target,
                             std::size_t size) const {
  const auto& ring = layout_->rings[lane];
  const std::size_t offset = position % kLaneBytes;
  const std::size_t first = std::min(size, kLaneBytes - offset);
  if (!back(&ring[offset], first) || !back(ring.data(), size - first)) return false;
  std::copy_n(ring.data(), size - first, std::copy_n(&ring[offset], first, static_cast<char*>(target)));
  return true;
}

bool StateMapping::write_ring(std::uint32_t lane, std::uint64_t position, const void* source,
                              std::size_t size) const {
  auto& ring = layout_->rings[lane];
  const auto* bytes = static_cast<const char*>(source);
  const std::size_t offset = position % kLaneBytes;
  const std::size_t first = std::min(size, kLaneBytes - offset);
  if (!back(&ring[offset], first) || !back(ring.data(), size - first)) return false;
  std::copy_n(bytes, first, &ring[offset]);
  std::copy_n(bytes + first, size - first, ring.data());
  return true;
}

std::uint32_t StateMapping::name_count() const {
  return std::min(layout_->name_count.load(std::memory_order_acquire), kNameSlots);
}

std::optional<std::string> StateMapping::name_at(std::uint32_t slot) const {
  if (slot >= name_count() || !back(&layout_->names[slot], sizeof(NameSlot))) return std::nullopt;
  const NameSlot copy = layout_->names[slot];
  std::atomic_signal_fence(std::memory_order_seq_cst);  // or the compiler may read the file twice
  if (copy.length > kMaxNameLength) return std::nullopt;
  return normalize_host({copy.text.data(), copy.length});
}

std::optional<Address> address_of_slot(std::uint32_t slot, const Cidr& range) {
  const unsigned host_bits = std::min(128U - range.bits, 32U);
  if (slot >= kNameSlots || std::uint64_t{slot} + 2 >= std::uint64_t{1} << host_bits) return std::nullopt;
  Address address = range.base;
  const std::uint32_t word = htonl(low_word(range.base) + slot + 1);
  std::memcpy(&address.bytes[kLowWord], &word, sizeof word);
  return address;
}

std::optional<std::uint32_t> slot_of_address(const Address& address, const SyntheticRanges& ranges) {
  const Cidr& range = address.is_v4() ? ranges.v4 : ranges.v6;
  const std::uint32_t slot = low_word(address) - low_word(range.base) - 1;
  if (address_of_slot(slot, range) != address) return std::nullopt;
  return slot;
}

}  // namespace postern
