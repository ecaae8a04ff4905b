#include "userspace-proxy/io/link.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <utility>

namespace postern::proxy {

using Outcome = Transfer::Outcome;

const BIO_METHOD* Link::transport() {
  static const Owned<BIO_METHOD> kMethod = [] {
    Owned<BIO_METHOD> method(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "postern link"));
    if (!method) return method;
    BIO_meth_set_read_ex(method.get(), read_wire);
    BIO_meth_set_write_ex(method.get(), write_wire);
    BIO_meth_set_ctrl(method.get(),
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return kMethod.get();
}

// For each record, OpenSSL moves all that it has read ahead to the front of its buffer. So that buffer stays
// the size of one record, and longer reads wait here.
Transfer Link::receive(std::span<char> target) {
  if (unread_.empty()) {
    const bool reads_ahead = is_bulk_ && socket_->reads_bursts();
    const Transfer transfer = socket_->receive(reads_ahead ? unread_.prepare(kBurstBytes) : target);
    is_bulk_ = transfer.bytes >= kRecordBytes;
    if (reads_ahead) unread_.commit(transfer.bytes);
    if (unread_.empty()) return transfer;
  }
  const std::size_t size = unread_.view().copy(target.data(), target.size());
  unread_.consume(size);
  return {Outcome::moved, size};
}

bool Link::holds_records() const {
  return tls_ && (SSL_has_pending(tls()) == 1 || !unread_.empty());
}

int Link::read_wire(BIO* bio, char* target, std::size_t size, std::size_t* moved) {
  Link& link = *static_cast<Link*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  const Transfer transfer = link.receive({target, size});
  *moved = transfer.bytes;
  link.starved_ = transfer.outcome == Outcome::blocked;
  if (link.starved_) BIO_set_retry_read(bio);
  return transfer.outcome == Outcome::moved ? 1 : 0;
}

int Link::write_wire(BIO* bio, const char* bytes, std::size_t size, std::size_t* moved) {
  Link& link = *static_cast<Link*>(BIO_get_data(bio));
  if (!link.output_failed_) link.wire_.append({bytes, size});
  *moved = size;
  return 1;
}

bool Link::start_tls(Owned<SSL> tls, std::string_view preface) {
  BIO* bio = tls && transport() != nullptr ? BIO_new(transport()) : nullptr;
  if (bio == nullptr) return false;
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls.get(), bio, bio);
  tls_ = std::move(tls);
  unread_.append(preface);
  return true;
}

Progress Link::handshake(std::string& failure) {
  starved_ = false;
  const bool done = SSL_do_handshake(tls()) == 1;
  if (!done && !starved_) {
    note_alert();
    failure = take_openssl_error("the peer closed the connection");
  }
  ERR_clear_error();
  // The last flight waits for the caller's flush, to share a packet with the first data.
  if (done) return Progress::done;
  flush();
  return starved_ ? Progress::pending : Progress::failed;
}

std::string_view Link::input() {
  if (input_.empty() && ending_ == Ending::open) {
    if (!tls_) {
      if (socket_->may_read()) read_plain();
    } else if (holds_records() || socket_->may_read()) {
      read_record();
    }
  }
  return input_.view();
}

void Link::expect_input() {
  if (!holds_records()) socket_->expect_input();
}

void Link::read_plain() {
  const Transfer transfer =
      socket_->receive(input_.prepare(socket_->reads_bursts() ? kBurstBytes : kRecordBytes));
  input_.commit(transfer.bytes);
  if (transfer.outcome == Outcome::ended) ending_ = Ending::clean;
  if (transfer.outcome == Outcome::failed) ending_ = Ending::broken;
}

void Link::read_record() {
  starved_ = false;
  std::size_t size = 0;
  const int result = SSL_read_ex(tls(), input_.prepare(kRecordBytes).data(), kRecordBytes, &size);
  input_.commit(result == 1 ? size : 0);
  has_read_ = has_read_ || result == 1;
  // In a stream that may stall, the start of the next record would keep OpenSSL's whole buffer in use.
  if (result == 1) SSL_set_read_ahead(tls(), size < kRecordBytes / 4 || socket_->reads_bursts() ? 1 : 0);
  if (result == 1 || starved_) return;
  note_alert();
  ending_ = SSL_get_error(tls(), result) == SSL_ERROR_ZERO_RETURN ? Ending::clean : Ending::broken;
  ERR_clear_error();
}

void Link::note_alert() {
  const unsigned long error = ERR_peek_error();
  const int number = ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET;
  if (ERR_GET_LIB(error) == ERR_LIB_SSL && number > 0 && number <= UINT8_MAX)
    alert_ = static_cast<std::uint8_t>(number);
}

std::string Link::alert() const {
  if (alert_ == 0) return {};
  const char* name = ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0, SSL_AD_REASON_OFFSET + alert_));
  std::string text = "the TLS alert " + std::to_string(alert_);
  if (name != nullptr) text.append(" (").append(name).append(")");
  // TLS 1.2 has no alert for a missing certificate. A server lists signature algorithms only to ask for one.
  if (!has_read_ && SSL_is_server(tls()) == 0 &&
      SSL_get_sigalgs(tls(), -1, nullptr, nullptr, nullptr, nullptr, nullptr) > 0)
    text += " after it asked for a client certificate, which postern does not have";
  return text;
}

void Link::write(std::string_view bytes) {
  if (output_failed_) return;
  if (!tls_) return wire_.append(bytes);
  has_written_ = true;
  if (staged_.size() + bytes.size() < kRecordBytes) return staged_.append(bytes);
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kRecordBytes - staged_.size());
    bytes.remove_prefix(part.size());
    if (part.size() == kRecordBytes) {
      seal(part);
    } else {
      staged_.append(part);
      if (staged_.size() == kRecordBytes) seal_staged();
    }
  }
}

void Link::seal(std::string_view bytes) {
  std::size_t written = 0;
  if (SSL_write_ex(tls(), bytes.data(), bytes.size(), &written) == 1) return;
  ERR_clear_error();
  output_failed_ = true;
  ending_ = Ending::broken;
}

void Link::seal_staged() {
  if (staged_.empty()) return;
  seal(staged_.view());
  staged_.clear();
}

void Link::write_close_notify() {
  if (!tls_ || ending_ == Ending::broken || std::exchange(notified_, true)) return;
  seal_staged();
  if (SSL_shutdown(tls()) < 0) ERR_clear_error();
}

void Link::end_output() {
  write_close_notify();
  ends_output_ = true;
}

bool Link::flush() {
  seal_staged();
  if (!wire_.empty()) {
    const Transfer transfer = ends_output_ ? socket_->send_last(wire_.view()) : socket_->send(wire_.view());
    wire_.consume(transfer.bytes);
    if (transfer.outcome == Outcome::failed) {
      output_failed_ = true;
      wire_.clear();
    }
    if (!wire_.empty() && !socket_->writes_bursts()) wire_.shrink_to_fit();
  }
  if (wire_.empty() && std::exchange(ends_output_, false)) socket_->end_output();
  return wire_.empty();
}

bool Link::holds_only_tickets() const {
  return tls_ && !has_written_ && !notified_ && SSL_version(tls()) == TLS1_3_VERSION;
}

bool Link::agreed_on_http2() const {
  const unsigned char* protocol = nullptr;
  unsigned size = 0;
  if (tls_) SSL_get0_alpn_selected(tls(), &protocol, &size);
  return std::string_view(reinterpret_cast<const char*>(protocol), size) == "h2";
}

}  // namespace postern::proxy
