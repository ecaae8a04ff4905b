// A few of the records behind a sum: the largest upload, and others that differ from each other.
#pragma once

#include "evidence/audit_record.hpp"

namespace postern::map {

struct Sample {
  std::string time, sandbox, destination, action, request, reason, detail, rule, process, credentials;
  std::uint64_t seq = 0, status = 0, count = 0, bytes_out = 0, bytes_in = 0;
  std::size_t likeness = 0;  // equal for records that tell the same story

  std::uint64_t upload() const;
  std::size_t weight() const;  // about what it adds to a page
};

// What one flow sent. For a record that sums several, the least that the largest of them sent.
constexpr std::uint64_t upload_of(std::uint64_t bytes_out, std::uint64_t count) {
  return count > 1 ? bytes_out / count : bytes_out;
}

class Samples {
 public:
  // Keeps the record if there is room, or in place of one that says less. Returns the change in weight.
  std::ptrdiff_t offer(const AuditRecord& record, std::size_t most);
  void absorb(Samples other, std::size_t most);
  // Keeps the largest uploads.
  void thin_to(std::size_t most);

  const std::vector<Sample>& all() const { return kept_; }
  std::uint64_t largest_upload() const;
  std::size_t weight() const;

 private:
  Sample* displaced_by(const AuditRecord& record);

  std::vector<Sample> kept_;
};

}  // namespace postern::map
