#include "workers/images.hpp"

#include <png.h>
#include <turbojpeg.h>

#include <array>
#include <cstring>
#include <string>

#include "platform/error.hpp"
#include "support/log.hpp"

namespace netgraft {
namespace {

constexpr int64_t kMostPixels = int64_t{1} << 26;
/// Each scan of a progressive JPEG goes over the whole image, and takes only a few bytes of the file.
constexpr int kMostScans = 100;

/// The memory is left untouched, so a header that promises more than the file holds costs nothing.
Image blank_image(int64_t height, int64_t width, bool has_16_bits) {
  require(height > 0 && width > 0, "it holds no pixels");
  require(height * width <= kMostPixels, "it has {} by {} pixels, and the limit is {} in all; scale it down", width,
          height, kMostPixels);
  const int64_t bytes = height * width * Image::kChannels * (has_16_bits ? 2 : 1);
  return {height, width, has_16_bits, std::make_unique_for_overwrite<uint8_t[]>(bytes)};
}

/// JPEG stores inks inverted, so that 255 is none.
void convert_inks_to_rgb(Image& image) {
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    uint8_t* pixel = &image.samples[i * Image::kChannels];
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = ((pixel[channel] * pixel[3]) + 127) / 255;
    pixel[3] = 255;
  }
}

Image decode_jpeg(std::string_view file, const Path& path) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  tjhandle decoder = owner.get();
  if (decoder == nullptr) throw std::bad_alloc();
  // Cameras leave stray bytes between segments, which does no harm. Any other warning means wrong pixels.
  const auto check = [&](int status) {
    if (status == 0) return;
    const std::string text = tj3GetErrorStr(decoder);
    const bool is_harmless = text.contains("extraneous bytes") || text.starts_with("Warning: unknown JFIF") ||
                             text.starts_with("Invalid SOS parameters");
    require(tj3GetErrorCode(decoder) == TJERR_WARNING && is_harmless, "the JPEG can't be decoded: {}", text);
    log::verbose("{}: {}", path.string(), text);
  };
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  check(tj3Set(decoder, TJPARAM_SCANLIMIT, kMostScans));
  check(tj3DecompressHeader(decoder, bytes, file.size()));
  require(tj3Get(decoder, TJPARAM_PRECISION) == 8, "only JPEG files of 8 bits are read; save it as a PNG");
  Image image = blank_image(tj3Get(decoder, TJPARAM_JPEGHEIGHT), tj3Get(decoder, TJPARAM_JPEGWIDTH), false);
  const int colors = tj3Get(decoder, TJPARAM_COLORSPACE);
  const bool has_inks = colors == TJCS_CMYK || colors == TJCS_YCCK;
  const int status =
      tj3Decompress8(decoder, bytes, file.size(), image.samples.get(), 0, has_inks ? TJPF_CMYK : TJPF_RGBA);
  check(status);
  // Only the first warning is told, so a harmless one may hide that the end is missing.
  require(status == 0 || file.substr(file.rfind("\xff\xda")).contains("\xff\xd9"), "the JPEG is cut short");
  if (has_inks) convert_inks_to_rgb(image);
  return image;
}

/// libpng reports errors by longjmp, so the functions that call it hold nothing that needs a destructor.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    check(read_header());
    Image image = blank_image(png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                              png_get_bit_depth(png_, info_) == 16);
    check(read_rows(image));
    return image;
  }

 private:
  static void on_error(png_structp png, png_const_charp text) {
    auto& message = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::strncpy(message.data(), text, message.size() - 1);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep into, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    std::memcpy(into, unread.data(), count);
    unread.remove_prefix(count);
  }

  void check(bool succeeded) const { require(succeeded, "the PNG can't be decoded: {}", message_.data()); }

  bool read_header() {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, on_read);
    // Text and profiles are compressed too, and of no use here.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    return true;
  }

  bool read_rows(Image& image) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_expand(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xffff, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const size_t row_bytes = image.width * Image::kChannels * (image.has_16_bits ? 2 : 1);
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "its pixels are of an unknown kind");
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t row = 0; row < image.height; ++row) png_read_row(png_, &image.samples[row * row_bytes], nullptr);
    }
    return true;
  }

  std::string_view unread_;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image read_image(const Path& path) {
  const auto read = [&] {
    const Bytes file = FileRange::open(path).read();
    if (file.view.starts_with("\xff\xd8")) return decode_jpeg(file.view, path);
    require(file.view.starts_with("\x89PNG"), "its content is neither JPEG nor PNG; save it as one of those");
    return PngDecoder(file.view).decode();
  };
  return in_context([&] { return path.string(); }, read);
}

}  // namespace netgraft
