#include "agent/kubernetes/api/client.hpp"

#include <curl/curl.h>

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>

#include "agent/kubernetes/api/objects.hpp"
#include "common/version.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t kMaxReplyBytes = 256U << 20U;
constexpr std::size_t kMaxRefusalBytes = 65536;

struct Transfer {
  CURL* handle;
  const ApiClient::Reader& reader;
  std::string refusal;
  std::exception_ptr failure;

  long status() const {
    long code = 0;
    ::curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
  bool agreed() const { return status() / 100 == 2; }

  // No exception may pass through libcurl.
  bool deliver(std::string_view bytes) {
    try {
      if (agreed()) {
        reader(bytes);
      } else if (refusal.size() < kMaxRefusalBytes) {
        refusal += bytes;
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    return !failure;
  }
};

std::size_t on_body(char* bytes, std::size_t, std::size_t size, void* transfer) {
  return static_cast<Transfer*>(transfer)->deliver({bytes, size}) ? size : 0;
}

std::size_t on_header(char* bytes, std::size_t, std::size_t size, void* transfer) {
  const bool last = trim({bytes, size}).empty();
  return !last || static_cast<Transfer*>(transfer)->deliver({}) ? size : 0;
}

CURLM* open_transfers() {
  static const CURLcode kStarted = ::curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* transfers = kStarted == CURLE_OK ? ::curl_multi_init() : nullptr;
  if (transfers == nullptr) throw Error("cannot start libcurl");
  return transfers;
}

CURLcode perform(CURLM* transfers, CURL* handle, const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] { ::curl_multi_wakeup(transfers); });
  ::curl_multi_add_handle(transfers, handle);
  int running = 1;
  while (!stop.stop_requested() && ::curl_multi_perform(transfers, &running) == CURLM_OK && running > 0)
    ::curl_multi_poll(transfers, nullptr, 0, 10'000, nullptr);
  const CURLMsg* outcome = ::curl_multi_info_read(transfers, &running);
  const CURLcode code = outcome != nullptr ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
  ::curl_multi_remove_handle(transfers, handle);
  return code;
}

}  // namespace

ApiServer find_api_server(const KubernetesSettings& settings) {
  std::string url = settings.api_server;
  if (url.empty()) {
    const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
    const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
    if (host == nullptr || port == nullptr)
      throw Error(
          "this is not a pod, so the API server is not known: run it in the agent's pod, or set "
          "kubernetes.apiServer");
    const bool v6 = std::string_view(host).find(':') != std::string_view::npos;
    url = v6 ? fmt::format("https://[{}]:{}", host, port) : fmt::format("https://{}:{}", host, port);
  }
  if (url.ends_with('/')) url.pop_back();
  const auto plain = url.starts_with("http://") ? Endpoint::parse(url.substr(7), 80) : std::nullopt;
  if (!url.starts_with("https://") && !(plain && plain->address.is_loopback()))
    throw Error("kubernetes.apiServer is {}: it must be https://, unless it is a loopback address",
                quote(url));
  return {url, settings.service_account_directory};
}

ApiClient::ApiClient(ApiServer server, std::stop_token stop)
    : server_(std::move(server)), stop_(std::move(stop)), transfers_(open_transfers()) {}

ApiClient::~ApiClient() {
  ::curl_multi_cleanup(transfers_);
}

std::string ApiClient::get(std::string_view target, std::chrono::seconds limit) {
  std::string body;
  stream(target, limit, [&](std::string_view bytes) {
    if (body.size() > kMaxReplyBytes)
      throw Error("the API server's reply is over {} MiB", kMaxReplyBytes >> 20U);
    body += bytes;
  });
  return body;
}

void ApiClient::post(std::string_view target, const std::string& body) {
  exchange(target, &body, kRequestLimit, [](std::string_view) {});
}

void ApiClient::stream(std::string_view target, std::chrono::seconds limit, const Reader& reader) {
  exchange(target, nullptr, limit, reader);
}

void ApiClient::exchange(std::string_view target, const std::string* body, std::chrono::seconds limit,
                         const Reader& reader) {
  const std::string token(trim(read_file(server_.account / "token", 65536)));
  const std::unique_ptr<curl_slist, decltype(&::curl_slist_free_all)> headers(
      ::curl_slist_append(nullptr, "Accept: application/json"), ::curl_slist_free_all);
  const std::unique_ptr<CURL, decltype(&::curl_easy_cleanup)> handle(::curl_easy_init(), ::curl_easy_cleanup);
  if (!headers || !handle) throw Error("cannot start a request: out of memory");
  ::curl_slist_append(headers.get(), "Content-Type: application/json");
  ::curl_slist_append(headers.get(), ("Authorization: Bearer " + token).c_str());

  Transfer transfer{handle.get(), reader};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const auto set = [&](CURLoption option, auto value) { ::curl_easy_setopt(handle.get(), option, value); };
  set(CURLOPT_URL, fmt::format("{}{}", server_.url, target).c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, fmt::format("postern/{}", kVersion).c_str());
  // Only the cluster's CA is trusted, and no proxy variable is obeyed.
  set(CURLOPT_CAINFO, (server_.account / "ca.crt").c_str());
  set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  set(CURLOPT_PROXY, "");
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 20L);
  set(CURLOPT_TIMEOUT, static_cast<long>(limit.count()));
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_TCP_KEEPIDLE, 15L);
  set(CURLOPT_TCP_KEEPINTVL, 5L);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &transfer);
  if (body != nullptr) set(CURLOPT_POSTFIELDS, body->c_str());

  const CURLcode code = perform(transfers_, handle.get(), stop_);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) {
    throw Error("cannot reach the API server at {}: {}", server_.url,
                cause[0] != '\0' ? cause.data() : ::curl_easy_strerror(code));
  }
  if (!transfer.agreed()) throw ApiRefusal(transfer.status(), refusal_message(transfer.refusal));
}

bool pause_for(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace postern::kubernetes
