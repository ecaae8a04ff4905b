// Lends out the pipes that splice() needs, so that an idle connection holds none.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "common/descriptor.hpp"

namespace postern::proxy {

constexpr std::size_t kPipeBytes = std::size_t{256} << 10;

struct Pipe {
  Descriptor outlet;
  Descriptor inlet;
};

class Pipes {
 public:
  // Nothing if descriptors have run out.
  std::optional<Pipe> borrow();
  // The pipe must be empty.
  void give_back(Pipe pipe);

 private:
  std::vector<Pipe> idle_;
};

}  // namespace postern::proxy
