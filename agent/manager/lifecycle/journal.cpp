#include "agent/manager/lifecycle/journal.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <cstring>
#include <tuple>

#include "agent/manager/lifecycle/kernel_events.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kBatch = 1024;
// More than a lane holds, and an end to a worker that writes as fast as it is read.
constexpr int kBatchesInFullLanes = 64;
constexpr std::chrono::seconds kSumsInterval{2};
constexpr const char* kStateFile = "state";
constexpr const char* kDropsFile = "drops-recorded";
constexpr const char* kTrafficFile = "traffic-recorded";

// The file holds the flows as they were when they were last recorded.
std::map<std::string_view, postern_traffic> traffic_in(std::string_view file) {
  std::map<std::string_view, postern_traffic> traffic;
  for (; file.size() >= sizeof(KernelFlow); file.remove_prefix(sizeof(KernelFlow))) {
    KernelFlow flow{};
    std::memcpy(&flow, file.data(), sizeof flow);
    traffic[file.substr(0, sizeof flow.key)] = flow.value.traffic;
  }
  return traffic;
}

bool remove_if_spoilt(const fs::path& path) {
  if (!fs::exists(path)) return false;
  const Descriptor file = open_file(path, O_RDWR);
  try {
    const StateReader reader(file.get());
    return false;
  } catch (const Error&) {
    // Its worker still has it mapped, and the new one may need the room.
    std::ignore = ::ftruncate(file.get(), 0);
    return fs::remove(path);
  }
}

Descriptor open_or_make_state_file(const fs::path& directory) {
  const fs::path path = directory / kStateFile;
  if (!fs::exists(path)) {
    make_directory(directory, 0700);
    const fs::path draft = path.native() + ".new";
    format_state_file(open_file(draft, O_RDWR | O_CREAT | O_TRUNC, 0600).get());
    check(::rename(draft.c_str(), path.c_str()), "make {}", path.native());
  }
  return open_file(path, O_RDWR);
}

}  // namespace

Journal::Journal(EventLoop& loop, AuditLog& audit, fs::path directory)
    : audit_(audit),
      directory_(std::move(directory)),
      was_reset_(remove_if_spoilt(directory_ / kStateFile)),
      state_(open_or_make_state_file(directory_).get()),
      later_(loop),
      budget_(audit, directory_),
      sums_timer_(loop),
      settle_timer_(loop),
      drops_{directory_ / kDropsFile},
      traffic_{directory_ / kTrafficFile} {
  schedule_sums();
}

void Journal::identify(Subject subject) {
  if (subject_.id != 0 && subject != subject_) write_sums();
  subject_ = std::move(subject);
}

Descriptor Journal::open_state_file() const {
  return open_file(directory_ / kStateFile, O_RDWR);
}

// The records come before the files, so a crash may repeat events and never loses any.
void Journal::flush() {
  audit_.flush();
  keep();
  schedule_sums();
}

void Journal::keep() {
  for (Mark* mark : {&drops_, &traffic_}) {
    try {
      if (!mark->is_saved) replace_file(mark->file, mark->content, 0600);
      mark->is_saved = true;
    } catch (const Error&) {
      // It is tried again at each flush.
    }
  }
  audit_.report_sums(subject_.id, budget_.save() && drops_.is_saved && traffic_.is_saved);
}

void Journal::write_sums(bool all) {
  budget_.write_sums(subject_, all);
  keep();
}

void Journal::schedule_sums() {
  if (!budget_.has_sums() || std::exchange(is_sums_timer_set_, true)) return;
  sums_timer_.start(kSumsInterval, [this] {
    is_sums_timer_set_ = false;
    write_sums(false);
    schedule_sums();
  });
}

void Journal::note(const Note& note) {
  spdlog::debug("sandbox {}: {} {}{}", subject_.name, note.action, note.credential, note.detail);
  const bool ends = note.action == "end";
  if (ends) write_sums();
  budget_.write(subject_, note);
  flush();
  if (ends) audit_.report_sums(subject_.id, true);
}

void Journal::write(const FlowEvent& event) {
  add_if_denied(denials_, event);
  budget_.write(subject_, event);
}

void Journal::record_kernel_event(FlowEvent event, const SyntheticRanges& synthetic) {
  const auto name = event.address ? state_.name_of(*event.address, synthetic) : std::nullopt;
  if (name) event.host = *name;
  write(event);
  flush();
  // The ring lets go of the event only after this call.
  if (std::exchange(is_settle_timer_set_, true)) return;
  settle_timer_.start(std::chrono::milliseconds(0), [this] {
    is_settle_timer_set_ = false;
    audit_.settle();
  });
}

// Says whether there may be more.
bool Journal::collect_batch() {
  bool more = false;
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) {
    const StateReader::Drained drained =
        state_.drain(lane, kBatch, [&](const FlowEvent& event) { write(event); }, [&] { flush(); });
    audit_.settle();
    if (drained.damaged)
      note({.action = "events-damaged", .detail = "the worker wrote events that make no sense"});
    more = more || drained.events == kBatch;
  }
  return more;
}

void Journal::collect() {
  if (collect_batch()) later_.start(std::chrono::milliseconds(0), [this] { collect(); });
}

void Journal::collect_all() {
  for (int batch = 0; batch < kBatchesInFullLanes; ++batch) {
    if (!collect_batch()) return;
  }
}

void Journal::account_for_drops(std::uint64_t by_kernel) {
  // The worker's count could be anything: it must not cancel the kernel's by overflowing.
  const std::uint64_t total = by_kernel + std::min(state_.counters().events_dropped, std::uint64_t{1} << 52U);
  const std::uint64_t recorded = std::strtoull(drops_.content.c_str(), nullptr, 10);
  if (total == recorded) return;
  if (total > recorded) {
    note({.action = "events-dropped",
          .detail = "events came faster than limits.events allows, or than they were collected",
          .count = total - recorded});
  }
  drops_.content = std::to_string(total);
  drops_.is_saved = false;
  keep();
}

void Journal::account_for_traffic(const std::vector<KernelFlow>& flows) {
  auto recorded = traffic_in(traffic_.content);
  std::string after;
  for (const KernelFlow& flow : flows) {
    FlowEvent event = event_of(flow);
    if (flow.key.route == POSTERN_ROUTE_STEERED || event.verdict == Verdict::deny) continue;
    const std::string_view bytes(reinterpret_cast<const char*>(&flow), sizeof flow);
    after += bytes;
    const postern_traffic& earlier = recorded[bytes.substr(0, sizeof flow.key)];
    // The counts start again if the map was lost.
    if (event.bytes_out >= earlier.bytes_out) event.bytes_out -= earlier.bytes_out;
    if (event.bytes_in >= earlier.bytes_in) event.bytes_in -= earlier.bytes_in;
    if (!event.address) event.detail = "the flows past the kernel's limit for one sandbox, folded";
    if (event.bytes_out != 0 || event.bytes_in != 0) budget_.write(subject_, event);
  }
  if (after != traffic_.content) traffic_.content = std::move(after), traffic_.is_saved = false;
  flush();
  audit_.settle();
}

}  // namespace postern
