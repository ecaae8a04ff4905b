// One job in progress: what a provider reads its settings from, calls through, and reports to.
#pragma once

#include <boost/json/value.hpp>
#include <functional>

#include "common/minting/job.hpp"
#include "common/providers/transport.hpp"

namespace postern::minter {

struct Reply : Response {
  boost::json::value json;  // null if the body is not JSON

  bool ok() const { return status / 100 == 2; }
  // These take a JSON pointer, and give null, nothing or 0 for what is missing or of another type.
  const boost::json::value& at(std::string_view pointer) const;
  std::string text(std::string_view pointer) const;
  std::uint32_t seconds(std::string_view pointer) const;
};

class Session {
 public:
  using Journal = std::function<void(const JobReport&)>;

  Session(Job job, Transport& transport, Journal journal);

  const Job& job() const { return job_; }
  // The provider's settings, which the loader has checked.
  const boost::json::value* find(std::string_view field) const { return spec_.if_contains(field); }
  std::string text(std::string_view field, std::string_view otherwise = "") const;
  std::vector<std::string> list(std::string_view field) const;
  std::uint32_t number(std::string_view field, std::uint32_t otherwise) const;
  // Empty if there is none.
  std::string key(const std::string& field) const;
  std::string handle(const std::string& name) const;

  // Keeps what revocation will need, in the journal at once.
  void keep(const std::string& name, std::string_view value);
  Reply call(const Request& request);
  // For a request that makes a key: the journal says so first, in case no reply is ever recorded.
  // Unless the provider refuses, its fate stays unknown until keep() or grant() has the key.
  Reply create(const Request& request);
  bool pause() const { return transport_.pause(); }
  // Throws Error, with what the provider said, unless the reply is a success.
  void require(const Reply& reply, std::string_view action);
  // Makes it the grant's value.
  void grant(std::string_view value, std::string_view what);

  // A provider may quote, in an error, what it was sent.
  void conceal(std::string secret) { concealed_.push_back(std::move(secret)); }
  std::string without_secrets(std::string_view text) const;

  JobReport report;

 private:
  Job job_;
  Journal journal_;
  boost::json::object spec_;
  Transport& transport_;
  std::vector<std::string> concealed_;
};

// Anywhere in the value; a very short key only as the whole, or as one of the parts that colons divide.
bool holds_key(std::string_view value, std::string_view key);
// For a form, or a part of a URL.
std::string url_encode(std::string_view text);
Request json_request(std::string method, std::string url, std::vector<std::string> headers,
                     const boost::json::object& body);

}  // namespace postern::minter
