// Installation tokens of a GitHub App, narrowed to repositories and permissions.
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <strings.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <ctime>

#include <memory>
#include "common/base64.hpp"
#include "common/minting/handle.hpp"
#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

constexpr std::uint32_t kTokenSeconds = 3600;
// Until a new token has reached GitHub's replicas, they answer 401, 403 or 404. GitHub's own client allows 5
// s for that. Each request may meet another replica, so one success proves little.
constexpr std::uint32_t kUsualLagSeconds = 5;
constexpr std::uint32_t kMaxLagSeconds = 120;
constexpr int kSuccessesInARow = 3;

std::string base64url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string sign_rs256(const std::string& pem, std::string_view message) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(
          input.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr),
      EVP_PKEY_free);
  if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1)
    throw Error("the App's key is not an RSA private key in PEM, with no passphrase, as GitHub gives it");
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  auto size = static_cast<std::size_t>(EVP_PKEY_get_size(key.get()));
  std::string signature(size, '\0');
  if (!context || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(message.data()), message.size()) != 1) {
    throw Error("cannot sign with the App's key");
  }
  return signature.substr(0, size);
}

// GitHub takes one that ends within ten minutes. A minute is left on each side for clocks that differ.
std::string app_jwt(Session& session) {
  const std::time_t now = std::time(nullptr);
  boost::json::object claims{{"iat", now - 60}, {"exp", now + 540}};
  const std::string app = session.text("appId");
  if (app.size() < 19 && app.find_first_not_of("0123456789") == std::string::npos) {
    claims["iss"] = std::stoll(app);
  } else {
    claims["iss"] = app;
  }
  const std::string message =
      base64url(R"({"alg":"RS256","typ":"JWT"})") + '.' + base64url(boost::json::serialize(claims));
  const std::string signature = base64url(sign_rs256(session.key("keySecret"), message));
  session.conceal(signature);
  return message + '.' + signature;
}

// GitHub Enterprise Server has its API below /api/v3; github.com and ghe.com have a host for it.
std::string api_of(const Session& session) {
  const std::string url = session.text("url", "https://api.github.com");
  if (url == "https://github.com") return "https://api.github.com";
  const bool has_path = url.find('/', std::string_view("https://").size()) != std::string::npos;
  return has_path || url.starts_with("https://api.") ? url : url + "/api/v3";
}

std::vector<std::string> headers_with(const std::string& token) {
  return {"Authorization: Bearer " + token, "Accept: application/vnd.github+json"};
}

// A 403 is also what a missing permission gets, and a secondary limit need not come with any header.
bool is_rate_limited(const Reply& reply) {
  return reply.status == 429 ||
         (reply.status == 403 &&
          (reply.retry_after > 0 || reply.text("/message").find("rate limit") != std::string::npos));
}

void require_success(Session& session, const Reply& reply, std::string_view action) {
  session.report.retry.rate_limited = is_rate_limited(reply);
  session.require(reply, action);
}

std::string find_installation(Session& session, const std::string& jwt, const std::string& repository) {
  if (const auto* given = session.find("installationId")) return boost::json::serialize(*given);
  const Reply reply = session.call(
      {"GET", fmt::format("{}/repos/{}/installation", api_of(session), repository), headers_with(jwt)});
  if (reply.status == 404)
    throw Error("the App {} is not installed on {}, or there is no such repository", session.text("appId"),
                repository);
  require_success(session, reply, "find the App's installation on " + repository);
  if (!reply.at("/id").is_int64()) throw Error("the reply has no installation ID");
  return boost::json::serialize(reply.at("/id"));
}

std::uint32_t lifetime_in(const Reply& reply) {
  std::tm utc{};
  if (::strptime(reply.text("/expires_at").c_str(), "%Y-%m-%dT%H:%M:%SZ", &utc) == nullptr)
    return kTokenSeconds;
  const std::time_t left = ::timegm(&utc) - reply.date.value_or(std::time(nullptr));
  return static_cast<std::uint32_t>(std::clamp<std::time_t>(left, 1, kTokenSeconds));
}

// The request names repositories without their owner, so an installationId of another owner's would give
// that owner's repositories of the same names.
void require_no_wider(const Session& session, const Reply& reply) {
  if (reply.text("/repository_selection") == "all") throw Error("GitHub gave a token for every repository");
  const std::vector<std::string> asked = session.list("repositories");
  for (std::size_t index = 0; !reply.at(fmt::format("/repositories/{}", index)).is_null(); ++index) {
    const std::string name = reply.text(fmt::format("/repositories/{}/full_name", index));
    if (std::ranges::none_of(asked,
                             [&](const auto& one) { return ::strcasecmp(one.c_str(), name.c_str()) == 0; }))
      throw Error("GitHub gave a token for {}, which was not asked for: check installationId", name);
  }
  const boost::json::object* granted = reply.at("/permissions").if_object();
  if (granted == nullptr) return;
  for (const auto& permission : *granted) {
    const boost::json::value* wanted = session.find("permissions")->as_object().if_contains(permission.key());
    const bool reads = permission.value() == "read";
    // Every token can read metadata.
    if (wanted != nullptr ? reads || *wanted == permission.value() : reads && permission.key() == "metadata")
      continue;
    throw Error("GitHub gave a token with more of the permission {} than was asked for",
                std::string_view(permission.key()));
  }
}

// Every token may read its repositories' metadata. Returns false if a rate limit keeps GitHub from saying
// whether this one can: git has other limits, so the token is still of use.
bool await_token(Session& session, const std::string& repository) {
  const Request probe{"GET", fmt::format("{}/repos/{}", api_of(session), repository),
                      headers_with(session.handle("token"))};
  const std::string action = fmt::format("read {} with the new GitHub token within `timeout`", repository);
  for (int successes = 0; successes < kSuccessesInARow;) {
    Reply reply;
    try {
      reply = session.call(probe);
    } catch (const Error& error) {
      if (!session.pause()) throw Error("cannot {}: {}", action, error.what());
      continue;
    }
    if (is_rate_limited(reply)) return false;
    successes = reply.ok() ? successes + 1 : 0;
    if (!reply.ok() && !session.pause()) session.require(reply, action);
  }
  session.keep("worked", "it has worked");
  return true;
}

// A handle that does not say is of an old token.
std::time_t age_of_token(const Session& session) {
  return std::time(nullptr) - std::strtoll(session.handle("made").c_str(), nullptr, 10);
}

class GithubApp final : public Provider {
 public:
  void mint(Session& session) const override {
    const std::vector<std::string> repositories = session.list("repositories");
    // Without either, GitHub would grant all that the App has.
    if (repositories.empty() || session.find("permissions") == nullptr)
      throw Error("a token needs repositories and permissions");
    boost::json::object body;
    body["permissions"] = *session.find("permissions");
    boost::json::array& names = body["repositories"].emplace_array();
    for (const std::string& repository : repositories)
      names.emplace_back(repository.substr(repository.find('/') + 1));

    const std::string jwt = app_jwt(session);
    const std::string url = fmt::format("{}/app/installations/{}/access_tokens", api_of(session),
                                        find_installation(session, jwt, repositories.front()));
    session.report.grant.seconds = kTokenSeconds;
    Request request = json_request("POST", url, headers_with(jwt), body);
    // The reply describes each repository, in several KiB.
    request.max_reply_mib = std::min<std::size_t>(4, 1 + repositories.size() / 100);
    const Reply reply = session.create(request);
    require_success(session, reply, "make a GitHub token");
    session.report.grant.seconds = lifetime_in(reply);
    const std::string token = reply.text("/token");
    if (!token.empty() && token.size() <= kMaxMintedBytes)
      session.report.grant.handle["made"] = Secret(std::to_string(std::time(nullptr)));
    session.keep("token", token);
    require_no_wider(session, reply);
    session.grant(token, "token");
    // Nobody waits for a successor, so it can give the slowest replica its time.
    const bool is_successor = !session.job().grant.handle.empty();
    if (!await_token(session, repositories.front()) || is_successor)
      set_seconds(session.report.grant, kDelay, std::min(kUsualLagSeconds, session.report.grant.seconds / 4));
  }

  void revoke(Session& session) const override {
    const Request request{"DELETE", api_of(session) + "/installation/token",
                          headers_with(session.handle("token"))};
    // A token that is gone gets 401, but so does one that is yet to be known.
    Reply reply = session.call(request);
    while (reply.status == 401 && age_of_token(session) <= kUsualLagSeconds && session.pause())
      reply = session.call(request);
    const std::time_t lag = session.handle("worked").empty() ? kMaxLagSeconds : kUsualLagSeconds;
    session.report.absent = reply.status == 401 && age_of_token(session) > lag;
    if (!session.report.absent) require_success(session, reply, "revoke the GitHub token");
  }
};

}  // namespace

const Provider& github_app() {
  static const GithubApp kProvider;
  return kProvider;
}

}  // namespace postern::minter
