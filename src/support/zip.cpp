#include "support/zip.hpp"

#include <miniz/miniz.h>

#include <ranges>

#include "support/error.hpp"

namespace netgraft {

struct ZipArchive::Reader {
  explicit Reader(FileRange range) : file(std::move(range)), bytes(file.read()) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { mz_zip_reader_end(&archive); }

  const char* last_error() { return mz_zip_get_error_string(mz_zip_get_last_error(&archive)); }

  FileRange file;
  Bytes bytes;
  mz_zip_archive archive{};
};

ZipArchive::ZipArchive(FileRange file) : reader_(std::make_shared<Reader>(std::move(file))) {
  mz_zip_archive* archive = &reader_->archive;
  if (mz_zip_reader_init_mem(archive, reader_->bytes.data(), reader_->bytes.size(), 0) == 0) {
    fail("the zip archive is damaged or cut short ({}); copy or download it again", reader_->last_error());
  }
  for (unsigned index = 0; index < mz_zip_reader_get_num_files(archive); ++index) {
    std::string name(mz_zip_reader_get_filename(archive, index, nullptr, 0), '\0');
    mz_zip_reader_get_filename(archive, index, name.data(), name.size());
    name.resize(name.find('\0'));
    if (!name.ends_with('/')) indices_.emplace(std::move(name), index);
  }
}

std::vector<std::string> ZipArchive::names() const {
  return std::views::keys(indices_) | std::ranges::to<std::vector>();
}

FileRange ZipArchive::entry(std::string_view name) const {
  const auto found = indices_.find(name);
  require(found != indices_.end(), "the archive has no entry '{}'", name);
  mz_zip_archive* archive = &reader_->archive;
  const auto check = [&](mz_bool succeeded) {
    if (succeeded == 0) fail("the archive's entry '{}' is damaged ({})", name, reader_->last_error());
  };
  mz_zip_archive_file_stat stat;
  check(mz_zip_reader_file_stat(archive, found->second, &stat));
  if (stat.m_uncomp_size == 0) return {};
  if (stat.m_method == 0) {
    // Asked for raw data, miniz points into the archive and touches none of it.
    const char* start = nullptr;
    const auto note_start = [](void* result, mz_uint64, const void* data, size_t size) {
      *static_cast<const char**>(result) = static_cast<const char*>(data);
      return size;
    };
    check(mz_zip_reader_extract_to_callback(archive, found->second, note_start, static_cast<void*>(&start),
                                            MZ_ZIP_FLAG_COMPRESSED_DATA));
    return reader_->file.part(start - reader_->bytes.data(), stat.m_comp_size);
  }
  constexpr uint64_t kBestDeflateRatio = 1032;
  require(stat.m_comp_size <= reader_->bytes.size() && stat.m_uncomp_size / kBestDeflateRatio <= stat.m_comp_size,
          "the archive's entry '{}' states an impossible size", name);
  std::string content(stat.m_uncomp_size, '\0');
  check(mz_zip_reader_extract_to_mem(archive, found->second, content.data(), content.size(), 0));
  return FileRange::of(std::move(content));
}

}  // namespace netgraft
