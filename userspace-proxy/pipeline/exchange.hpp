// Takes one request from its verdict, through the guards, to its reply and its record. It does no I/O.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/guards/guards.hpp"
#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/pipeline/replay.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

// What all exchanges share.
struct Pipeline : GuardServices {
  Pipeline(const LiveSettings& live, Recorder& events, Origins& pool)
      : GuardServices{live, events}, origins(pool) {}

  Origins& origins;
  std::uint32_t in_flight = 0;
  std::size_t replay_bytes = 0;
  // Asks for a credential that is minted on first use, and says whether to wait for it.
  std::function<bool(const std::string& credential)> demand;
};

// The client's codec owns it and feeds it the request. A request without a body may end at any time.
class Exchange final : public Stream {
 public:
  // In order. A retry or a review may lead back to `routing`, and any state may lead to `finished`.
  enum class State : std::uint8_t {
    judging,          // no rule has allowed the request yet
    screening,        // the guards read its head, and its whole body if one of them collects it
    routing,          // it needs an origin, and waits for any credential that is being minted
    awaiting_origin,  // the pool owes it a connection
    awaiting_reply,   // the origin has the head; the body may still be on its way
    replying,         // the client has the head of the final reply
    replied,          // the reply has ended before the request
    discarding,       // it is on the record, and its refusal waits for the end of the request
    finished,         // it is on the record
  };

  Exchange(Pipeline& pipeline, const Destination& destination, Stream& client);
  ~Exchange() override { let_go({Reason::client_gone}); }

  void on_head(Head& request) override;
  void on_body(std::string_view bytes) override;
  void on_end(Fields& trailers) override;
  void on_abort(const Fault& fault) override { finish(fault); }
  bool ready() const override {
    return state_ == State::screening || state_ == State::discarding ||
           (origin_ != nullptr && origin_->ready());
  }
  void on_ready() override;

  // Tells the client: with a reply of its own if none has begun, else by breaking that one off.
  void fail(const Fault& fault);
  // The settings have changed.
  void review();
  State state() const { return state_; }
  // It wants no more of the request. The client gets on_ready() at that point.
  bool finished() const { return state_ == State::finished; }
  // The client has sent the whole request, but the origin has yet to take some of its body.
  bool sends_held_body() const { return origin_ != nullptr && !context_.unsent.empty(); }

 private:
  // Takes the origin's reply, and gives it to the guards.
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
    Exchange& exchange_;
  };

  // Gives the origin and the client what has passed all the guards.
  class Ends final : public Guard {
   public:
    explicit Ends(Exchange& exchange) : Guard(exchange.context_), exchange_(exchange) {}

    std::optional<Fault> send_head(Head& request) override;
    std::optional<Fault> send_body(std::string_view bytes) override;
    std::optional<Fault> send_end(Fields& trailers) override;
    std::optional<Fault> reply_head(Head& reply) override;
    std::optional<Fault> reply_body(std::string_view bytes) override;
    std::optional<Fault> reply_end(Fields& trailers) override;

   private:
    Exchange& exchange_;
  };

  // Fails the exchange if there is a fault, and says whether there was one.
  bool failed(const std::optional<Fault>& fault) {
    if (fault) fail(*fault);
    return fault.has_value();
  }
  RequestDecision judge() const;
  bool take_verdict();
  void end_collecting();
  void admit();
  void find_origin(Route::Reuse reuse);
  bool awaits_credential() const;
  void send_head();
  void send_held_body();
  void try_again(Route::Reuse reuse, const Fault& fault);
  void finish_if_complete();
  void finish(Fault outcome);
  void record(Fault outcome);
  void let_go(const Fault& fault);

  Pipeline& pipeline_;
  Stream& client_;
  State state_ = State::judging;
  GuardContext context_;
  Reply reply_{*this};
  Ends ends_{*this};
  Guards guards_{context_, ends_};
  OpenFlow flow_;
  Replay replay_{pipeline_.replay_bytes};
  std::unique_ptr<OwnReply> refusal_;   // while it is discarding
  std::uint64_t held_reply_bytes_ = 0;  // counted only if a guard passes that reply on

  Stream* origin_ = nullptr;
  std::optional<Address> address_;
  std::uint16_t port_ = 0;
  std::uint8_t tries_ = 0;
  std::uint8_t dials_ = 0;
  bool held_whole_ = true;  // no body follows what a guard held
  bool reused_ = false;     // the latest connection had served another request
  bool unchecked_ = false;  // it went to an origin whose name only the proxy resolved
};

}  // namespace postern::proxy
