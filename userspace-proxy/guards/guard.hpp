// The interface of everything that reads or rewrites an allowed request or its reply.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/guards/given_values.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/mask/known_secrets.hpp"
#include "userspace-proxy/mask/recipients.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

// What the guards of all requests share.
struct GuardServices {
  const LiveSettings& settings;
  Recorder& recorder;
  KnownSecrets secrets;
  Recipients recipients;
  GivenValues given;
  std::size_t payload_bytes = 0;  // held for signing
  std::size_t guarded_bytes = 0;  // held to be read
};

// What one exchange and its guards share. Settings and rule may change between calls: keep no view of them.
struct GuardContext {
  const Settings& settings() const { return *services.settings; }
  const Policy& policy() const { return settings().matcher.policy(); }
  const RuleInjections& injections() const { return settings().injections(*rule); }
  bool origin_gets_credential() const {
    return !rule->inject.empty() || services.recipients.includes(destination.host) ||
           (rule->upstream && services.recipients.includes(rule->upstream->host));
  }
  // No more of the request can leave. Until its reply begins, it could be sent again.
  bool sent_for_good() const { return request_ended && unsent.empty() && status != 0; }
  // No rule of the policy's takes the request, and its record is to say what one would need.
  bool is_learning() const { return learnt_reason(rule->name) != Reason::none; }
  // Would the request be allowed if this were all that it did? In learn mode it would.
  bool allows(const Operation& operation) const {
    return settings()
        .matcher
        .judge_request(destination.host, destination.dialled.port, request->method, request->path,
                       request->query, {.operations = {&operation, 1}})
        .allowed();
  }

  GuardServices& services;
  const Destination& destination;

  // The exchange sets these.
  Head* request = nullptr;
  const EgressRule* rule = nullptr;
  Api api = Api::none;  // whose guard must read the request's operations before anything is sent
  bool request_ended = false;
  std::string_view unsent;   // the rest of a held body, which leaves at the origin's pace
  std::uint16_t status = 0;  // of the final reply, once the client has its head

  // Guards set these.
  std::string credentials;                            // the names of those that were sent
  LfsOperation lfs_operation = LfsOperation::unread;  // the policy judges by these two
  std::vector<Operation> operations;
  bool send_again = false;  // set by reply_end() in place of passing a reply on
};

// A refusal in the client's own protocol.
struct OwnReply {
  std::uint16_t status = 200;
  std::string_view phrase = "OK";
  std::string_view content_type;
  std::string body;
  bool after_request = false;  // the client reads no reply until it has sent all of its body
};

// Each hook does nothing by default. A fault ends the exchange. Every request has every guard, so a guard
// must not allocate for a request that does not concern it.
class Guard {
 public:
  explicit Guard(GuardContext& context) : context_(context) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  virtual ~Guard() = default;

  // Checks. The chain calls each guard in order, and stops at the first fault.

  // Once, when a rule has allowed the head.
  virtual std::optional<Fault> on_head(Head& /*request*/) { return std::nullopt; }
  virtual std::optional<Fault> on_body(std::string_view /*bytes*/) { return std::nullopt; }
  virtual std::optional<Fault> on_trailers(Fields& /*trailers*/) { return std::nullopt; }
  // Before each attempt to get a connection to the origin.
  virtual std::optional<Fault> on_route(Head& /*request*/) { return std::nullopt; }
  // So many bytes are about to leave.
  virtual std::optional<Fault> on_upload(std::uint64_t /*bytes*/) { return std::nullopt; }
  // The request has been judged again. Refuse if `rule` needs a check that it is too late to make.
  virtual std::optional<Fault> on_rule(const EgressRule& /*rule*/) { return std::nullopt; }

  // Holding the body. If collects() is true after on_head(), nothing is sent, and later guards see no body,
  // until end_collecting() has passed. They then get held_body(), and the request's trailers are dropped.

  virtual bool collects() const { return false; }
  // It needs none of the body that is still to come, which can stream behind held_body().
  virtual bool has_enough() const { return false; }
  // Must make collects() false.
  virtual std::optional<Fault> end_collecting(Head& /*request*/) { return std::nullopt; }
  virtual std::string_view held_body() const { return {}; }
  virtual void release_body() {}

  // Filters. An override passes on what it wants to by calling the function that it overrides.

  // Towards the origin, in the chain's order. A request that is sent again begins anew with its head.
  virtual std::optional<Fault> send_head(Head& request) { return next_->send_head(request); }
  virtual std::optional<Fault> send_body(std::string_view bytes) { return next_->send_body(bytes); }
  virtual std::optional<Fault> send_end(Fields& trailers) { return next_->send_end(trailers); }
  // Towards the client, in reverse order. Interim heads pass too.
  virtual std::optional<Fault> reply_head(Head& reply) { return previous_->reply_head(reply); }
  virtual std::optional<Fault> reply_body(std::string_view bytes) { return previous_->reply_body(bytes); }
  virtual std::optional<Fault> reply_end(Fields& trailers) { return previous_->reply_end(trailers); }

  // The reply to a request that is denied, if this guard knows the client's protocol.
  virtual std::optional<OwnReply> word_refusal(const Fault& /*fault*/) const { return std::nullopt; }
  // Adds to the record, in reverse order. The event's views may point into the guard.
  virtual void describe(FlowEvent& /*event*/, std::string& /*detail*/) const {}

 protected:
  GuardContext& context() const { return context_; }

 private:
  template <typename... Guards>
  friend class GuardChain;

  GuardContext& context_;
  Guard* next_ = nullptr;
  Guard* previous_ = nullptr;
};

inline void add_note(std::string& detail, std::string_view note) {
  if (!note.empty()) detail.append(detail.empty() ? "" : "; ").append(note);
}

}  // namespace postern::proxy
