#include "agent/core/pods/notes.hpp"

#include <sys/xattr.h>

#include <algorithm>

#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t kMaxNoteBytes = 1024;

std::string attribute_for(std::string_view note) {
  return fmt::format("trusted.postern.{}", note);
}

}  // namespace

std::string read_note(const Cgroup& cgroup, std::string_view name) {
  std::string text(kMaxNoteBytes, '\0');
  const ssize_t size = ::fgetxattr(cgroup.fd(), attribute_for(name).c_str(), text.data(), text.size());
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return text;
}

void write_note(const Cgroup& cgroup, std::string_view name, std::string_view text) {
  check(::fsetxattr(cgroup.fd(), attribute_for(name).c_str(), text.data(),
                    std::min(text.size(), kMaxNoteBytes), 0),
        "write an attribute of {}", cgroup.path().native());
}

}  // namespace postern::kubernetes
