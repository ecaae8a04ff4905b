// Waits for a compiler, which may be busy with another tenant's policy.
#include "agent/manager/lifecycle/sandbox.hpp"

namespace postern {
namespace {

// Until then nothing gives way, so that a stream of news cannot keep every policy from being compiled.
constexpr std::chrono::seconds kSlowCompiler{3};

struct CompilerAnswer {
  std::optional<Compiled> compiled;
  std::exception_ptr failure;
};

Async<> ask_compiler(const Facilities& node, std::string tenant, Compilation job,
                     std::shared_ptr<CompilerAnswer> answer) {
  try {
    answer->compiled = co_await node.compile(Requester{std::move(tenant)}, std::move(job));
  } catch (const std::exception&) {
    answer->failure = std::current_exception();
  }
  node.turns.changed().notify();
}

}  // namespace

Async<Compiled> await_compiler(const Facilities& node, std::string tenant, Compilation job,
                               std::function<bool()> gives_way) {
  const auto answer = std::make_shared<CompilerAnswer>();
  spawn(node.loop, ask_compiler(node, std::move(tenant), std::move(job), answer));
  const auto is_answered = [&] { return answer->compiled || answer->failure; };
  co_await node.turns.changed().wait(is_answered, kSlowCompiler);
  co_await node.turns.changed().wait([&] { return is_answered() || gives_way(); });
  if (answer->failure) std::rethrow_exception(answer->failure);
  if (!answer->compiled)
    throw Cancelled("the change was not made: it was cancelled while its policy was compiled");
  co_return std::move(*answer->compiled);
}

}  // namespace postern
