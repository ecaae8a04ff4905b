// The driver of every built-in backend. Its holder does the work, and closes the sandbox when the socket
// between them closes, for whatever reason.
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>

#include <algorithm>
#include "common/words.hpp"
#include "sdk/driver/backend.hpp"
#include "sdk/driver/holder_process.hpp"
#include "sdk/driver/orders.hpp"
#include "sdk/driver/pipes.hpp"

namespace postern::harness {
namespace {

// Each of a holder's own waits has a limit.
constexpr std::chrono::days kHolderTimeout{365};

class HeldDriver final : public Driver {
 public:
  HeldDriver(const Backend& backend, const std::string& program, std::string options)
      : backend_(backend), program_(find_program(program, backend.program)), options_(std::move(options)) {}
  ~HeldDriver() override {
    on_warning_ = nullptr;
    HeldDriver::close();
  }

  void start(const SandboxSpec& spec) override {
    const std::lock_guard turn(turn_);
    const Backend& backend = backend_.at(spec.tier);
    backend.check(spec, options_);
    StartOrder order = order_for(spec);
    order.backend = backend.name;
    if (&backend == &backend_) order.options = options_;
    {
      const std::lock_guard state(state_);
      if (channel_ || closing_) throw Error("a driver starts one sandbox, once: make another");
      HolderProcess holder = start_holder(program_);
      holder_ = holder.pid;
      channel_.emplace(std::move(holder.socket));
    }
    on_warning_ = spec.on_warning;
    secrets_ = order.secrets.values;
    send({.kind = DriverMessage::Kind::start, .start = std::move(order)});
    std::string workspace = await_answer().text;
    const std::lock_guard state(state_);
    workspace_ = std::move(workspace);
  }

  void end_setup() override {
    const std::lock_guard turn(turn_);
    send({.kind = DriverMessage::Kind::end_setup});
    await_answer();
  }

  std::string workspace() const override {
    const std::lock_guard state(state_);
    return workspace_;
  }

  Exit run(const Invocation& invocation) override {
    const std::lock_guard turn(turn_);
    Exit exit;
    RunOrder order = order_for(invocation, workspace(), secrets_);
    if (invocation.stop.stop_requested()) return {.status = 128 + SIGKILL, .stopped = true};
    Pipes pipes(invocation, secrets_, exit);
    send({.kind = DriverMessage::Kind::run, .run = std::move(order), .files = pipes.take_far_ends()});
    running_ = true;
    try {
      exit.stopped = !pipes.pump(channel_->fd());
    } catch (...) {
      abandon_command();
      throw;
    }
    running_ = false;
    if (exit.stopped) send({.kind = DriverMessage::Kind::kill});
    const DriverMessage answer = await_answer();
    pipes.drain();
    exit.status = answer.status;
    exit.timed_out = answer.timed_out;
    return exit;
  }

  // A secret is refused before the file is opened, which would empty it.
  void write_file(const std::string& path, std::string_view content, unsigned mode,
                  std::chrono::milliseconds deadline) override {
    const std::lock_guard turn(turn_);
    refuse_secret_in(content, "the file " + quote(path), secrets_);
    Driver::write_file(path, content, mode, deadline);
  }

  Evidence close() override {
    {
      const std::lock_guard state(state_);
      closing_ = true;
      if (!channel_) return {};
      ::shutdown(channel_->fd(), SHUT_WR);
    }
    const std::lock_guard turn(turn_);
    while (!last_) receive();
    return last_->evidence;
  }

 private:
  void send(const DriverMessage& message) {
    if (!channel_) throw Error("the sandbox is not started");
    if (running_) throw Error("a command's callback can close its driver, but make no other call to it");
    try {
      if (!last_) return channel_->send(message);
    } catch (const Error&) {
      close();
    }
    throw closure();
  }

  void abandon_command() {
    running_ = false;
    try {
      send({.kind = DriverMessage::Kind::kill});
      await_answer();
    } catch (const Error&) {  // The callback's own failure is the one to report.
    }
  }

  Error closure() const { return Error("{}", last_->text.empty() ? "the sandbox is closed" : last_->text); }

  DriverMessage await_answer() {
    std::optional<DriverMessage> answer = last_ ? std::nullopt : receive();
    if (!answer) throw closure();
    if (answer->kind == DriverMessage::Kind::failed) throw Error("{}", answer->text);
    return std::move(*answer);
  }

  // Nothing for the last message, which is kept.
  std::optional<DriverMessage> receive() {
    std::optional<DriverMessage> message;
    try {
      message = channel_->receive(kHolderTimeout);
    } catch (const Error& error) {
      const std::string cause =
          fmt::format("the sandbox's holder, {}, was lost: {}", program_.native(), error.what());
      message = {.kind = DriverMessage::Kind::closed,
                 .text = cause,
                 .evidence = {.destroyed = false, .problem = cause}};
    }
    const std::vector<std::string> warnings = std::move(message->warnings);
    if (message->kind == DriverMessage::Kind::closed) {
      last_ = std::exchange(message, std::nullopt);
      secrets_.clear();
      ::shutdown(channel_->fd(), SHUT_RDWR);
      // The host program may have reaped it already.
      TEMP_FAILURE_RETRY(::waitpid(holder_, nullptr, 0));
    }
    if (on_warning_) std::ranges::for_each(warnings, on_warning_);
    return message;
  }

  const Backend& backend_;
  const fs::path program_;
  const std::string options_;

  mutable std::mutex state_;  // for these three; never held while waiting for the holder
  std::optional<DriverChannel> channel_;
  std::string workspace_;
  bool closing_ = false;

  std::recursive_mutex turn_;  // for the rest
  pid_t holder_ = 0;
  bool running_ = false;
  Secrets secrets_;
  std::function<void(const std::string&)> on_warning_;
  std::optional<DriverMessage> last_;
};

}  // namespace

std::unique_ptr<Driver> make_driver(const Backend& backend, const std::string& program, std::string options) {
  return std::make_unique<HeldDriver>(backend, program, std::move(options));
}

}  // namespace postern::harness
