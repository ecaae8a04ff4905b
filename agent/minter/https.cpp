#include "agent/minter/https.hpp"

#include <curl/curl.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "agent/minter/lookup.hpp"
#include "common/json_codec.hpp"
#include "common/policy/connection_matcher.hpp"
#include "common/providers/session.hpp"

namespace postern::minter {
namespace {

constexpr std::chrono::milliseconds kPause{400};
constexpr curl_off_t kMaxRetryAfter = 3600;
// Where only a proxy has a route, lookups of outside names often go unanswered.
constexpr std::chrono::milliseconds kLookupTimeWithProxy{3000};

class Lines {
 public:
  void add(const std::string& line) {
    curl_slist* longer = curl_slist_append(list_.get(), line.c_str());
    if (longer == nullptr) throw std::bad_alloc();
    if (!list_) list_.reset(longer);
  }
  curl_slist* get() const { return list_.get(); }

 private:
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> list_{nullptr, curl_slist_free_all};
};

// As libcurl reads it, so that the host that is judged is the host that is dialled.
std::string part_of(const std::string& url, CURLUPart part) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) {
    throw Error("{} is not a URL", url);
  }
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

std::optional<Address> literal_address(const std::string& host) {
  return Address::parse(host.starts_with('[') ? host.substr(1, host.size() - 2) : host);
}

struct BodySink {
  std::string& body;
  std::size_t max_bytes;
};

std::size_t take_body(char* bytes, std::size_t, std::size_t count, void* into) {
  const BodySink& sink = *static_cast<BodySink*>(into);
  if (sink.body.size() + count > sink.max_bytes) return 0;
  sink.body.append(bytes, count);
  return count;
}

std::string header_of(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

void read_head(CURL* curl, Response& response) {
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  if (const std::time_t date = curl_getdate(header_of(curl, "Date").c_str(), nullptr); date > 0)
    response.date = date;
  curl_off_t wait = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
  // GitHub's way of saying the same.
  if (wait <= 0 && header_of(curl, "X-RateLimit-Remaining") == "0") {
    wait = std::max(0LL, std::strtoll(header_of(curl, "X-RateLimit-Reset").c_str(), nullptr, 10)) -
           response.date.value_or(std::time(nullptr));
  }
  response.retry_after = static_cast<std::uint32_t>(std::clamp<curl_off_t>(wait, 0, kMaxRetryAfter));
}

Resolution resolve(const ProviderNetwork& network, const std::string& host,
                   std::chrono::milliseconds timeout) {
  if (const auto address = literal_address(host)) return {.addresses = {*address}};
  if (const auto fixed = network.hosts.find(host); fixed != network.hosts.end())
    return {.addresses = fixed->second};
  return look_up(host, network.resolvers, timeout);
}

std::vector<Cidr> allowed_ranges(const Source& source) {
  const boost::json::object block = parse_json(source.provider).as_object();
  std::vector<Cidr> ranges;
  if (const boost::json::value* texts = block.if_contains("allowAddresses")) {
    for (const boost::json::value& text : texts->as_array())
      ranges.push_back(Cidr::parse(text.as_string()).value());
  }
  return ranges;
}

std::string as_in_url(const Address& address) {
  return address.is_v4() ? address.text() : '[' + address.text() + ']';
}

// As the worker does, it decodes only the roots that the chain names.
CURLcode trust_public_roots(CURL*, void* context, void* roots) {
  const auto verify = [](X509_STORE_CTX* chain, void* argument) {
    std::unordered_set<unsigned long> added;
    const auto add_issuers = [&](const X509* certificate) {
      static_cast<const PublicRoots*>(argument)->add_to(X509_STORE_CTX_get0_store(chain),
                                                        X509_get_issuer_name(certificate), added);
    };
    add_issuers(X509_STORE_CTX_get0_cert(chain));
    const auto* sent = X509_STORE_CTX_get0_untrusted(chain);
    for (int i = 0; i < sk_X509_num(sent); ++i) add_issuers(sk_X509_value(sent, i));
    return X509_verify_cert(chain) == 1 ? 1 : 0;
  };
  SSL_CTX_set_cert_verify_callback(static_cast<SSL_CTX*>(context), verify, roots);
  return CURLE_OK;
}

int note_sending(void* sent, char*, char*, int, int) {
  *static_cast<bool*>(sent) = true;
  return CURL_PREREQFUNC_OK;
}

template <typename Value>
void set_option(CURL* curl, CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK)
    throw Error("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(code));
}

void use_proxy(CURL* curl, const ParentProxy& parent, curl_blob* authorities) {
  const auto address = Address::parse(parent.host);
  const std::string url = fmt::format("{}://{}:{}", parent.secure ? "https" : "http",
                                      address ? as_in_url(*address) : parent.host, parent.port);
  set_option(curl, CURLOPT_PROXY, url.c_str());
  set_option(curl, CURLOPT_PROXY_CAINFO_BLOB, authorities);
  for (const CURLoption files : {CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH})
    set_option(curl, files, static_cast<const char*>(nullptr));
  if (parent.login.empty()) return;
  const std::string_view login = parent.login.reveal();
  const std::size_t colon = login.find(':');
  const std::string encoded = url_encode(login.substr(0, colon)) + ':' + url_encode(login.substr(colon + 1));
  set_option(curl, CURLOPT_PROXYUSERPWD, encoded.c_str());
}

}  // namespace

Https::Https(const Source& source, PublicRoots roots)
    : network_(source.network),
      allowed_(allowed_ranges(source)),
      roots_(std::move(roots)),
      deadline_(std::chrono::steady_clock::now() + timeout_of(source)),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw Error("cannot start libcurl");
}

std::chrono::milliseconds Https::time_left() const {
  using std::chrono::milliseconds;
  return std::max(milliseconds(1),
                  std::chrono::ceil<milliseconds>(deadline_ - std::chrono::steady_clock::now()));
}

bool Https::pause() {
  if (time_left() < 2 * kPause) return false;
  // The seccomp filter has no call for sleeping.
  ::poll(nullptr, 0, kPause.count());
  return true;
}

Https::Way Https::way_to_proxy() const {
  const ParentProxy& parent = *network_.proxy;
  Way way{parent.host, std::to_string(parent.port), resolve(network_, parent.host, time_left()).addresses,
          true};
  if (!literal_address(parent.host))
    std::erase_if(way.addresses, [](const Address& address) { return !may_be_proxy(Cidr::of(address)); });
  if (way.addresses.empty())
    throw Error("the name of the node's proxy, {}, has no usable address", parent.host);
  return way;
}

// As a worker chooses it.
Https::Way Https::way_to(const std::string& host, const std::string& port) const {
  const bool has_proxy = network_.proxy && !network_.proxy->excepts(host);
  const bool proxy_resolves = has_proxy && network_.proxy->resolves;
  const Resolution found =
      resolve(network_, host, proxy_resolves ? std::min(time_left(), kLookupTimeWithProxy) : time_left());
  const ConnectionMatcher matcher({}, network_.node_allowed, network_.node_local);
  const EgressRule rule{.allow_addresses = allowed_};
  Way way{host, port};
  std::string refusal;
  for (const Address& address : found.addresses) {
    const Reason reason = matcher.judge_resolved(rule, Cidr::of(address), 0).reason;
    if (reason == Reason::allowed) {
      if (!has_proxy || network_.proxy->excepts(address)) way.addresses.push_back(address);
      continue;
    }
    refusal = fmt::format("{} is {} ({}): {}", host, address.text(), reason_name(reason),
                          reason == Reason::private_address
                              ? "cover it with the provider's allowAddresses, or with --allow-addresses"
                              : reason_hint(reason));
  }
  if (!way.addresses.empty()) return way;
  // A proxy resolves the name again, and may pick any of its addresses.
  if (!refusal.empty()) throw Error("{}", refusal);
  if (proxy_resolves || !found.addresses.empty()) return way_to_proxy();
  if (has_proxy)
    throw Error("cannot resolve {} ({}): {}", host, found.failure, reason_hint(Reason::unchecked_address));
  throw Error("cannot resolve {}: {}", host, found.failure);
}

Response Https::perform(const Request& request) {
  const std::string host = part_of(request.url, CURLUPART_HOST);
  const Way way = way_to(host, part_of(request.url, CURLUPART_PORT));
  Lines pinned;
  if (!literal_address(way.host)) {
    std::string addresses;
    for (const Address& address : way.addresses)
      addresses += (addresses.empty() ? "" : ",") + as_in_url(address);
    pinned.add(fmt::format("{}:{}:{}", way.host, way.port, addresses));
  }
  Lines headers;
  headers.add("Expect:");
  for (const std::string& header : request.headers) {
    if (std::ranges::any_of(header, [](unsigned char c) { return c < ' '; }))
      throw Error("the key for {} must be one line", host);
    headers.add(header);
  }

  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  const auto set = [&](CURLoption option, auto value) { set_option(curl, option, value); };
  bool sent = false;
  Response response;
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_blob blob{network_.authorities.data(), network_.authorities.size(), CURL_BLOB_NOCOPY};
  curl_blob* const authorities = blob.len > 0 ? &blob : nullptr;
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "https");
  set(CURLOPT_PROXY, "");
  if (way.by_proxy) use_proxy(curl, *network_.proxy, authorities);
  set(CURLOPT_PREREQFUNCTION, note_sending);
  set(CURLOPT_PREREQDATA, &sent);
  set(CURLOPT_RESOLVE, pinned.get());
  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_CAINFO_BLOB, authorities);
  set(CURLOPT_SSL_CTX_FUNCTION, trust_public_roots);
  set(CURLOPT_SSL_CTX_DATA, &roots_);
  set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
  set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  // libcurl sends a request again if a reused connection closes unanswered, which could make two keys.
  set(CURLOPT_FORBID_REUSE, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(time_left().count()));
  set(CURLOPT_USERAGENT, "postern");
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "POST" || request.method == "PUT") set(CURLOPT_POSTFIELDS, request.body.c_str());
  set(CURLOPT_WRITEFUNCTION, take_body);
  BodySink sink{response.body, request.max_reply_mib << 20U};
  set(CURLOPT_WRITEDATA, &sink);
  set(CURLOPT_ERRORBUFFER, cause.data());

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (code == CURLE_OK) {
    read_head(curl, response);
    return response;
  }
  if (code == CURLE_WRITE_ERROR)
    throw Unanswered("the reply of {} is over the limit of {} MiB", host, request.max_reply_mib);
  const char* text = cause[0] != '\0' ? cause.data() : curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION)
    throw Error("the certificate of {} did not verify ({}): for a private CA, pass --upstream-ca", host,
                text);
  if (sent) throw Unanswered("{} did not answer: {}", host, text);
  throw Error("cannot reach {}{}: {}", host, way.by_proxy ? " through the node's proxy" : "", text);
}

}  // namespace postern::minter
