// Lists a collection, and follows its changes for as long as it takes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/kubernetes/watch/objects.hpp"
#include "kube-client/client.hpp"

namespace postern::kubernetes {

// Each is a path and a query, ready for more parameters.
std::string pods_on(std::string_view node);
std::string namespaces_with(std::string_view selector);
std::string all_policies();
std::string node_named(std::string_view name);
constexpr const char* kAllNodes = "/api/v1/nodes?";
constexpr const char* kAllServices = "/api/v1/services?";
constexpr const char* kAllServiceCidrs = "/apis/networking.k8s.io/v1/servicecidrs?";

// Every page of it, as one.
Async<Page> list_all(kube::Client& client, std::string collection);

// Cuts a watch's bytes into changes, however they are split.
class ChangeReader {
 public:
  // Returns the lines that are now whole.
  std::vector<std::string> feed(std::string_view bytes);

 private:
  std::string line_;
};

struct Follower {
  // A list comes by pages, so that a large cluster's is never held as text. It is whole at the page that has
  // no `next`, and after a failure it begins again.
  std::function<Async<>(const Page& page, bool first)> list;
  std::function<Async<>(const Change&)> change;  // never a bookmark
  // Empty once a watch is open.
  std::function<void(const std::string& trouble)> report;
  std::string fallback;  // the collection to follow if the server has no such kind as the first
};

// Never ends. After a break it goes on from the last change that it saw, and lists again if the server no
// longer has that.
Async<> follow(kube::Server server, std::string collection, Follower follower);

}  // namespace postern::kubernetes
