// The HTTP/2 codec towards the sandbox: one connection, with an exchange for each of its streams.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "userspace-proxy/codec/http2_session.hpp"
#include "userspace-proxy/flows/flow.hpp"

namespace postern::proxy {

class Http2Client final : public Flow {
 public:
  // Any handshake must be complete, and the client's preface unconsumed.
  Http2Client(Services& services, Destination destination, std::unique_ptr<Link> link);

  void review() override;

 private:
  class Request;
  enum class Phase : std::uint8_t { serving, leaving, closing, lingering };

  bool advance() override;
  void cut(const Fault& fault) override;
  void count_broken_stream();
  void watch_head();
  void leave();
  bool wind_down();
  void record(const Fault& fault);

  Destination destination_;
  std::unique_ptr<Link> link_;
  Http2Session session_;
  Timer head_deadline_;
  Timer phase_deadline_;
  double recently_broken_ = 0;  // streams; leaks away
  std::chrono::steady_clock::time_point last_broken_;
  std::uint64_t heads_ = 0;
  std::optional<std::uint64_t> heads_at_deadline_;  // when it was set
  Phase phase_ = Phase::serving;
};

}  // namespace postern::proxy
