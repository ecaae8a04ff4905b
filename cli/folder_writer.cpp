#include "cli/folder_writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/host/signals.hpp"
#include "common/host/unix_socket.hpp"
#include "run/user.hpp"

namespace postern {
namespace {

// The child waits for the whole task, and then for other runs that share the folder.
constexpr std::chrono::days kWriterTimeout{365};
constexpr Channel::Bounds kWriterBounds{.body_bytes = std::size_t{2} << 30U};

void give_to_sudo_caller(const Descriptor& file) {
  if (::geteuid() != 0 || std::getenv("SUDO_UID") == nullptr ||
      std::getenv("SUDO_UID") == std::string_view("0"))
    return;
  const User user = User::for_sandbox();
  check(::fchown(file.get(), user.uid, user.gid), "give the task's files to {}", user.name);
}

// Returns an empty descriptor if the name is taken and `must_be_new`.
Descriptor make_subfolder(const Descriptor& parent, const fs::path& path, bool must_be_new) {
  const fs::path name = path.filename();
  const bool is_new = ::mkdirat(parent.get(), name.c_str(), 0755) == 0;
  if (!is_new && errno == EEXIST && must_be_new) return {};
  Descriptor folder(
      check(::openat(parent.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
            "make the folder {}", path.native()));
  if (is_new) give_to_sudo_caller(folder);
  return folder;
}

class OutputFolder {
 public:
  OutputFolder(fs::path path, std::vector<std::string> names)
      : path_(std::move(path)), names_(std::move(names)) {
    // A repository could commit a link of this name, and so choose where the sandbox's text is written.
    std::error_code error;
    if (fs::is_symlink(path_, error))
      throw Error("{} is a link: give --output a real folder", path_.native());
    is_new_ = fs::create_directories(path_, error);
    if (error) throw Error("cannot make the folder {}: {}", path_.native(), error.message());
    folder_ = open_file(path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (is_new_) give_to_sudo_caller(folder_);
    check(::faccessat(folder_.get(), ".", W_OK, AT_EACCESS), "write in {}", path_.native());
    if (const fs::file_status earlier = fs::symlink_status(path_ / FolderWriter::kEarlierName, error);
        fs::exists(earlier) && !fs::is_directory(earlier))
      throw Error("{} is in the way of a folder for earlier runs",
                  (path_ / FolderWriter::kEarlierName).native());
  }

  // The first request moves an earlier run aside. Each later one is a name, a slash and the content.
  // An answer is "+" and the result, or "-" and the failure.
  [[noreturn]] void serve(Channel channel) {
    try {
      for (bool is_first = true;; is_first = false) {
        const Message request = channel.receive(kWriterTimeout);
        std::string answer = "+";
        try {
          if (is_first) {
            answer += move_earlier_run();
          } else {
            write(request.body.reveal());
          }
        } catch (const Error& error) {
          answer = fmt::format("-{}", error.what());
        }
        channel.send(MessageType::done, answer, kWriterTimeout);
      }
    } catch (const std::exception&) {
      // The task has ended. This fails unless the folder is empty.
      if (is_new_) ::rmdir(path_.c_str());
    }
    ::_exit(0);
  }

 private:
  void write(std::string_view request) const {
    const std::string name(request.substr(0, request.find('/')));
    if (std::ranges::count(names_, name) == 0 || name.size() == request.size())
      throw Error("a task has no file named {}", printable(name));
    const std::string_view content = request.substr(name.size() + 1);
    const fs::path path = path_ / name;
    const Descriptor file(
        ::openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    if (!file || !write_all(file.get(), content)) {
      const int error = errno;
      if (file) ::unlinkat(folder_.get(), name.c_str(), 0);
      throw Error("cannot write {}: {}", path.native(), describe_errno(error));
    }
    give_to_sudo_caller(file);
  }

  fs::path move_earlier_run() const {
    // Runs that share the folder take turns.
    ::flock(folder_.get(), LOCK_EX);
    std::vector<std::string> names = names_;
    std::erase_if(names, [&](const std::string& name) {
      return ::faccessat(folder_.get(), name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) != 0;
    });
    if (names.empty()) return {};
    const Descriptor all = make_subfolder(folder_, path_ / FolderWriter::kEarlierName, false);
    fs::path earlier;
    Descriptor one;
    for (unsigned number = 1; !one; ++number) {
      earlier = path_ / FolderWriter::kEarlierName / std::to_string(number);
      one = make_subfolder(all, earlier, true);
    }
    for (const std::string& name : names)
      check(::renameat(folder_.get(), name.c_str(), one.get(), name.c_str()), "move {} to {}", name,
            earlier.native());
    return earlier;
  }

  fs::path path_;
  std::vector<std::string> names_;
  Descriptor folder_;
  bool is_new_ = false;
};

}  // namespace

FolderWriter::FolderWriter(const fs::path& path, const std::vector<std::string>& names)
    : path_(path.has_filename() ? path : path.parent_path()) {
  OutputFolder folder(path_, names);
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  child_ = check(::fork(), "start a process");
  if (child_ == 0) {
    // A signal that stops the task must not keep its work from being saved.
    const sigset_t all = every_signal();
    ::sigprocmask(SIG_BLOCK, &all, nullptr);
    ours.reset();
    folder.serve(Channel(std::move(theirs), kWriterBounds));
  }
  channel_.emplace(std::move(ours), kWriterBounds);
}

FolderWriter::~FolderWriter() {
  channel_.reset();
  TEMP_FAILURE_RETRY(::waitpid(child_, nullptr, 0));
}

fs::path FolderWriter::move_earlier_run() {
  return ask("");
}

void FolderWriter::write(const std::string& name, std::string_view content) {
  ask(fmt::format("{}/{}", name, content));
}

std::string FolderWriter::ask(std::string_view request) {
  channel_->send(MessageType::done, request, kWriterTimeout);
  const Message answer = channel_->receive(kWriterTimeout);
  const std::string_view text = answer.body.reveal();
  if (!text.starts_with('+')) throw Error("{}", text.substr(1));
  return std::string(text.substr(1));
}

}  // namespace postern
