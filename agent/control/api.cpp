#include "agent/control/api.hpp"

#include "common/terminal_text.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

// A policy at its limit, with every byte escaped, and its secrets.
constexpr std::size_t kMaxBodyBytes = 32U << 20U;

HttpReply error_reply(unsigned status, std::string_view message) {
  return {status, boost::json::serialize(boost::json::object{{"error", for_terminal(message)}}) + "\n"};
}

Async<HttpReply> json_reply(Async<Secret> json, unsigned status = 200) {
  co_return HttpReply{status, fmt::format("{}\n", (co_await std::move(json)).reveal())};
}

Async<HttpReply> list_sandboxes(const AskManager& ask) {
  const Secret node = co_await ask(request::GetNode());
  co_return HttpReply{200, encode_json(decode_json<NodeStatus>(node.reveal()).sandboxes) + "\n"};
}

Async<HttpReply> recent_records(const AskManager& ask, std::string_view query) {
  request::GetRecords get;
  if (!query.empty()) {
    const std::vector<std::string_view> parts = split(query, "=:");
    const auto seq = parts.size() == 3 && parts[0] == "after" ? parse_decimal(parts[2]) : std::nullopt;
    if (!seq) throw Error("the only query is after=CHAIN:SEQ");
    get = {std::string(parts[1]), static_cast<std::uint64_t>(*seq)};
  }
  const Secret records = co_await ask(get);
  co_return HttpReply{200, decode_json<std::string>(records.reveal()) + "\n"};
}

Async<HttpReply> route(const AskManager& ask, const HttpRequest& http) {
  const std::string_view target = http.target;
  const std::size_t mark = target.find('?');
  const std::string_view query = mark == std::string_view::npos ? "" : target.substr(mark + 1);
  const std::vector<std::string_view> path = split(target.substr(0, mark), "/");
  // "*" is any one segment.
  const auto is = [&](std::string_view pattern) {
    return std::ranges::equal(path, split(pattern, "/"), [](std::string_view part, std::string_view wanted) {
      return wanted == "*" || part == wanted;
    });
  };
  const auto require = [&](std::string_view method) {
    if (http.method != method)
      throw ManagerRefusal(405, fmt::format("{} does not take {}", target, http.method));
  };
  const auto settings = [&] { return decode_json<SandboxSettings>(http.body); };

  if (is("/v1/records")) return require("GET"), recent_records(ask, query);
  const bool force = query == "force=true";
  if (!query.empty() && !force && query != "force=false") throw Error("the only query is force=true");
  if (is("/v1/status")) return require("GET"), json_reply(ask(request::GetNode()));
  if (is("/v1/sandboxes")) {
    if (http.method == "GET") return list_sandboxes(ask);
    return require("POST"), json_reply(ask(request::AddSandbox{settings(), http.peer.pid}), 201);
  }
  if (is("/v1/pods/*/*")) {
    require("PATCH");
    return json_reply(ask(request::BindPod{percent_decode(path[2]), percent_decode(path[3]), settings()}));
  }
  if (is("/v1/sandboxes/*/denials"))
    return require("GET"), json_reply(ask(request::GetDenials{{percent_decode(path[2])}}));
  if (is("/v1/sandboxes/*/try-grant")) {
    require("POST");
    return json_reply(ask(request::TryGrant{percent_decode(path[2]), decode_json<GrantedRule>(http.body)}));
  }
  if (!is("/v1/sandboxes/*") && !is("/v1/sandboxes/*/replace-worker"))
    throw ManagerRefusal(kNotFound, fmt::format("there is no route {}", target));
  const request::ForSandbox named{.key = percent_decode(path[2]), .force = force};
  if (path.size() == 4) return require("POST"), json_reply(ask(request::ReplaceWorker{named}));
  if (http.method == "PATCH") return json_reply(ask(request::UpdateSandbox{{named.key, settings()}}));
  if (http.method == "DELETE") return json_reply(ask(request::RemoveSandbox{named}));
  return require("GET"), json_reply(ask(request::GetSandbox{named}));
}

Async<HttpReply> answer_control_request(const AskManager& ask, HttpRequest http) {
  try {
    co_return co_await route(ask, http);
  } catch (const ManagerRefusal& refusal) {
    co_return error_reply(refusal.status() == kNotYet ? kRefused : refusal.status(), refusal.what());
  }
}

}  // namespace

HttpService control_api(AskManager ask) {
  return {.answer = std::bind_front(answer_control_request, std::move(ask)),
          .refuse = error_reply,
          .content_type = "application/json",
          .max_body_bytes = kMaxBodyBytes,
          .is_for_root = true};
}

}  // namespace postern
