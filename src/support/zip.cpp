#include "support/zip.hpp"

#include <miniz/miniz.h>

#include <ranges>
#include <set>

#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "support/limits.hpp"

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
  uint64_t decompressed = 0;
  for (unsigned index = 0; index < mz_zip_reader_get_num_files(archive); ++index) {
    // Entries may overlap, so only their sum says what reading all would take.
    mz_zip_archive_file_stat stat;
    if (mz_zip_reader_file_stat(archive, index, &stat) != 0 && stat.m_method != 0) {
      decompressed += std::min<uint64_t>(stat.m_uncomp_size, uint64_t{1} << 60);
      require_modest_growth(reader_->bytes.size(), decompressed);
    }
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
    reader_->file.note_visit(start - 1);
    return reader_->file.part(start - reader_->bytes.data(), stat.m_comp_size);
  }
  constexpr uint64_t kBestDeflateRatio = 1032;
  require(stat.m_comp_size <= reader_->bytes.size() && stat.m_uncomp_size / kBestDeflateRatio <= stat.m_comp_size,
          "the archive's entry '{}' states an impossible size", name);
  std::string content(stat.m_uncomp_size, '\0');
  check(mz_zip_reader_extract_to_mem(archive, found->second, content.data(), content.size(), 0));
  reader_->file.part(stat.m_local_header_ofs, stat.m_comp_size).read();  // Dropping it releases the pages.
  return FileRange::of(std::move(content));
}

void write_zip(const Path& archive, const Path& folder) {
  struct Sink {
    OutputFile file;
    std::exception_ptr failure;
  } sink{OutputFile(archive)};
  mz_zip_archive zip{};
  zip.m_pIO_opaque = &sink;
  zip.m_pWrite = [](void* opaque, mz_uint64 offset, const void* data, size_t size) -> size_t {
    auto& target = *static_cast<Sink*>(opaque);
    try {
      target.file.write_at(offset, {static_cast<const char*>(data), size});
    } catch (const Error&) {
      target.failure = std::current_exception();
    }
    return target.failure ? 0 : size;
  };
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_writer_end)> closer(&zip, mz_zip_writer_end);
  bool succeeded = mz_zip_writer_init_v2(&zip, 0, MZ_ZIP_FLAG_WRITE_ZIP64) != 0;
  MZ_TIME_T date = 400'000'000;  // Fixed, so that the bytes are.
  for (const Path& file : std::set<Path>(std::filesystem::directory_iterator(folder), {})) {
    const Bytes content = FileRange::open(file).read();
    succeeded =
        succeeded && mz_zip_writer_add_mem_ex_v2(&zip, file.filename().c_str(), content.data(), content.size(), nullptr,
                                                 0, MZ_NO_COMPRESSION, 0, 0, &date, nullptr, 0, nullptr, 0) != 0;
  }
  succeeded = succeeded && mz_zip_writer_finalize_archive(&zip) != 0;
  if (sink.failure) std::rethrow_exception(sink.failure);
  require(succeeded, "cannot write {}: {}", archive.string(), mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  sink.file.commit();
}

}  // namespace netgraft
