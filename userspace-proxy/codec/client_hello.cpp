#include "userspace-proxy/codec/client_hello.hpp"

#include <optional>

#include "userspace-proxy/io/buffer.hpp"

namespace postern::proxy {
namespace {

constexpr char kHandshakeRecord = 22;
constexpr char kMajorVersion = 3;
constexpr char kClientHello = 1;
constexpr std::size_t kRecordHeader = 5;
constexpr std::size_t kMessageHeader = 4;
constexpr std::size_t kVersionAndRandom = 34;
constexpr std::size_t kServerNameExtension = 0;
constexpr std::size_t kAlpnExtension = 16;
constexpr std::size_t kHostNameType = 0;

std::size_t big_endian(std::string_view bytes) {
  std::size_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<std::uint8_t>(byte);
  return value;
}

// Reads TLS's numbers and vectors. Past the end it yields nothing, and remembers that.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::size_t size) {
    overran_ = overran_ || size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::size_t number(std::size_t width) { return big_endian(take(width)); }
  std::string_view vector(std::size_t width) { return take(number(width)); }
  bool more() const { return !rest_.empty(); }
  bool used_exactly() const { return !overran_ && !more(); }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

// Exactly one name: an origin might act on a second that was never judged.
std::optional<std::string_view> only_name(std::string_view extension) {
  Cursor outer(extension);
  Cursor list(outer.vector(2));
  const std::size_t type = list.number(1);
  const std::string_view name = list.vector(2);
  if (!outer.used_exactly() || !list.used_exactly() || type != kHostNameType || name.empty())
    return std::nullopt;
  return name;
}

ClientHelloReader::Offer offer_in(std::string_view extension) {
  for (Cursor list(Cursor(extension).vector(2)); list.more();) {
    const std::string_view protocol = list.vector(1);
    if (protocol == "h2" || protocol == "http/1.1" || protocol == "http/1.0")
      return ClientHelloReader::Offer::http;
  }
  return ClientHelloReader::Offer::other;
}

// Returns the server name.
std::optional<std::string_view> read_extensions(std::string_view body, ClientHelloReader::Offer& offer) {
  Cursor hello(body);
  hello.take(kVersionAndRandom);
  hello.vector(1);  // session ID
  hello.vector(2);  // cipher suites
  hello.vector(1);  // compression methods
  Cursor extensions(hello.more() ? hello.vector(2) : std::string_view());
  std::optional<std::string_view> name = "";
  while (extensions.more()) {
    const std::size_t type = extensions.number(2);
    const std::string_view data = extensions.vector(2);
    if (type == kAlpnExtension) offer = offer_in(data);
    if (type != kServerNameExtension) continue;
    if (!name->empty() || !(name = only_name(data))) return std::nullopt;
  }
  return hello.used_exactly() && extensions.used_exactly() ? name : std::nullopt;
}

}  // namespace

ClientHelloReader::Status ClientHelloReader::feed(std::string_view bytes) {
  bytes_ += bytes;
  if (status_ == Status::incomplete) status_ = read_records();
  return status_;
}

ClientHelloReader::Status ClientHelloReader::read_records() {
  for (;;) {
    const std::string_view record = std::string_view(bytes_).substr(next_record_);
    if (!record.empty() && record[0] != kHandshakeRecord) return Status::malformed;
    if (record.size() < kRecordHeader) return Status::incomplete;
    const std::size_t length = big_endian(record.substr(3, 2));
    if (record[1] != kMajorVersion || length == 0 || length > kRecordBytes ||
        next_record_ + kRecordHeader + length > kMaxBytes) {
      return Status::malformed;
    }
    if (record.size() < kRecordHeader + length) return Status::incomplete;
    message_ += record.substr(kRecordHeader, length);
    next_record_ += kRecordHeader + length;

    const std::string_view message = message_;
    if (message[0] != kClientHello) return Status::malformed;
    if (message.size() < kMessageHeader) continue;
    const std::size_t size = kMessageHeader + big_endian(message.substr(1, 3));
    // No other message may share the hello's last record.
    if (size > kMaxBytes || message.size() > size) return Status::malformed;
    if (message.size() < size) continue;

    const auto name = read_extensions(message.substr(kMessageHeader), offer_);
    if (!name) return Status::malformed;
    server_name_ = *name;
    return Status::complete;
  }
}

}  // namespace postern::proxy
