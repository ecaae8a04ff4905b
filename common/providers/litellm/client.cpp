// Virtual keys of a LiteLLM gateway. A key's alias is its lease's name, so it can be found without its reply.
#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

constexpr std::uint32_t kDefaultDuration = 3600;

Request request_to(const Session& session, std::string_view route, const boost::json::object& body) {
  return json_request("POST", session.text("url") + std::string(route),
                      {"Authorization: Bearer " + session.key("adminSecret")}, body);
}

std::string ask_for_duration(Session& session) {
  session.report.grant.seconds = session.number("duration", kDefaultDuration);
  return fmt::format("{}s", session.report.grant.seconds);
}

class Litellm final : public Provider {
 public:
  void mint(Session& session) const override {
    boost::json::object body{
        {"key_alias", session.job().lease}, {"key_type", "llm_api"}, {"duration", ask_for_duration(session)}};
    for (const auto& [ours, theirs] : {std::pair{"models", "models"},
                                       {"maxBudget", "max_budget"},
                                       {"rpmLimit", "rpm_limit"},
                                       {"tpmLimit", "tpm_limit"},
                                       {"maxParallelRequests", "max_parallel_requests"},
                                       {"teamId", "team_id"}}) {
      if (const boost::json::value* value = session.find(ours)) body[theirs] = *value;
    }
    session.keep("alias", session.job().lease);
    Reply reply;
    try {
      reply = session.create(request_to(session, "/key/generate", body));
      session.require(reply, "make a LiteLLM key");
    } catch (const Error&) {
      // A gateway can fail after it has stored the key.
      if (!session.report.unanswered && reply.status < 500) session.report.grant.handle.clear();
      throw;
    }
    session.grant(reply.text("/key"), "key");
    session.report.grant.renewable = true;
  }

  // Never by a new key, which would come with a new budget, or undo an admin's deletion.
  void renew(Session& session) const override {
    const boost::json::object body{{"key", session.job().grant.value.reveal()},
                                   {"duration", ask_for_duration(session)}};
    session.require(session.call(request_to(session, "/key/update", body)), "extend the LiteLLM key");
  }

  void revoke(Session& session) const override {
    boost::json::object body;
    body["key_aliases"].emplace_array().emplace_back(session.handle("alias"));
    const Reply reply = session.call(request_to(session, "/key/delete", body));
    session.report.absent = reply.status == 404;
    if (!session.report.absent) session.require(reply, "delete the LiteLLM key");
  }
};

}  // namespace

const Provider& litellm() {
  static const Litellm kProvider;
  return kProvider;
}

}  // namespace postern::minter
