#include "support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "support/environment.h"
#include "support/linux/child.h"
#include "support/linux/signals.h"

namespace rewarp {
namespace {

bool isTransient(int error) { return error == EINTR || error == EAGAIN; }

void writeSome(Pipe& pipe, std::string_view& rest) {
  const QuietWrites quiet;
  const ssize_t count = write(pipe.writer(), rest.data(), rest.size());
  if (count < 0 && isTransient(errno)) return;
  if (count < 0) quiet.takeBackSignal();
  if (count > 0) rest.remove_prefix(count);
  if (count < 0 || rest.empty()) pipe.closeWriter();
}

void readSome(Pipe& pipe, std::string& content) {
  constexpr size_t kPiece = 16384;
  const size_t before = content.size();
  content.resize(before + kPiece);
  const ssize_t count = read(pipe.reader(), &content[before], kPiece);
  if (count == 0 || (count < 0 && !isTransient(errno))) pipe.closeReader();
  content.resize(before + std::max<ssize_t>(count, 0));
}

std::vector<std::string> ownEnvironment() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

bool isExecutableFile(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

ProcessResult runProcess(const std::vector<std::string>& command, const ProcessOptions& options) {
  Child child(command, options.environment ? *options.environment : ownEnvironment());
  fcntl(child.input.writer(), F_SETFL, O_NONBLOCK);
  ProcessResult result;
  for (std::string_view input = options.input; child.output.reader() >= 0 || child.errors.reader() >= 0;) {
    pollfd streams[] = {
        {child.input.writer(), POLLOUT}, {child.output.reader(), POLLIN}, {child.errors.reader(), POLLIN}};
    if (poll(streams, std::size(streams), -1) <= 0) continue;
    if (streams[0].revents != 0) writeSome(child.input, input);
    if (streams[1].revents != 0) readSome(child.output, result.output);
    if (streams[2].revents != 0) readSome(child.errors, result.errors);
  }
  child.input.closeWriter();
  result.status = child.wait();
  return result;
}

std::vector<std::string> plainEnvironment() { return {"LC_ALL=C", "PATH=/usr/bin:/bin"}; }

std::optional<std::string> findProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return isExecutableFile(name) ? std::optional(name) : std::nullopt;
  const std::string folders = environment("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (size_t start = 0; start <= folders.size();) {
    const size_t end = std::min(folders.find(':', start), folders.size());
    std::string path = (end == start ? "." : folders.substr(start, end - start)) + "/" + name;
    if (isExecutableFile(path)) return path;
    start = end + 1;
  }
  return std::nullopt;
}

}  // namespace rewarp
