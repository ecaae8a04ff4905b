// The load program's connections and their loop. They share no code with the worker, which they measure.
#pragma once

#include <openssl/ssl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/descriptor.hpp"

namespace postern::load {

struct Free {
  void operator()(SSL* tls) const { SSL_free(tls); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(SSL_SESSION* session) const { SSL_SESSION_free(session); }
};
using Tls = std::unique_ptr<SSL, Free>;
using TlsContext = std::unique_ptr<SSL_CTX, Free>;

TlsContext make_context(const SSL_METHOD* method);
// On the monotonic clock, which all processes share.
std::int64_t now_ns();

// Every body is one endless text. This is as much of it, from `offset`, as lies in one piece.
std::string_view body_text(std::uint64_t offset, std::uint64_t most);
bool is_body_text(std::uint64_t offset, std::string_view bytes);

// The loop calls `ready` for as long as the descriptor is readable.
void watch(int fd, std::function<void()> ready);
// Calls `tick` at each interval, until it returns false.
void repeat(std::int64_t interval_ns, std::function<bool()> tick);
// Runs until standard input ends, and gives `command` each of its lines.
void run_loop(const std::function<void(const std::string&)>& command);
void answer(const std::string& line);

class Wire {
 public:
  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  virtual ~Wire() = default;

  // The loop owns the wire until it is closed. With no `tls`, it is in the clear.
  static void start(std::unique_ptr<Wire> wire, Descriptor socket, Tls tls);
  // Queues `bytes`, and then `body` bytes of the body text.
  void send(std::string_view bytes, std::uint64_t body = 0);
  void flush();
  void close();

 protected:
  SSL* tls() const { return tls_.get(); }

 private:
  virtual void on_open() = 0;
  virtual void on_bytes(std::string_view bytes) = 0;
  virtual void on_end() = 0;

  void advance();
  void receive();
  // Zero if the socket is not ready, or the wire has ended.
  std::size_t moved(long result);
  void await_room(bool wanted);

  Descriptor socket_;
  Tls tls_;
  std::string output_;
  std::uint64_t body_sent_ = 0;
  std::uint64_t body_size_ = 0;
  bool open_ = false;
  bool awaits_room_ = false;
};

}  // namespace postern::load
