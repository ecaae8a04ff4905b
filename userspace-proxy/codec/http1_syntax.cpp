#include "userspace-proxy/codec/http1_syntax.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

namespace postern::proxy {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

template <bool IsRequest>
class HeadParser final : public http::basic_parser<IsRequest> {
 public:
  explicit HeadParser(Head& head) : head_(head) {
    this->header_limit(std::numeric_limits<std::uint32_t>::max());
    this->body_limit(boost::none);
  }

  Http1Syntax split(std::string_view text) {
    error_code error;
    const std::size_t used = this->put(boost::asio::const_buffer(text.data(), text.size()), error);
    if (!error && used == text.size() && this->is_header_done()) return {.is_http11 = version_ == 11};
    if (error == http::error::bad_version) return {"the first line is not that of HTTP/1.0 or HTTP/1.1"};
    if (error == http::error::bad_content_length || error == http::error::multiple_content_length ||
        error == http::error::bad_transfer_encoding) {
      return {"Content-Length or Transfer-Encoding is malformed, or they conflict"};
    }
    return {version_ == 0 ? "the first line is malformed" : "a header field is malformed"};
  }

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
    head_.method = method;
    head_.path = target;
    version_ = version;
  }
  void on_response_impl(int status, Text phrase, int version, error_code&) override {
    head_.status = static_cast<std::uint16_t>(status);
    head_.phrase = phrase;
    version_ = version;
  }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    head_.fields.push_back({name, value});
  }
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(Text, error_code&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, error_code&) override { return 0; }
  void on_finish_impl(error_code&) override {}

  Head& head_;
  int version_ = 0;
};

}  // namespace

Http1Syntax split_request(std::string_view text, Head& head) {
  return HeadParser<true>(head).split(text);
}

Http1Syntax split_reply(std::string_view text, Head& head) {
  return HeadParser<false>(head).split(text);
}

std::string_view usual_phrase(std::uint16_t status) {
  const http::status known = http::int_to_status(status);
  return known == http::status::unknown ? std::string_view() : std::string_view(http::obsolete_reason(known));
}

}  // namespace postern::proxy
