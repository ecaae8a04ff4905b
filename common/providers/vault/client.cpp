// Secrets from Vault: those of a KV engine, which are read again, and dynamic ones, which have a lease.
#include <algorithm>
#include <boost/json/serialize.hpp>

#include "common/minting/handle.hpp"
#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

// How long a value with no lease is used before it must have been read again.
constexpr std::uint32_t kUnleasedLife = 600;
// AWS takes some seconds to learn of an IAM user's new key; Vault's manual says to allow 5 to 10. Only Vault
// may be reached from here, so the key cannot be tried.
constexpr std::uint32_t kIamKeyDelay = 10;
// In a handle: the lease's first term.
constexpr const char* kTerm = "term";

// With a login, the lease has a token of its own.
std::string token_of(const Session& session) {
  return session.find("role") != nullptr ? session.handle("token") : session.key("tokenSecret");
}

Request request_to(const Session& session, std::string method, std::string_view route,
                   const boost::json::object& body = {}) {
  std::vector<std::string> headers{"X-Vault-Request: true"};
  if (const std::string token = token_of(session); !token.empty())
    headers.push_back("X-Vault-Token: " + token);
  if (session.find("namespace") != nullptr)
    headers.push_back("X-Vault-Namespace: " + session.text("namespace"));
  return json_request(std::move(method), fmt::format("{}/v1/{}", session.text("url"), route),
                      std::move(headers), body);
}

// A lease ends with the token that made it, so the grant lasts as long as the shorter of the two.
void limit_by(Grant& grant, const Reply& reply, const std::string& object) {
  const std::uint32_t seconds = reply.seconds(object + "/lease_duration");
  if (seconds == 0) return;
  grant.seconds = std::min(grant.seconds, seconds);
  if (reply.at(object + "/renewable") != true) grant.renewable = false;
}

void log_in(Session& session) {
  const Reply reply =
      session.create(request_to(session, "POST", "auth/" + session.text("authMount", "kubernetes") + "/login",
                                {{"role", session.text("role")}, {"jwt", session.key("jwtSecret")}}));
  session.require(reply, "log in to Vault as " + session.text("role"));
  if (reply.text("/auth/client_token").empty()) throw Error("Vault's reply to the login has no token");
  limit_by(session.report.grant, reply, "/auth");
  lengthen_longest_term(session.report.grant, reply.seconds("/auth/lease_duration"));
  session.keep("token", reply.text("/auth/client_token"));
}

// Several fields are joined by colons, as Basic and sigv4 take them. One that is null is left out.
std::string value_in(const Session& session, const Reply& reply) {
  const bool versioned = reply.at("/data/metadata").is_object() && reply.at("/data/data").is_object();
  const boost::json::object* data = reply.at(versioned ? "/data/data" : "/data").if_object();
  std::string value;
  for (const std::string& field : session.list("field")) {
    const boost::json::value* found = data != nullptr ? data->if_contains(field) : nullptr;
    if (found == nullptr || found->is_structured())
      throw Error("the secret at {} has no field {} that holds text", session.text("path"), field);
    if (found->is_null()) continue;
    if (!value.empty()) value += ':';
    value += found->is_string() ? std::string(found->get_string()) : boost::json::serialize(*found);
  }
  // `vault kv put key=@file` keeps the file's last line end.
  return value.substr(0, value.find_last_not_of(" \t\r\n") + 1);
}

// Revoking its lease does nothing at AWS or Alibaba Cloud.
bool is_sts_key(const Reply& reply) {
  return !reply.text("/data/security_token").empty() || !reply.text("/data/session_token").empty();
}

void take_lease(Session& session, const Reply& reply) {
  Grant& grant = session.report.grant;
  limit_by(grant, reply, "");
  grant.irrevocable = is_sts_key(reply);
  const bool is_iam_key = !reply.text("/data/access_key").empty() && !is_sts_key(reply);
  const std::uint32_t delay = session.number("delay", is_iam_key ? kIamKeyDelay : 0);
  if (delay > 0) set_seconds(grant, kDelay, delay);
  set_seconds(grant, kTerm, grant.seconds);
  session.keep("lease", reply.text("/lease_id"));
  // It waits out its own delay, and must then serve during its successor's mint and delay.
  if (grant.seconds < 3 * delay) {
    throw Error(
        "the lease lasts {} s, and its key is used only after {} s: give the role a TTL of three times "
        "that, or lower delay",
        grant.seconds, delay);
  }
}

// Google Cloud's access tokens and Vault's identity tokens have no lease, and say when they expire.
void take_unleased(Session& session, const Reply& reply) {
  Grant& grant = session.report.grant;
  if (reply.at("/data").is_object()) session.report.unanswered = false;
  grant.seconds = std::min(grant.seconds, session.number("duration", kUnleasedLife));
  grant.renewable = false;
  if (!reply.at("/data/token").is_string()) return;
  for (const char* life : {"/data/token_ttl", "/data/ttl"}) {
    if (reply.at(life).is_number() && reply.seconds(life) > 0)
      grant.seconds = std::min(grant.seconds, reply.seconds(life));
  }
}

class Vault final : public Provider {
 public:
  void mint(Session& session) const override {
    const std::string path = session.text("path");
    if (path.starts_with("auth/") || path.starts_with("sys/"))
      throw Error("{} is not read: auth/ and sys/ hold Vault's own tokens and settings", path);
    Grant& grant = session.report.grant;
    grant = {.seconds = kMaxLeaseSeconds, .renewable = true};
    const bool logs_in = session.find("role") != nullptr;
    if (logs_in) log_in(session);

    const Request read = request_to(session, "GET", path);
    // Revoking the login's token revokes whatever it read, and to read KV makes nothing.
    const bool is_kv = path.find("/data/") != std::string::npos;
    const Reply reply = logs_in || is_kv ? session.call(read) : session.create(read);
    if (reply.status == 404)
      throw Error("Vault has nothing at {}{}", path, is_kv ? "" : ": for KV v2, write MOUNT/data/NAME");
    session.require(reply, "read " + path + " from Vault");

    const bool is_leased = !reply.text("/lease_id").empty();
    is_leased ? take_lease(session, reply) : take_unleased(session, reply);
    const std::string value = value_in(session, reply);
    if (holds_key(value, session.handle("token")))
      throw Error("the value holds the login's token, which must never reach a worker");
    session.grant(value, "value");
    // Revoking the login, if there is one, does not end it.
    if (!is_leased) grant.irrevocable = true;
  }

  void renew(Session& session) const override {
    Grant& grant = session.report.grant;
    grant.seconds = kMaxLeaseSeconds;
    const auto extend = [&](std::string_view route, const boost::json::object& body, const char* object) {
      const Reply reply = session.call(request_to(session, "PUT", route, body));
      // It is gone, at its longest, or not this token's to renew.
      if (reply.status == 400 || reply.status == 403 || reply.status == 404) return false;
      session.require(reply, "renew the Vault lease");
      limit_by(grant, reply, object);
      const std::uint32_t seconds = reply.seconds(std::string(object) + "/lease_duration");
      if (seconds > 0) lengthen_longest_term(grant, seconds);
      return seconds > 0;
    };
    if ((session.find("role") != nullptr && !extend("auth/token/renew-self", {}, "/auth")) ||
        !extend("sys/leases/renew", {{"lease_id", session.handle("lease")}}, "")) {
      grant.seconds = 0;
    }
    // Less than a whole term means that its maximum is near. A second may go to rounding.
    if (grant.seconds + 1 < seconds_in(grant, kTerm) || grant.seconds <= 1) grant.renewable = false;
  }

  void revoke(Session& session) const override {
    const bool logs_in = session.find("role") != nullptr;
    if (const std::string lease = session.handle("lease"); !lease.empty()) {
      const Reply reply = session.call(
          request_to(session, "PUT", "sys/leases/revoke", {{"lease_id", lease}, {"sync", true}}));
      if (!logs_in)
        session.require(reply, "revoke the Vault lease (its token needs update on sys/leases/revoke)");
    }
    // A token that postern was given is not its to revoke.
    if (!logs_in) return;
    const Reply reply = session.call(request_to(session, "PUT", "auth/token/revoke-self"));
    if (reply.status == 403) {
      // Vault says the same of a token that is gone, and of one that may not revoke itself.
      session.report.absent = reply.body.find("invalid token") != std::string::npos;
      if (session.report.absent) return;
    }
    session.require(reply, "revoke the Vault token");
  }
};

}  // namespace

const Provider& vault() {
  static const Vault kProvider;
  return kProvider;
}

}  // namespace postern::minter
