#include "userspace-proxy/dns/responder.hpp"

// Without this, ldns defines `bool` for itself.
#define HAVE_STDBOOL_H 1
#include <ldns/ldns.h>

#include <cstdlib>
#include <memory>

#include "common/policy/host.hpp"

namespace postern::proxy {
namespace {

constexpr std::uint32_t kTtlSeconds = 30;
constexpr std::uint16_t kEdnsBytes = 1232;
constexpr std::uint8_t kBadVersion = 1;  // the upper bits of RCODE 16

struct Free {
  void operator()(ldns_pkt* packet) const { ldns_pkt_free(packet); }
  void operator()(ldns_rr* record) const { ldns_rr_free(record); }
  void operator()(std::uint8_t* bytes) const { std::free(bytes); }
};
using Packet = std::unique_ptr<ldns_pkt, Free>;
using Record = std::unique_ptr<ldns_rr, Free>;

// A dot inside a label becomes a backslash, which no host name has.
std::string dotted(std::string_view wire_name) {
  std::string name;
  while (!wire_name.empty() && wire_name.front() != 0) {
    const std::string_view label = wire_name.substr(1, static_cast<std::uint8_t>(wire_name.front()));
    if (!name.empty()) name += '.';
    for (const char c : label) name += c == '.' ? '\\' : c;
    wire_name.remove_prefix(1 + label.size());
  }
  return name;
}

Packet reply_to(const std::uint8_t* header, ldns_pkt_rcode code) {
  Packet reply(ldns_pkt_new());
  if (!reply) return reply;
  ldns_pkt_set_id(reply.get(), LDNS_ID_WIRE(header));
  ldns_pkt_set_opcode(reply.get(), static_cast<ldns_pkt_opcode>(LDNS_OPCODE_WIRE(header) & 7));
  ldns_pkt_set_rd(reply.get(), LDNS_RD_WIRE(header) != 0);
  ldns_pkt_set_qr(reply.get(), true);
  ldns_pkt_set_aa(reply.get(), true);
  ldns_pkt_set_ra(reply.get(), true);
  ldns_pkt_set_rcode(reply.get(), static_cast<std::uint8_t>(code));
  return reply;
}

bool push(ldns_pkt* packet, ldns_pkt_section section, Record record) {
  if (!record || !ldns_pkt_push_rr(packet, section, record.get())) return false;
  return record.release() != nullptr;
}

Record address_record(const ldns_rr* question, const Address& address) {
  Record record(ldns_rr_clone(question));
  if (!record) return record;
  ldns_rdf* data = address.is_v4() ? ldns_rdf_new_frm_data(LDNS_RDF_TYPE_A, 4, &address.bytes[12])
                                   : ldns_rdf_new_frm_data(LDNS_RDF_TYPE_AAAA, 16, address.bytes.data());
  if (data == nullptr || !ldns_rr_push_rdf(record.get(), data)) {
    ldns_rdf_deep_free(data);
    return nullptr;
  }
  ldns_rr_set_question(record.get(), false);
  ldns_rr_set_ttl(record.get(), kTtlSeconds);
  return record;
}

std::string wire_of(const Packet& packet) {
  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  if (!packet || ldns_pkt2wire(&bytes, packet.get(), &size) != LDNS_STATUS_OK) return {};
  const std::unique_ptr<std::uint8_t, Free> owner(bytes);
  return {reinterpret_cast<const char*>(bytes), size};
}

// A query has one question, and at most EDNS and a signature besides.
Packet parse_query(const std::uint8_t* bytes, std::size_t size) {
  ldns_pkt* packet = nullptr;
  const bool plain = size <= kMaxQueryLength && LDNS_QDCOUNT(bytes) == 1 && LDNS_ANCOUNT(bytes) == 0 &&
                     LDNS_NSCOUNT(bytes) == 0 && LDNS_ARCOUNT(bytes) <= 2;
  return Packet(plain && ldns_wire2pkt(&packet, bytes, size) == LDNS_STATUS_OK ? packet : nullptr);
}

// Learn mode answers every name, but an answer to x.test.SEARCH-DOMAIN would keep a resolver from ever trying
// x.test.
NameDecision judge_lookup(const Settings& settings, std::string_view host) {
  const auto is_learnt = [](const Decision& decision) {
    return learnt_reason(decision.rule_name) != Reason::none;
  };
  const NameDecision decision = settings.matcher.judge_name(host);
  if (!is_learnt(decision)) return decision;
  std::string_view stem = host;
  for (const std::string& domain : settings.search_domains) {
    if (host.ends_with('.' + domain)) stem = stem.substr(0, host.size() - domain.size() - 1);
  }
  const bool searched = stem != host && (stem.find('.') != std::string_view::npos ||
                                         !is_learnt(settings.matcher.judge_name(stem)));
  return searched ? NameDecision{{Reason::host_not_allowed}} : decision;
}

// NXDOMAIN rather than REFUSED, which would end musl's walk along its search list.
ldns_pkt_rcode code_for(Reason reason) {
  if (reason == Reason::allowed) return LDNS_RCODE_NOERROR;
  return reason == Reason::name_limit ? LDNS_RCODE_SERVFAIL : LDNS_RCODE_NXDOMAIN;
}

}  // namespace

Responder::Resolution Responder::resolve(std::string_view wire_name, std::uint16_t type, FlowEvent event) {
  const Settings& settings = *settings_;
  const std::string asked = dotted(wire_name);
  const auto host = normalize_host(asked);
  event.host = host ? *host : asked;
  event.reason = Reason::invalid_name;
  std::optional<Address> answer;
  if (host) {
    const NameDecision decision = judge_lookup(settings, *host);
    event.reason = decision.reason;
    event.rule = decision.rule_name;
    if (decision.allowed()) {
      const SyntheticRanges& ranges = settings.synthetic;
      if (const auto slot = names_.slot_for(*host, decision.wildcard, settings.limits.names, ranges)) {
        event.verdict = Verdict::allow;
        event.address = address_of_slot(*slot, settings.answer_v6 ? ranges.v6 : ranges.v4);
        if (type == LDNS_RR_TYPE_A) answer = address_of_slot(*slot, ranges.v4);
        if (type == LDNS_RR_TYPE_AAAA && settings.answer_v6) answer = event.address;
      } else {
        event.reason = Reason::name_limit;
      }
    }
  }
  const auto now = Recorder::Clock::now();
  if (filter_.is_news(event.host, type, event.reason, settings.matcher, now)) recorder_.record(event, now);
  return {event.reason, answer};
}

std::string Responder::answer(std::string_view query, std::uint32_t pid, std::string_view comm) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(query.data());
  FlowEvent event{.layer = Layer::dns, .action = Action::resolve, .pid = pid, .comm = comm};
  const bool is_query = query.size() >= LDNS_HEADER_SIZE && LDNS_QR_WIRE(bytes) == 0;
  const bool standard = is_query && LDNS_OPCODE_WIRE(bytes) == LDNS_PACKET_QUERY;
  const Packet packet = standard ? parse_query(bytes, query.size()) : nullptr;
  if (!packet) {
    event.reason = Reason::bad_request;
    event.detail = "not a DNS query with one question";
    recorder_.record(event);
    if (!is_query) return {};
    return wire_of(reply_to(bytes, standard ? LDNS_RCODE_FORMERR : LDNS_RCODE_NOTIMPL));
  }

  const ldns_rr* question = ldns_rr_list_rr(ldns_pkt_question(packet.get()), 0);
  const ldns_rdf* name = ldns_rr_owner(question);
  const bool internet = ldns_rr_get_class(question) == LDNS_RR_CLASS_IN;
  const auto type = static_cast<std::uint16_t>(internet ? ldns_rr_get_type(question) : 0);
  auto [reason, address] =
      resolve({reinterpret_cast<const char*>(ldns_rdf_data(name)), ldns_rdf_size(name)}, type, event);

  const bool bad_version = ldns_pkt_edns_version(packet.get()) != 0;
  const Packet reply = reply_to(bytes, bad_version ? LDNS_RCODE_NOERROR : code_for(reason));
  if (!reply || !push(reply.get(), LDNS_SECTION_QUESTION, Record(ldns_rr_clone(question)))) return {};
  if (ldns_pkt_edns(packet.get()) || bad_version) ldns_pkt_set_edns_udp_size(reply.get(), kEdnsBytes);
  if (bad_version) {
    ldns_pkt_set_edns_extended_rcode(reply.get(), kBadVersion);
  } else if (address && !push(reply.get(), LDNS_SECTION_ANSWER, address_record(question, *address))) {
    return {};
  }
  return wire_of(reply);
}

}  // namespace postern::proxy
