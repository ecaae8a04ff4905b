#include "minter/https.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "common/policy/host.hpp"
#include "common/policy/matcher.hpp"
#include "userspace-proxy/upstream/resolver.hpp"

namespace postern::minter {
namespace {

constexpr curl_off_t kLongestRetryAfter = 3600;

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

std::size_t take_body(char* bytes, std::size_t, std::size_t count, void* into) {
  std::string& body = *static_cast<std::string*>(into);
  if (body.size() + count > kMostReplyBytes) return 0;
  body.append(bytes, count);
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
  response.retry_after = static_cast<std::uint32_t>(std::clamp<curl_off_t>(wait, 0, kLongestRetryAfter));
}

class StopLoop final : public proxy::Task {
 public:
  explicit StopLoop(proxy::Agenda& agenda) : Task(agenda), loop_(agenda.loop()) {}

 private:
  void run() override { loop_.stop(); }

  EventLoop& loop_;
};

}  // namespace

Https::Https(ProviderNetwork network, std::vector<Cidr> allowed, std::string public_roots,
             std::chrono::seconds patience)
    : network_(std::move(network)),
      allowed_(std::move(allowed)),
      authorities_(std::move(public_roots) + '\n' + network_.authorities),
      deadline_(std::chrono::steady_clock::now() + patience),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw Error("cannot start libcurl");
}

std::chrono::milliseconds Https::time_left() const {
  using std::chrono::milliseconds;
  return std::max(milliseconds(1),
                  std::chrono::ceil<milliseconds>(deadline_ - std::chrono::steady_clock::now()));
}

std::vector<Address> Https::resolve(const std::string& host) const {
  if (const auto address = literal_address(host)) return {*address};
  EventLoop loop;
  proxy::Agenda agenda(loop);
  StopLoop waiter(agenda);
  proxy::Resolver resolver(loop, {network_.resolvers, network_.hosts});
  const auto resolution = resolver.resolve(normalize_host(host).value_or(host), waiter);
  Timer deadline(loop);
  deadline.start(time_left(), [&] { loop.stop(); });
  if (!resolution->done) loop.run();
  if (resolution->addresses.empty()) {
    throw Error("cannot resolve {}: {}", host,
                resolution->done ? resolution->failure : "the resolver did not answer in time");
  }
  return resolution->addresses;
}

// Those that pass the guard, as CURLOPT_RESOLVE lists them.
std::string Https::guarded_addresses(const std::string& host) const {
  const Matcher matcher({}, network_.node_allowed);
  const EgressRule rule{.allow_addresses = allowed_};
  std::string passed;
  std::string refusal;
  for (const Address& address : resolve(host)) {
    const Reason reason = matcher.judge_resolved(rule, Cidr::of(address), 0).reason;
    if (reason == Reason::allowed) {
      passed += (passed.empty() ? "" : ",") + (address.is_v4() ? address.text() : '[' + address.text() + ']');
    } else {
      refusal = fmt::format("{} is {} ({}): {}", host, address.text(), reason_name(reason),
                            reason == Reason::private_address
                                ? "cover it with the provider's allowAddresses, or with --allow-addresses"
                                : reason_hint(reason));
    }
  }
  if (passed.empty()) throw Error("{}", refusal);
  return passed;
}

Response Https::perform(const Request& request) {
  const std::string host = part_of(request.url, CURLUPART_HOST);
  const std::string addresses = guarded_addresses(host);
  Lines pinned;
  if (!literal_address(host))
    pinned.add(fmt::format("{}:{}:{}", host, part_of(request.url, CURLUPART_PORT), addresses));
  Lines headers;
  headers.add("Expect:");
  for (const std::string& header : request.headers) {
    if (std::ranges::any_of(header, [](unsigned char c) { return c < ' '; }))
      throw Error("the key for {} must be one line", host);
    headers.add(header);
  }

  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK)
      throw Error("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(code));
  };
  Response response;
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_blob authorities{authorities_.data(), authorities_.size(), CURL_BLOB_NOCOPY};
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "https");
  set(CURLOPT_PROXY, "");
  set(CURLOPT_RESOLVE, pinned.get());
  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_CAINFO_BLOB, &authorities);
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
  set(CURLOPT_WRITEDATA, &response.body);
  set(CURLOPT_ERRORBUFFER, cause.data());

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (code == CURLE_OK) {
    read_head(curl, response);
    return response;
  }
  if (code == CURLE_WRITE_ERROR)
    throw Unanswered("the reply of {} is over the limit of {} MiB", host, kMostReplyBytes >> 20U);
  const char* text = cause[0] != '\0' ? cause.data() : curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION)
    throw Error("the certificate of {} did not verify ({}): for a private CA, pass --upstream-ca", host,
                text);
  curl_off_t handshake_ended = 0;
  curl_easy_getinfo(curl, CURLINFO_APPCONNECT_TIME_T, &handshake_ended);
  if (handshake_ended > 0) throw Unanswered("{} did not answer: {}", host, text);
  throw Error("cannot reach {}: {}", host, text);
}

std::string url_encode(std::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

}  // namespace postern::minter
