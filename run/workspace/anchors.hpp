// Follows a plan's folders when they are renamed outside during a run. The sandbox's mounts move with them.
#pragma once

#include "run/workspace/plan.hpp"

namespace postern::workspace {

class Anchors {
 public:
  explicit Anchors(const Plan& plan);

  // Gives the plan the paths that its folders have now.
  void update(Plan& plan);

 private:
  std::vector<std::pair<fs::path, Descriptor>> folders_;  // outer ones first
};

}  // namespace postern::workspace
