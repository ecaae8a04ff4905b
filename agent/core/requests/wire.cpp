#include "agent/core/requests/wire.hpp"

#include <climits>

#include "common/host/child.hpp"

namespace postern::core {

WireWriter::~WireWriter() {
  ::explicit_bzero(bytes_.data(), bytes_.size());
}

// A string that grew by itself would leave a secret behind in the memory that it frees.
void WireWriter::append(std::string_view bytes) {
  if (const std::size_t size = bytes_.size() + bytes.size(); size > bytes_.capacity()) {
    std::string wider;
    wider.reserve(std::max(size, 2 * bytes_.size()) + 128);
    wider += bytes_;
    ::explicit_bzero(bytes_.data(), bytes_.size());
    bytes_.swap(wider);
  }
  bytes_ += bytes;
}

void WireWriter::put_descriptor(const Descriptor& descriptor) {
  put(static_cast<bool>(descriptor));
  if (descriptor) descriptors_.push_back(duplicate(descriptor.get()));
}

std::string_view WireReader::take_bytes(std::size_t count) {
  if (count > rest_.size()) throw Error("a message ends too soon");
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

std::uint8_t WireReader::take_below(std::size_t limit) {
  const auto value = take<std::uint8_t>();
  if (value >= limit) throw Error("a message has a flag or an enumerator that is out of range");
  return value;
}

// The kernel would read another path than the one that was checked.
std::filesystem::path WireReader::take_path() {
  const auto text = take<std::string_view>();
  if (text.size() > PATH_MAX || text.find('\0') != std::string_view::npos)
    throw Error("a path has a NUL, or over {} bytes", PATH_MAX);
  return text;
}

Descriptor WireReader::take_descriptor() {
  if (descriptors_.empty()) throw Error("a message lacks a descriptor");
  return std::move(std::exchange(descriptors_, descriptors_.subspan(1)).front());
}

void WireReader::require_end() const {
  if (!rest_.empty() || !descriptors_.empty()) throw Error("a message goes on after its end");
}

}  // namespace postern::core
