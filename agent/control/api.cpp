#include "agent/control/api.hpp"

#include "agent/control/server.hpp"
#include "agent/core/lifecycle/node.hpp"
#include "common/json_codec.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

ControlReply wrong_method(const ControlRequest& request) {
  return error_reply(405, fmt::format("{} does not take {}", request.target, request.method));
}

ControlReply recent_records(const Node& node, std::string_view query) {
  if (query.empty()) return {200, node.audit().recent({}, 0)};
  const std::vector<std::string_view> parts = split(query, "=:");
  const auto seq = parts.size() == 3 && parts[0] == "after" ? parse_decimal(parts[2]) : std::nullopt;
  if (!seq) throw Error("the only query is after=CHAIN:SEQ");
  return {200, node.audit().recent(parts[1], static_cast<std::uint64_t>(*seq))};
}

ControlReply with_errors_as_replies(const std::function<ControlReply()>& reply) {
  try {
    return reply();
  } catch (const StillMinting&) {
    throw;
  } catch (const NotFound& error) {
    return error_reply(404, error.what());
  } catch (const Error& error) {
    return error_reply(400, error.what());
  } catch (const std::exception& error) {
    return error_reply(500, error.what());
  }
}

// A reply that tells of health waits for a survey that started after the request came. That survey also
// finishes a change: it claims old sockets, and resets connections. `id` 0 stands for every sandbox.
ControlReply once_surveyed(Node& node, std::uint64_t id, SurveyClock::time_point since,
                           std::function<ControlReply()> reply) {
  return {.later = [&node, id, since, reply = std::move(reply)] {
    node.require_surveyed(id, since);
    return with_errors_as_replies(reply);
  }};
}

ControlReply route(Node& node, const ControlRequest& request, pid_t caller) {
  const SurveyClock::time_point since = SurveyClock::now();
  const std::string_view target = request.target;
  const std::size_t mark = target.find('?');
  const std::string_view query = mark == std::string_view::npos ? "" : target.substr(mark + 1);
  if (target.substr(0, mark) == "/v1/records")
    return request.method == "GET" ? recent_records(node, query) : wrong_method(request);
  const bool force = query == "force=true";
  if (!query.empty() && !force && query != "force=false") throw Error("the only query is force=true");
  const std::vector<std::string_view> path = split(target.substr(0, mark), "/");
  const std::string& method = request.method;

  if (path.size() == 2 && path[0] == "v1" && path[1] == "status") {
    if (method != "GET") return wrong_method(request);
    return once_surveyed(node, 0, since, [&node] { return ControlReply{200, encode_json(node.status())}; });
  }
  if (path.size() < 2 || path.size() > 4 || path[0] != "v1" || path[1] != "sandboxes" ||
      (path.size() == 4 && path[3] != "replace-worker")) {
    throw NotFound("there is no route {}", target);
  }
  if (path.size() == 2) {
    if (method == "GET")
      return once_surveyed(node, 0, since,
                           [&node] { return ControlReply{200, encode_json(node.status().sandboxes)}; });
    if (method != "POST") return wrong_method(request);
    const std::uint64_t id = node.add(decode_json<SandboxSettings>(request.body), caller).record().id;
    return once_surveyed(node, id, since, [&node, id] {
      return ControlReply{201, encode_json(node.find(std::to_string(id)).status())};
    });
  }

  const std::string key = percent_decode(path[2]);
  if (path.size() == 4) {
    if (method != "POST") return wrong_method(request);
    node.find(key).replace_worker(force);
  } else if (method == "PATCH") {
    node.collect();
    node.find(key).update(decode_json<SandboxSettings>(request.body));
  } else if (method == "DELETE") {
    Sandbox& sandbox = node.find(key);
    const SandboxStatus gone{.id = sandbox.record().id,
                             .name = sandbox.name(),
                             .cgroup = sandbox.cgroup().path(),
                             .phase = Phase::gone,
                             .healthy = true};
    return {200, encode_json(node.remove(sandbox, force) ? gone : sandbox.status())};
  } else if (method != "GET") {
    return wrong_method(request);
  }
  return once_surveyed(node, node.find(key).record().id, since,
                       [&node, key] { return ControlReply{200, encode_json(node.status(key))}; });
}

}  // namespace

ControlReply answer_request(Node& node, const ControlRequest& request, pid_t caller) {
  return with_errors_as_replies([&] { return route(node, request, caller); });
}

}  // namespace postern
