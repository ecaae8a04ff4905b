// How codecs and the request pipeline talk to each other, whatever the version of HTTP.
//
//   client codec  <-- Stream -->  Exchange  <-- Stream -->  origin codec
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

using ByteSink = std::function<void(std::string_view)>;

// Takes one message: any interim heads, its head, its body, then its end. A codec only buffers what it is
// given and schedules itself, so no call comes back round.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // The head given to an Exchange must last as long as the Exchange; all else only for the call.
  virtual void on_head(Head& head) = 0;
  virtual void on_body(std::string_view bytes) = 0;
  virtual void on_end(Fields& trailers) = 0;
  // Breaks off both directions. Neither side calls the other again.
  virtual void on_abort(const Fault& fault) = 0;

  // Whether it takes more now. If not, it calls on_ready() of the other side when it does.
  virtual bool ready() const = 0;
  virtual void on_ready() = 0;
};

// Takes the reply to a request, from a stream that it holds until both have ended or one aborts.
class Borrower : public Stream {
 public:
  // The address is unknown if only a proxy has resolved the name.
  virtual void on_origin(Stream& origin, const std::optional<Address>& address, bool reused) = 0;
  // In place of on_abort(), when the connection ended before any of a reply.
  virtual void on_unanswered(const Fault& fault) = 0;
  // Likewise, when it is known that the origin has not acted on the request.
  virtual void on_unprocessed(const Fault& fault) = 0;
};

struct Route {
  // A request that cannot be sent twice is worth a system call to see that the connection still stands.
  // One that has just met a dead connection never takes another idle one.
  enum class Reuse : std::uint8_t { freely, probed, never };

  const Destination& destination;
  const EgressRule& rule;
  const Head& request;
  Reuse reuse;
};

class Origins {
 public:
  Origins() = default;
  Origins(const Origins&) = delete;
  Origins& operator=(const Origins&) = delete;
  virtual ~Origins() = default;

  // Answers with on_origin() or on_abort(), perhaps at once. Until then, what the route names must last.
  virtual void request(const Route& route, Borrower& borrower) = 0;
  virtual void withdraw(Borrower& borrower) = 0;
};

}  // namespace postern::proxy
