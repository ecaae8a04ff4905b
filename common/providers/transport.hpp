// How a provider's client sends its requests.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "common/error.hpp"

namespace postern::minter {

struct Request {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::string body;
  std::size_t max_reply_mib = 1;
};

struct Response {
  long status = 0;
  std::string body;
  std::uint32_t retry_after = 0;    // seconds
  std::optional<std::time_t> date;  // by the provider's clock
};

// The request was sent, and no whole reply came.
class Unanswered : public Error {
 public:
  using Error::Error;
};

class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // Throws Error, or Unanswered.
  virtual Response perform(const Request& request) = 0;
  // Waits a moment before another try. Returns false at once if the job has no time left for one.
  virtual bool pause() = 0;
};

}  // namespace postern::minter
