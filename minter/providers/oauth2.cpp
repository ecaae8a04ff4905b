// Access tokens by client credentials (RFC 6749) or token exchange (RFC 8693), revoked as RFC 7009 has it.
#include <fmt/ranges.h>

#include "minter/provider.hpp"

namespace postern::minter {
namespace {

// For a token whose server does not say how long it lasts.
constexpr std::uint32_t kDefaultDuration = 3600;
constexpr const char* kAccessTokenType = "urn:ietf:params:oauth:token-type:access_token";

// A field with no value is left out.
using Form = std::vector<std::pair<std::string_view, std::string>>;

Request request_to(Session& session, std::string url, Form form) {
  Request request{"POST",
                  std::move(url),
                  {"Content-Type: application/x-www-form-urlencoded", "Accept: application/json"}};
  const std::string secret = session.key("clientSecret");
  session.conceal(url_encode(secret));
  if (!secret.empty() && session.text("clientAuth", "basic") == "basic") {
    const std::string pair = base64(url_encode(session.text("clientId")) + ':' + url_encode(secret));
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

class Oauth2 final : public Provider {
 public:
  void mint(Session& session) const override {
    Form form{{"scope", fmt::format("{}", fmt::join(session.list("scopes"), " "))},
              {"audience", session.text("audience")},
              {"resource", session.text("resource")}};
    if (const std::string subject = session.key("subjectSecret"); subject.empty()) {
      form.emplace_back("grant_type", "client_credentials");
    } else {
      const char* type =
          session.find("podToken") != nullptr ? "urn:ietf:params:oauth:token-type:jwt" : kAccessTokenType;
      form.insert(form.end(), {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                               {"subject_token", subject},
                               {"subject_token_type", session.text("subjectTokenType", type)},
                               {"requested_token_type", kAccessTokenType}});
    }
    const Reply reply = session.create(request_to(session, session.text("url"), std::move(form)));
    session.require(reply, "get an OAuth token");

    Grant& grant = session.report.grant;
    grant.seconds = reply.seconds("/expires_in");
    if (grant.seconds == 0) grant.seconds = session.number("duration", kDefaultDuration);
    if (session.find("revocationUrl") == nullptr) {
      grant.irrevocable = true;
    } else {
      for (const std::string kind : {"access_token", "refresh_token"})
        session.keep(kind, reply.text('/' + kind));
    }
    session.grant(reply.text("/access_token"), "access_token");
  }

  // The server answers 200 for a token that it does not know, too.
  void revoke(Session& session) const override {
    for (const char* kind : {"refresh_token", "access_token"}) {
      const std::string token = session.handle(kind);
      if (token.empty()) continue;
      const Reply reply = session.call(
          request_to(session, session.text("revocationUrl"), {{"token", token}, {"token_type_hint", kind}}));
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
