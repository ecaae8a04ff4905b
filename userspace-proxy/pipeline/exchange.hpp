// The request pipeline: judges one request, injects, relays its reply and records it. It does no I/O.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/guards/body_guard.hpp"
#include "userspace-proxy/guards/lfs_reply.hpp"
#include "userspace-proxy/guards/own_logins.hpp"
#include "userspace-proxy/guards/signing_guard.hpp"
#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/llm/call.hpp"
#include "userspace-proxy/mask/recipients.hpp"
#include "userspace-proxy/mask/reply_mask.hpp"
#include "userspace-proxy/pipeline/replay.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

// What all exchanges share.
struct Pipeline {
  const LiveSettings& settings;
  Recorder& recorder;
  Origins& origins;
  std::uint32_t in_flight = 0;
  std::size_t replay_bytes = 0;
  KnownSecrets secrets;
  Recipients recipients;
  GivenValues given;
  std::size_t payload_bytes = 0;
  std::size_t guarded_bytes = 0;
  // Asks for a credential that is minted on first use, and says whether to wait for it.
  std::function<bool(const std::string& credential)> demand;
};

// The client's codec owns it and feeds it the request. A request without a body may end at any time.
class Exchange final : public Stream {
 public:
  Exchange(Pipeline& pipeline, const Destination& destination, Stream& client);
  ~Exchange() override { let_go({Reason::client_gone}); }

  void on_head(Head& request) override;
  void on_body(std::string_view bytes) override;
  void on_end(Fields& trailers) override;
  void on_abort(const Fault& fault) override { finish(fault); }
  bool ready() const override { return is_collecting() || (origin_ != nullptr && origin_->ready()); }
  void on_ready() override;

  // Tells the client: with a reply of its own if none has begun, else by breaking that one off.
  void fail(const Fault& fault);
  // The settings have changed.
  void review();
  // It has been recorded, and wants no more of the request. The client gets on_ready() at that point.
  bool finished() const { return finished_; }

 private:
  class Reply final : public Borrower {
   public:
    explicit Reply(Exchange& exchange) : exchange_(exchange) {}

    void on_origin(Stream& origin, const std::optional<Address>& address, bool reused) override;
    void on_unanswered(const Fault& fault) override;
    void on_unprocessed(const Fault& fault) override;
    void on_head(Head& reply) override;
    void on_body(std::string_view bytes) override;
    void on_end(Fields& trailers) override;
    void on_abort(const Fault& fault) override;
    bool ready() const override { return exchange_.client_.ready(); }
    void on_ready() override;

   private:
    // Passes on what the model guard has held back of the reply. False if that ends the exchange.
    bool pass_held();

    Exchange& exchange_;
  };

  const Policy& policy() const { return pipeline_.settings->matcher.policy(); }
  Decision judge() const;
  bool origin_gets_credential() const;
  bool is_collecting() const { return body_.is_collecting() || payload_.is_collecting() || awaits_guard(); }
  bool awaits_guard() const { return call_ && call_->is_collecting(); }
  // What was held back, of the body, until it had all come.
  std::string_view collected() const {
    return body_.collected().empty() ? payload_.bytes() : body_.collected();
  }
  bool await_credentials(const RuleInjections& injections);
  void find_origin(Route::Reuse reuse);
  void send_head();
  // Each fails the exchange if the body cannot be signed.
  bool send_body(std::string_view bytes);
  void send_end(Fields& trailers);
  void end_guarded_body();
  void send_guarded_body();
  // After a change of policy: can no byte leave that `rule`'s model guard has not passed?
  bool satisfies_guard(const EgressRule& rule) const;
  void try_again(Route::Reuse reuse, const Fault& fault);
  void admit();
  UploadBudget budget() const { return {*pipeline_.settings, pipeline_.recorder, *rule_}; }
  // Fails the exchange if the rule's budget does not cover them.
  bool spend(std::uint64_t bytes);
  std::optional<Fault> pass_reply_body(std::string_view bytes);
  std::optional<Fault> pass_reply_end(Fields& trailers);
  // What postern did to the request and its reply, after `detail`.
  std::string with_changes(std::string_view detail, Reason outcome) const;
  void finish_if_complete();
  void finish(Fault outcome);
  void let_go(const Fault& fault);

  Pipeline& pipeline_;
  const Destination& destination_;
  Stream& client_;
  Reply reply_{*this};
  OpenFlow flow_;
  BodyGuard body_;
  OwnLogins logins_{pipeline_.given, destination_};
  std::optional<LfsReply> lfs_reply_;
  sigv4::Payload payload_{pipeline_.payload_bytes};
  ReplyMask mask_{pipeline_.secrets, [this](std::string_view bytes) { client_.on_body(bytes); }};
  std::unique_ptr<llm::Call> call_;  // only under a rule with `llm`
  std::string_view unsent_;          // of its body, which goes at the origin's pace
  Head* request_ = nullptr;
  const EgressRule* rule_ = nullptr;
  Stream* origin_ = nullptr;
  std::optional<Address> address_;
  std::string credentials_;  // the names of those that were sent
  Replay replay_{pipeline_.replay_bytes};
  std::uint16_t port_ = 0;  // of the origin
  std::uint8_t tries_ = 0;
  std::uint8_t dials_ = 0;
  std::uint16_t status_ = 0;
  bool in_flight_ = false;
  bool awaits_credential_ = false;
  bool awaits_origin_ = false;
  bool unchecked_ = false;  // it went to an origin whose name only the proxy resolved
  bool may_retry_ = false;
  bool request_ended_ = false;
  bool reply_ended_ = false;
  bool finished_ = false;
};

}  // namespace postern::proxy
