// Reads a tar stream that a sandbox wrote: ustar, with GNU's and pax's long names.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace postern::harness {

constexpr std::size_t kTarBlock = 512;
constexpr std::uint64_t kMaxTreeBytes = std::uint64_t{4} << 30U;
constexpr std::size_t kMaxTreeEntries = 1'000'000;
constexpr std::size_t kMaxPathBytes = 3000;
constexpr std::size_t kMaxPathDepth = 200;

struct TarEntry {
  enum class Kind : std::uint8_t { file, folder, link, hard_link, special };

  std::string path;
  Kind kind = Kind::file;
  bool executable = false;
  std::string target;  // of a link; a hard link's is the path of an earlier file
};

// What it passes on is a tree: each path is relative, has no dot segment, comes once, and lies below
// nothing but folders. Anything else, and any excess, throws Error.
class TarReader {
 public:
  class Visitor {
   public:
    virtual ~Visitor() = default;
    virtual void begin(const TarEntry& entry) = 0;
    virtual void content(std::string_view bytes) = 0;
    virtual void end() = 0;
  };

  explicit TarReader(Visitor& visitor, std::uint64_t max_bytes = kMaxTreeBytes)
      : visitor_(visitor), max_bytes_(max_bytes) {}

  void take(std::string_view bytes);
  // Throws if the stream was cut short, which would look like deletions.
  void finish() const;

 private:
  void read_header();
  void begin_entry(char type);
  void end_body();
  void read_extension();
  void admit(const TarEntry& entry);

  Visitor& visitor_;
  std::uint64_t max_bytes_;
  std::string header_;
  std::uint64_t body_left_ = 0;
  std::uint64_t padding_left_ = 0;
  char extension_type_ = 0;  // while the body is about the next entry
  std::string extension_;
  bool is_visited_ = false;
  std::optional<std::string> long_path_, long_target_;
  std::map<std::string, TarEntry::Kind, std::less<>> seen_;
  std::uint64_t total_bytes_ = 0;
  std::size_t name_bytes_ = 0;
  bool ended_ = false;
};

}  // namespace postern::harness
