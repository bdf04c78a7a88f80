#include "support/process.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/error.hpp"

extern "C" char** environ;

namespace netgraft {
namespace {

std::string reason(int cause) { return std::generic_category().message(cause); }

std::string read_to_end(int descriptor) {
  std::string content;
  std::array<char, 1 << 16> piece{};
  for (ssize_t size = 0; (size = read(descriptor, piece.data(), piece.size())) != 0;) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0) content.append(piece.data(), size);
  }
  return content;
}

}  // namespace

std::string output_of(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail("cannot start {}: {}", command[0], reason(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  for (const int end : ends) posix_spawn_file_actions_addclose(&actions, end);
  pid_t child = 0;
  const int cause = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = read_to_end(ends[0]);
  close(ends[0]);
  require(cause == 0, "cannot start {}: {}", command[0], reason(cause));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  require(WIFEXITED(status), "{} was killed by signal {}", command[0], WTERMSIG(status));
  require(WEXITSTATUS(status) == 0, "{} exited with status {}", command[0], WEXITSTATUS(status));
  return output;
}

ScratchFolder::ScratchFolder(const Path& parent) {
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  std::string name = parent / ".netgraft-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot make a folder in '{}': {}", parent.string(), reason(errno));
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace netgraft
