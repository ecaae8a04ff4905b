// Sends requests to the core. agent/core/requests/table.hpp lists them.
#pragma once

#include "agent/core/requests/signature.hpp"

namespace postern {

class CoreLink {
  struct Slot {
    std::optional<Message> reply;
    EventLoop* loop = nullptr;
    std::function<void()> when_ready;
  };

 public:
  // A reply that is still to come. Destroying it drops the reply, and its callback.
  template <typename Result>
  class Pending {
   public:
    bool is_ready() const { return slot_->reply.has_value(); }

    // Once it is ready. Throws Error if the request has failed.
    Result take() {
      core::WireReader reader(*slot_->reply);
      reader.take<std::uint64_t>();
      if (slot_->reply->type != MessageType::done) throw Error("{}", reader.take<std::string_view>());
      if constexpr (!std::is_void_v<Result>) return reader.take<Result>();
    }

   private:
    friend CoreLink;
    std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
  };

  CoreLink() = default;
  CoreLink(const CoreLink&) = delete;
  CoreLink& operator=(const CoreLink&) = delete;
  virtual ~CoreLink() = default;

  // It blocks, as a system call does, so no other step comes between. Throws Error if the request fails.
  template <auto kMethod>
  core::ResultOf<kMethod> ask(const auto&... arguments) {
    static_assert(!core::Signature<decltype(kMethod)>::kIsAsync);
    auto pending = send_request<kMethod>(arguments...);
    while (!pending.is_ready()) await_reply();
    return pending.take();
  }

  // For a request that takes a while. The loop calls `when_ready`.
  template <auto kMethod>
  Pending<core::ResultOf<kMethod>> start(EventLoop& loop, std::function<void()> when_ready,
                                         const auto&... arguments) {
    auto pending = send_request<kMethod>(arguments...);
    pending.slot_->loop = &loop;
    pending.slot_->when_ready = std::move(when_ready);
    if (pending.is_ready()) announce(pending.slot_);
    return pending;
  }

  template <auto kMethod, typename... Arguments>
  Async<core::ResultOf<kMethod>> await(EventLoop& loop, Arguments... arguments) {
    Condition ready;
    // The arguments' descriptors are closed once they are sent.
    auto pending = start<kMethod>(loop, [&] { ready.notify(); }, Arguments(std::move(arguments))...);
    co_await ready.wait([&] { return pending.is_ready(); });
    co_return pending.take();
  }

 protected:
  virtual void send(Message request) = 0;
  // Blocks until it has passed one more reply to receive().
  virtual void await_reply() = 0;
  void receive(Message reply);

 private:
  template <auto kMethod>
  Pending<core::ResultOf<kMethod>> send_request(const auto&... arguments) {
    core::WireWriter writer;
    writer.put(++last_ticket_), writer.put(core::kPlaceOf<kMethod>);
    core::Signature<decltype(kMethod)>::put(writer, arguments...);
    Pending<core::ResultOf<kMethod>> pending;
    slots_[last_ticket_] = pending.slot_;
    send(writer.finish(MessageType::request));
    return pending;
  }

  static void announce(const std::shared_ptr<Slot>& slot);

  std::uint64_t last_ticket_ = 0;
  std::map<std::uint64_t, std::weak_ptr<Slot>> slots_;  // by ticket
};

// Asks the core to call its own part's method. With no core, the caller is root, and `part` does it.
template <auto kMethod>
auto ask_or_call(CoreLink* core, auto& part, const auto&... arguments) {
  return core != nullptr ? core->ask<kMethod>(arguments...) : (part.*kMethod)(arguments...);
}

}  // namespace postern
