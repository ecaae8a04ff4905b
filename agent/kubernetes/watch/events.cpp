#include "agent/kubernetes/watch/events.hpp"

#include <spdlog/spdlog.h>

#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "common/url/url.hpp"
#include "kube-client/names.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxMessageBytes = 1000;
constexpr std::time_t kStaleSeconds = 3600;

std::string body_of(const Event& event, const std::string& node) {
  std::tm parts{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%FT%TZ", ::gmtime_r(&event.time, &parts));
  using Object = boost::json::object;
  const Identity& about = event.about;
  return boost::json::serialize(
      Object{{"apiVersion", "v1"},
             {"kind", "Event"},
             {"metadata", Object{{"generateName", "postern-"}, {"namespace", about.space}}},
             {"involvedObject", Object{{"apiVersion", event.about_policy ? kube::kPolicyVersion : "v1"},
                                       {"kind", event.about_policy ? "EgressPolicy" : "Pod"},
                                       {"namespace", about.space},
                                       {"name", about.name},
                                       {"uid", about.uid}}},
             {"type", event.warning ? "Warning" : "Normal"},
             {"reason", event.reason},
             {"message", printable(event.message).substr(0, kMaxMessageBytes)},
             {"source", Object{{"component", "postern"}, {"host", node}}},
             {"firstTimestamp", time.data()},
             {"lastTimestamp", time.data()},
             {"count", 1}});
}

}  // namespace

Async<bool> post_event(kube::Client& client, const std::string& node, Event event) {
  for (;; co_await sleep_for(2s)) {
    try {
      co_await client.post(fmt::format("/api/v1/namespaces/{}/events", percent_encode(event.about.space)),
                           body_of(event, node));
      co_return true;
    } catch (const kube::ApiRefusal& refusal) {
      if (refusal.status() != 401 && refusal.status() != 429 && refusal.status() < 500) {
        spdlog::warn("cannot raise the Event {} in {}: {}", event.reason, event.about.space, refusal.what());
        co_return false;
      }
    } catch (const Error&) {
      // The watches report a server that is away.
    }
    if (std::time(nullptr) - event.time >= kStaleSeconds) co_return false;
  }
}

}  // namespace postern::kubernetes
