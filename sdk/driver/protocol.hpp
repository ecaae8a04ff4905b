// What a driver says to its holder, the process that keeps one sandbox for it; and a holder to the process
// that starts commands.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/credentials/trust.hpp"
#include "common/messages/channel.hpp"
#include "common/policy/loader/loader.hpp"
#include "postern/driver.hpp"

namespace postern::harness {

// A holder is `postern` or `postern-kubernetes`, started under this name.
constexpr std::string_view kHolderName = "postern-holder";
constexpr int kHolderSocket = 3;
constexpr std::size_t kMaxAuditBytes = std::size_t{64} << 20U;

// The codec knows no durations.
void visit_seconds(auto& visit, std::string_view name, std::chrono::seconds& time) {
  std::int64_t count = time.count();
  visit(name, count);
  if (count != time.count()) time = std::chrono::seconds(count);
}

struct StartOrder {
  std::optional<PolicyText> policy;  // none at L1
  std::optional<PolicyText> setup;
  Parameters parameters;
  SuppliedSecrets secrets;
  std::string run_id;
  std::string program;
  std::string image;
  std::vector<std::string> hidden;
  std::chrono::seconds lifetime{};
  std::string backend;
  std::string options;  // the backend's own
};

// Its three standard files travel with it.
struct RunOrder {
  std::vector<std::string> command;
  Environment environment;
  std::string directory;
  std::int64_t deadline_ms = 0;
  bool has_input = false;
  bool kill_leftovers = false;
};

struct DriverMessage {
  enum class Kind : std::uint8_t {
    start,
    run,
    kill,  // every process
    end_setup,
    done,    // with the workspace, for `start`
    ended,   // a command, with its status
    failed,  // with the cause
    closed,  // the holder's last, with the cause if it was not asked to
  };

  Kind kind{};
  std::optional<StartOrder> start;
  std::optional<RunOrder> run;
  std::string text;
  int status = 0;
  bool timed_out = false;
  Evidence evidence;
  std::vector<std::string> warnings;
  std::vector<Descriptor> files;
};

// Its calls throw Error once the other end has gone.
class DriverChannel {
 public:
  explicit DriverChannel(Descriptor socket);

  int fd() const { return channel_.fd(); }
  void send(const DriverMessage& message);
  std::optional<DriverMessage> try_receive();
  DriverMessage receive(std::chrono::milliseconds timeout);

 private:
  Channel channel_;
};

}  // namespace postern::harness
