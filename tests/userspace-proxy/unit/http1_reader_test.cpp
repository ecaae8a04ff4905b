#include "userspace-proxy/codec/http1_reader.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace postern::proxy {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using Kind = Http1Reader::Piece::Kind;
using Side = Http1Reader::Side;
using namespace std::literals;

std::string listed(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) text += fmt::format(" {}={}", name, value);
  return text;
}

// Heads in [], ends in <>, and an error after "!".
std::string transcript(Side side, const std::vector<std::string_view>& reads) {
  Http1Reader reader(side);
  std::string text;
  for (std::string_view input : reads) {
    for (;;) {
      const auto piece = reader.next(input, 200);
      input.remove_prefix(piece.consumed);
      const Head& head = reader.head();
      if (piece.kind == Kind::none) break;
      if (piece.kind == Kind::error)
        return text + (piece.too_large ? "!large" : "!" + std::string(piece.problem));
      if (piece.kind == Kind::body) text += piece.body;
      if (piece.kind == Kind::end) text += fmt::format("<end{}>", listed(reader.trailers()));
      if (piece.kind != Kind::head) continue;
      const std::string first = side == Side::origin ? std::to_string(head.status)
                                                     : fmt::format("{} {}|{}|{}", head.method, head.authority,
                                                                   head.path, head.query);
      text += fmt::format("[{}{}{}]", first, listed(head.fields), reader.keep_alive() ? "" : " close");
    }
  }
  return text;
}

// The same at every cut, and byte by byte.
std::string read(Side side, std::string_view bytes) {
  const std::string whole = transcript(side, {bytes});
  std::vector<std::string_view> singly;
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    EXPECT_EQ(transcript(side, {bytes.substr(0, cut), bytes.substr(cut)}), whole) << cut;
    singly.push_back(bytes.substr(cut, 1));
  }
  EXPECT_EQ(transcript(side, singly), whole);
  return whole;
}

const std::string kPost = "POST / HTTP/1.1\r\nHost: a\r\n";
const std::string kChunkedPost = kPost + "Transfer-Encoding: Chunked\r\n\r\n";

TEST(Http1Reader, ReadsRequests) {
  for (const auto& [bytes, expected] : std::vector<std::pair<std::string, std::string>>{
           {"GET /a%2fb?c?d HTTP/1.1\r\nHost: a\r\nX:  y \r\nE:\r\n\r\n", "[GET |/a%2fb|?c?d X=y E=]<end>"},
           {"GET http://a:8?q HTTP/1.1\r\nHost: a\r\n\r\n", "[GET a:8|/|?q]<end>"},
           {"OPTIONS * HTTP/1.0\r\n\r\n", "[OPTIONS |*| close]<end>"},
           {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "[GET |/|]<end>"},
           {kPost + "Connection: x , close\r\nX: 1\r\nY: 2\r\n\r\n", "[POST |/| Y=2 close]<end>"},
           {kPost + "Connection: content-length\r\nContent-Length: 2\r\n\r\nhi", "[POST |/|]hi<end>"},
           {kPost + "Content-Length: 2\r\n\r\nhi\r\n" + kPost + "\r\n", "[POST |/|]hi<end>[POST |/|]<end>"},
           {kChunkedPost + "0\r\n\r\n", "[POST |/|]<end>"},
           {kChunkedPost + "A ;x=\"y\"\r\n0123456789\r\n01\r\n!\r\n0\r\nT: 1\r\nHost: b\r\n\r\n",
            "[POST |/|]0123456789!<end T=1>"},
       }) {
    EXPECT_EQ(read(Side::client, bytes), expected);
  }
}

TEST(Http1Reader, RefusesAmbiguousHeads) {
  for (const std::string& fields :
       std::vector<std::string>{"Content-Length: 1\r\nTransfer-Encoding: chunked",
                                "Transfer-Encoding: chunked\r\nContent-Length: 1",
                                "Transfer-Encoding: identity\r\nContent-Length: 1",
                                "Content-Length: 1\r\nContent-Length: 1",
                                "Content-Length: 1, 1",
                                "Content-Length: +1",
                                "Content-Length: 0x1",
                                "Content-Length:",
                                "Content-Length: 18446744073709551615",
                                "Content-Length : 1",
                                "Transfer-Encoding: gzip, chunked",
                                "Transfer-Encoding: chunked, gzip",
                                "Transfer-Encoding: xchunked",
                                "Transfer-Encoding:\r\n chunked",
                                "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
                                "Host: b",
                                "X: a\nY: b",
                                "X: a\rY: b",
                                "X: a\0b"s,
                                ": empty",
                                "no colon",
                                "Connection: a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"}) {
    EXPECT_EQ(read(Side::client, kPost + fields + "\r\n\r\n").substr(0, 1), "!") << fields;
  }
  for (const char* line :
       {"GET /", "GET  / HTTP/1.1", "GET / HTTP/2.0", "GET /a b HTTP/1.1", "GET /#f HTTP/1.1",
        "GET a HTTP/1.1", "GET * HTTP/1.1", "GET http:/// HTTP/1.1", " GET / HTTP/1.1", "\rGET / HTTP/1.1",
        "\x16\x03\x01", "GET / HTTP/1.0\r\nTransfer-Encoding: chunked"}) {
    EXPECT_EQ(read(Side::client, line + "\r\nHost: a\r\n\r\n"s).substr(0, 1), "!") << line;
  }
  EXPECT_EQ(read(Side::client, "GET / HTTP/1.1\r\n\r\n"), "!Host is missing");
}

TEST(Http1Reader, RefusesAmbiguousChunks) {
  for (const char* body : {"1\nx\r\n", "1\r\nxy\r\n", "1\r\nx\n", "0x1\r\nx\r\n", "-1\r\n", " 1\r\nx\r\n",
                           "1 \r\nx\r\n", "\r\n", "1;a\rb\r\nx\r\n", "1;a\nb\r\nx\r\n",
                           "10000000000000001\r\nx\r\n", "0\r\nbad\r\n\r\n", "0\r\n folded: 1\r\n\r\n"}) {
    const std::string text = read(Side::client, kChunkedPost + body + "0\r\n\r\n");
    EXPECT_THAT(text, HasSubstr("!")) << body;
    EXPECT_THAT(text, testing::Not(HasSubstr("<end"))) << body;
  }
}

TEST(Http1Reader, BoundsAllThatItKeeps) {
  EXPECT_EQ(read(Side::client, kPost + "X: " + std::string(200, 'x')), "!large");
  EXPECT_THAT(read(Side::client, kChunkedPost + "0\r\nX: " + std::string(200, 'x')), EndsWith("!large"));
  EXPECT_THAT(transcript(Side::client, {kChunkedPost, "1;", std::string(5000, 'x')}), HasSubstr("!"));
  EXPECT_THAT(read(Side::client, "\r\n\r\n\r\n\r\n\r\n"), HasSubstr("!"));
}

TEST(Http1Reader, ReadsReplies) {
  for (const auto& [bytes, expected] : std::vector<std::pair<std::string, std::string>>{
           {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nContent-Length: 1\r\n\r\nx", "[100][200]x<end>"},
           {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\nx", "[200]x<end>"},
           {"HTTP/1.1 200 OK\r\n\r\nto the end", "[200 close]to the end"},
           {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", "[200 close]<end>"},
           {"HTTP/1.1 304 x\r\nContent-Length: 9\r\n\r\n", "[304]<end>"},
           {"HTTP/1.1 204 x\r\nContent-Length: 9\r\n\r\n", "[204 close]<end>"},
           {"HTTP/1.1 099 x\r\n\r\n", "!the status is below 100"},
           {"HTTP/1.1 101 x\r\n\r\n", "!the origin switched protocols unasked"},
       }) {
    EXPECT_EQ(read(Side::origin, bytes), expected);
  }
  EXPECT_THAT(read(Side::origin, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"),
              HasSubstr("!"));
}

}  // namespace
}  // namespace postern::proxy
