#include "common/git/git_config.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern::neutral {
namespace {

// Git's own classes, which no locale changes. A form feed is no space.
bool is_blank(char byte) {
  return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}
char lowered(char byte) {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}
bool is_letter(char byte) {
  return lowered(byte) >= 'a' && lowered(byte) <= 'z';
}
bool is_key_byte(char byte) {
  return is_letter(byte) || (byte >= '0' && byte <= '9') || byte == '-';
}

class ConfigReader {
 public:
  explicit ConfigReader(std::string_view text) : text_(text), at_(text.starts_with("\xef\xbb\xbf") ? 3 : 0) {}

  std::vector<GitSetting> read() {
    std::vector<GitSetting> settings;
    GitSetting heading;
    while (at_ < text_.size()) {
      const char byte = take();
      if (byte == '#' || byte == ';') {
        skip_line();
      } else if (byte == '[') {
        heading = read_heading();
      } else if (is_letter(byte)) {
        expect(settings.size() < kMaxSettings, "is past the limit of 50,000 settings");
        read_setting(byte, settings.emplace_back(heading));
      } else {
        expect(is_blank(byte));
      }
    }
    return settings;
  }

 private:
  // Each setting holds a copy of its heading.
  static constexpr std::size_t kMaxHeadingLength = 1024;
  static constexpr std::size_t kMaxSettings = 50'000;

  // CRLF and the end of the file both read as a line feed.
  char take() {
    if (at_ == text_.size()) return '\n';
    if (text_.substr(at_, 2) == "\r\n") ++at_;
    return text_[at_++];
  }

  void skip_line() {
    while (take() != '\n') continue;
  }

  void expect(bool condition, std::string_view fault = "is not in git's syntax") const {
    if (!condition) throw Error("line {} {}", 1 + std::ranges::count(text_.substr(0, at_ - 1), '\n'), fault);
  }

  GitSetting read_heading() {
    std::string name;
    char byte = take();
    for (; is_key_byte(byte) || byte == '.'; byte = take()) name += lowered(byte);
    if (is_blank(byte)) {
      for (; is_blank(byte); byte = take()) expect(byte != '\n');
      expect(byte == '"');
      name += '.';
      while ((byte = take()) != '"') {
        if (byte == '\\') byte = take();
        expect(byte != '\n');
        name += byte;
      }
      byte = take();
    }
    expect(byte == ']' && !name.empty());
    expect(name.size() <= kMaxHeadingLength, "has a heading over the limit of 1 KiB");
    // To git, [a.b "c"] and [a "b.c"] are the same.
    const std::size_t dot = name.find('.');
    if (dot == name.npos) return {.section = name};
    return {.section = name.substr(0, dot), .subsection = name.substr(dot + 1)};
  }

  void read_setting(char byte, GitSetting& setting) {
    for (; is_key_byte(byte); byte = take()) setting.key += lowered(byte);
    while (byte == ' ' || byte == '\t') byte = take();
    if (byte == '\n') return;
    expect(byte == '=');
    setting.value = read_value();
  }

  std::string read_value() {
    std::string value;
    std::string blanks;  // they count only if more follows
    bool quoted = false;
    for (char byte = take(); byte != '\n'; byte = take()) {
      if (!quoted && (byte == '#' || byte == ';')) {
        skip_line();
        break;
      }
      if (!quoted && is_blank(byte)) {
        if (!value.empty()) blanks += byte;
        continue;
      }
      value += blanks;
      blanks.clear();
      if (byte == '"') {
        quoted = !quoted;
      } else if (byte != '\\') {
        value += byte;
      } else if ((byte = take()) != '\n') {
        const std::size_t escape = std::string_view("tbn\\\"").find(byte);
        expect(escape != std::string_view::npos);
        value += "\t\b\n\\\""[escape];
      }
    }
    expect(!quoted);
    return value;
  }

  std::string_view text_;
  std::size_t at_;
};

std::string in_quotes(std::string_view text) {
  std::string written = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\' || byte == '\n') written += '\\';
    written += byte == '\n' ? 'n' : byte;
  }
  return written + '"';
}

}  // namespace

std::string GitSetting::name() const {
  if (subsection) return section + '.' + *subsection + '.' + key;
  return section.empty() ? key : section + '.' + key;
}

std::vector<GitSetting> parse_git_config(std::string_view text) {
  return ConfigReader(text).read();
}

std::string format_git_config(const std::vector<GitSetting>& settings) {
  std::string text;
  std::string last_heading = "[]\n";
  for (const auto& [section, subsection, key, value] : settings) {
    std::string heading = '[' + section + (subsection ? ' ' + in_quotes(*subsection) : "") + "]\n";
    if (heading != last_heading) text += heading;
    last_heading = std::move(heading);
    text += '\t' + key;
    if (value)
      text += " = " + (value->find_first_of(" \t\r\n\"\\#;") == value->npos ? *value : in_quotes(*value));
    text += '\n';
  }
  return text;
}

}  // namespace postern::neutral
