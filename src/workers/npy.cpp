#include "workers/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "analysis/kernels/kernels.hpp"
#include "platform/error.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

/// In the header, which is a Python dict: the text between `open` and `close` that follows a key.
std::string_view header_field(std::string_view header, std::string_view key, char open, char close) {
  const size_t place = header.find(key);
  const size_t first = place == std::string_view::npos ? place : header.find(open, place + key.size());
  const size_t last = first == std::string_view::npos ? first : header.find(close, first + 1);
  require(last != std::string_view::npos, "the array's header has no {}", key);
  return header.substr(first + 1, last - first - 1);
}

void append_utf8(std::string& text, uint32_t code) {
  const int tail = static_cast<int>(code >= 0x80) + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>(tail == 0 ? code : (0xff80U >> tail) | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

/// numpy pads each to `length` characters with zeros.
Tensor npy_strings(std::string_view data, const Ints& shape, int64_t length, bool wide) {
  const int64_t count = element_count(shape);
  require(length > 0 && count <= std::ssize(data) / (wide ? 4 : 1) / length, "the array is cut short");
  Strings strings(count);
  for (int64_t i = 0; i < count; ++i) {
    if (!wide) strings[i] = data.substr(i * length, length);
    if (wide) {
      for (int64_t k = 0; k < length; ++k) append_utf8(strings[i], load<uint32_t>(data.data(), (i * length) + k));
    }
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Tensor::of_strings(shape, std::move(strings));
}

std::optional<DType> npy_dtype(char kind, int64_t size) {
  if (kind == 'b') return DType::Bool;
  const char* family = kind == 'f'   ? "float"
                       : kind == 'i' ? "int"
                       : kind == 'u' ? "uint"
                       : kind == 'c' ? "complex"
                                     : "";
  return size > 0 && size <= 16 ? dtype_named(fmt::format("{}{}", family, size * 8)) : std::nullopt;
}

/// Numbers of `width` bytes each, in the other byte order.
std::string byte_swapped(std::string_view data, int64_t width) {
  std::string swapped(data);
  for (auto number = swapped.begin(); swapped.end() - number >= width; number += width)
    std::reverse(number, number + width);
  return swapped;
}

std::string header_for(std::string_view type, const Ints& shape) {
  constexpr size_t kAlignment = 64;
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  text.append(kAlignment - ((kNpyMagic.size() + 5 + text.size()) % kAlignment), ' ').push_back('\n');
  return fmt::format("{}\x01{}{}{}{}", kNpyMagic, '\0', static_cast<char>(text.size()),
                     static_cast<char>(text.size() >> 8), text);
}

std::string strings_to_npy(const Tensor& tensor) {
  std::vector<std::u32string> texts;
  size_t longest = 1;
  for (const std::string& text : tensor.strings()) {
    texts.push_back(std::filesystem::path(std::u8string(text.begin(), text.end())).u32string());
    longest = std::max(longest, texts.back().size());
  }
  std::string file = header_for(fmt::format("<U{}", longest), tensor.shape());
  for (std::u32string& text : texts) {
    text.resize(longest);
    file.append(reinterpret_cast<const char*>(text.data()), longest * sizeof(char32_t));
  }
  return file;
}

}  // namespace

Tensor parse_npy(std::string_view file) {
  require(file.starts_with(kNpyMagic) && file.size() >= 12, "it is not in numpy's format");
  const size_t start = file[6] == 1 ? 10 : 12;
  const size_t length = file[6] == 1 ? load<uint16_t>(file.data() + 8) : load<uint32_t>(file.data() + 8);
  require(length <= file.size() - start, "the array is cut short");
  const std::string_view header = file.substr(start, length);
  std::string_view data = file.substr(start + length);

  Ints shape;
  for (const std::string_view size : split(header_field(header, "'shape'", '(', ')'), ',')) {
    if (!trimmed(size).empty()) shape.push_back(parse_integer(trimmed(size)).value_or(-1));
  }
  const bool column_major = header_field(header, "'fortran_order'", ':', ',').contains("True");
  const std::string_view type = header_field(header, "'descr'", '\'', '\'');
  require(type.size() > 2, "the element type '{}' is not supported", type);
  const int64_t size = parse_integer(type.substr(2)).value_or(0);
  std::string little_endian;
  if (type[0] == '>' && size > 0) {
    // A complex number is two floats, and a character takes four bytes.
    const int64_t width = type[1] == 'U' ? 4 : type[1] == 'c' ? size / 2 : size;
    little_endian = byte_swapped(data, std::max<int64_t>(width, 1));
    data = little_endian;
  }
  if ((type[1] == 'U' || type[1] == 'S') && !column_major) return npy_strings(data, shape, size, type[1] == 'U');
  const auto dtype = npy_dtype(type[1], size);
  require(dtype.has_value(), "the element type '{}' is not supported", type);

  if (column_major) std::ranges::reverse(shape);
  Tensor tensor =
      Tensor::from_bytes(*dtype, shape, Bytes::owning(std::string(data.substr(0, byte_size(*dtype, shape)))));
  if (!column_major) return tensor;
  Ints reversal = axis_range(0, tensor.rank());
  std::ranges::reverse(reversal);
  return transposed(tensor, reversal);
}

Tensor read_array_file(const Path& path) {
  return in_context([&] { return path.string(); }, [&] { return parse_npy(FileRange::open(path).read().view); });
}

std::string to_npy(Tensor tensor) {
  if (tensor.dtype() == DType::String) return strings_to_npy(tensor);
  if (tensor.dtype() == DType::BFloat16) tensor = converted(tensor, DType::Float32);
  const DType dtype = tensor.dtype();
  const char kind = name_of(dtype)[0];
  require(npy_dtype(kind, bit_width(dtype) / 8) == dtype, "numpy has no type {}", dtype);
  return header_for(fmt::format("<{}{}", kind, bit_width(dtype) / 8), tensor.shape()).append(tensor.bytes().view);
}

}  // namespace netgraft
