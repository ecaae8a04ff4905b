#include "agent/kubernetes/api/events.hpp"

#include <spdlog/spdlog.h>

#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "agent/control/http.hpp"
#include "agent/kubernetes/names.hpp"
#include "common/url/url.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxQueued = 1024;
constexpr std::size_t kMaxQueuedExpendable = 64;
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
             {"involvedObject", Object{{"apiVersion", event.about_policy ? kPolicyVersion : "v1"},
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

EventPoster::EventPoster(ApiServer server, std::string node)
    : server_(std::move(server)),
      node_(std::move(node)),
      thread_([this](const std::stop_token& stop) { send_all(stop); }) {}

void EventPoster::raise(Event event) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() >= (event.expendable ? kMaxQueuedExpendable : kMaxQueued)) {
    ++dropped_;
    return;
  }
  queue_.push_back(std::move(event));
  waiting_.notify_one();
}

bool EventPoster::send(ApiClient& client, const Event& event) {
  try {
    client.post(fmt::format("/api/v1/namespaces/{}/events", percent_encode(event.about.space)),
                body_of(event, node_));
    return true;
  } catch (const ApiRefusal& refusal) {
    const bool passing = refusal.status() == 401 || refusal.status() == 429 || refusal.status() >= 500;
    if (!passing) {
      spdlog::warn("cannot raise the Event {} in {}: {}", event.reason, event.about.space, refusal.what());
      ++dropped_;
      return true;
    }
  } catch (const Error&) {
    // The watches report a server that is away.
  }
  if (std::time(nullptr) - event.time < kStaleSeconds) return false;
  ++dropped_;
  return true;
}

void EventPoster::send_all(const std::stop_token& stop) {
  ApiClient client(server_, stop);
  for (std::unique_lock lock(mutex_); waiting_.wait(lock, stop, [this] { return !queue_.empty(); });) {
    const Event event = queue_.front();
    lock.unlock();
    const bool done = send(client, event);
    if (!pause_for(done ? 50ms : 2000ms, stop)) return;
    lock.lock();
    if (done) queue_.pop_front();
  }
}

}  // namespace postern::kubernetes
