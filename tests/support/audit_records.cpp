#include "tests/support/audit_records.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "tests/support/testbed.hpp"

namespace postern::test {
namespace {

void add(Fields& fields, const std::string& name, const boost::json::value& value) {
  const std::string prefix = name.empty() ? "" : name + ".";
  if (value.is_object()) {
    for (const auto& member : value.get_object())
      add(fields, prefix + std::string(member.key()), member.value());
  } else if (value.is_array()) {
    for (int index = 0; const auto& item : value.get_array())
      add(fields, prefix + std::to_string(index++), item);
  } else {
    fields[name] = value.is_string() ? std::string(value.get_string()) : boost::json::serialize(value);
  }
}

}  // namespace

Fields flatten(std::string_view json) {
  Fields fields;
  add(fields, "", boost::json::parse(json));
  return fields;
}

std::vector<Fields> records_in(const fs::path& log, const Fields& wanted) {
  std::string text = read_file(log, SIZE_MAX);
  text.erase(text.rfind('\n') + 1);
  std::vector<Fields> found;
  for (const std::string_view line : split(text, "\n")) {
    // Parsing every line of a long log, again and again, is slow.
    if (!std::ranges::all_of(wanted, [&](const auto& field) { return line.find(field.second) != line.npos; }))
      continue;
    // kill -9 can tear a line.
    if (!line.ends_with('}')) continue;
    Fields record = flatten(line);
    if (std::ranges::includes(record, wanted)) found.push_back(std::move(record));
  }
  return found;
}

Fields await_record(const fs::path& log, const Fields& wanted) {
  await(fmt::format("a record with {}", wanted), [&] { return !records_in(log, wanted).empty(); });
  return records_in(log, wanted).front();
}

}  // namespace postern::test
