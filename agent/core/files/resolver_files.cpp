#include "agent/core/files/resolver_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "common/host/files.hpp"

namespace postern {
namespace {

constexpr const char* kResolvConf = "/etc/resolv.conf";
constexpr const char* kHostsFile = "/etc/hosts";

}  // namespace

ResolverFiles read_resolver_files() {
  return {resolver_version(), try_read_file(kResolvConf).value_or(""),
          try_read_file(kHostsFile).value_or("")};
}

std::string resolver_version() {
  std::string version;
  for (const char* file : {kResolvConf, kHostsFile}) {
    struct stat info{};
    ::stat(file, &info);
    version += fmt::format("{}:{}:{}:{}.{} ", info.st_dev, info.st_ino, info.st_size, info.st_ctim.tv_sec,
                           info.st_ctim.tv_nsec);
  }
  return version;
}

}  // namespace postern
