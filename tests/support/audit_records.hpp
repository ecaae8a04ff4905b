// Reads an audit log back.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern::test {

// Flattened, with every value as text: "sandbox.name", "port", "credentials.0".
using Fields = std::map<std::string, std::string>;

// Throws if it is not JSON.
Fields flatten(std::string_view json);
// The whole lines that have all of `wanted`.
std::vector<Fields> records_in(const fs::path& log, const Fields& wanted = {});
// The first such, once it is there.
Fields await_record(const fs::path& log, const Fields& wanted);

}  // namespace postern::test
