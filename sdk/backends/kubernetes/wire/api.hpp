// Calls to the API server as a user, and its exec streams. Beast stays behind this header.
#pragma once

#include <boost/json/value.hpp>
#include <memory>

#include "common/error.hpp"
#include "sdk/backends/kubernetes/kubeconfig.hpp"

namespace postern::harness {

// The server answered, but not with success.
class ApiDenial : public Error {
 public:
  ApiDenial(unsigned status, std::string_view body);
  unsigned status() const { return status_; }

 private:
  unsigned status_;
};

struct ExecStreams {
  std::vector<Descriptor> files;  // input, output and errors; the first may be empty
  std::chrono::milliseconds deadline{};
  int interrupter = -1;  // the stream is dropped when this can be read
  std::string end_mark;  // see EndMark
};

// Its calls block, have a time limit, and throw Error.
class Api {
 public:
  explicit Api(ClusterAccess access);
  ~Api();

  // The body of a PATCH is a merge patch.
  std::string call(std::string_view method, const std::string& target, const std::string& body = "",
                   std::string_view type = "application/json");
  // Null if there is no such object.
  boost::json::value find(const std::string& target);
  // The command's status; or nothing, with the command still running, if the stream was dropped.
  std::optional<int> exec(const std::string& target, ExecStreams streams);

 private:
  // Logs in again, once, if the credentials have expired.
  template <typename Attempt>
  auto logged_in(const Attempt& attempt);

  ClusterAccess access_;
  std::optional<Login> login_;
};

}  // namespace postern::harness
