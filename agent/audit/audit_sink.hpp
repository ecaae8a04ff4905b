// One destination of audit records. A reader that stalls costs records, and never holds the writer up.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "common/descriptor.hpp"

namespace postern {

class AuditSink {
 public:
  static constexpr std::size_t kMostBacklog = std::size_t{8} << 20U;

  explicit AuditSink(Descriptor file);
  AuditSink(AuditSink&&) = default;
  AuditSink& operator=(AuditSink&&) = delete;
  // Gives a slow reader a last chance.
  ~AuditSink();

  // False, with errno set, if the records are lost. What a reader does not take now waits for the next call.
  bool write(std::string_view records);

 private:
  bool drain(std::chrono::milliseconds patience);

  Descriptor file_;
  bool can_stall_ = false;  // a pipe, a socket or a terminal
  std::string backlog_;
};

}  // namespace postern
