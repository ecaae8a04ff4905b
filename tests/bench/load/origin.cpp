// Answers /bytes/N with N bytes, and /events/... with a stream: on port 443 with TLS, and on 80 without.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "common/error.hpp"
#include "tests/bench/load/roles.hpp"

namespace postern::load {
namespace {

class Served;

struct Site {
  std::string key;
  std::string protocol;  // as ALPN lists it
  std::map<std::string, std::vector<Served*>> streams;
  std::uint64_t connections = 0;
  std::uint64_t requests = 0;
  std::uint64_t uploaded = 0;
};

class Served final : public Wire, Codec::Listener {
 public:
  explicit Served(Site& site) : site_(site) {}

  void send_event() {
    send(fmt::format("{:x}\r\ndata: {:020}{:020}{}\n\n\r\n", kEventBytes, now_ns(), events_++,
                     body_text(0, kEventBytes - 48)));
    flush();
  }

 private:
  void on_open() override {
    const unsigned char* protocol = nullptr;
    unsigned size = 0;
    if (tls() != nullptr) SSL_get0_alpn_selected(tls(), &protocol, &size);
    codec_ = size == 2 ? Codec::http2(*this, *this, true) : Codec::http1(*this, *this);
    ++site_.connections;
  }

  void on_bytes(std::string_view bytes) override { codec_->read(bytes); }

  void on_end() override {
    if (streams_ != nullptr) std::erase(*streams_, this);
  }

  void on_message(const Message& request) override {
    if (request.key != site_.key) return codec_->reply(request, "401", 0);
    if (!request.intact) return codec_->reply(request, "400", 0);
    ++site_.requests;
    site_.uploaded += request.body_size;
    if (request.target.starts_with("/bytes/"))
      return codec_->reply(request, "200", number_in(request.target.substr(7)));
    send(
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\n"
        "Transfer-Encoding: chunked\r\n\r\n");
    streams_ = &site_.streams[request.target];
    streams_->push_back(this);
    send_event();
  }

  Site& site_;
  std::unique_ptr<Codec> codec_;
  std::vector<Served*>* streams_ = nullptr;
  std::uint64_t events_ = 0;
};

int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void* site) {
  const std::string& wanted = static_cast<Site*>(site)->protocol;
  const std::size_t place =
      std::string_view(reinterpret_cast<const char*>(offered), offered_size).find(wanted);
  if (place == std::string_view::npos) return SSL_TLSEXT_ERR_NOACK;
  *size = offered[place];
  *chosen = offered + place + 1;
  return SSL_TLSEXT_ERR_OK;
}

Descriptor serve_at(const std::string& address, std::uint16_t port, SSL_CTX* context, Site& site) {
  Descriptor listener(check(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "make a socket"));
  const sockaddr_in place{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {::inet_addr(address.c_str())}};
  check(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place), "bind {}", address);
  check(::listen(listener.get(), 4096), "listen");
  watch(listener.get(), [fd = listener.get(), context, &site] {
    Descriptor socket(check(::accept4(fd, nullptr, nullptr, SOCK_NONBLOCK), "accept"));
    Tls tls(context != nullptr ? SSL_new(context) : nullptr);
    if (tls) SSL_set_accept_state(tls.get());
    Wire::start(std::make_unique<Served>(site), std::move(socket), std::move(tls));
  });
  return listener;
}

}  // namespace

void run_origin(const Options& options) {
  Site site{.key = options.text("key"), .protocol = options.number("http2") != 0 ? "\x02h2" : "\x08http/1.1"};
  const TlsContext context = make_context(TLS_server_method());
  const std::string file = options.text("certificate");
  if (SSL_CTX_use_certificate_file(context.get(), file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_use_PrivateKey_file(context.get(), file.c_str(), SSL_FILETYPE_PEM) != 1) {
    throw Error("{} does not hold a certificate and its key", file);
  }
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, &site);
  const Descriptor secure = serve_at(options.text("address"), 443, context.get(), site);
  const Descriptor clear = serve_at(options.text("address"), 80, nullptr, site);

  run_loop([&](const std::string& line) {
    std::string command;
    std::string path;
    std::uint64_t count = 0;
    std::int64_t microseconds = 0;
    std::istringstream(line) >> command >> path >> count >> microseconds;
    if (command == "emit") {
      repeat(microseconds * 1000, [&streams = site.streams[path], count]() mutable {
        if (streams.empty()) return false;
        streams[count % streams.size()]->send_event();
        return --count > 0;
      });
    }
    answer(fmt::format(R"({{"connections": {}, "requests": {}, "uploaded": {}}})", site.connections,
                       site.requests, site.uploaded));
  });
}

}  // namespace postern::load
