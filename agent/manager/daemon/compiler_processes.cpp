#include "agent/manager/daemon/compiler_processes.hpp"

#include "common/json_codec.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds kCompilerTimeout{60};
constexpr std::chrono::seconds kMaxCompilerPause{600};
constexpr Channel::Bounds kCompilerBounds{.body_bytes = std::size_t{64} << 20U};
// Reaping a compiler and starting the next take a few milliseconds, which no change should wait for.
constexpr std::chrono::milliseconds kTidyDelay{20};

}  // namespace

CompilerProcesses::Process::Process(EventLoop& loop, CoreLink& core)
    : child(core, core.ask<&core::Helpers::start_compiler>()),
      link(loop, child.take_socket(), kCompilerBounds) {}

std::unique_ptr<CompilerProcesses::Process> CompilerProcesses::start() {
  return std::make_unique<Process>(loop_, core_);
}

std::unique_ptr<CompilerProcesses::Process> CompilerProcesses::take_for(const std::string& tenant) {
  std::unique_ptr<Process> process = std::move(used_ && used_->tenant == tenant ? used_ : spare_);
  if (!process || !process->link.is_open()) process = start();
  process->tenant = tenant;
  return process;
}

void CompilerProcesses::tidy() {
  used_.reset();
  if (!spare_) spare_ = start();
}

Async<Compiled> CompilerProcesses::compile(Requester requester, Compilation job) {
  auto& [tenant, queue] = requester;
  if (job.text == kDenyAllPolicy && job.given.empty() && job.others.empty())
    co_return Compiled{.policy = {.name = "deny-all"}};
  const Turn queues_turn = co_await queues_.take(queue);
  if (const auto failed = failures_.find(queue); failed != failures_.end() &&
                                                 failed->second.text == job.text &&
                                                 std::chrono::steady_clock::now() < failed->second.retry_at)
    throw CompilerFailure("{}", failed->second.message);
  const Turn turn = co_await work_.take("");
  if (last_ && last_->tenant == tenant && last_->job == job) co_return last_->compiled;

  std::unique_ptr<Process> process;
  std::exception_ptr failure;
  try {
    process = take_for(tenant);
    const Secret reply =
        co_await process->link.request(MessageType::request, Secret(encode_json(job)), kCompilerTimeout);
    auto compiled = decode_json<Compiled>(reply.reveal());
    last_ = {std::move(tenant), std::move(job), std::move(compiled)};
  } catch (const ChildRefusal&) {
    failure = std::current_exception();
  } catch (const std::exception& error) {
    Failure& failed = failures_[queue];
    const auto pause =
        failed.text == job.text ? std::min(failed.pause * 2, kMaxCompilerPause) : std::chrono::seconds(1);
    failed = {job.text, fmt::format("the policy could not be compiled: {}", error.what()), pause,
              std::chrono::steady_clock::now() + pause};
    throw CompilerFailure("{}", failed.message);
  }
  used_ = std::move(process);
  tidy_timer_.start(kTidyDelay, [this] { tidy(); });
  if (failure) std::rethrow_exception(failure);
  co_return last_->compiled;
}

}  // namespace postern
