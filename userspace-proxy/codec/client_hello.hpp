// Finds the server name and the protocols offered in a ClientHello, however it is cut into records and reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace postern::proxy {

class ClientHelloReader {
 public:
  enum class Status : std::uint8_t { incomplete, complete, malformed };
  // By ALPN. It is `http` if any version of that is among the protocols.
  enum class Offer : std::uint8_t { none, http, other };

  // A hello is malformed if its records take more than this.
  static constexpr std::size_t kMaxBytes = 65536;

  // Takes the next bytes of the connection. Once the status is not `incomplete`, it stays.
  Status feed(std::string_view bytes);

  // As the client wrote it; empty if it sent none.
  const std::string& server_name() const { return server_name_; }
  Offer offer() const { return offer_; }
  // All that was fed, with whatever followed the hello.
  const std::string& bytes() const { return bytes_; }

 private:
  Status read_records();

  Status status_ = Status::incomplete;
  std::string bytes_;
  std::size_t next_record_ = 0;
  std::string message_;
  std::string server_name_;
  Offer offer_ = Offer::none;
};

}  // namespace postern::proxy
