#include "support/file_record.hpp"

#include <algorithm>
#include <atomic>
#include <sstream>

#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "platform/system.hpp"

namespace netgraft {
namespace {

constexpr std::string_view kHeading =
    "\n# netgraft wrote these files, and replaces them only while they are unchanged:\n";

std::string line_for(const RecordedFile& file) {
  return fmt::format("# {:016x} {} {}\n", file.checksum, file.size, file.name.string());
}

bool stays_inside(const Path& name) { return name.is_relative() && !std::ranges::contains(name, Path("..")); }

bool is_unchanged(const Path& file, const RecordedFile& recorded) {
  std::error_code failure;
  return std::filesystem::file_size(file, failure) == recorded.size && checksum_of_file(file) == recorded.checksum;
}

}  // namespace

// The file's words, each times an odd number that follows from its place. Unlike a CRC it adds up over any pieces.
uint64_t checksum_of(std::string_view bytes, uint64_t offset) {
  constexpr uint64_t kStep = 0x9e3779b97f4a7c16;
  const auto weight_at = [](uint64_t place) { return 1 + (place / 8 * kStep); };
  uint64_t sum = 0;
  size_t done = 0;
  const auto add_bytes_up_to = [&](size_t end) {
    for (; done < end; ++done) {
      const uint64_t byte = static_cast<unsigned char>(bytes[done]);
      sum += (byte << ((offset + done) % 8 * 8)) * weight_at(offset + done);
    }
  };
  add_bytes_up_to(std::min<size_t>(bytes.size(), (8 - (offset % 8)) % 8));
  const char* words = bytes.data() + done;
  const size_t count = (bytes.size() - done) / 8;
  uint64_t weight = weight_at(offset + done);
  uint64_t of_words = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) {
    of_words += load<uint64_t>(words, i) * weight;
    weight += kStep;
  }
  done += count * 8;
  add_bytes_up_to(bytes.size());
  return sum + of_words;
}

uint64_t checksum_of_file(const Path& file) {
  constexpr uint64_t kPiece = 8 << 20;
  const Peeking peeking;
  const FileRange whole = in_context([&] { return file.string(); }, [&] { return FileRange::open(file); });
  std::atomic<uint64_t> sum = 0;
  parallel_for((whole.size() + kPiece - 1) / kPiece, [&](size_t index) {
    const uint64_t offset = index * kPiece;
    sum += checksum_of(whole.part(offset, std::min(kPiece, whole.size() - offset)).read().view, offset);
  });
  return sum;
}

std::string with_file_record(std::string script, const Path& name, const std::vector<RecordedFile>& files) {
  script += kHeading;
  for (const RecordedFile& file : files) script += line_for(file);
  // Its own line is about all that comes before.
  return script + line_for({name, script.size(), checksum_of(script)});
}

std::vector<Path> recorded_files(const Path& folder, const Path& name) {
  const OutputTransaction* transaction = OutputTransaction::covering(folder);
  std::error_code ignored;
  if (transaction == nullptr || !std::filesystem::is_regular_file(folder / name, ignored)) return {};
  const Peeking peeking;
  const Bytes content =
      in_context([&] { return (folder / name).string(); }, [&] { return FileRange::open(folder / name).read(); });
  const size_t start = content.view.rfind(kHeading);
  if (start == std::string_view::npos) return {};

  std::vector<Path> owned;
  std::istringstream lines{std::string(content.view.substr(start + kHeading.size()))};
  char hash_sign = 0;
  std::string listed;
  for (RecordedFile file;
       std::getline(lines >> hash_sign >> std::hex >> file.checksum >> std::dec >> file.size >> std::ws, listed);) {
    file.name = listed;
    if (!stays_inside(file.name)) continue;
    if (file.name == name) {
      const std::string_view before = content.view.substr(0, file.size);
      if (content.view.substr(before.size()) != line_for(file) || checksum_of(before) != file.checksum) continue;
    } else if (!transaction->is_owned(folder / file.name) && !is_unchanged(folder / file.name, file)) {
      continue;
    }
    owned.push_back(folder / file.name);
  }
  return owned;
}

std::vector<Path> own_recorded_files(const Path& folder, const Path& name) {
  std::vector<Path> files = recorded_files(folder, name);
  for (const Path& file : files) OutputTransaction::current().add_owned(file);
  return files;
}

}  // namespace netgraft
