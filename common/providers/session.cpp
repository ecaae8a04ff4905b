#include "common/providers/session.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "common/json_codec.hpp"

namespace postern::minter {
namespace {

constexpr std::size_t kMaxFailureBytes = 600;
// A parsed value takes many times the bytes of its text. GitHub gives about 120 for each repository.
constexpr std::ptrdiff_t kMaxReplyValues = 100'000;
// A shorter key could turn up inside a token by chance.
constexpr std::size_t kMinDistinctKeyLength = 8;

// Only from where these services put their errors: the rest of a body is nobody's business.
std::string complaint_in(const Reply& reply) {
  std::string complaint;
  for (const char* pointer : {"/error", "/error_description", "/error/message", "/message", "/errors/0",
                              "/detail", "/detail/error"}) {
    if (const std::string text = reply.text(pointer); !text.empty()) complaint += ": " + text;
  }
  std::ranges::replace_if(complaint, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return complaint;
}

}  // namespace

const boost::json::value& Reply::at(std::string_view pointer) const {
  static const boost::json::value kNull;
  boost::system::error_code error;
  const boost::json::value* found = json.find_pointer(pointer, error);
  return found != nullptr ? *found : kNull;
}

std::string Reply::text(std::string_view pointer) const {
  const boost::json::string* found = at(pointer).if_string();
  return found != nullptr ? std::string(*found) : "";
}

std::uint32_t Reply::seconds(std::string_view pointer) const {
  const boost::json::value& found = at(pointer);
  // Some OAuth servers write the number as text.
  const double value =
      found.is_number() ? found.to_number<double>() : std::strtod(text(pointer).c_str(), nullptr);
  return value > 0 ? static_cast<std::uint32_t>(std::min<double>(value, kMaxLeaseSeconds)) : 0;
}

Session::Session(Job job, Transport& transport, Journal journal)
    : report{.grant = job.grant},
      job_(std::move(job)),
      journal_(std::move(journal)),
      spec_(parse_json(job_.source.provider).as_object()),
      transport_(transport) {
  // A mint is shown its predecessor's handle, which is not this lease's to revoke.
  if (job_.operation == JobKind::mint) report.grant = {};
  report.grant.seconds = 0;
  conceal(std::string(job_.grant.value.reveal()));
  for (const auto& [field, key] : job_.source.keys) conceal(std::string(key.reveal()));
  for (const auto& [name, value] : job_.grant.handle) conceal(std::string(value.reveal()));
}

std::string Session::text(std::string_view field, std::string_view otherwise) const {
  return std::string(find(field) != nullptr ? std::string_view(find(field)->as_string()) : otherwise);
}

std::vector<std::string> Session::list(std::string_view field) const {
  std::vector<std::string> items;
  if (find(field) != nullptr) from_json(*find(field), field, items);
  return items;
}

std::uint32_t Session::number(std::string_view field, std::uint32_t otherwise) const {
  if (find(field) != nullptr) from_json(*find(field), field, otherwise);
  return otherwise;
}

std::string Session::key(const std::string& field) const {
  const auto found = job_.source.keys.find(field);
  return found == job_.source.keys.end() ? "" : std::string(found->second.reveal());
}

std::string Session::handle(const std::string& name) const {
  const auto found = report.grant.handle.find(name);
  return found == report.grant.handle.end() ? "" : std::string(found->second.reveal());
}

void Session::keep(const std::string& name, std::string_view value) {
  if (value.empty() || value.size() > kMaxMintedBytes) return;
  if (value != job_.lease) conceal(std::string(value));
  report.grant.handle[name] = Secret(value);
  report.unanswered = false;
  journal_(report);
}

Reply Session::call(const Request& request) {
  Reply reply{transport_.perform(request)};
  if (std::ranges::count_if(reply.body, [](char c) { return c == ',' || c == '[' || c == '{'; }) >
      kMaxReplyValues) {
    throw Unanswered("the provider's reply is over the limit of {} values", kMaxReplyValues);
  }
  boost::system::error_code not_json;
  reply.json = boost::json::parse(reply.body, not_json);
  return reply;
}

Reply Session::create(const Request& request) {
  report.unanswered = true;
  journal_(report);
  try {
    Reply reply = call(request);
    // A server can fail after it has made the key, and a success counts once the key is found in it.
    report.unanswered = reply.ok() || reply.status >= 500;
    return reply;
  } catch (const Unanswered&) {
    throw;
  } catch (const Error&) {
    report.unanswered = false;
    throw;
  }
}

void Session::require(const Reply& reply, std::string_view action) {
  if (reply.ok()) return;
  report.retry.seconds = reply.retry_after;
  throw Error("cannot {}: status {}{}", action, reply.status,
              reply.status / 100 == 3 ? ", a redirect, which is never followed" : complaint_in(reply));
}

void Session::grant(std::string_view value, std::string_view what) {
  if (value.empty()) throw Error("the reply has no {}", what);
  if (value.size() > kMaxMintedBytes) throw Error("the {} is over {} bytes", what, kMaxMintedBytes);
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    throw Error("the {} has a line break or a control character, which no header can carry", what);
  // Vault, for one, has a path that gives the caller's own token.
  for (const auto& [field, key] : job_.source.keys) {
    if (holds_key(value, key.reveal()))
      throw Error("the {} holds the root key, which must never reach a worker", what);
  }
  report.unanswered = false;
  conceal(std::string(value));
  report.grant.value = Secret(value);
}

// In one pass, since masking one secret can pull another into the part that is kept.
std::string Session::without_secrets(std::string_view text) const {
  std::string kept;
  std::size_t hidden_to = 0;
  for (std::size_t at = 0; at < text.size() && kept.size() < kMaxFailureBytes; ++at) {
    const bool was_hidden = at < hidden_to;
    for (const std::string& secret : concealed_) {
      if (secret != job_.lease && text.substr(at).starts_with(secret))
        hidden_to = std::max(hidden_to, at + secret.size());
    }
    if (!was_hidden) kept += at < hidden_to ? "[hidden]" : text.substr(at, 1);
  }
  return printable(kept);
}

bool holds_key(std::string_view value, std::string_view key) {
  if (key.size() >= kMinDistinctKeyLength) return value.find(key) != std::string_view::npos;
  return !key.empty() && fmt::format(":{}:", value).find(fmt::format(":{}:", key)) != std::string::npos;
}

std::string url_encode(std::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

Request json_request(std::string method, std::string url, std::vector<std::string> headers,
                     const boost::json::object& body) {
  headers.emplace_back("Content-Type: application/json");
  return {std::move(method), std::move(url), std::move(headers), boost::json::serialize(body)};
}

}  // namespace postern::minter
