#include "sdk/task/tar_reader.hpp"

#include <charconv>
#include <numeric>

#include "common/host/files.hpp"
#include "common/words.hpp"

namespace postern::harness {
namespace {

constexpr std::size_t kMaxExtensionBytes = 65536;
constexpr std::size_t kMaxNameBytes = std::size_t{256} << 20U;

Error malformed(std::string_view cause) {
  return Error("the tar stream is malformed: {}", cause);
}

Error too_large() {
  return Error("the tree is over the limit of {} GiB or {} files", kMaxTreeBytes >> 30U, kMaxTreeEntries);
}

std::string_view up_to_zero(std::string_view field) {
  return field.substr(0, field.find('\0'));
}

std::uint64_t octal(std::string_view field) {
  // The binary form is for sizes from 8 GiB.
  if ((field[0] & 0x80) != 0) throw Error("a file is over the limit of 8 GiB");
  field = trim(up_to_zero(field));
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(field.begin(), field.end(), number, 8);
  if (!field.empty() && (error != std::errc{} || end != field.end()))
    throw malformed("a number is not octal");
  return number;
}

// Empty for the top folder.
std::string plain_path(std::string_view name) {
  if (name.size() > kMaxPathBytes) throw Error("the path {} is over {} bytes", quote(name), kMaxPathBytes);
  if (name.starts_with('/') || name.find('\0') != std::string_view::npos)
    throw Error("the path {} is not within the tree", quote(name));
  const std::vector<std::string_view> segments = split(name, "/");
  if (segments.size() > kMaxPathDepth) throw Error("the path {} is over {} deep", quote(name), kMaxPathDepth);
  std::string path;
  for (const std::string_view segment : segments) {
    if (segment == "..") throw Error("the path {} is not within the tree", quote(name));
    if (segment != ".") path.append(path.empty() ? "" : "/").append(segment);
  }
  return path;
}

TarEntry::Kind kind_of(char type) {
  using enum TarEntry::Kind;
  switch (type) {
    case '0':
    case '\0':
      return file;
    case '1':
      return hard_link;
    case '2':
      return link;
    case '5':
      return folder;
    case '3':
    case '4':
    case '6':
      return special;
    default:
      throw malformed("an entry has the unknown type " + quote({&type, 1}));
  }
}

}  // namespace

void TarReader::take(std::string_view bytes) {
  if ((total_bytes_ += bytes.size()) > max_bytes_) throw too_large();
  const auto next = [&](std::uint64_t most) {
    const std::string_view part = bytes.substr(0, most);
    bytes.remove_prefix(part.size());
    return part;
  };
  while (!bytes.empty() && !ended_) {
    if (body_left_ > 0) {
      const std::string_view part = next(body_left_);
      if (extension_type_ != 0) extension_ += part;
      if (is_visited_) visitor_.content(part);
      if ((body_left_ -= part.size()) == 0) end_body();
    } else if (padding_left_ > 0) {
      padding_left_ -= next(padding_left_).size();
    } else if (header_.append(next(kTarBlock - header_.size())).size() == kTarBlock) {
      read_header();
      header_.clear();
    }
  }
}

void TarReader::finish() const {
  if (!ended_) throw malformed("it is cut short");
}

void TarReader::read_header() {
  const std::string_view header = header_;
  ended_ = header.find_first_not_of('\0') == std::string_view::npos;
  if (ended_) return;
  const auto sum = [](std::string_view part) {
    return std::accumulate(part.begin(), part.end(), 0U,
                           [](unsigned total, unsigned char c) { return total + c; });
  };
  const std::string_view checksum = header.substr(148, 8);
  if (header.substr(257, 5) != "ustar" || octal(checksum) != sum(header) - sum(checksum) + 8 * ' ')
    throw malformed("a header is damaged");

  body_left_ = octal(header.substr(124, 12));
  if (body_left_ > max_bytes_) throw too_large();
  padding_left_ = (kTarBlock - body_left_ % kTarBlock) % kTarBlock;
  if (const char type = header[156]; type == 'L' || type == 'K' || type == 'x' || type == 'g') {
    if (body_left_ > kMaxExtensionBytes) throw malformed("a name is too long");
    extension_type_ = type;
  } else {
    begin_entry(type);
  }
  if (body_left_ == 0) end_body();
}

void TarReader::begin_entry(char type) {
  const std::string_view header = header_;
  std::string name(up_to_zero(header.substr(0, 100)));
  // GNU's format keeps other things in the prefix's place.
  if (const std::string_view prefix = up_to_zero(header.substr(345, 155));
      header[262] == '\0' && !prefix.empty())
    name = fmt::format("{}/{}", prefix, name);
  TarEntry entry{
      .path = plain_path(std::exchange(long_path_, {}).value_or(name)),
      .kind = kind_of(type),
      .executable = (octal(header.substr(100, 8)) & 0100U) != 0,
      .target = std::exchange(long_target_, {}).value_or(std::string(up_to_zero(header.substr(157, 100))))};
  if (entry.kind != TarEntry::Kind::file && body_left_ > 0) throw malformed("what is no file has content");
  if (entry.path.empty() && entry.kind == TarEntry::Kind::folder) return;
  if (entry.kind == TarEntry::Kind::hard_link) entry.target = plain_path(entry.target);
  admit(entry);
  is_visited_ = true;
  visitor_.begin(entry);
}

void TarReader::admit(const TarEntry& entry) {
  using Kind = TarEntry::Kind;
  const auto note = [&](std::string_view path, Kind kind) {
    if (const auto known = seen_.find(path); known != seen_.end()) {
      if (kind == Kind::folder && known->second == Kind::folder) return false;
      throw malformed(quote(path) + " comes twice");
    }
    if (seen_.size() >= kMaxTreeEntries || (name_bytes_ += path.size()) > kMaxNameBytes) throw too_large();
    return seen_.emplace(path, kind).second;
  };
  if (entry.path.empty()) throw malformed("an entry has no name");
  if (entry.kind == Kind::hard_link) {
    const auto earlier = seen_.find(entry.target);
    if (earlier == seen_.end() || earlier->second == Kind::folder)
      throw malformed(quote(entry.path) + " is a hard link to no earlier file");
  }
  const bool has_target = !entry.target.empty() && entry.target.find('\0') == std::string::npos;
  if (entry.kind == Kind::link && (!has_target || entry.target.size() > kMaxPathBytes))
    throw malformed(quote(entry.path) + " is a link with no valid target");
  name_bytes_ += entry.target.size();
  std::string_view path = entry.path;
  for (Kind kind = entry.kind; note(path, kind) && path.find('/') != std::string_view::npos;
       kind = Kind::folder)
    path = path.substr(0, path.rfind('/'));
}

void TarReader::end_body() {
  if (std::exchange(is_visited_, false)) visitor_.end();
  if (extension_type_ == 'L') long_path_ = up_to_zero(extension_);
  if (extension_type_ == 'K') long_target_ = up_to_zero(extension_);
  if (extension_type_ == 'x') read_extension();
  extension_type_ = 0;
  extension_.clear();
}

// Each record is "LENGTH key=value\n".
void TarReader::read_extension() {
  for (std::string_view rest = extension_; !rest.empty();) {
    const std::size_t space = rest.find(' ');
    const auto length = static_cast<std::size_t>(parse_decimal(rest.substr(0, space)).value_or(0));
    if (space == std::string_view::npos || length < space + 2 || length > rest.size())
      throw malformed("a pax record is damaged");
    const std::string_view record = rest.substr(space + 1, length - space - 2);
    if (record.starts_with("path=")) long_path_ = record.substr(5);
    if (record.starts_with("linkpath=")) long_target_ = record.substr(9);
    if (record.starts_with("GNU.sparse.")) throw malformed("it has a sparse file");
    if (record.starts_with("size=")) throw too_large();
    rest.remove_prefix(length);
  }
}

}  // namespace postern::harness
