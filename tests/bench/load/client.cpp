// Makes requests, checks each reply byte for byte, and counts its handshakes.
#include <netdb.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "common/error.hpp"
#include "common/host/files.hpp"
#include "tests/bench/load/roles.hpp"

namespace postern::load {
namespace {

constexpr std::size_t kMaxOpening = 32;
constexpr std::size_t kMaxBusy = 64;

class Call;

// A place for one connection at a time.
struct Lane {
  Call* call = nullptr;
  std::unique_ptr<SSL_SESSION, Free> session;
};

struct Tally {
  std::int64_t start = now_ns();
  std::uint64_t replies = 0;
  std::uint64_t connections = 0;
  std::uint64_t resumed = 0;
  std::vector<std::int64_t> delays;
};

struct Client {
  explicit Client(const Options& given);

  void begin(const std::string& command);
  void locate();
  void dial(Lane& lane);
  void start_lanes();
  void report();

  const Options& options;
  const std::string host = options.text("host");
  const std::string key = options.text("key");
  const std::string path = options.text("path");
  const std::uint64_t reply_size = options.number("reply");
  const Upload upload{options.text("type").empty() ? std::string(kTextType) : options.text("type"),
                      options.text("start").empty() ? "" : read_file(options.text("start")),
                      options.number("upload")};
  const std::uint64_t streams = options.number("streams");
  const std::int64_t pause_ns = static_cast<std::int64_t>(options.number("pause")) * 1000;
  const bool fresh = options.number("fresh") != 0;
  const bool resume = options.number("resume") != 0;
  const bool secure = !options.text("ca").empty();
  const TlsContext context = make_context(TLS_client_method());
  std::unique_ptr<addrinfo, decltype([](addrinfo* list) { ::freeaddrinfo(list); })> address;
  std::vector<Lane> lanes{options.number("connections", 1)};

  Tally tally;
  std::int64_t deadline = 0;
  bool streaming = false;
  std::size_t started = 0;
  std::size_t finished = 0;
  std::size_t opening = 0;
  std::size_t events_wanted = 0;
};

class Call final : public Wire, Codec::Listener {
 public:
  Call(Client& client, Lane& lane) : client_(client), lane_(lane) {}

  void ask() {
    asked_ = now_ns();
    for (; unanswered_ < std::max<std::uint64_t>(client_.streams, 1); ++unanswered_)
      codec_->request(client_.host, client_.path, client_.key, client_.upload);
  }

 private:
  void on_open() override {
    ++client_.tally.connections;
    if (tls() != nullptr && SSL_session_reused(tls()) == 1) ++client_.tally.resumed;
    const unsigned char* protocol = nullptr;
    unsigned size = 0;
    if (tls() != nullptr) SSL_get0_alpn_selected(tls(), &protocol, &size);
    if (client_.streams > 0 && size != 2) throw Error("HTTP/2 was not accepted");
    codec_ = client_.streams > 0 ? Codec::http2(*this, *this, false) : Codec::http1(*this, *this);
    ask();
  }

  void on_bytes(std::string_view bytes) override { codec_->read(bytes); }

  void on_end() override {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    throw Error("a connection ended: {}", reason != nullptr ? reason : describe_errno(errno));
  }

  bool on_piece(std::string_view piece) override {
    if (!client_.streaming) return true;
    for (event_ += piece; event_.size() >= kEventBytes; event_.erase(0, kEventBytes)) {
      if (!event_.starts_with("data: ") || number_in(event_.substr(26, 20)) != events_ ||
          !is_body_text(0, event_.substr(46, kEventBytes - 48))) {
        throw Error("event {} of a stream is wrong: {}", events_, event_);
      }
      if (events_++ == 0) {
        --client_.opening;
        finish();
        continue;
      }
      client_.tally.delays.push_back(now_ns() - static_cast<std::int64_t>(number_in(event_.substr(6, 20))));
      if (client_.tally.delays.size() == client_.events_wanted) client_.report();
    }
    return false;
  }

  void on_message(const Message& reply) override {
    if (reply.target != "200" || !reply.intact || reply.body_size != client_.reply_size) {
      throw Error("a reply has status {} and {} {} bytes", reply.target, reply.body_size,
                  reply.intact ? "right" : "wrong");
    }
    const std::int64_t now = now_ns();
    --unanswered_;
    ++client_.tally.replies;
    if (client_.pause_ns > 0) client_.tally.delays.push_back(now - asked_);
    if (!std::exchange(answered_, true)) --client_.opening;
    if (client_.fresh) {
      if (client_.resume) lane_.session.reset(SSL_get1_session(tls()));
      lane_.call = nullptr;
      close();
    }
    if (now < client_.deadline) return go_on();
    if (unanswered_ == 0) finish();
  }

  void go_on() {
    if (client_.fresh) return client_.dial(lane_);
    if (client_.pause_ns == 0) return ask();
    repeat(client_.pause_ns, [this] {
      ask();
      flush();
      return false;
    });
  }

  void finish() {
    if (++client_.finished == client_.lanes.size()) return client_.report();
    client_.start_lanes();
  }

  Client& client_;
  Lane& lane_;
  std::unique_ptr<Codec> codec_;
  std::uint64_t unanswered_ = 0;
  std::int64_t asked_ = 0;
  bool answered_ = false;
  std::string event_;
  std::uint64_t events_ = 0;
};

Client::Client(const Options& given) : options(given) {
  const std::string_view protocol = streams > 0 ? "\x02h2" : "\x08http/1.1";
  SSL_CTX_set_alpn_protos(context.get(), reinterpret_cast<const unsigned char*>(protocol.data()),
                          protocol.size());
  // As most clients have it, so that figures do not depend on the order in a machine's openssl.cnf.
  SSL_CTX_set1_groups_list(context.get(), "X25519:P-256:P-384");
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM_set1_host(SSL_CTX_get0_param(context.get()), host.data(), host.size());
  // OpenSSL sets up its decoders at their first use, which is no part of what a first request measures.
  if (const std::string other = options.text("warm"); !other.empty())
    SSL_CTX_load_verify_file(make_context(TLS_client_method()).get(), other.c_str());
}

// This waits for the first command, since a sandbox's CA and resolver may not exist before.
void Client::locate() {
  if (secure && SSL_CTX_load_verify_file(context.get(), options.text("ca").c_str()) != 1)
    throw Error("cannot read {}", options.text("ca"));
  const std::string name = options.text("address").empty() ? host : options.text("address");
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), options.text("port").c_str(), &hints, &found))
    throw Error("cannot resolve {}: {}", name, ::gai_strerror(error));
  address.reset(found);
}

void Client::dial(Lane& lane) {
  Descriptor socket(check(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "make a socket"));
  if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
    check(-1, "connect to {}", host);
  Tls tls(secure ? SSL_new(context.get()) : nullptr);
  if (tls) {
    SSL_set_tlsext_host_name(tls.get(), host.c_str());
    SSL_set_session(tls.get(), lane.session.get());
    SSL_set_connect_state(tls.get());
  }
  auto call = std::make_unique<Call>(*this, lane);
  lane.call = call.get();
  ++opening;
  Wire::start(std::move(call), std::move(socket), std::move(tls));
}

void Client::start_lanes() {
  while (started < lanes.size() && opening < kMaxOpening && started - finished < kMaxBusy) {
    Lane& lane = lanes[started++];
    if (lane.call == nullptr) {
      dial(lane);
    } else {
      lane.call->ask();
      lane.call->flush();
    }
  }
}

void Client::begin(const std::string& command) {
  tally = {};
  if (!address) locate();
  if (command.starts_with("events ")) {
    events_wanted = number_in(command.substr(7));
    return answer("{}");
  }
  streaming = command == "streams";
  if (!streaming) deadline = now_ns() + static_cast<std::int64_t>(number_in(command.substr(9))) * 1'000'000;
  started = finished = 0;
  start_lanes();
}

void Client::report() {
  const std::int64_t end = now_ns();
  std::ranges::sort(tally.delays);
  const auto percentile = [&](std::size_t rank) {
    return tally.delays.empty() ? 0 : tally.delays[tally.delays.size() * rank / 100];
  };
  answer(fmt::format(R"({{"start": {}, "end": {}, "replies": {}, "connections": {}, "resumed": {}, )"
                     R"("p50": {}, "p99": {}}})",
                     tally.start, end, tally.replies, tally.connections, tally.resumed, percentile(50),
                     percentile(99)));
}

}  // namespace

void run_client(const Options& options) {
  Client client(options);
  run_loop([&](const std::string& command) { client.begin(command); });
}

}  // namespace postern::load
