#include "run/recorded_command.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <span>

#include "agent/manager/audit/json_line.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxRecordedArgumentBytes = 16384;

std::string without_secrets(std::string word, const RunRequest& request) {
  std::vector<std::string_view> values;
  for (const auto& [name, secret] : request.settings.secrets) values.push_back(trim(secret.reveal()));
  if (request.proxy.parent) {
    const std::string_view login = request.proxy.parent->login.reveal();
    values.push_back(login.substr(login.find(':') + 1));
  }
  std::erase(values, "");
  // One secret may be a part of another.
  std::ranges::sort(values, std::greater(), &std::string_view::size);
  for (const std::string_view value : values) boost::replace_all(word, value, "[secret]");
  return word;
}

}  // namespace

std::string recorded_program(const std::string& program, const RunRequest& request) {
  std::string word = without_secrets(program, request);
  // By mistake, the first word may be `TOKEN=value` or a whole command line in quotes.
  const std::size_t end = word.find_first_of("= \t\n");
  if (std::error_code error; end != std::string::npos && !fs::exists(word, error))
    word = word.substr(0, end + 1) + "...";
  return is_utf8(word) ? word : printable(word);
}

std::string recorded_arguments(const RunRequest& request) {
  if (request.command.size() < 2) return {};
  std::string text;
  JsonLine json(text);
  json.open_list({});
  std::size_t bytes = 0;
  for (auto rest = std::span(request.command).subspan(1); !rest.empty(); rest = rest.subspan(1)) {
    if ((bytes += rest[0].size() + 1) > kMaxRecordedArgumentBytes) {
      json.text({}, fmt::format("more:{}", rest.size()));
      break;
    }
    rest[0].empty() ? json.json({}, R"("")") : json.text({}, without_secrets(rest[0], request));
  }
  json.close_list();
  return text.substr(1);  // without the brace that JsonLine begins with
}

}  // namespace postern
