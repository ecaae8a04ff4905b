// Takes out of one request what the sandbox must not send, so that under an injecting rule it can be nobody
// else.
#pragma once

#include <forward_list>
#include <optional>
#include <string>

#include "common/policy/requests/logins.hpp"
#include "userspace-proxy/guards/given_values.hpp"
#include "userspace-proxy/guards/guard.hpp"

namespace postern::proxy {

// The heads that it changes keep views into it. After a fault, nothing of the request may be sent.
class OwnLogins {
 public:
  OwnLogins(GivenValues& given, const Destination& destination) : given_(given), destination_(destination) {}

  // Changes the request's fields, and leaves its query, which the policy judges, as it is.
  std::optional<Fault> screen(Head& request, const Policy& policy, const EgressRule& rule);
  std::optional<Fault> screen_trailers(Fields& trailers, const Policy& policy, const EgressRule& rule);
  // The query to send.
  std::string_view query() const { return query_; }
  // Remembers what the reply gives the sandbox, unless the sandbox could have chosen it.
  void learn(const Head& request, const Head& reply, const Policy& policy, const EgressRule& rule);
  // For the record; empty if nothing was dropped.
  std::string describe_dropped() const { return screen_.describe_dropped(); }

 private:
  void drop_logins(Head& request, const Policy& policy, const EgressRule& rule);
  // What is left of a field's value; nothing if the whole field goes.
  std::optional<std::string_view> without_logins(const Field& field, const Policy& policy,
                                                 const EgressRule& rule);
  template <typename Keeps>
  std::optional<std::string_view> filter_list(const Field& field, char separator, const Keeps& keeps);
  std::optional<Fault> refusal(const EgressRule& rule) const;

  GivenValues& given_;
  const Destination& destination_;
  LoginScreen screen_;
  std::string query_;
  Fields withheld_;                       // as the sandbox sent them
  std::forward_list<std::string> texts_;  // of the fields that lost a part
};

class LoginGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_route(Head& request) override {
    return logins_.screen(request, context().policy(), *context().rule);
  }
  std::optional<Fault> on_trailers(Fields& trailers) override {
    return logins_.screen_trailers(trailers, context().policy(), *context().rule);
  }
  std::optional<Fault> send_head(Head& request) override;
  std::optional<Fault> reply_head(Head& reply) override;
  void describe(FlowEvent&, std::string& detail) const override {
    if (sent_) add_note(detail, logins_.describe_dropped());
  }

 private:
  OwnLogins logins_{context().services.given, context().destination};
  bool sent_ = false;
};

}  // namespace postern::proxy
