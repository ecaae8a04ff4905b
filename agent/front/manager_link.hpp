// A front's end of its socket to the manager.
#pragma once

#include <map>

#include "agent/manager/daemon/requests.hpp"
#include "common/async/async_channel.hpp"
#include "common/async/coroutine.hpp"
#include "common/json_codec.hpp"

namespace postern {

// The manager has not done what it was asked.
class ManagerRefusal : public Error {
 public:
  ManagerRefusal(unsigned status, std::string_view message) : Error("{}", message), status_(status) {}
  unsigned status() const { return status_; }

 private:
  unsigned status_;
};

class ManagerLink {
 public:
  // `lost` is called once the manager has gone.
  ManagerLink(EventLoop& loop, Descriptor socket, std::function<void()> lost);

  EventLoop& loop() const { return loop_; }

  // These two throw ManagerRefusal.
  template <typename Request>
  Async<Secret> ask_for_json(const Request& request) {
    return exchange(Request::kName, encode_json(request));
  }
  template <typename Request>
  Async<typename Request::Reply> ask(Request request) {
    co_return decode_json<typename Request::Reply>((co_await ask_for_json(request)).reveal());
  }
  // Sends it at once, and waits for no reply. It is dropped if too many requests are open.
  template <typename Request>
  void tell(const Request& request) {
    if (open_ < kMaxOpenRequests) send(Request::kName, encode_json(request));
  }

 private:
  Async<Secret> exchange(std::string_view name, std::string json);
  void send(std::string_view name, std::string json);
  void receive(Message message);

  EventLoop& loop_;
  AsyncChannel channel_;
  std::uint64_t last_id_ = 0;
  std::size_t open_ = 0;
  std::map<std::uint64_t, std::optional<Message>> replies_;  // those that are awaited, by ID
  Condition replied_;
};

}  // namespace postern
