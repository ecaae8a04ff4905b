// Whatever frames a peer sends, each message that the HTTP/2 codec lets through reads as exactly that one
// message when it is written as HTTP/1.1. The first byte chooses the peer: odd for an origin.
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cassert>

#include "userspace-proxy/codec/http1_reader.hpp"
#include "userspace-proxy/codec/http1_writer.hpp"
#include "userspace-proxy/codec/http2_session.hpp"

namespace postern::proxy {
namespace {

using Kind = Http1Reader::Piece::Kind;

struct Http1Sink final : Stream {
  void on_head(Head& head) override {
    if (head.status == 0) writer.write_request(head, true);
    if (head.status != 0) writer.write_reply(head, true, true);
  }
  void on_body(std::string_view part) override {
    body += part;
    writer.write_body(part);
  }
  void on_end(Fields& trailers) override { writer.write_end(trailers); }
  void on_abort(const Fault&) override {}
  bool ready() const override { return true; }
  void on_ready() override {}

  std::string bytes;
  std::string body;
  Http1Writer writer{[this](std::string_view part) { bytes += part; }};
};

class Message final : public Http2Stream {
 public:
  Message(Http2Session& session, bool is_request) : Http2Stream(session), is_request_(is_request) {}

  void on_head(Head& head) override { send_head(head); }
  void on_abort(const Fault&) override {}

 private:
  bool read_head(Fields fields) override {
    head_ = {.fields = std::move(fields)};
    usable_ = (is_request_ ? read_http2_request(head_) : read_http2_reply(head_)).empty();
    return !usable_ || !head_.is_interim();
  }

  bool attend() override {
    const bool fit =
        news().has_head && usable_ && !news().too_large && !equal_ignoring_case(head_.method, "CONNECT");
    if (fit && !std::exchange(begun_, true)) {
      head_.has_body = !ended_bare() && head_.status != 204 && head_.status != 304;
      head_.authority = "a.test";
      sink_.on_head(head_);
      set_sink(&sink_);
    }
    serve_sink();
    if (!news().ended && !news().closed) return true;
    const bool complete = fit && news().ended;
    Fields trailers = take_trailers();
    if (complete) sink_.on_end(trailers);
    if (begun_) read_back(complete);
    reset(Http2Code::cancel);
    return false;
  }

  void read_back(bool complete) const {
    Http1Reader reader(is_request_ ? Http1Reader::Side::client : Http1Reader::Side::origin);
    std::string_view bytes = sink_.bytes;
    std::string body;
    std::size_t heads = 0;
    for (Http1Reader::Piece piece; (piece = reader.next(bytes, SIZE_MAX)).kind != Kind::none;) {
      assert(piece.kind != Kind::error);
      bytes.remove_prefix(piece.consumed);
      body += piece.body;
      if (piece.kind != Kind::head) continue;
      const Head& head = reader.head();
      assert(head.method == head_.method && head.path == head_.path && head.query == head_.query);
      assert(head.status == head_.status && head.fields.size() <= head_.fields.size());
      ++heads;
    }
    assert(heads == 1 && body == sink_.body);
    assert(!complete || !head_.has_body || !head_.length || head_.length == body.size());
  }

  bool is_request_;
  Head head_;
  Http1Sink sink_;
  bool usable_ = false;
  bool begun_ = false;
};

struct Driver final : Task {
  using Task::Task;
  void run() override {}
};

void serve(bool from_origin, std::string_view input) {
  std::array<int, 2> ends{};
  const int made = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  assert(made == 0);
  const Descriptor peer(ends[1]);
  EventLoop loop;
  Agenda agenda(loop);
  Driver driver(agenda);
  Allowance allowance;
  allowance.set_size(1 << 20);
  Link link(Socket::adopt(loop, allowance, Descriptor(ends[0]), Peer::client));
  link.socket().attach(driver);

  std::optional<Http2Session> session;
  Http2Session::Acceptor acceptor = [&] { return std::make_unique<Message>(*session, true); };
  session.emplace(driver, link, Limits{.header_bytes = 1024}, allowance,
                  from_origin ? nullptr : std::move(acceptor));
  const auto feed = [&](std::string_view bytes) {
    const ssize_t sent = ::write(peer.get(), bytes.data(), bytes.size());
    assert(sent >= 0);
    link.socket().expect_input();
    session->advance();
  };
  for (int i = 0; from_origin && i < 3; ++i) {
    Head request{.method = "GET", .authority = "a.test", .path = "/"};
    session->add(std::make_unique<Message>(*session, false)).on_head(request);
  }
  feed(from_origin ? "" : "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
  feed({"\0\0\0\4\0\0\0\0\0", 9});  // empty settings
  constexpr std::size_t kPiece = 61;
  for (; !input.empty() && !session->is_over(); input.remove_prefix(std::min(kPiece, input.size())))
    feed(input.substr(0, kPiece));
  session->abandon();
  session->advance();
  assert(session->streams().empty());
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  postern::proxy::serve(data[0] % 2 != 0, {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
