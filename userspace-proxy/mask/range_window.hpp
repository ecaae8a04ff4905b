// Keeps a sandbox from reading a stored secret in pieces: asks the origin for a margin on both sides of a
// byte range, and cuts it off again after masking.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// The heads that it changes keep views into it.
class RangeWindow {
 public:
  // Refuses a range that the client's own signature covers, as S3's and Azure's do: widening would break
  // that.
  static std::optional<Fault> check_unsigned(const Head& request);

  // Drops a request for several ranges, which an origin may always answer with the whole.
  RangeWindow(Head& request, std::uint64_t margin);
  RangeWindow(const RangeWindow&) = delete;
  RangeWindow& operator=(const RangeWindow&) = delete;

  // Makes a partial reply the one that the client asked for.
  std::optional<Fault> narrow(Head& reply);
  // The client's part of the body's next bytes.
  std::string_view trim(std::string_view bytes);

 private:
  // Without `first`, `last` counts the bytes at the end.
  struct Range {
    std::optional<std::uint64_t> first;
    std::optional<std::uint64_t> last;
  };

  static std::optional<Range> parse(std::string_view text);

  std::uint64_t margin_;
  std::optional<Range> asked_;
  std::string widened_;
  std::string narrowed_;
  std::uint64_t to_skip_ = 0;
  std::uint64_t to_pass_ = UINT64_MAX;
};

}  // namespace postern::proxy
