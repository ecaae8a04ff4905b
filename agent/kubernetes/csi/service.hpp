// CSI's Identity and Node services, and registration with the kubelet.
#pragma once

#include <chrono>
#include <list>

#include "agent/kubernetes/csi/publication.hpp"
#include "agent/kubernetes/csi/rpc_server.hpp"

namespace postern::kubernetes {

class CsiService {
 public:
  // Both throw Error to refuse.
  struct Volumes {
    std::function<void(const Publication&)> publish;
    std::function<void(const fs::path& target)> unpublish;
  };

  CsiService(EventLoop& loop, const fs::path& kubelet_directory, std::string node, Volumes volumes);

  // Empty once the kubelet has accepted the driver.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Waiting {
    Publication publication;
    decltype(RpcCall::answer) answer;
    std::chrono::steady_clock::time_point since;
  };

  void handle(const RpcCall& call);
  std::optional<std::string> reply_to(const RpcCall& call);
  bool settle(const Waiting& waiting) const;
  void settle_all();

  fs::path endpoint_;
  std::string node_;
  Volumes volumes_;
  std::string trouble_ = "the kubelet has not registered the driver yet";
  std::list<Waiting> waiting_;
  Timer retry_;
  RpcServer server_;
};

}  // namespace postern::kubernetes
