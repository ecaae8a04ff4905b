#include "sdk/backends/kubernetes/api.hpp"

#include "common/json_codec.hpp"

namespace postern::harness {
namespace {

constexpr std::chrono::seconds kCallTimeout{90};

kube::Server with_credentials(kube::Server server, std::function<Async<kube::Credentials>()> credentials) {
  server.credentials = std::move(credentials);
  return server;
}

}  // namespace

Api::Api(ClusterAccess access)
    : access_(std::move(access)),
      client_(with_credentials(access_.server, [this] { return credentials(); })) {}

Async<kube::Credentials> Api::credentials() {
  if (!login_) login_ = co_await access_.log_in();
  co_return *login_;
}

template <typename Result>
Async<Result> Api::logged_in(std::function<Async<Result>()> attempt) {
  for (;;) {
    const bool is_fresh = !login_;
    try {
      co_return co_await attempt();
    } catch (const kube::ApiRefusal& refusal) {
      if (refusal.status() != 401) throw;
      login_.reset();
      if (is_fresh) throw;
    }
  }
}

Async<std::string> Api::call(std::string method, std::string target, std::string body, std::string type) {
  if (method == "PATCH") type = "application/merge-patch+json";
  // A repeated POST could get 409 for the object that the first made, which would then be left behind.
  const bool may_repeat = method != "POST";
  const kube::Request request{std::move(method), std::move(target), std::move(body),
                              std::move(type),   kCallTimeout,      may_repeat};
  co_return co_await logged_in<std::string>([&] { return client_.call(request); });
}

Async<boost::json::value> Api::find(std::string target) {
  try {
    co_return parse_json(co_await call("GET", std::move(target)));
  } catch (const kube::ApiRefusal& refusal) {
    if (refusal.status() != 404) throw;
  }
  co_return nullptr;
}

Async<std::optional<int>> Api::exec(std::string target, ExecStreams streams) {
  kube::ExecStream stream =
      co_await logged_in<kube::ExecStream>([&] { return client_.exec(target, kCallTimeout); });
  co_return co_await relay_exec(std::move(stream), std::move(streams));
}

}  // namespace postern::harness
