// An API server that a test plays, one request at a time.
#pragma once

#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <mutex>
#include <thread>

#include "agent/control/client.hpp"
#include "agent/core/pods/account.hpp"
#include "agent/manager/daemon/agent_settings.hpp"
#include "kube-client/client.hpp"
#include "tests/support/scratch.hpp"

namespace postern::kubernetes {

constexpr int kTimeoutMs = 120'000;

struct Call {
  Descriptor socket;
  std::string bytes;
  ControlRequest request;

  void send(std::string_view text) const { ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL); }
  void open_stream() const { send("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"); }
  void answer(int status, std::string_view body) const {
    send(fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", status,
                     body.size(), body));
  }
};

inline std::string object(std::string_view name, std::string_view version) {
  return fmt::format(R"({{"metadata":{{"name":"{}","resourceVersion":"{}"}}}})", name, version);
}

inline std::string list(std::string_view version, std::string_view items, std::string_view next = "") {
  return fmt::format(R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})", version,
                     next, items);
}

inline std::string change(std::string_view type, std::string_view body) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, body);
}

class FakeApi : public testing::Test {
 protected:
  // The port is held, and refuses connections until come_up().
  FakeApi() {
    sockaddr_storage address{};
    socklen_t size = Endpoint{Address::parse("127.0.0.1").value(), 0}.to_sockaddr(address);
    check(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
    check(::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), "read the port");
    settings = {.api_server = "http://" + Endpoint::from_sockaddr(address)->text(),
                .service_account_directory = account.path};
    server = {settings.api_server, [this]() -> Async<kube::Credentials> {
                co_return kube::Credentials{.token = read_account(core_settings(settings)).token};
              }};
    set_token("first");
  }

  // The agent's side runs on a thread of its own, since the test blocks while it plays the server.
  void start(Async<> task) {
    spawn(loop, std::move(task));
    thread = std::jthread([this] { loop.run(); });
  }
  void TearDown() override {
    loop.stop();
    thread = {};
  }

  void come_up() const { check(::listen(listener.get(), 16), "listen"); }
  void set_token(const std::string& token) const { replace_file(account.path / "token", token + "\n", 0600); }

  Call next_call() const {
    pollfd waiting{.fd = listener.get(), .events = POLLIN};
    if (::poll(&waiting, 1, kTimeoutMs) != 1) throw Error("no request came");
    Call call{Descriptor(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC))};
    for (std::array<char, 4096> buffer{};;) {
      const ssize_t count = ::recv(call.socket.get(), buffer.data(), buffer.size(), 0);
      if (count <= 0) throw Error("the request was cut short");
      call.bytes.append(buffer.data(), count);
      boost::beast::http::request_parser<boost::beast::http::string_body> parser;
      parser.eager(true);
      boost::system::error_code error;
      parser.put(boost::asio::buffer(call.bytes), error);
      if (parser.is_done()) {
        call.request = {parser.get().method_string(), parser.get().target(), parser.get().body()};
        return call;
      }
    }
  }

  Scratch account;
  Descriptor listener{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  KubernetesSettings settings;
  kube::Server server;
  EventLoop loop;
  std::mutex mutex;
  std::jthread thread;
};

}  // namespace postern::kubernetes
