// Calls to the API server as the kubeconfig's user, who logs in again when the server answers 401.
#pragma once

#include <boost/json/value.hpp>

#include "kube-client/client.hpp"
#include "sdk/backends/kubernetes/exec_relay.hpp"
#include "sdk/backends/kubernetes/kubeconfig.hpp"

namespace postern::harness {

class Api {
 public:
  explicit Api(ClusterAccess access);
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;

  // The body of a PATCH is a merge patch.
  Async<std::string> call(std::string method, std::string target, std::string body = "",
                          std::string type = "application/json");
  // Null if there is no such object.
  Async<boost::json::value> find(std::string target);
  Async<std::optional<int>> exec(std::string target, ExecStreams streams);

 private:
  Async<kube::Credentials> credentials();
  template <typename Result>
  Async<Result> logged_in(std::function<Async<Result>()> attempt);

  ClusterAccess access_;
  kube::Client client_;
  std::optional<kube::Credentials> login_;
};

}  // namespace postern::harness
