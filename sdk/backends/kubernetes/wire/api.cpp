#include "sdk/backends/kubernetes/wire/api.hpp"

#include "common/json_codec.hpp"
#include "sdk/backends/kubernetes/wire/connection.hpp"
#include "sdk/holder/json_path.hpp"

namespace postern::harness {
namespace {

constexpr std::uint64_t kMaxReplyBytes = std::uint64_t{256} << 20U;

std::string message_in(std::string_view body) {
  boost::system::error_code error;
  const std::string message = text_at(boost::json::parse(body, error), "/message");
  return printable((message.empty() ? body : message).substr(0, 1000));
}

}  // namespace

ApiDenial::ApiDenial(unsigned status, std::string_view body)
    : Error("the API server answered {}: {}", status, message_in(body)), status_(status) {}

Api::Api(ClusterAccess access) : access_(std::move(access)) {}

Api::~Api() = default;

template <typename Attempt>
auto Api::logged_in(const Attempt& attempt) {
  for (;;) {
    const bool is_fresh = !login_;
    if (is_fresh) login_ = access_.log_in();
    try {
      Connection connection(access_, *login_);
      return attempt(connection);
    } catch (const ApiDenial& denial) {
      if (denial.status() != 401) throw;
      login_.reset();
      if (is_fresh) throw;
    }
  }
}

std::string Api::call(std::string_view method, const std::string& target, const std::string& body,
                      std::string_view type) {
  return logged_in([&](Connection& connection) {
    http::request<http::string_body> request(http::string_to_verb(method), access_.server.prefix + target, 11,
                                             body);
    request.set(http::field::host, access_.server.authority());
    request.set(http::field::accept, "application/json, */*");
    if (!body.empty())
      request.set(http::field::content_type, method == "PATCH" ? "application/merge-patch+json" : type);
    connection.add_headers(request);
    request.prepare_payload();
    connection.require(
        connection.attempt([&](auto done) { http::async_write(connection.stream, request, done); }));

    beast::flat_buffer buffer;
    buffer.reserve(65536);
    http::response_parser<http::string_body> reply;
    reply.body_limit(kMaxReplyBytes);
    connection.require(
        connection.attempt([&](auto done) { http::async_read(connection.stream, buffer, reply, done); }));
    if (reply.get().result_int() / 100 != 2) throw ApiDenial(reply.get().result_int(), reply.get().body());
    return std::move(reply.get().body());
  });
}

boost::json::value Api::find(const std::string& target) {
  try {
    return parse_json(call("GET", target));
  } catch (const ApiDenial& denial) {
    if (denial.status() != 404) throw;
    return nullptr;
  }
}

std::optional<int> Api::exec(const std::string& target, ExecStreams streams) {
  return logged_in([&](Connection& connection) {
    return exec_on(connection, access_.server.authority(), access_.server.prefix + target, streams);
  });
}

}  // namespace postern::harness
