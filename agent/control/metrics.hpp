// A node's Prometheus metrics. No label holds a name that a sandbox or a policy chose.
#pragma once

#include <chrono>
#include <string>

namespace postern {

class Node;

class NodeMetrics {
 public:
  explicit NodeMetrics(Node& node) : node_(node) {}

  // It is made at most once a second, since anyone who can reach the port can ask.
  const std::string& text();

 private:
  Node& node_;
  std::string text_;
  std::chrono::steady_clock::time_point made_;
};

}  // namespace postern
