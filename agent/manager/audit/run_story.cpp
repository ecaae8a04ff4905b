#include "agent/manager/audit/run_story.hpp"

#include "agent/manager/audit/json_line.hpp"
#include "common/base64.hpp"
#include "common/json_codec.hpp"

namespace postern {

void json_fields(RunStory::PolicyTerm& term, auto& visit) {
  visit("name", term.name), visit("digest", term.digest), visit("from", term.from);
  visit("learning", term.learning);
}

void json_fields(RunStory::CredentialTerm& term, auto& visit) {
  visit("name", term.name), visit("lease", term.lease), visit("from", term.from), visit("until", term.until);
  visit("outcome", term.outcome), visit("fingerprint", term.fingerprint, Presence::added);
}

void json_fields(RunStory::GrantTerm& term, auto& visit) {
  visit("grant", term.grant), visit("from", term.from), visit("ended", term.ended);
}

void json_fields(RunStory& story, auto& visit) {
  visit("id", story.id), visit("name", story.name), visit("namespace", story.namespace_name);
  visit("uid", story.uid), visit("runId", story.run_id), visit("started", story.started);
  visit("ended", story.ended), visit("cause", story.cause), visit("firstSeq", story.first_seq);
  visit("policies", story.policies), visit("credentials", story.credentials),
      visit("incidents", story.incidents), visit("grants", story.grants, Presence::added);
  visit("user", story.user, Presence::added), visit("program", story.program, Presence::added);
}

namespace {

bool is_among(std::string_view action, std::initializer_list<std::string_view> actions) {
  return std::ranges::find(actions, action) != actions.end();
}

bool take_credential(RunStory& story, const Note& note, const std::string& time) {
  const auto open = std::ranges::find_if(story.credentials, [&](const RunStory::CredentialTerm& term) {
    return term.until.empty() && term.name == note.credential && term.lease == note.lease;
  });
  const bool rotates = note.action == "rotate" && open != story.credentials.end();
  if (rotates) open->until = time;
  if (rotates || (is_among(note.action, {"load", "mint"}) && open == story.credentials.end())) {
    if (story.credentials.size() >= RunStory::kMaxEntries) {
      const auto over =
          std::ranges::find_if(story.credentials, [](const auto& term) { return !term.until.empty(); });
      if (over != story.credentials.end()) story.credentials.erase(over);
      ++story.incidents["credentials-left-out"];
    }
    story.credentials.push_back({std::string(note.credential), std::string(note.lease), time});
    story.credentials.back().fingerprint = note.fingerprint;
    return true;
  }
  if (open == story.credentials.end() ||
      !is_among(note.action, {"drop", "revoke", "lease-left", "lease-lost", "lease-expired"})) {
    return false;
  }
  open->until = time;
  open->outcome = note.action;
  return true;
}

bool take_grant(RunStory& story, const Note& note, const std::string& time) {
  if (note.action == "grant-end") {
    for (RunStory::GrantTerm& term : story.grants) {
      if (term.ended.empty() && term.grant == *note.grant) term.ended = time;
    }
  } else if (story.grants.size() < RunStory::kMaxEntries) {
    story.grants.push_back({*note.grant, time});
  } else {
    ++story.incidents["grants-left-out"];
  }
  return true;
}

std::string time_of(std::int64_t nanoseconds) {
  return format_time(std::chrono::system_clock::time_point(std::chrono::nanoseconds(nanoseconds)));
}

void write_rows(JsonLine& json, std::string_view name, const Tally& tally, bool denied) {
  json.open_list(name);
  for (const TallyRow& row : tally.rows()) {
    const TallyRow::Key& key = row.key;
    if ((key.verdict == Verdict::deny) != denied) continue;
    json.open().flag("folded", key.folded).text(key.is_address ? "address" : "host", key.host.text());
    json.number("port", key.port).text("protocol", key.protocol.text()).flag("inbound", key.inbound);
    json.text("layer", layer_name(key.layer)).text("verdict", verdict_name(key.verdict));
    if (!key.folded || key.has_failed()) json.text("reason", reason_name(key.reason));
    json.text("rule", key.rule.text()).list("credentials", key.credentials.text()).number("count", row.count);
    json.number("bytesOut", row.bytes_out).number("bytesIn", row.bytes_in).text("model", key.model.text());
    json.tokens(row.tokens).text("first", time_of(row.first_ns)).text("last", time_of(row.last_ns)).close();
  }
  json.close_list();
}

void write_totals(JsonLine& json, const Tally& tally) {
  std::uint64_t out = 0;
  std::uint64_t in = 0;
  std::array<std::uint64_t, 3> verdicts{};
  for (const TallyRow& row : tally.rows()) {
    add_up(out, row.bytes_out);
    add_up(in, row.bytes_in);
    verdicts.at(static_cast<std::size_t>(row.key.verdict)) += row.count;
  }
  json.json("totals", fmt::format(R"({{"bytesOut":{},"bytesIn":{},"allowed":{},"denied":{},"wouldDeny":{}}})",
                                  out, in, verdicts[0], verdicts[1], verdicts[2]));
}

}  // namespace

bool RunStory::take(const Subject& subject, const Note& note, const std::string& time, std::uint64_t seq) {
  if (first_seq == 0) first_seq = seq;
  id = subject.id;
  if (note.layer == "credential") return take_credential(*this, note, time);
  if (note.grant != nullptr) return take_grant(*this, note, time);
  if (is_among(note.action, {"events-dropped", "events-damaged", "worker-restart", "repair", "risk",
                             "risk-accepted", "cut-short"})) {
    add_up(incidents[std::string(note.action)], std::max<std::uint64_t>(note.count, 1));
    return true;
  }
  if (note.action == "end") {
    ended = time;
    cause = note.detail;
    for (CredentialTerm& term : credentials) {
      if (term.lease.empty() && term.until.empty()) term.until = time;
    }
    return true;
  }
  if (note.resolved_policy.empty()) return false;
  if (started.empty()) started = time, user = note.user, program = note.program;
  name = subject.name, namespace_name = subject.namespace_name, uid = subject.uid, run_id = subject.run_id;
  if (!policies.empty() && policies.back().digest == subject.policy_digest) return true;
  if (policies.size() == kMaxEntries) {
    policies.pop_back();
    ++incidents["policies-left-out"];
  }
  policies.push_back({subject.policy_name, subject.policy_digest, time, note.learning});
  return true;
}

Subject RunStory::subject() const {
  return {.id = id, .name = name, .run_id = run_id, .namespace_name = namespace_name, .uid = uid};
}

bool RunStory::has_open_lease(std::string_view lease) const {
  return std::ranges::any_of(credentials, [&](const CredentialTerm& term) {
    return term.until.empty() && !term.lease.empty() && (lease.empty() || term.lease == lease);
  });
}

RunStory RunStory::decode(std::string_view json) {
  return decode_json<RunStory>(json);
}

std::string RunStory::encode() const {
  return encode_json(*this);
}

JsonLine& write_grant(JsonLine& json, const GrantedRule& grant) {
  const std::string until = format_time(std::chrono::system_clock::from_time_t(grant.until));
  return json.text("rule", grant.rule).text("by", grant.by).text("until", grant.until == 0 ? "" : until);
}

std::string run_statement(const RunStory& story, const Tally& tally, std::string_view node,
                          const Chain& chain) {
  std::string text;
  JsonLine json(text);
  json.text("_type", "https://in-toto.io/Statement/v1").open_list("subject");
  std::set<std::string_view> named;
  for (const RunStory::PolicyTerm& term : story.policies) {
    if (!named.insert(term.digest).second) continue;
    const std::string_view digest = std::string_view(term.digest).substr(term.digest.find(':') + 1);
    json.open().text("name", "policy/" + term.name).open("digest").text("sha256", digest).close().close();
  }
  json.close_list().text("predicateType", "https://postern.dev/run/v1").open("predicate");
  json.text("node", node).text("bootId", chain.boot()).open("sandbox").number("id", story.id);
  json.text("name", story.name).text("namespace", story.namespace_name).text("uid", story.uid);
  json.text("runId", story.run_id).close().text("startedAt", story.started).text("endedAt", story.ended);
  json.text("user", story.user).text("program", story.program);
  json.text("cause", story.cause)
      .flag("cutShort", story.incidents.contains("cut-short"))
      .open_list("policies");
  for (const RunStory::PolicyTerm& term : story.policies) {
    json.open().text("name", term.name).text("digest", term.digest);
    json.text("mode", term.learning ? "learn" : "enforce").text("from", term.from).close();
  }
  json.close_list().open_list("credentials");
  for (const RunStory::CredentialTerm& term : story.credentials) {
    json.open().text("name", term.name).text("fingerprint", term.fingerprint).text("lease", term.lease);
    if (term.lease.empty()) {
      json.text("loadedAt", term.from).text("droppedAt", term.until);
    } else {
      json.text("mintedAt", term.from).text("revokedAt", term.outcome == "revoke" ? term.until : "");
      json.text("outcome", term.outcome.empty() ? "pending" : term.outcome);
    }
    json.close();
  }
  json.close_list();
  if (!story.grants.empty()) {
    json.open_list("grants");
    for (const auto& [grant, from, ended] : story.grants) {
      write_grant(json.open(), grant).text("grantedAt", from);
      json.text("endedAt", ended.empty() ? story.ended : ended).close();
    }
    json.close_list();
  }
  write_totals(json, tally);
  write_rows(json, "destinations", tally, false);
  write_rows(json, "denials", tally, true);
  json.open("incidents");
  for (const auto& [action, count] : story.incidents) json.number(action, count);
  json.close().open("chain").text("id", chain.id()).number("firstSeq", story.first_seq);
  json.number("seq", chain.head.seq).text("head", chain.head.hash.text()).close().close().close();
  return text;
}

std::string seal_statement(std::string_view statement, const EvidenceKey* key) {
  std::string text;
  JsonLine json(text);
  json.text("payloadType", kStatementType).text("payload", to_base64(statement)).open_list("signatures");
  if (key != nullptr)
    json.open().text("keyid", key->id()).text("sig", key->sign(kStatementType, statement)).close();
  json.close_list().close();
  return text;
}

}  // namespace postern
