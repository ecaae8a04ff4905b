#include "cli/watch.hpp"

#include <spdlog/spdlog.h>

#include <thread>

#include "agent/control/client.hpp"
#include "cli/flow_output.hpp"
#include "evidence/log_reader.hpp"

namespace postern {
namespace {

void follow_log(const std::string& log, const RecordSink& sink) {
  LineReader lines(log, true);
  RecordParser parser;
  while (const auto line = lines.next()) {
    if (parser.parse(*line) == RecordParser::Found::record) sink(parser.record());
  }
}

class AgentFollower {
 public:
  explicit AgentFollower(fs::path socket) : socket_(std::move(socket)) {
    const std::string head = ask_agent(socket_, {"GET", "/v1/records"});
    chain_ = head.substr(0, head.find(' '));
    seq_ = std::stoull(head.substr(chain_.size()));
  }

  void poll(const RecordSink& sink) {
    std::string reply;
    try {
      reply = ask_agent(socket_, {"GET", fmt::format("/v1/records?after={}:{}", chain_, seq_)});
      away_ = false;
    } catch (const Error& error) {
      if (!std::exchange(away_, true)) spdlog::warn("waiting for the agent: {}", error.what());
      return;
    }
    if (!reply.starts_with(chain_)) chain_ = reply.substr(0, reply.find(' ')), seq_ = 0;
    for (const std::string_view line : split(reply, "\n")) {
      if (parser_.parse(line) != RecordParser::Found::record || parser_.record().seq <= seq_) continue;
      const std::uint64_t missed = parser_.record().seq - seq_ - 1;
      if (missed > 0) spdlog::warn("{} records went by unseen: they are in the audit log", missed);
      seq_ = parser_.record().seq;
      sink(parser_.record());
    }
  }

 private:
  fs::path socket_;
  RecordParser parser_;
  std::string chain_;
  std::uint64_t seq_ = 0;
  bool away_ = false;
};

}  // namespace

int watch_records(const RecordFlags& flags, bool json, bool colour) {
  const RecordSink show = [&, filter = flags.filter()](const AuditRecord& record) {
    if (!filter.passes(record) || (!json && record.action == "checkpoint")) return;
    print_record(record, json, colour);
    check(std::fflush(stdout), "write to standard output");
  };
  if (flags.logs.size() > 1) throw Error("watch follows one log: for several, pipe `tail -F` into --from -");
  if (!flags.logs.empty()) {
    follow_log(flags.logs[0], show);
    return 0;
  }
  AgentFollower agent(flags.agent.socket());
  spdlog::info("watching the agent's records from now on");
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) agent.poll(show);
}

}  // namespace postern
