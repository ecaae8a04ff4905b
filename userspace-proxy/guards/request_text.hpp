// Says whether a value in a reply could be an echo of something that its request held.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// It sees through percent-encoding, Base64 and letter case.
class RequestText {
 public:
  RequestText(const Head& request, const Fields& more);

  // Is `value` in the request, or is it built around one of the request's parameters?
  bool holds(std::string_view value) const;

 private:
  std::string plain_;
  std::string from_base64_;
  std::vector<std::string> long_parameters_;
};

}  // namespace postern::proxy
