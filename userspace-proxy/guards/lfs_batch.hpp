// Reads what a Git LFS batch call asks for, which decides whether it is a fetch or a push.
#pragma once

#include <cstddef>
#include <string_view>

#include "common/policy/matcher.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// git-lfs names 100 objects in a call, in about 10 KiB.
constexpr std::size_t kMaxLfsBatchBytes = std::size_t{256} << 10U;

// `unread` unless every origin would read the same operation in it.
LfsOperation read_lfs_operation(const Head& request, std::string_view body);

}  // namespace postern::proxy
