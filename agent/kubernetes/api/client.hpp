// Requests to the API server, as the agent's service account.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "agent/control/agent_settings.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {

constexpr std::chrono::seconds kRequestLimit{60};

struct ApiServer {
  std::string url;
  fs::path account;  // holds `token` and `ca.crt`
};

// From the settings, or else from the variables that a pod is given.
ApiServer find_api_server(const KubernetesSettings& settings);

// The server answered, but not with success.
class ApiRefusal : public Error {
 public:
  ApiRefusal(long status, std::string_view message)
      : Error("the API server answered {}: {}", status, printable(message.substr(0, 400))), status_(status) {}
  long status() const { return status_; }

 private:
  long status_;
};

// For one thread. Its calls block, throw Error on any failure, and end at once when `stop` is requested.
// The token and the CA are read anew for each, as the kubelet rotates them.
class ApiClient {
 public:
  using Reader = std::function<void(std::string_view bytes)>;

  explicit ApiClient(ApiServer server, std::stop_token stop = {});
  ApiClient(const ApiClient&) = delete;
  ApiClient& operator=(const ApiClient&) = delete;
  ~ApiClient();

  std::string get(std::string_view target, std::chrono::seconds limit = kRequestLimit);
  void post(std::string_view target, const std::string& body);
  // `reader` is called with no bytes once the server has agreed, and then with the body as it comes.
  void stream(std::string_view target, std::chrono::seconds limit, const Reader& reader);

 private:
  void exchange(std::string_view target, const std::string* body, std::chrono::seconds limit,
                const Reader& reader);

  ApiServer server_;
  std::stop_token stop_;
  void* transfers_;  // libcurl's multi handle, which keeps the connection
};

// False if it was cut short by `stop`.
bool pause_for(std::chrono::milliseconds time, const std::stop_token& stop);

}  // namespace postern::kubernetes
