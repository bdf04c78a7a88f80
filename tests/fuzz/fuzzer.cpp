// libFuzzer's entry points. Only the files whose names match the regular expression in FUZZED_FILES are mutated, which
// makes a target of each parser. scripts/fuzz.py has the table.
#include <miniz/miniz.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>
#include <regex>

#include "model_archive.hpp"
#include "platform/output_file.hpp"
#include "platform/system.hpp"
#include "support/log.hpp"
#include "support/zip.hpp"

using namespace netgraft;

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

using Random = std::minstd_rand;

/// Text formats keep their syntax far more often when a whole word or number is exchanged.
bool exchange_word(std::string& text, Random& random) {
  constexpr std::array kNumbers{"0",     "1",   "-1", "3", "-5", "65536", "2147483647", "9223372036854775807",
                                "1e300", "null"};
  const auto is_letter = [](char letter) { return std::isalnum(static_cast<uint8_t>(letter)) != 0 || letter == '_'; };
  std::array<std::vector<std::string_view>, 2> words;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    for (end = start; end < text.size() && is_letter(text[end]);) ++end;
    if (end > start) words[text[start] <= '9' ? 1 : 0].emplace_back(text.data() + start, end - start);
  }
  const size_t kind = random() % 2;
  if (words[kind].empty()) return false;
  const std::string_view old_word = words[kind][random() % words[kind].size()];
  const std::string new_word(kind == 1 ? kNumbers[random() % kNumbers.size()] : words[0][random() % words[0].size()]);
  text.replace(old_word.data() - text.data(), old_word.size(), new_word);
  return true;
}

void mutate(std::string& content, Random& random) {
  const bool is_text = std::ranges::none_of(content, [](char letter) { return letter >= 0 && letter < '\t'; });
  if (is_text && random() % 4 != 0 && exchange_word(content, random)) return;
  const size_t size = content.size();
  if (!is_text && size > 0 && random() % 2 == 0) {
    // Lengths stay valid, so this reaches beyond the parser.
    content[random() % size] = static_cast<char>(random() % 2 == 0 ? random() % 10 : random());
    return;
  }
  content.resize(size + 256);
  content.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(content.data()), size, content.size()));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  log::configure({.level = log::Level::Critical});
  // A small model may well describe a huge constant.
  constexpr rlimit kFileSize{64 << 20, 64 << 20};
  survive_file_size_limit();
  setenv("NETGRAFT_VERIFY", "1", 1);
  return setrlimit(RLIMIT_FSIZE, &kFileSize);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  static const std::regex fuzzed(std::getenv("FUZZED_FILES"));
  std::string original(reinterpret_cast<char*>(data), size);
  if (!ZipArchive::starts_one(original)) return size;
  const ZipArchive archive(FileRange::of(std::move(original)));
  std::vector<std::string> candidates = archive.names();
  std::erase_if(candidates, [](const std::string& name) { return !std::regex_search(name, fuzzed); });
  Random random(seed);
  const std::string chosen = candidates.at(random() % candidates.size());

  mz_zip_archive zip{};
  mz_zip_writer_init_heap(&zip, 0, capacity);
  for (const std::string& name : archive.names()) {
    std::string content(archive.entry(name).read().view);
    if (name == chosen) mutate(content, random);
    mz_zip_writer_add_mem(&zip, name.c_str(), content.data(), content.size(), MZ_NO_COMPRESSION);
  }
  void* bytes = nullptr;
  size_t new_size = 0;
  mz_zip_writer_finalize_heap_archive(&zip, &bytes, &new_size);
  if (new_size <= capacity) std::memcpy(data, bytes, size = new_size);
  mz_free(bytes);
  mz_zip_writer_end(&zip);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view archive(reinterpret_cast<const char*>(data), size);
  try {
    fuzz::convert_archive(archive);
  } catch (const std::exception& error) {
    // The user would read "internal error". The process is sound, so the run goes on, with one input for each message.
    const char* folder = std::getenv("FAULTS");
    if (folder == nullptr) throw;
    const std::string message = std::regex_replace(error.what(), std::regex("[0-9]+"), "");
    write_file(fmt::format("{}/exception-{:x}", folder, std::hash<std::string>()(message)), archive);
  }
  return 0;
}
