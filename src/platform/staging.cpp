#include "platform/staging.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <optional>
#include <set>

#include "platform/confined.hpp"
#include "platform/error.hpp"
#include "platform/process.hpp"
#include "platform/signals.hpp"
#include "platform/swap.hpp"

namespace netgraft {
namespace {

namespace fs = std::filesystem;

bool is_taken(const Path& name) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(name, ignored));
}

void flush(const Path& path, const Destination& destination) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  // Some file systems can't flush.
  const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
  close(descriptor);
  if (cause != 0) destination.fail_with(cause);
}

/// Returns whether it was moved. To another file system it is copied.
bool move_or_copy(const Path& from, const Path& to) {
  if (to.has_parent_path()) fs::create_directories(to.parent_path());
  std::error_code failure;
  fs::rename(from, to, failure);
  if (failure) fs::copy_file(from, to);
  return !failure;
}

Path name_within(const Path& root, const StagedFile& file) {
  return root.empty() ? file.destination.name : file.destination.name.lexically_relative(root);
}

/// model.failed.onnx, or else model.failed-2.onnx and so on.
Path unused_name(const Path& stem, const Path& extension, const std::function<bool(const Path&)>& is_planned) {
  Path name = fmt::format("{}.failed{}", stem.string(), extension.string());
  for (int number = 2; is_taken(name) || is_planned(name); ++number)
    name = fmt::format("{}.failed-{}{}", stem.string(), number, extension.string());
  return name;
}

/// What the name of a folder beside `folder` starts with. If there can be none, it lies inside.
Path stem_beside(const Path& folder) {
  Path plain = folder.has_filename() ? folder : folder.parent_path();
  if (plain.filename() == "." || plain.filename() == "..") plain = resolved(plain);
  if (!plain.has_filename()) plain = plain.parent_path();
  return access(resolved(plain.parent_path()).c_str(), W_OK) == 0 ? plain : folder / "result";
}

}  // namespace

void StagedFile::find_room() {
  static std::map<Path, std::weak_ptr<ScratchFolder>> folders;
  static uint64_t serial = 0;
  const auto lock = defer_signals();
  std::erase_if(folders, [](const auto& entry) { return entry.second.expired(); });
  const Path parent = destination.scratch_parent();
  folder = folders[parent].lock();
  if (folder == nullptr) folders[parent] = folder = std::make_shared<ScratchFolder>(parent);
  temporary = folder->path() / std::to_string(serial++);
}

bool StagedResult::replaces_anything() const {
  const auto replaces = [](const StagedFile& file) {
    return !file.destination.is_stream && is_taken(file.destination.place);
  };
  return std::ranges::any_of(files, replaces) || std::ranges::any_of(stale, is_taken);
}

Path StagedResult::lay_out() {
  if (!layout.empty()) return layout;
  const auto lock = defer_signals();
  layout = files.back().temporary.string() + ".laid-out";
  for (StagedFile& file : files) {
    const Path place = layout / name_within(root, file);
    if (move_or_copy(file.temporary, place)) file.temporary = place;
  }
  return layout;
}

Path StagedResult::put_aside(const Path& output, const std::function<bool(const Path&)>& is_planned) {
  const auto lock = defer_signals();
  const bool is_folder = output == root;
  const Path stem = is_folder ? stem_beside(output) : output.parent_path() / output.stem();
  if (!is_folder && files.size() == 1) {
    Path name = unused_name(stem, output.extension(), is_planned);
    move_or_copy(files[0].temporary, name);
    return name;
  }
  const Path folder = unused_name(stem, "", is_planned);
  for (const StagedFile& file : files) move_or_copy(file.temporary, folder / name_within(root, file));
  return is_folder ? folder : folder / output.filename();
}

void StagedResult::put_in_place(bool flushes) const {
  std::vector<Replacement> replacements;
  for (const auto& [destination, temporary, folder] : files) {
    if (destination.is_stream) {
      destination.send(temporary);
      continue;
    }
    if (flushes) flush(temporary, destination);
    replacements.push_back({destination.place, temporary});
  }
  for (const Path& name : stale) {
    if (is_taken(name)) replacements.push_back({name});
  }

  const auto lock = defer_signals();
  std::optional<ScratchFolder> switchboard;
  if (replacements.size() > 1 && replaces_anything()) switchboard.emplace(resolved(root));
  if (switchboard && switch_names_at_once(switchboard->path(), replacements)) {
    std::error_code failure;
    finish_switch(switchboard->path(), failure);
    if (failure) files.back().destination.fail_with(failure.value());
  } else {
    for (const auto& [name, content] : replacements) {
      std::error_code failure;
      if (content.empty()) fs::remove(name, failure);
      if (!content.empty()) fs::rename(content, name, failure);
      require(!failure, "cannot write {}: {}", name.string(), failure.message());
    }
  }
  if (!flushes) return;
  std::set<Path> folders;
  for (const Replacement& replacement : replacements) folders.insert(replacement.name.parent_path());
  for (const Path& folder : folders) flush(folder, files.back().destination);
}

}  // namespace netgraft
