#include "cli/log_file.hpp"

#include <fstream>
#include <optional>

#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"
#include "platform/process.hpp"
#include "platform/scratch.hpp"

namespace netgraft::cli {
namespace {

Path waiting_for;
std::optional<ScratchFolder> waiting_room;

bool has_nothing_to_lose(const Path& file) {
  std::error_code ignored;
  if (Destination(file).is_stream || !std::filesystem::is_regular_file(file, ignored)) return true;
  std::string start(4, '\0');
  const bool is_empty = std::filesystem::is_empty(file, ignored);
  std::ifstream(file).read(start.data(), std::ssize(start));
  // Each line of a log starts as "[W] " does.
  return is_empty ||
         (start.starts_with('[') && std::string_view("USXVIWE!").contains(start[1]) && start.ends_with("] "));
}

}  // namespace

Path open_log_file(const Path& file) {
  if (!waiting_room && has_nothing_to_lose(file)) {
    std::error_code ignored;
    std::filesystem::create_directories(file.parent_path(), ignored);
    return file;
  }
  if (!waiting_room) waiting_room.emplace(temporary_folder());
  waiting_for = file;
  return waiting_room->path() / "log";
}

void close_log_file(bool has_finished) {
  if (!waiting_room) return;
  const Bytes text = FileRange::open(waiting_room->path() / "log").read();
  waiting_room.reset();
  if (has_finished) {
    write_file(waiting_for, text.view);
    return commit_outputs();
  }
  fmt::print(stderr, "[I] The command failed, and {} is no log, so it is left as it was. The log is:\n{}",
             waiting_for.string(), text.view);
}

}  // namespace netgraft::cli
