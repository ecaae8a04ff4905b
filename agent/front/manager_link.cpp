#include "agent/front/manager_link.hpp"

#include <charconv>

namespace postern {
namespace {

std::uint64_t leading_number(std::string_view text) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

ManagerLink::ManagerLink(EventLoop& loop, Descriptor socket, std::function<void()> lost)
    : loop_(loop),
      channel_(loop, std::move(socket), {.body_bytes = std::size_t{1} << 30U},
               {[this](Message message) { receive(std::move(message)); },
                [lost = std::move(lost)](const std::string&) { lost(); }}) {}

void ManagerLink::send(std::string_view name, std::string json) {
  ++open_;
  json.insert(0, fmt::format("{} {}\n", ++last_id_, name));
  channel_.send(MessageType::request, Secret(json));
  ::explicit_bzero(json.data(), json.size());
}

void ManagerLink::receive(Message message) {
  --open_;
  if (const auto awaited = replies_.find(leading_number(message.body.reveal())); awaited != replies_.end())
    awaited->second = std::move(message);
  replied_.notify();
}

Async<Secret> ManagerLink::exchange(std::string_view name, std::string json) {
  co_await replied_.wait([this] { return open_ < kMaxOpenRequests; });
  send(name, std::move(json));
  const auto awaited = replies_.try_emplace(last_id_).first;
  co_await replied_.wait([&] { return awaited->second.has_value(); });
  const Message reply = std::move(*replies_.extract(awaited).mapped());
  const std::string_view text = reply.body.reveal();
  const std::string_view rest = text.substr(text.find('\n') + 1);
  if (reply.type == MessageType::done) co_return Secret(rest);
  throw ManagerRefusal(static_cast<unsigned>(leading_number(text.substr(text.find(' ') + 1))), rest);
}

}  // namespace postern
