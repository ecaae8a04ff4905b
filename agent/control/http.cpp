#include "agent/control/http.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "common/error.hpp"

namespace postern {
namespace {

namespace http = boost::beast::http;

// Returns how many bytes the parser took.
template <typename Parser>
std::size_t put(Parser& parser, std::string_view bytes) {
  std::size_t taken = 0;
  boost::system::error_code error;
  while (!error && !parser.is_done() && taken < bytes.size()) {
    taken += parser.put(boost::asio::buffer(bytes.substr(taken)), error);
  }
  if (error && error != http::error::need_more)
    throw Error("not valid HTTP, or too large: {}", error.message());
  return taken;
}

std::string with_body(std::string_view head, std::string_view body) {
  return fmt::format(
      "{}\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}", head,
      body.size(), body);
}

}  // namespace

struct RequestReader::State {
  http::request_parser<http::string_body> parser;
  std::string unparsed;
};

RequestReader::RequestReader() : state_(std::make_unique<State>()) {
  state_->parser.body_limit(kMaxBodyBytes);
}

RequestReader::~RequestReader() = default;

std::optional<ControlRequest> RequestReader::feed(std::string_view bytes) {
  state_->unparsed += bytes;
  state_->unparsed.erase(0, put(state_->parser, state_->unparsed));
  if (state_->unparsed.size() > kMaxBodyBytes) throw Error("the request is too large");
  if (!state_->parser.is_done()) return std::nullopt;
  auto request = state_->parser.release();
  return ControlRequest{std::string(request.method_string()), std::string(request.target()),
                        std::move(request.body())};
}

std::string format_request(const ControlRequest& request) {
  return with_body(fmt::format("{} {} HTTP/1.1\r\nHost: postern", request.method, request.target),
                   request.body);
}

std::string format_reply(const ControlReply& reply) {
  const std::string_view phrase = http::obsolete_reason(http::int_to_status(reply.status));
  return with_body(fmt::format("HTTP/1.1 {} {}", reply.status, phrase), reply.body + "\n");
}

ControlReply parse_reply(std::string_view bytes) {
  http::response_parser<http::string_body> parser;
  parser.body_limit(bytes.size());
  put(parser, bytes);
  if (!parser.is_done())
    throw Error("the agent ended before it answered: see `postern status` for what is in force");
  return {parser.get().result_int(), std::move(parser.get().body())};
}

}  // namespace postern
