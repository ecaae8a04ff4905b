#include "sdk/driver/protocol.hpp"

#include "common/json_codec.hpp"

namespace postern {
namespace {

// The codec knows no durations.
void visit_seconds(auto& visit, std::string_view name, std::chrono::seconds& time) {
  std::int64_t count = time.count();
  visit(name, count);
  if (count != time.count()) time = std::chrono::seconds(count);
}

}  // namespace

constexpr std::array<std::string_view, 2> json_names(KubernetesOptions::Kind) {
  return {"pod", "agentSandbox"};
}

void json_fields(PolicyText& policy, auto& visit) {
  visit("text", policy.text), visit("source", policy.source);
}

void json_fields(SuppliedSecrets& secrets, auto& visit) {
  visit("values", secrets.values), visit("files", secrets.files), visit("followed", secrets.followed);
}

void json_fields(Evidence& evidence, auto& visit) {
  visit("destroyed", evidence.destroyed), visit("runRecord", evidence.run_record);
  visit("audit", evidence.audit), visit("problem", evidence.problem);
}

void json_fields(LocalOptions& options, auto& visit) {
  visit("readOnly", options.read_only), visit("audit", options.audit);
  visit("signingKey", options.signing_key), visit("upstreamCas", options.upstream_cas);
  visit("resolvers", options.resolvers), visit("allowAddresses", options.allow_addresses);
  visit("limits", options.limits), visit("acceptRisks", options.accept_risks);
  visit("proxy", options.proxy), visit("proxyLogin", options.proxy_login);
  visit("proxyExcept", options.proxy_except), visit("proxyCas", options.proxy_cas);
  visit("proxyResolves", options.proxy_resolves);
}

void json_fields(KubernetesOptions& options, auto& visit) {
  visit("kind", options.kind), visit("kubeconfig", options.kubeconfig), visit("context", options.context);
  visit("namespace", options.namespace_name), visit("agentNamespace", options.agent_namespace);
  visit("podTemplate", options.pod_template), visit_seconds(visit, "startLimit", options.start_limit);
}

namespace harness {

constexpr std::array<std::string_view, 8> json_names(Letter::Kind) {
  return {"start", "run", "kill", "endSetup", "done", "ended", "failed", "closed"};
}

void json_fields(StartOrder& order, auto& visit) {
  visit("policy", order.policy), visit("setup", order.setup), visit("parameters", order.parameters);
  visit("secrets", order.secrets), visit("runId", order.run_id), visit("image", order.image);
  visit("hidden", order.hidden), visit_seconds(visit, "lifetime", order.lifetime);
  visit("local", order.local), visit("kubernetes", order.kubernetes);
}

void json_fields(RunOrder& order, auto& visit) {
  visit("command", order.command), visit("environment", order.environment);
  visit("directory", order.directory), visit("deadlineMs", order.deadline_ms);
  visit("hasInput", order.has_input), visit("killLeftovers", order.kill_leftovers);
}

void json_fields(Letter& letter, auto& visit) {
  visit("kind", letter.kind), visit("start", letter.start), visit("run", letter.run);
  visit("text", letter.text), visit("status", letter.status), visit("timedOut", letter.timed_out);
  visit("evidence", letter.evidence), visit("warnings", letter.warnings);
}

namespace {

Letter open_letter(Message message) {
  auto letter = decode_json<Letter>(message.body.reveal());
  letter.files = std::move(message.descriptors);
  return letter;
}

}  // namespace

Post::Post(Descriptor socket) : channel_(std::move(socket), {4 * kMostAuditBytes, 3}) {}

void Post::send(const Letter& letter) {
  std::vector<int> files;
  files.reserve(letter.files.size());
  for (const Descriptor& file : letter.files) files.push_back(file.get());
  // A holder's last letter waits for as long as its caller has other things to do.
  channel_.send(MessageType::done, encode_json(letter), std::chrono::days(365), files);
}

std::optional<Letter> Post::try_receive() {
  std::optional<Message> message = channel_.try_receive();
  return message ? std::optional(open_letter(std::move(*message))) : std::nullopt;
}

Letter Post::receive(std::chrono::milliseconds patience) {
  return open_letter(channel_.receive(patience));
}

}  // namespace harness
}  // namespace postern
