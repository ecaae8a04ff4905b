#include "sdk/task/links.hpp"

#include <algorithm>

#include "common/words.hpp"

namespace postern::harness {

// On some file system: Windows has short names and drops final dots, and macOS skips invisible characters.
bool names_git_folder(std::string_view path) {
  return std::ranges::any_of(split(path, "/\\"), [](std::string_view segment) {
    std::string name = to_lower(segment.substr(0, segment.find(':')));
    for (const std::string_view invisible : {"\xe2\x80", "\xe2\x81", "\xef\xbb"}) {
      for (std::size_t at = 0; (at = name.find(invisible)) != std::string::npos;) name.erase(at, 3);
    }
    name.erase(name.find_last_not_of(". ") + 1);
    return name == ".git" || name == "git~1";
  });
}

// A ".." after a name could climb from wherever another link has led.
bool stays_within(std::string_view path, std::string_view target) {
  auto depth = std::ranges::count(path, '/');
  bool descended = false;
  for (const std::string_view segment : split(target, "/")) {
    if (segment == ".." && (descended || depth-- == 0)) return false;
    descended |= segment != ".." && segment != ".";
  }
  return !target.starts_with('/') && !names_git_folder(target);
}

std::optional<std::string> follow_links(std::string_view path, const FindFile& find) {
  constexpr int kMaxHops = 40;
  std::vector<std::string_view> ahead;  // the next segment is last
  const auto push = [&](std::string_view text) {
    const auto segments = split(text, "/");
    ahead.insert(ahead.end(), segments.rbegin(), segments.rend());
  };
  push(path);
  std::string reached;
  const auto step_back = [&] {
    reached.resize(reached.find('/') == std::string::npos ? 0 : reached.rfind('/'));
  };
  for (int hops = 0; !ahead.empty();) {
    const std::string_view segment = ahead.back();
    ahead.pop_back();
    if (segment.empty() || segment == ".") continue;
    if (names_git_folder(segment) || (segment == ".." && reached.empty())) return std::nullopt;
    if (segment == "..") {
      step_back();
      continue;
    }
    reached.append(reached.empty() ? "" : "/").append(segment);
    const TreeFile* file = find(reached);
    if (file == nullptr || file->mode != TreeFile::Mode::link) continue;
    if (++hops > kMaxHops || file->digest.starts_with('/')) return std::nullopt;
    step_back();
    push(file->digest);
  }
  return reached;
}

}  // namespace postern::harness
