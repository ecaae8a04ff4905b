#include "sdk/task/tar_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <numeric>
#include <utility>

#include "common/error.hpp"
#include "sdk/task/tar_reader.hpp"

namespace postern::harness {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;

std::size_t padding_for(std::uint64_t size) {
  return (kTarBlock - size % kTarBlock) % kTarBlock;
}

// In GNU's format, which BusyBox and bsdtar read too.
std::string tar_header(std::string_view name, char type, unsigned mode, std::uint64_t size,
                       std::string_view target = {}) {
  constexpr std::size_t kField = 100;
  std::string blocks;
  for (const auto& [kind, text] : {std::pair('L', name), std::pair('K', target)}) {
    if (text.size() < kField) continue;
    blocks += tar_header("././@LongLink", kind, 0644, text.size() + 1);
    blocks.append(text).append(1 + padding_for(text.size() + 1), '\0');
  }
  std::string header(kTarBlock, '\0');
  const auto put = [&](std::size_t at, std::string_view text) { text.copy(&header[at], text.size()); };
  put(0, name.substr(0, kField - 1));
  put(100, fmt::format("{:07o}", mode));
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", size));
  put(136, fmt::format("{:011o}", std::time(nullptr)));
  put(148, "        ");
  header[156] = type;
  put(157, target.substr(0, kField - 1));
  put(257, "ustar  ");
  const auto add = [](unsigned total, unsigned char c) { return total + c; };
  put(148, fmt::format("{:06o}{}", std::accumulate(header.begin(), header.end(), 0U, add), '\0'));
  return blocks + header;
}

}  // namespace

TarWriter::TarWriter(fs::path folder, Filter takes)
    : folder_(std::move(folder)), takes_(std::move(takes)), entry_(folder_) {}

std::string TarWriter::next() {
  std::string piece;
  for (; piece.empty() && left_ == 0 && entry_ != fs::recursive_directory_iterator(); ++entry_) {
    name_ = entry_->path().lexically_relative(folder_);
    if (!takes_ || takes_(name_)) {
      piece = begin(entry_->path());
    } else {
      entry_.disable_recursion_pending();
    }
  }
  if (left_ > 0) return piece + more_content();
  if (piece.empty() && !std::exchange(ended_, true)) piece.append(2 * kTarBlock, '\0');
  return piece;
}

std::string TarWriter::begin(const fs::path& path) {
  struct stat info{};
  check(::lstat(path.c_str(), &info), "read {}", path.native());
  if (S_ISDIR(info.st_mode)) return tar_header(name_ + "/", '5', 0755, 0);
  if (S_ISLNK(info.st_mode)) return tar_header(name_, '2', 0777, 0, fs::read_symlink(path).native());
  if (!S_ISREG(info.st_mode)) return "";
  left_ = static_cast<std::uint64_t>(info.st_size);
  if (left_ > kMaxTreeBytes)
    throw Error("{} is over the limit of {} GiB", path.native(), kMaxTreeBytes >> 30U);
  file_ = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  padding_ = padding_for(left_);
  return tar_header(name_, '0', (info.st_mode & S_IXUSR) != 0 ? 0755 : 0644, left_);
}

std::string TarWriter::more_content() {
  std::string bytes(std::min<std::uint64_t>(left_, kPieceBytes), '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(::read(file_.get(), bytes.data(), bytes.size()));
  if (check(size, "read a file in {}", folder_.native()) == 0)
    throw Error("a file in {} shrank while it was copied", folder_.native());
  bytes.resize(static_cast<std::size_t>(size));
  if ((left_ -= bytes.size()) == 0) bytes.append(padding_, '\0');
  return bytes;
}

}  // namespace postern::harness
