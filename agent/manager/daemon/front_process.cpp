#include "agent/manager/daemon/front_process.hpp"

#include <spdlog/spdlog.h>

#include "common/words.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds kFrontStartTimeout{120};
constexpr std::chrono::milliseconds kFrontRestartDelay{500};

unsigned status_of(const std::exception& error) {
  if (dynamic_cast<const Forbidden*>(&error) != nullptr) return kForbidden;
  if (dynamic_cast<const NotFound*>(&error) != nullptr) return kNotFound;
  if (dynamic_cast<const kubernetes::NotYet*>(&error) != nullptr) return kNotYet;
  return dynamic_cast<const Error*>(&error) != nullptr ? kRefused : kFailed;
}

}  // namespace

FrontProcess::FrontProcess(Manager& manager, FrontPlan plan)
    : manager_(manager), plan_(plan), restart_timer_(manager.node.facilities().loop) {
  start();
}

void FrontProcess::start() {
  CoreLink& link = manager_.node.facilities().core;
  process_.emplace(link, link.ask<&core::Helpers::start_front>(plan_.front));
  channel_.emplace(manager_.node.facilities().loop, process_->take_socket(),
                   Channel::Bounds{plan_.max_request_bytes},
                   AsyncChannel::Handlers{[this](const Message& message) { receive(message); },
                                          [this](const std::string& cause) { lose(cause); }});
  spdlog::debug("{} is process {}", name_, process_->pid());
}

Async<> FrontProcess::await_start() {
  co_await changed_.wait([this] { return has_started_ || life_ > 0; }, kFrontStartTimeout);
  if (!has_started_) throw Error("{} did not start", name_);
}

void FrontProcess::receive(const Message& message) {
  if (!takes_requests_) return;
  const std::string_view text = message.body.reveal();
  const std::string_view head = text.substr(0, text.find('\n'));
  const std::size_t space = head.find(' ');
  const std::optional<std::int64_t> id = parse_decimal(head.substr(0, space));
  if (message.type != MessageType::request || !id || space == std::string_view::npos)
    throw Error("it sent something other than a request");
  if (++open_requests_ + channel_->backlog() > 2 * kMaxOpenRequests)
    throw Error("it has too many open requests");
  spawn(manager_.node.facilities().loop,
        answer(life_, static_cast<std::uint64_t>(*id), std::string(head.substr(space + 1)),
               Secret(text.substr(head.size()))));
}

Async<> FrontProcess::answer(std::uint64_t life, std::uint64_t id, std::string name, Secret body) {
  MessageType type = MessageType::done;
  std::string reply;
  try {
    const Secret result = co_await answer_request(manager_, plan_.peer, name, std::move(body));
    reply = fmt::format("{}\n{}", id, result.reveal());
    if (name != request::Log::kName && plan_.peer != Peer::status) spdlog::debug("{}: {}", name_, name);
  } catch (const std::exception& error) {
    type = MessageType::failed;
    reply = fmt::format("{} {}\n{}", id, status_of(error), error.what());
    spdlog::debug("{}: {} failed: {}", name_, quote(name), error.what());
  }
  if (life != life_) co_return;
  --open_requests_;
  channel_->send(type, Secret(reply));
  if (name == request::Start::kName && !std::exchange(has_started_, true)) changed_.notify();
}

void FrontProcess::lose(const std::string& cause) {
  spdlog::warn("{} has ended: {}", name_, cause);
  channel_.reset();
  process_.reset();
  ++life_;
  open_requests_ = 0;
  changed_.notify();
  if (plan_.peer == Peer::watch) manager_.cluster->lose_watch();
  restart_timer_.start(kFrontRestartDelay, [this] {
    try {
      start();
    } catch (const Error& error) {
      lose(error.what());
    }
  });
}

}  // namespace postern
