#include "cli/demo_origin.hpp"

#include <netinet/in.h>
#include <openssl/ssl.h>

#include <array>
#include <memory>

#include "common/error.hpp"

namespace postern {
namespace {

using Context = std::shared_ptr<SSL_CTX>;

Context context_for(const Authority& identity) {
  const std::string pem = identity.certificate + std::string(identity.key.reveal());
  const std::unique_ptr<BIO, decltype(&::BIO_free)> input(
      ::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), ::BIO_free);
  const std::unique_ptr<X509, decltype(&::X509_free)> certificate(
      ::PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr), ::X509_free);
  const std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)> key(
      ::PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, nullptr), ::EVP_PKEY_free);
  Context context(::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free);
  if (!context || ::SSL_CTX_use_cert_and_key(context.get(), certificate.get(), key.get(), nullptr, 1) != 1) {
    throw Error("cannot set up TLS for the demo's origin");
  }
  return context;
}

// Empty if the client sent none.
std::string read_head(SSL* connection) {
  std::string head;
  std::array<char, 4096> buffer{};
  while (head.find("\r\n\r\n") == std::string::npos) {
    std::size_t count = 0;
    if (::SSL_read_ex(connection, buffer.data(), buffer.size(), &count) != 1) return "";
    head.append(buffer.data(), count);
  }
  return head;
}

}  // namespace

DemoOrigin::DemoOrigin(const Authority& identity)
    : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(443)};
  check(::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "start the demo's origin");
  check(::listen(listener_.get(), SOMAXCONN), "start the demo's origin");
  thread_ = std::jthread([this, context = context_for(identity)] {
    while (const Descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      const std::unique_ptr<SSL, decltype(&::SSL_free)> connection(::SSL_new(context.get()), ::SSL_free);
      if (::SSL_set_fd(connection.get(), socket.get()) != 1 || ::SSL_accept(connection.get()) != 1) continue;
      std::string head = read_head(connection.get());
      if (head.empty()) continue;
      {
        const std::lock_guard lock(mutex_);
        requests_.push_back(std::move(head));
      }
      constexpr std::string_view kReply =
          "HTTP/1.1 200 OK\r\nContent-Length: 22\r\nConnection: close\r\n\r\nhello from the origin\n";
      ::SSL_write(connection.get(), kReply.data(), kReply.size());
      ::SSL_shutdown(connection.get());
    }
  });
}

DemoOrigin::~DemoOrigin() {
  ::shutdown(listener_.get(), SHUT_RDWR);
}

std::vector<std::string> DemoOrigin::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

}  // namespace postern
