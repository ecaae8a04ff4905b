// Requests to a Kubernetes API server.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/async/coroutine.hpp"
#include "common/error.hpp"
#include "common/secret.hpp"
#include "kube-client/exec_stream.hpp"

namespace postern::kube {

constexpr std::chrono::seconds kRequestTimeout{60};

struct Credentials {
  std::string authorities;  // PEM; empty means the system's
  Secret token;
  std::string certificate;  // the client's chain as PEM, if it has one
  Secret key;
};

struct Server {
  // https://HOST[:PORT][/PREFIX], or http:// with a loopback address. A host name is resolved by
  // getaddrinfo() on a thread of Asio's. An IP address needs no file and no thread.
  std::string url;
  // Asked for each request, since tokens and CAs rotate.
  std::function<Async<Credentials>()> credentials;
  std::string tls_name;   // what the server's certificate must name; by default the URL's host
  std::string proxy_url;  // http://HOST:PORT, to tunnel through with CONNECT. No proxy variable is obeyed.
  std::vector<std::pair<std::string, std::string>> headers;  // added to every request
};

struct Request {
  std::string method = "GET";
  std::string target;
  std::string body;
  std::string content_type = "application/json";
  std::chrono::seconds timeout = kRequestTimeout;  // for the whole exchange
  // A request that a kept connection drops unanswered is sent again. If this is false, it gets a new
  // connection and is sent once.
  bool may_repeat = true;
};

// The server answered, but not with success.
class ApiRefusal : public Error {
 public:
  ApiRefusal(long status, std::string_view message);
  long status() const { return status_; }

 private:
  long status_;
};

// Makes one request at a time, on one loop, and keeps its connection. Every failure is an Error.
class Client {
 public:
  using Reader = std::function<Async<>(std::string_view bytes)>;

  // Checks the URLs, and does no I/O.
  explicit Client(Server server);
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  Async<std::string> call(Request request);
  Async<std::string> get(std::string target, std::chrono::seconds timeout = kRequestTimeout);
  Async<std::string> post(std::string target, std::string body);
  // `reader` is called with no bytes once the server has agreed, then with the body as it comes.
  Async<> stream(std::string target, std::chrono::seconds timeout, Reader reader);
  // Starts a command in a pod. The stream has a connection of its own, and may outlive the client.
  Async<ExecStream> exec(std::string target, std::chrono::seconds timeout = kRequestTimeout);

 private:
  struct State;
  Async<> exchange(Request request, Reader reader);

  std::unique_ptr<State> state_;
};

// The message of the Status object in `body`; or all of `body`, if it has none.
std::string status_message(std::string_view body);

}  // namespace postern::kube
