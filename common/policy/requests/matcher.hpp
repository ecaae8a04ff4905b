// The one matcher: every verdict comes from it, or from its base.
#pragma once

#include "common/policy/connection_matcher.hpp"

namespace postern {

// What the body of a Git LFS batch call asks for. Until it is read, fetch and push both admit the call.
enum class LfsOperation : std::uint8_t { unread, download, upload };

class Matcher : public ConnectionMatcher {
 public:
  Matcher(Policy policy, std::vector<Cidr> node_allowed, std::vector<Cidr> node_local = {});
  Matcher(Matcher&&) noexcept;
  Matcher& operator=(Matcher&&) noexcept;
  ~Matcher();

  // `path` and `query` are as the client sent them; a query starts with its question mark.
  Decision judge_request(std::string_view host, std::uint16_t port, std::string_view method,
                         std::string_view path, std::string_view query = {},
                         LfsOperation operation = LfsOperation::unread) const;
  // Could another method than `method` get another verdict or rule for this request?
  bool method_matters(std::string_view host, std::uint16_t port, std::string_view method,
                      std::string_view path, std::string_view query) const;

 private:
  struct Requests;
  std::unique_ptr<const Requests> requests_;
};

}  // namespace postern
