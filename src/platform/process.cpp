#include "platform/process.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "platform/error.hpp"
#include "platform/scratch.hpp"
#include "platform/signals.hpp"

namespace netgraft {
namespace {

std::string reason(int cause) { return std::generic_category().message(cause); }

int status_of(pid_t child) {
  // Until it is reaped, its number stays its own, and a signal can still end it.
  siginfo_t ending{};
  while (waitid(P_PID, child, &ending, WEXITED | WNOWAIT) < 0 && errno == EINTR) continue;
  forget_child(child);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

/// Runs in the new process, which shares the parent's memory, and returns only if it fails.
void become(char* const* arguments, int socket, const char* log, pid_t parent) {
  // In a group of its own, it can be ended together with all that it starts.
  setpgid(0, 0);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  if (getppid() != parent) return;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const int errors = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (errors < 0 || dup2(socket, STDIN_FILENO) < 0 || dup2(socket, STDOUT_FILENO) < 0) return;
  if (dup2(errors, STDERR_FILENO) >= 0) execvp(arguments[0], arguments);
}

/// Negative, with the cause in errno, if it fails. posix_spawn() can't make a child die with a parent that is killed.
pid_t spawn(char* const* arguments, int socket, const char* log) {
  const pid_t parent = getpid();
  volatile int cause = 0;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): fork() would copy the tables of a large model.
  if (child == 0) {
    become(arguments, socket, log, parent);
    cause = errno;
    _exit(127);
  }
  if (child < 0 || cause == 0) return child;
  status_of(child);
  errno = cause;
  return -1;
}

}  // namespace

std::string LineChannel::ask(const std::string& line) const {
  const std::string message = line + '\n';
  for (std::string_view left = message; !left.empty();) {
    const ssize_t size = send(socket_, left.data(), left.size(), MSG_NOSIGNAL);
    if (size < 0 && errno != EINTR) break;
    if (size > 0) left.remove_prefix(size);
  }
  std::string answer;
  std::array<char, 1 << 16> piece{};
  while (!answer.ends_with('\n')) {
    const ssize_t size = read(socket_, piece.data(), piece.size());
    if (size > 0) answer.append(piece.data(), size);
    if (size == 0 || (size < 0 && errno != EINTR)) return "";
  }
  return answer;
}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const Path& log) : name_(command[0]) {
  std::vector<char*> arguments;
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  // Unlike a pipe, a socket can be written without a signal if the child is gone.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) fail("cannot start {}: {}", name_, reason(errno));
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  const auto lock = defer_signals();
  process_ = spawn(arguments.data(), ends[1], log.c_str());
  const int cause = process_ < 0 ? errno : 0;
  close(ends[1]);
  if (cause != 0) close(ends[0]);
  require(cause == 0, "cannot start {}: {}", name_, reason(cause));
  watch_child(process_);
  socket_ = ends[0];
}

ChildProcess::~ChildProcess() {
  close(socket_);
  if (process_ != 0) status_of(process_);
}

std::string ChildProcess::ask(const std::string& line) {
  require(process_ != 0, "{} has ended", name_);
  if (std::string answer = LineChannel(socket_).ask(line); !answer.empty()) return answer;
  const int status = status_of(std::exchange(process_, 0));
  require(WIFEXITED(status), "{} was killed by signal {}", name_, WTERMSIG(status));
  fail("{} exited with status {}", name_, WEXITSTATUS(status));
}

ScratchFolder::ScratchFolder(const Path& parent) : path_(make_scratch_folder(parent)) {}

ScratchFolder::~ScratchFolder() { remove_scratch_folder(path_); }

}  // namespace netgraft
