#include "agent/core/files/cgroup_notes.hpp"

#include <sys/xattr.h>

#include "common/error.hpp"

namespace postern {
namespace {

std::string attribute_for(std::string_view note) {
  return fmt::format("trusted.postern.{}", note);
}

}  // namespace

std::string read_note(const Cgroup& cgroup, std::string_view name) {
  const std::string attribute = attribute_for(name);
  const ssize_t size = ::fgetxattr(cgroup.fd(), attribute.c_str(), nullptr, 0);
  if (size <= 0) return "";
  std::string text(static_cast<std::size_t>(size), '\0');
  const ssize_t taken = ::fgetxattr(cgroup.fd(), attribute.c_str(), text.data(), text.size());
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(taken, 0)));
  return text;
}

void write_note(const Cgroup& cgroup, std::string_view name, std::string_view text) {
  check(::fsetxattr(cgroup.fd(), attribute_for(name).c_str(), text.data(), text.size(), 0),
        "write an attribute of {}", cgroup.path().native());
}

void remove_note(const Cgroup& cgroup, std::string_view name) {
  ::fremovexattr(cgroup.fd(), attribute_for(name).c_str());
}

}  // namespace postern
