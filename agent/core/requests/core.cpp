#include "agent/core/requests/core.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "common/host/mounts.hpp"

namespace postern::core {
namespace {

// More than a full node's open surveys.
constexpr std::size_t kMaxUnreadReplies = 65536;

Message reply_with(MessageType type, std::uint64_t ticket, const auto&... result) {
  WireWriter writer;
  writer.put(ticket), (writer.put(result), ...);
  Message reply = writer.finish(type);
  if (reply.body.reveal().size() > kCoreBounds.body_bytes) throw Error("the core's reply is too long");
  return reply;
}

Message failure_for(std::uint64_t ticket, const std::exception& error) {
  return reply_with(MessageType::failed, ticket, std::string_view(error.what()));
}

template <typename Result>
Async<> reply_when_done(Async<Result> work, std::uint64_t ticket, Core::Reply reply) {
  Message message;
  try {
    if constexpr (std::is_void_v<Result>) {
      co_await std::move(work);
      message = reply_with(MessageType::done, ticket);
    } else {
      message = reply_with(MessageType::done, ticket, co_await std::move(work));
    }
  } catch (const std::exception& error) {
    message = failure_for(ticket, error);
  }
  reply(std::move(message));
}

template <auto kMethod>
void carry_out(Core& core, std::uint64_t ticket, WireReader& request, const Core::Reply& reply) {
  using Row = Signature<decltype(kMethod)>;
  typename Row::Arguments arguments{};
  std::apply([&](auto&... each) { (request.get(each), ...); }, arguments);
  request.require_end();
  const auto call = [&] {
    return std::apply(std::bind_front(kMethod, &core.part<typename Row::Part>()), std::move(arguments));
  };
  if constexpr (Row::kIsAsync) {
    spawn(core.loop(), reply_when_done(call(), ticket, reply));
  } else if constexpr (std::is_void_v<typename Row::Result>) {
    call();
    reply(reply_with(MessageType::done, ticket));
  } else {
    reply(reply_with(MessageType::done, ticket, call()));
  }
}

struct Handler {
  Peer peer;
  void (*carry_out)(Core& core, std::uint64_t ticket, WireReader& request, const Core::Reply& reply);
};

constexpr auto kHandlers = []<auto... kOfControl, auto... kOfManager>(Rows<kOfControl...>,
                                                                      Rows<kOfManager...>) {
  return std::array{Handler{Peer::control, carry_out<kOfControl>}...,
                    Handler{Peer::manager, carry_out<kOfManager>}...};
}(ControlRequests(), ManagerRequests());

}  // namespace

Core::Core(EventLoop& loop, CoreSettings settings, OpenDatapath open_datapath)
    : loop_(loop),
      settings_(std::move(settings)),
      permits_(settings_),
      pods_(settings_),
      workers_(loop, settings_),
      kernel_(settings_, permits_, pods_, workers_, std::move(open_datapath)),
      workloads_(loop, settings_, permits_, kernel_),
      helpers_(settings_,
               [this](Descriptor socket) {
                 permits_.withdraw_all();
                 serve(Peer::control, std::move(socket),
                       [this](const std::string&) { permits_.withdraw_all(); });
               }),
      files_(settings_, permits_, kernel_),
      log_{.path = settings_.audit, .keep = settings_.audit_keep},
      volumes_(settings_),
      gates_(settings_, pods_, kernel_) {
  ensure_on(private_directory(settings_), FileSystem::tmpfs);
  if (log_.path.empty()) return;
  run_folder_ = {
      .log = log_.settle(), .owner = ::geteuid(), .mode = 0750, .retention = settings_.run_records};
  try {
    if (!run_folder_.log.empty()) run_folder_.make();
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());
  }
}

void Core::answer(Peer peer, Message request, const Reply& reply) {
  if (request.type != MessageType::request) throw Error("it sent something other than a request");
  WireReader reader(request);
  const auto ticket = reader.take<std::uint64_t>();
  try {
    const auto place = reader.take<std::uint32_t>();
    if (place >= kHandlers.size() || kHandlers[place].peer != peer)
      throw Error("this process may not send the core its request {}", place);
    kHandlers[place].carry_out(*this, ticket, reader, reply);
  } catch (const std::exception& error) {
    reply(failure_for(ticket, error));
  }
}

void Core::serve(Peer peer, Descriptor socket, std::function<void(const std::string& cause)> lost) {
  std::optional<AsyncChannel>& channel = channels_.at(static_cast<std::size_t>(peer));
  const auto receive = [this, peer, &channel](Message request) {
    if (channel->backlog() > kMaxUnreadReplies) throw Error("it does not read its replies");
    answer(peer, std::move(request), [&channel](Message reply) {
      channel->send(reply.type, reply.body, std::move(reply.descriptors));
    });
  };
  channel.emplace(loop_, std::move(socket), kCoreBounds, AsyncChannel::Handlers{receive, std::move(lost)});
}

}  // namespace postern::core
