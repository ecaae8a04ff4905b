#include "agent/manager/lifecycle/kernel_events.hpp"

#include <linux/bpf.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kRingBatch = 4096;
// By postern_action.
constexpr std::array kActions{Action::connect, Action::send,   Action::accept, Action::socket,
                              Action::bind,    Action::option, Action::send};

const auto kPageBytes = static_cast<std::size_t>(::getpagesize());

std::chrono::system_clock::time_point wall_time(std::uint64_t boot_ns) {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  const std::int64_t age = now.tv_sec * 1'000'000'000 + now.tv_nsec - static_cast<std::int64_t>(boot_ns);
  return std::chrono::system_clock::now() - std::chrono::nanoseconds(age);
}

std::string_view transport_name(std::uint8_t protocol) {
  if (protocol == 0) return "";
  return protocol == IPPROTO_TCP ? "tcp" : "udp";
}

std::string detail_of(const postern_event& event) {
  const auto& arguments = event.arguments;
  switch (event.action) {
    case POSTERN_ACTION_SOCKET:
      return fmt::format("family {}, type {}, protocol {}", arguments[0], arguments[1], arguments[2]);
    case POSTERN_ACTION_OPTION:
      return fmt::format("level {}, option {}", arguments[0], arguments[1]);
    case POSTERN_ACTION_BIND:
      return fmt::format("port {}", arguments[0]);
    case POSTERN_ACTION_FRAME:
      return fmt::format("EtherType {:#06x}, protocol {}", arguments[0], arguments[1]);
    default:
      return std::string(transport_name(event.protocol));
  }
}

}  // namespace

FlowEvent event_of(const KernelFlow& flow) {
  const auto& [key, value] = flow;
  const auto reason = static_cast<Reason>(key.reason);
  FlowEvent event{.time = wall_time(value.traffic.last_ns),
                  .verdict = reason == Reason::allowed ? Verdict::allow : Verdict::deny,
                  .action = Action::traffic,
                  .reason = reason,
                  .rule = {value.rule, ::strnlen(value.rule, sizeof value.rule)},
                  .port = key.port,
                  .bytes_out = value.traffic.bytes_out,
                  .bytes_in = value.traffic.bytes_in,
                  .pid = value.pid,
                  .comm = {value.comm, ::strnlen(value.comm, sizeof value.comm)},
                  .protocol = transport_name(key.protocol),
                  .inbound = key.route == POSTERN_ROUTE_INBOUND};
  if (key.protocol != 0) std::memcpy(event.address.emplace().bytes.data(), &key.address, sizeof key.address);
  return event;
}

KernelEvents::KernelEvents(EventLoop& loop, EventRing ring, Sink sink)
    : ring_(std::move(ring)), sink_(std::move(sink)) {
  if (!ring_.map) return;
  consumer_ = map(0, kPageBytes, PROT_READ | PROT_WRITE);
  producer_ = map(kPageBytes, kPageBytes + 2 * std::size_t{ring_.bytes}, PROT_READ);
  watch_.emplace(loop, ring_.map.get());
  watch();
}

void KernelEvents::Unmap::operator()(std::byte* start) const {
  ::munmap(start, bytes);
}

KernelEvents::Mapping KernelEvents::map(std::size_t offset, std::size_t bytes, int protection) const {
  void* start = ::mmap(nullptr, bytes, protection, MAP_SHARED, ring_.map.get(), static_cast<off_t>(offset));
  check(start == MAP_FAILED ? -1 : 0, "open the kernel's ring of events");
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

void KernelEvents::watch() {
  watch_->when_readable([this] {
    drain();
    watch();
  });
}

void KernelEvents::collect() {
  // More than the ring holds, and an end to a flood that outruns the reader.
  constexpr int kBatchesInFullRing = 16;
  for (int batch = 0; ring_.map && batch < kBatchesInFullRing; ++batch) {
    if (drain()) return;
  }
}

// It returns after a batch, so that a flood cannot hold the caller. Says whether the ring is now empty.
bool KernelEvents::drain() noexcept {
  const std::atomic_ref consumed(*reinterpret_cast<unsigned long*>(consumer_.get()));
  const std::atomic_ref produced(*reinterpret_cast<unsigned long*>(producer_.get()));
  for (std::size_t count = 0; count < kRingBatch; ++count) {
    const unsigned long position = consumed.load();
    if (position >= produced.load()) return true;
    std::byte* record = producer_.get() + kPageBytes + (position & (ring_.bytes - 1));
    const std::uint32_t header = std::atomic_ref(*reinterpret_cast<std::uint32_t*>(record)).load();
    if ((header & BPF_RINGBUF_BUSY_BIT) != 0) return true;
    const std::uint32_t length = header & ~std::uint32_t{BPF_RINGBUF_DISCARD_BIT};
    if (length == header) deliver({record + BPF_RINGBUF_HDR_SZ, length});
    consumed.store(position + (BPF_RINGBUF_HDR_SZ + length + 7) / 8 * 8);
  }
  return false;
}

void KernelEvents::deliver(std::span<const std::byte> bytes) const {
  postern_event raw{};
  std::memcpy(&raw, bytes.data(), std::min(bytes.size(), sizeof raw));
  const std::string detail = detail_of(raw);
  FlowEvent event{.time = wall_time(raw.time_ns),
                  .verdict = raw.denied != 0 ? Verdict::deny : Verdict::allow,
                  .action = kActions[raw.action % kActions.size()],
                  .reason = static_cast<Reason>(raw.reason),
                  .rule = {raw.rule, ::strnlen(raw.rule, sizeof raw.rule)},
                  .port = raw.port,
                  .pid = raw.pid,
                  .comm = {raw.comm, ::strnlen(raw.comm, sizeof raw.comm)},
                  .detail = detail,
                  .protocol = transport_name(raw.protocol),
                  .inbound = raw.action == POSTERN_ACTION_ACCEPT};
  if (raw.protocol != 0) std::memcpy(event.address.emplace().bytes.data(), &raw.address, sizeof raw.address);
  sink_(raw.sandbox, event);
}

}  // namespace postern
