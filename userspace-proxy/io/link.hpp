// A connection's plain text, whether or not TLS carries it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "userspace-proxy/io/buffer.hpp"
#include "userspace-proxy/io/socket.hpp"
#include "userspace-proxy/tls/openssl.hpp"

namespace postern::proxy {

enum class Progress : std::uint8_t { pending, done, failed };

class Link {
 public:
  // TLS ends cleanly only with close_notify.
  enum class Ending : std::uint8_t { open, clean, broken };

  explicit Link(std::unique_ptr<Socket> socket) : socket_(std::move(socket)) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  Socket& socket() const { return *socket_; }
  SSL* tls() const { return tls_.get(); }

  // `preface` is what has been read from the socket already. False if there is no memory.
  bool start_tls(Owned<SSL> tls, std::string_view preface = {});
  Progress handshake(std::string& failure);

  // The next bytes. With none, either ending() says why or the socket's task will run again.
  std::string_view input();
  // Lets input() ask the kernel, unless some bytes are here already.
  void expect_input();
  void consume(std::size_t size) { input_.consume(size); }
  Ending ending() const { return ending_; }
  // The peer ended its output on purpose, with or without close_notify.
  bool was_closed() const {
    return ending_ == Ending::clean || (ending_ != Ending::open && socket_->has_ended());
  }
  // It did so before it had received more than the socket's first `sent` bytes.
  bool ended_before(std::uint64_t sent) const {
    return was_closed() && socket_->bytes_acknowledged() <= sent;
  }
  bool agreed_on_http2() const;
  // Names the fatal TLS alert with which the peer ended the connection; empty if it sent none.
  std::string alert() const;
  // Whether TLS has brought any plain text yet.
  bool has_read() const { return has_read_; }

  // Takes everything; writers hold back while it is congested. After a failure, output is dropped.
  void write(std::string_view bytes);
  void write_close_notify();
  // A half-close, once all else has been flushed.
  void end_output();
  // True once nothing is left to send.
  bool flush();
  bool congested() const {
    const std::size_t held = wire_.size() + staged_.size();
    return held >= kRecordBytes / 4 && (held >= kBurstBytes || !socket_->writes_bursts());
  }
  bool output_failed() const { return output_failed_; }
  // For a server whose handshake is complete: the peer waits for none of what is yet to be flushed.
  bool holds_only_tickets() const;

 private:
  static const bio_method_st* transport();
  static int read_wire(BIO* bio, char* target, std::size_t size, std::size_t* moved);
  static int write_wire(BIO* bio, const char* bytes, std::size_t size, std::size_t* moved);

  Transfer receive(std::span<char> target);
  bool holds_records() const;
  void note_alert();
  void read_plain();
  void read_record();
  void seal(std::string_view bytes);
  void seal_staged();

  std::unique_ptr<Socket> socket_;
  Buffer unread_;  // from the socket, and not yet given to OpenSSL
  Buffer input_;
  Buffer staged_;  // small writes, which share a record
  Buffer wire_;    // records, which share a system call
  Owned<SSL> tls_;
  Ending ending_ = Ending::open;
  std::uint8_t alert_ = 0;  // its number; zero is close_notify, which is not fatal
  bool has_read_ = false;
  bool starved_ = false;  // OpenSSL stopped only because the socket had nothing
  bool is_bulk_ = false;  // the last read brought a record's worth
  bool output_failed_ = false;
  bool has_written_ = false;
  bool notified_ = false;
  bool ends_output_ = false;
};

}  // namespace postern::proxy
