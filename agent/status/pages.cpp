#include "agent/status/pages.hpp"

#include "agent/status/metrics.hpp"

namespace postern {
namespace {

// Each page asks the manager, so that an answer shows it to be alive.
Async<HttpReply> answer_page(ManagerLink& manager, bool has_probes, HttpRequest http) {
  if (http.method != "GET") co_return HttpReply{405, "use GET\n"};
  const std::string path = http.target.substr(0, http.target.find('?'));
  if (path == "/metrics")
    co_return HttpReply{200, prometheus_text(co_await manager.ask(request::GetMetrics()))};
  if (!has_probes) co_return HttpReply{404, "there is only /metrics\n"};
  if (path != "/healthz" && path != "/readyz")
    co_return HttpReply{404, "there are /healthz, /readyz and /metrics\n"};
  const std::string why = co_await manager.ask(request::GetReadiness());
  co_return path == "/healthz" || why.empty() ? HttpReply{200, "ok\n"} : HttpReply{503, why + "\n"};
}

}  // namespace

// Anyone in the cluster can reach it, so it takes few connections and no body.
HttpService status_pages(ManagerLink& manager, bool has_probes) {
  return {.answer = std::bind_front(answer_page, std::ref(manager), has_probes),
          .refuse = [](unsigned status,
                       std::string_view message) { return HttpReply{status, fmt::format("{}\n", message)}; },
          .content_type = "text/plain; version=0.0.4; charset=utf-8",
          .max_connections = 64,
          .pause = std::chrono::milliseconds(5)};
}

}  // namespace postern
