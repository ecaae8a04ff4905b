#include "evidence/live_flows.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "agent/manager/audit/run_book.hpp"
#include "agent/manager/lifecycle/kernel_events.hpp"
#include "agent/manager/lifecycle/sandbox.hpp"
#include "evidence/event_record.hpp"

namespace postern {
namespace {

// The kernel counts each connection as it goes, and knows no names or requests. The worker knows those, and
// reports a flow only when it ends.
class LiveSandbox {
 public:
  LiveSandbox(const NodeSettings& node, const Record& record, std::string_view boot, const RecordSink& sink)
      : record_(record),
        subject_(subject_of(record)),
        state_(open_file(sandbox_directory(node, record.id) / "state", O_RDWR).get()),
        tally_(RunBook::tally_in(runs_directory(node), record.id)),
        matcher_(record.policy, {}),
        sink_(sink),
        blank_{.node = node.name,
               .boot_id = boot,
               .sandbox_id = record.id,
               .sandbox = subject_.name,
               .namespace_name = subject_.namespace_name,
               .uid = subject_.uid,
               .run_id = subject_.run_id,
               .policy = subject_.policy_name} {
    for (const auto& [label, value] : record.settings.labels) {
      if (label == "user") blank_.user = value;
      if (label == "program") blank_.program = value;
    }
    for (std::uint32_t lane = 0; lane < kLanes; ++lane)
      state_.peek(lane, [this](const FlowEvent& event) { tally_.add(as_recorded(event)); });
  }

  void show(const std::vector<KernelFlow>& flows) const {
    std::vector<TallyRow> rows = tally_.rows();
    // The kernel's map has all of its own flows, but not the calls that it refused, which have no protocol.
    std::erase_if(rows, [](const TallyRow& row) {
      const TallyRow::Key& key = row.key;
      return key.layer == Layer::kernel &&
             (key.folded || key.verdict != Verdict::deny || !key.protocol.text().empty());
    });
    for (const KernelFlow& flow : flows) {
      FlowEvent event = postern::event_of(flow);
      const std::string name =
          event.address ? state_.name_of(*event.address, record_.synthetic).value_or("") : "";
      event.host = name;
      if (!name.empty()) event.address.reset();
      std::uint64_t count = flow.value.traffic.count;
      if (flow.key.route != POSTERN_ROUTE_STEERED || join(event, count, rows))
        show(as_recorded(event), count);
    }
    for (const TallyRow& row : rows) show(event_of(row), row.count);
  }

 private:
  // Gives the worker's row the bytes that only the kernel has counted. True if the flow needs a row of its
  // own, for the connections that are left in `count`.
  bool join(FlowEvent& event, std::uint64_t& count, std::vector<TallyRow>& rows) const {
    if (event.protocol.empty()) return false;
    const std::string name = event.address ? event.address->text() : std::string(event.host);
    TallyRow* latest = nullptr;
    const auto rank = [](const TallyRow& row) { return std::pair(!row.key.has_failed(), row.last_ns); };
    bool reported = false;
    for (TallyRow& row : rows) {
      if (row.key.port != event.port || row.key.host.text() != name) continue;
      reported = true;
      event.bytes_out -= std::min(event.bytes_out, row.bytes_out);
      event.bytes_in -= std::min(event.bytes_in, row.bytes_in);
      if (row.key.has_failed() || row.key.verdict == Verdict::deny) count -= std::min(count, row.count);
      if (row.key.verdict != Verdict::deny && (latest == nullptr || rank(row) > rank(*latest))) latest = &row;
    }
    const bool is_any_open = state_.open_flows(record_.serving_lane) > 0;
    // A connection that is still open is no part of an earlier failure.
    if (latest != nullptr && !(latest->key.has_failed() && count > 0 && is_any_open)) {
      add_up(latest->bytes_out, event.bytes_out);
      add_up(latest->bytes_in, event.bytes_in);
      latest->last_ns =
          std::max(latest->last_ns, std::chrono::nanoseconds(event.time.time_since_epoch()).count());
      return false;
    }
    if (reported && !is_any_open) return false;
    const Decision decision =
        event.address ? matcher_.judge_address(Cidr::of(*event.address), event.port, Transport::tcp)
                      : static_cast<const Decision&>(matcher_.judge_connection(event.host, event.port));
    event.rule = decision.rule_name;
    count = std::max<std::uint64_t>(count, 1);
    if (!decision.allowed()) event.verdict = Verdict::deny, event.reason = decision.reason;
    return decision.allowed() || !reported;
  }

  static FlowEvent event_of(const TallyRow& row) {
    const TallyRow::Key& key = row.key;
    return {.time = std::chrono::system_clock::time_point(std::chrono::nanoseconds(row.last_ns)),
            .layer = key.layer,
            .verdict = key.verdict,
            .action = Action::traffic,
            .reason = key.reason,
            .rule = key.rule.text(),
            .host = key.is_address ? "" : key.host.text(),
            .address = key.is_address ? Address::parse(key.host.text()) : std::nullopt,
            .port = key.port,
            .credentials = key.credentials.text(),
            .bytes_out = row.bytes_out,
            .bytes_in = row.bytes_in,
            .pid = static_cast<std::uint32_t>(row.pid),
            .comm = row.comm.text(),
            .unchecked = key.unchecked};
  }

  void show(const FlowEvent& event, std::uint64_t count) const {
    AuditRecord record = blank_;
    record.count = count;
    show_as_record(event, std::move(record), sink_);
  }

  const Record& record_;
  Subject subject_;
  StateReader state_;
  Tally tally_;
  ConnectionMatcher matcher_;
  const RecordSink& sink_;
  AuditRecord blank_;
};

}  // namespace

bool read_live_flows(const NodeSettings& node, const RecordSink& sink) {
  const Descriptor flows_map = open_pinned_map(node.pin_directory, "flows");
  const Descriptor counters_map = open_pinned_map(node.pin_directory, "counters");
  if (!flows_map || !counters_map) return false;
  KernelFlows flows = read_flows(flows_map.get());
  const Chain chain = Chain::begin();
  for (const std::string& name : list_directory(sandbox_directory(node, 0).parent_path())) {
    const std::uint64_t id = std::strtoull(name.c_str(), nullptr, 10);
    try {
      const std::optional<Record> record = load_record(sandbox_directory(node, id));
      if (!record) continue;
      add_folded_flows(counters_map.get(), id, flows[id]);
      LiveSandbox(node, *record, chain.boot(), sink).show(flows[id]);
    } catch (const Error& error) {
      if (fs::exists(sandbox_directory(node, id)))
        spdlog::warn("sandbox {} is left out: {}", id, error.what());
    }
  }
  return true;
}

}  // namespace postern
