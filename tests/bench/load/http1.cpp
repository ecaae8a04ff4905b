#include <algorithm>
#include <charconv>

#include "common/error.hpp"
#include "tests/bench/load/http.hpp"

namespace postern::load {
namespace {

class Http1 final : public Codec {
 public:
  Http1(Wire& wire, Listener& listener) : wire_(wire), listener_(listener) {}

  void read(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::size_t end = left_ > 0 ? left_ - 1 : bytes.find('\n');
      const std::string_view piece = bytes.substr(0, std::min(end, bytes.size()) + 1);
      bytes.remove_prefix(piece.size());
      if (left_ > 0) {
        take_body(piece);
      } else if ((line_ += piece).ends_with("\r\n")) {
        take_line(std::string_view(line_).substr(0, line_.size() - 2));
        line_.clear();
      }
    }
  }

  void request(const std::string& host, const std::string& path, const std::string& key,
               const Upload& body) override {
    wire_.send(
        fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: postern-load\r\nAccept: */*\r\n"
                    "X-Api-Key: {}\r\n",
                    body.size > 0 ? "POST" : "GET", path, host, key));
    wire_.send(body.size > 0 ? describe(body.type, body.size) + body.start : "\r\n",
               body.size - body.start.size());
  }

  void reply(const Message&, const std::string& status, std::uint64_t body) override {
    wire_.send(fmt::format("HTTP/1.1 {} Done\r\nServer: postern-load\r\nCache-Control: no-store\r\n{}",
                           status, describe(kTextType, body)),
               body);
  }

 private:
  enum class Next : std::uint8_t { start, field, chunk_size, chunk_end, last_line };

  static std::string describe(std::string_view type, std::uint64_t body) {
    return fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n\r\n", type, body);
  }

  void take_line(std::string_view line) {
    if (next_ == Next::start) {
      line.remove_prefix(line.find(' ') + 1);
      message_.target = line.substr(0, line.find(' '));
      next_ = Next::field;
    } else if (next_ == Next::field && !line.empty()) {
      take_field(line);
    } else if ((next_ == Next::field && chunked_) || next_ == Next::chunk_end) {
      next_ = Next::chunk_size;
    } else if (next_ == Next::field && length_ > 0) {
      left_ = length_;
    } else if (next_ == Next::chunk_size) {
      left_ = number_in(line, 16);
      next_ = left_ > 0 ? Next::chunk_end : Next::last_line;
    } else {
      finish();
    }
  }

  void take_field(std::string_view line) {
    const auto is = [&](std::string_view name) {
      const auto same = [](unsigned char given, char wanted) { return std::tolower(given) == wanted; };
      if (!std::ranges::equal(line.substr(0, name.size()), name, same)) return false;
      line.remove_prefix(name.size());
      return true;
    };
    if (is("content-length: ")) {
      length_ = number_in(line);
    } else if (is("transfer-encoding: ")) {
      chunked_ = true;
    } else if (is("content-type: ")) {
      is_text_ = line == kTextType;
    } else if (is("x-api-key: ")) {
      message_.key += line;
    }
  }

  void take_body(std::string_view piece) {
    if (listener_.on_piece(piece) && is_text_ && !is_body_text(message_.body_size, piece))
      message_.intact = false;
    message_.body_size += piece.size();
    left_ -= piece.size();
    if (left_ == 0 && !chunked_) finish();
  }

  void finish() {
    next_ = Next::start;
    length_ = 0;
    chunked_ = false;
    is_text_ = true;
    listener_.on_message(std::exchange(message_, {}));
  }

  Wire& wire_;
  Listener& listener_;
  Message message_;
  std::string line_;
  Next next_ = Next::start;
  std::uint64_t length_ = 0;
  std::uint64_t left_ = 0;
  bool chunked_ = false;
  bool is_text_ = true;
};

}  // namespace

std::unique_ptr<Codec> Codec::http1(Wire& wire, Listener& listener) {
  return std::make_unique<Http1>(wire, listener);
}

std::uint64_t number_in(std::string_view text, int base) {
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number, base).ec != std::errc())
    throw Error("\"{}\" is not a number", text);
  return number;
}

}  // namespace postern::load
