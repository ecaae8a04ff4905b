// A map as data, for the page and for other programs. docs/map.md describes the fields.
#include <boost/json.hpp>

#include "evidence/map/summary.hpp"
#include "evidence/map/writers.hpp"
#include "evidence/reason_names.hpp"

namespace postern::map {
namespace {

namespace json = boost::json;

// An object that leaves out what is empty, as an audit record does.
class Fields {
 public:
  Fields& text(std::string_view name, std::string_view value) {
    return value.empty() ? *this : set(name, value);
  }
  Fields& number(std::string_view name, std::uint64_t value) { return value == 0 ? *this : set(name, value); }
  Fields& flag(std::string_view name, bool value) { return value ? set(name, true) : *this; }
  Fields& verdict(Outcome outcome) {
    return set("verdict", kVerdictNames[static_cast<std::size_t>(outcome)]);
  }
  Fields& span(const Span& span) { return text("first", span.first).text("last", span.last); }
  Fields& volume(const Volume& volume) {
    set("records", volume.records).set("count", volume.count);
    return set("bytesOut", volume.bytes_out).set("bytesIn", volume.bytes_in);
  }
  Fields& counts(std::string_view name, const Counts& counts) {
    return counts.empty() ? *this : set(name, json::object(counts.begin(), counts.end()));
  }
  template <typename Value>
  Fields& set(std::string_view name, Value value) {
    object_[name] = std::move(value);
    return *this;
  }
  json::object take() { return std::move(object_); }

 private:
  json::object object_;
};

json::value json_of(const SandboxNode& sandbox) {
  Fields fields;
  fields.text("label", sandbox.label).text("name", sandbox.name).text("namespace", sandbox.namespace_name);
  // As text, since JavaScript would round it.
  fields.text("id", sandbox.id == 0 ? "" : std::to_string(sandbox.id));
  fields.text("policy", sandbox.policy).text("node", sandbox.node).text("bootId", sandbox.boot_id);
  fields.text("runId", sandbox.run_id);
  return fields.flag("folded", sandbox.folded).take();
}

json::value json_of(const Peer& peer) {
  Fields fields;
  fields.set("label", std::string_view(peer.label)).text("host", peer.host).flag("inbound", peer.inbound);
  return fields.text("destination", peer.destination).flag("folded", peer.fold != Fold::none).take();
}

json::value json_of(const Sample& sample, std::size_t row, const SandboxNode& sandbox, const Peer& peer) {
  Fields fields;
  fields.set("row", row)
      .text("time", sample.time)
      .number("seq", sample.seq)
      .text("sandbox", sandbox.folded ? sample.sandbox : "");
  fields.text("destination", peer.fold == Fold::none ? "" : sample.destination).text("action", sample.action);
  fields.text("request", sample.request).number("status", sample.status).text("reason", sample.reason);
  fields.text("detail", sample.detail).text("rule", sample.rule).text("process", sample.process);
  fields.text("credentials", sample.credentials).number("count", sample.count > 1 ? sample.count : 0);
  return fields.number("bytesOut", sample.bytes_out).number("bytesIn", sample.bytes_in).take();
}

// What the edge or the sandbox says already is left out.
json::value json_of(const Part& part, bool is_alone, const SandboxNode& sandbox) {
  const Part::Key& key = part.key;
  Fields fields;
  fields.text("process", key.process)
      .text("rule", key.rule)
      .text("reason", key.reason == "allowed" ? "" : key.reason);
  if (!key.folded && key.run_id != sandbox.run_id) fields.set("runId", std::string_view(key.run_id));
  if (!key.credentials.empty()) fields.set("credentials", json::value_from(key.credentials));
  fields.flag("failed", key.failed).flag("unchecked", key.unchecked).flag("folded", key.folded);
  if (!is_alone) fields.volume(part.volume).span(part.span);
  return fields.take();
}

json::value json_of(const Edge& edge, const FlowMap& map) {
  const Traffic& traffic = edge.traffic;
  const SandboxNode& sandbox = map.sandboxes[edge.sandbox];
  json::array rows, samples;
  std::multimap<std::string_view, json::value> by_time;
  for (const Part& part : traffic.parts) {
    for (const Sample& sample : part.samples.all())
      by_time.emplace(sample.time, json_of(sample, rows.size(), sandbox, map.peers[edge.peer]));
    rows.push_back(json_of(part, traffic.parts.size() == 1, sandbox));
  }
  for (auto& [time, sample] : by_time) samples.push_back(std::move(sample));
  Fields fields;
  fields.set("sandbox", edge.sandbox).set("peer", edge.peer).verdict(edge.outcome).volume(traffic.volume());
  fields.span(traffic.span())
      .counts("reasons", traffic.reasons())
      .counts("credentials", traffic.credentials());
  return fields.flag("partial", edge.partial)
      .set("rows", std::move(rows))
      .set("samples", std::move(samples))
      .take();
}

json::value json_of(const Group& group) {
  Fields fields;
  fields.set("label", std::string_view(group.label)).flag("rest", group.rest);
  return fields.set("members", json::value_from(group.members)).take();
}

json::value json_of(const Denial& denial) {
  Fields fields;
  fields.set("peer", denial.peer)
      .verdict(denial.outcome)
      .text("reason", denial.reason)
      .set("count", denial.count);
  return fields.set("sandboxes", json::value_from(denial.sandboxes)).take();
}

json::value json_of(const Notice& notice) {
  return Fields().text("text", notice.text).flag("warning", notice.is_warning).take();
}

json::value json_of(const Totals& totals) {
  Fields fields;
  fields.set("records", totals.records).span(totals.span).set("lookups", totals.lookups);
  for (std::size_t at = 0; at < kVerdictNames.size(); ++at) {
    fields.set(kVerdictNames[at], Fields().volume(totals.by_outcome[at]).take());
  }
  fields.set("failed", Fields().volume(totals.failed).take());
  fields.set("eventsDropped", totals.events_dropped).set("eventsDamaged", totals.events_damaged);
  return fields.set("recordsLost", totals.records_lost)
      .set("unknownVerdicts", totals.unknown_verdicts)
      .take();
}

json::value hints_of(const FlowMap& map) {
  Fields hints;
  for (const Edge& edge : map.edges) {
    for (const auto& [reason, count] : edge.traffic.reasons()) hints.text(reason, hint_for_reason(reason));
  }
  return hints.take();
}

// Lists are written an item at a time, so that a large map is never in memory a third time.
class Document {
 public:
  void member(std::string_view name, const json::value& value) {
    key(name);
    write(value);
  }
  template <typename Item, typename... Context>
  void list(std::string_view name, const std::vector<Item>& items, const Context&... context) {
    key(name);
    out_ += '[';
    for (const Item& item : items) {
      out_ += &item == items.data() ? "\n" : ",\n";
      write(json_of(item, context...));
    }
    out_ += ']';
  }
  std::string finish() { return std::move(out_ += "}\n"); }

 private:
  void key(std::string_view name) { out_.append(out_.empty() ? "{\"" : ",\n\"").append(name).append("\":"); }
  void write(const json::value& value) {
    for (const char c : json::serialize(value)) {
      if (c == '<') {
        out_ += "\\u003c";
      } else {
        out_ += c;
      }
    }
  }

  std::string out_;
};

}  // namespace

std::string to_json(const FlowMap& map) {
  Document document;
  document.member("headlines", json::value_from(headlines_of(map)));
  document.member("choices", json::value_from(map.choices));
  document.member("totals", json_of(map.totals));
  document.list("notices", notices_of(map));
  document.list("topDenials", map.top_denials);
  document.member("otherDenials", map.other_denials);
  document.member("hints", hints_of(map));
  document.list("sandboxes", map.sandboxes);
  document.list("peers", map.peers);
  document.list("sandboxGroups", map.sandbox_groups);
  document.list("peerGroups", map.peer_groups);
  document.list("edges", map.edges, map);
  return document.finish();
}

}  // namespace postern::map
