#include "kube-client/client.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <limits>

#include "common/words.hpp"
#include "kube-client/connection.hpp"

namespace postern::kube {
namespace {

constexpr std::size_t kMaxReplyBytes = 256U << 20U;
constexpr std::size_t kMaxRefusalBytes = 65536;

std::string full_target(const Route& route, const std::string& target) {
  std::string full = route.url.path + target;
  if (!std::ranges::all_of(full, [](unsigned char c) { return c > ' ' && c < 0x7f; }))
    throw Error("{} cannot be a path on the API server", quote(full));
  return full;
}

Secret serialize(const Route& route, const Credentials& credentials, const Request& request) {
  http::fields fields;
  fields.set(http::field::host, route.url.authority());
  fields.set(http::field::accept, "application/json, */*");
  route.add_headers(fields, credentials);
  if (!request.body.empty()) fields.set(http::field::content_type, request.content_type);
  if (request.method != "GET") fields.set(http::field::content_length, std::to_string(request.body.size()));
  std::string text = fmt::format("{} {} HTTP/1.1\r\n", request.method, full_target(route, request.target));
  for (const auto& field : fields)
    text.append(field.name_string()).append(": ").append(field.value()) += "\r\n";
  return Secret(text.append("\r\n").append(request.body));
}

// Sends the request, and reads the head of its final reply.
Async<beast::error_code> ask(Connection& connection, const Secret& request,
                             std::optional<ReplyParser>& reply) {
  reply.reset();
  beast::error_code error = co_await connection.write(request.reveal());
  while (!error && (!reply || reply->get().result_int() / 100 == 1)) {
    reply.emplace().body_limit(std::numeric_limits<std::uint64_t>::max());
    while (!error && !reply->is_header_done()) error = co_await connection.read_some(*reply);
  }
  co_return error;
}

// Returns the part of the body that has come since the last call.
std::string take_body(ReplyParser& reply) {
  beast::flat_buffer& body = reply.get().body();
  std::string bytes(static_cast<const char*>(body.data().data()), body.size());
  body.clear();
  return bytes;
}

}  // namespace

ApiRefusal::ApiRefusal(long status, std::string_view message)
    : Error("the API server answered {}: {}", status, printable(message.substr(0, 1000))), status_(status) {}

std::string status_message(std::string_view body) {
  boost::system::error_code error;
  const boost::json::value status = boost::json::parse(body, error);
  const boost::json::value* message = status.find_pointer("/message", error);
  const bool has_message = message != nullptr && message->is_string() && !message->get_string().empty();
  return has_message ? std::string(message->get_string()) : std::string(body);
}

struct Client::State {
  Route route;
  // Empty during a request, so that a connection is kept only after a whole exchange.
  std::unique_ptr<Connection> kept;
};

Client::Client(Server server) : state_(std::make_unique<State>(Route(std::move(server)))) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

Async<> Client::exchange(Request request, Reader reader) {
  const Route& route = state_->route;
  const Credentials credentials = co_await route.server.credentials();
  const Secret bytes = serialize(route, credentials, request);
  const Deadline deadline = std::chrono::steady_clock::now() + request.timeout;

  std::unique_ptr<Connection> connection = std::move(state_->kept);
  std::optional<ReplyParser> reply;
  if (connection && (!request.may_repeat || !connection->suits(credentials))) connection.reset();
  if (connection) {
    connection->set_deadline(deadline);
    const beast::error_code error = co_await ask(*connection, bytes, reply);
    const bool is_stale = error && error != beast::error::timeout && !(reply && reply->got_some());
    if (is_stale) connection.reset();
    if (!is_stale) route.require(error);
  }
  if (!connection) {
    connection = co_await Connection::open(route, credentials, deadline);
    route.require(co_await ask(*connection, bytes, reply));
  }

  const unsigned status = reply->get().result_int();
  const bool is_agreed = status / 100 == 2;
  std::string refusal;
  if (is_agreed) co_await reader({});
  while (!reply->is_done() && refusal.size() < kMaxRefusalBytes) {
    route.require(co_await connection->read_some(*reply));
    const std::string piece = take_body(*reply);
    if (!is_agreed) refusal += piece;
    if (is_agreed && !piece.empty()) co_await reader(piece);
  }
  if (reply->is_done() && reply->keep_alive() && !connection->has_unread_bytes())
    state_->kept = std::move(connection);
  if (!is_agreed) throw ApiRefusal(status, status_message(refusal));
}

Async<std::string> Client::call(Request request) {
  std::string body;
  co_await exchange(std::move(request), [&body](std::string_view bytes) -> Async<> {
    if (body.size() + bytes.size() > kMaxReplyBytes)
      throw Error("the API server's reply is over {} MiB", kMaxReplyBytes >> 20U);
    body += bytes;
    co_return;
  });
  co_return body;
}

Async<std::string> Client::get(std::string target, std::chrono::seconds timeout) {
  return call({.target = std::move(target), .timeout = timeout});
}

Async<std::string> Client::post(std::string target, std::string body) {
  return call({.method = "POST", .target = std::move(target), .body = std::move(body)});
}

Async<> Client::stream(std::string target, std::chrono::seconds timeout, Reader reader) {
  return exchange({.target = std::move(target), .timeout = timeout}, std::move(reader));
}

Async<ExecStream> Client::exec(std::string target, std::chrono::seconds timeout) {
  const Route& route = state_->route;
  if (!route.is_tls()) throw Error("a command in a pod needs an https:// API server");
  const Credentials credentials = co_await route.server.credentials();
  auto connection = co_await Connection::open(route, credentials, std::chrono::steady_clock::now() + timeout);
  co_return co_await open_exec(std::move(connection), route, credentials, full_target(route, target));
}

}  // namespace postern::kube
