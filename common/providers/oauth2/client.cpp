// Access tokens by client credentials (RFC 6749) or token exchange (RFC 8693), revoked as RFC 7009 has it.
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <sstream>

#include "common/base64.hpp"
#include "common/minting/handle.hpp"
#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

// For a token whose server does not say how long it lasts.
constexpr std::uint32_t kAssumedTokenLife = 3600;
constexpr const char* kAccessTokenType = "urn:ietf:params:oauth:token-type:access_token";
constexpr const char* kJwtType = "urn:ietf:params:oauth:token-type:jwt";
constexpr std::size_t kMaxRefreshTokens = 16;

// A field with no value is left out.
using Form = std::vector<std::pair<std::string_view, std::string>>;

Request request_to(Session& session, std::string url, Form form) {
  Request request{"POST",
                  std::move(url),
                  {"Content-Type: application/x-www-form-urlencoded", "Accept: application/json"}};
  const std::string secret = session.key("clientSecret");
  session.conceal(url_encode(secret));
  if (!secret.empty() && session.text("clientAuth", "basic") == "basic") {
    const std::string pair = to_base64(url_encode(session.text("clientId")) + ':' + url_encode(secret));
    session.conceal(pair);
    request.headers.push_back("Authorization: Basic " + pair);
  } else {
    form.insert(form.end(), {{"client_id", session.text("clientId")}, {"client_secret", secret}});
  }
  for (const auto& [name, value] : form) {
    if (!value.empty())
      request.body += fmt::format("{}{}={}", request.body.empty() ? "" : "&", name, url_encode(value));
  }
  return request;
}

// A handle has them one a line, the newest first.
std::vector<std::string> refresh_tokens_of(const Grant& grant) {
  std::vector<std::string> tokens;
  const auto found = grant.handle.find("refresh_token");
  if (found == grant.handle.end()) return tokens;
  std::istringstream lines{std::string(found->second.reveal())};
  for (std::string line; std::getline(lines, line);) tokens.push_back(line);
  return tokens;
}

// Revoking a refresh token may end its access token. So a lease that is given its predecessor's access token
// takes over the predecessor's refresh tokens too.
void keep_tokens(Session& session, const Reply& reply) {
  Grant& grant = session.report.grant;
  const std::string access = reply.text("/access_token");
  const std::string own = reply.text("/refresh_token");
  std::string lines = own.size() <= kMaxMintedBytes ? own : "";
  // No RFC gives its term. These are Keycloak's name for that, and GitHub's.
  if (!lines.empty()) {
    lengthen_longest_term(
        grant, std::max(reply.seconds("/refresh_expires_in"), reply.seconds("/refresh_token_expires_in")));
  }
  const Grant& before = session.job().grant;
  if (const auto old = before.handle.find(kAccessToken);
      old != before.handle.end() && old->second.reveal() == access) {
    std::size_t count = 1;
    for (const std::string& token : refresh_tokens_of(before)) {
      if (token == own) continue;
      if (++count > kMaxRefreshTokens || lines.size() + token.size() >= kMaxMintedBytes) break;
      lines += (lines.empty() ? "" : "\n") + token;
      lengthen_longest_term(grant, seconds_in(before, kMaxTermLength));
    }
  }
  session.keep(kAccessToken, access);
  session.keep("refresh_token", lines);
}

// A DPoP or MAC token needs a proof with each request, and an exchange's N_A is no access token. Apigee
// writes BearerToken, and some servers name no type.
void require_bearer(const Session& session, const Reply& reply) {
  const auto type_is = [&](const std::string& name) {
    return ::strcasecmp(reply.text("/token_type").c_str(), name.c_str()) == 0;
  };
  if (!reply.at("/token_type").is_null() && !type_is("Bearer") && !type_is("BearerToken") &&
      !type_is(session.text("tokenType", "Bearer"))) {
    throw Error(
        "the token_type is {}, and only a bearer token can be injected: have the server issue one, or "
        "set tokenType if this is its name for one",
        boost::json::serialize(reply.at("/token_type")));
  }
  const boost::json::value& issued = reply.at("/issued_token_type");
  if (!issued.is_null() && issued != kAccessTokenType && issued != kJwtType)
    throw Error("the issued_token_type is {}, which is no access token", boost::json::serialize(issued));
}

// A policy that asks for no scope takes the server's default, and a reply that names none gives what was
// asked. The RFC divides scopes by spaces. Some servers use commas, or a list.
void require_asked_scope(const Session& session, const Reply& reply) {
  const std::vector<std::string> asked = session.list("scopes");
  const boost::json::value& scope = reply.at("/scope");
  if (asked.empty() || scope.is_null()) return;
  std::vector<std::string> others;
  for (const boost::json::value& item : scope.is_array() ? scope.get_array() : boost::json::array(1, scope)) {
    if (!item.is_string()) throw Error("the reply's scope is not text");
    std::istringstream words{std::string(item.get_string())};
    for (std::string word; words >> word;) {
      if (std::ranges::count(asked, word) > 0) continue;
      std::istringstream parts(word);
      for (std::string part; std::getline(parts, part, ',');) {
        if (std::ranges::count(asked, part) == 0) others.push_back(part);
      }
    }
  }
  if (!others.empty()) {
    throw Error(
        "the token has more scope than was asked for: narrow the client at the server, or add to scopes: {}",
        fmt::join(others, ", "));
  }
}

class Oauth2 final : public Provider {
 public:
  void mint(Session& session) const override {
    Form form{{"scope", fmt::format("{}", fmt::join(session.list("scopes"), " "))},
              {"audience", session.text("audience")},
              {"resource", session.text("resource")}};
    if (const std::string subject = session.key("subjectSecret"); subject.empty()) {
      form.emplace_back("grant_type", "client_credentials");
    } else {
      const char* type = session.find("podToken") != nullptr ? kJwtType : kAccessTokenType;
      form.insert(form.end(), {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                               {"subject_token", subject},
                               {"subject_token_type", session.text("subjectTokenType", type)},
                               {"requested_token_type", kAccessTokenType}});
    }
    const Reply reply = session.create(request_to(session, session.text("url"), std::move(form)));
    session.require(reply, "get an OAuth token");

    Grant& grant = session.report.grant;
    grant.seconds = reply.seconds("/expires_in");
    if (grant.seconds == 0) grant.seconds = session.number("duration", kAssumedTokenLife);
    if (session.find("revocationUrl") == nullptr) {
      grant.irrevocable = true;
      session.report.unanswered = reply.text("/access_token").empty();
    } else {
      keep_tokens(session, reply);
    }
    require_bearer(session, reply);
    require_asked_scope(session, reply);
    session.grant(reply.text("/access_token"), "access_token");
  }

  // The server answers 200 for a token that it does not know, too.
  void revoke(Session& session) const override {
    Form tokens;
    for (const std::string& token : refresh_tokens_of(session.job().grant)) {
      session.conceal(token);
      tokens.emplace_back("refresh_token", token);
    }
    tokens.emplace_back("access_token", session.handle(kAccessToken));
    for (const auto& [kind, token] : tokens) {
      if (token.empty()) continue;
      const Reply reply =
          session.call(request_to(session, session.text("revocationUrl"),
                                  {{"token", token}, {"token_type_hint", std::string(kind)}}));
      if (reply.status == 400 && reply.text("/error") == "unsupported_token_type") {
        session.report.grant.irrevocable = true;
      } else {
        session.require(reply, "revoke the OAuth token");
      }
    }
  }
};

}  // namespace

const Provider& oauth2() {
  static const Oauth2 kProvider;
  return kProvider;
}

}  // namespace postern::minter
