#include "check/data_files.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/kernels/kernels.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Writes an input file to standard output. Whatever the script prints goes to standard error instead.
constexpr const char* kLoaderDriver = R"(
import base64, io, itertools, json, os, runpy, sys
script, function, most = sys.argv[1:]
result = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
sys.path[0] = os.path.dirname(os.path.abspath(script))
sys.argv = [script]
import numpy

def encode(value):
    file = io.BytesIO()
    value = numpy.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    numpy.save(file, value.astype(str) if value.dtype == object else value, allow_pickle=False)
    return {"array": base64.b64encode(file.getvalue()).decode()}

names = runpy.run_path(script)
if function not in names:
    sys.exit(f"{script} defines no function {function}")
sets = itertools.islice(names[function](), int(most))
json.dump([{name: encode(value) for name, value in inputs.items()} for inputs in sets], result)
result.close()
)";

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
    for (int64_t k = 0; wide && k < length; ++k) append_utf8(strings[i], load<uint32_t>(data.data(), (i * length) + k));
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

/// Old files hold each byte as one character, which JSON has turned into UTF-8.
std::string latin1_bytes(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_pair = static_cast<uint8_t>(text[i]) >= 0xc0 && i + 1 < text.size();
    bytes += is_pair ? static_cast<char>((text[i] << 6) | (text[i + 1] & 0x3f)) : text[i];
    if (is_pair) ++i;
  }
  return bytes;
}

Tensor tensor_from_json(const Json& item) {
  require(!item.contains("tensor"), "it is a pickled torch tensor; save it as a numpy array");
  require(item.contains("array") && item["array"].is_string(), "it is not an array in Polygraphy's encoding");
  const auto& text = item["array"].get_ref<const std::string&>();
  std::string file;
  if (!absl::Base64Unescape(text, &file)) file = latin1_bytes(text);
  // Older still is an .npz, whose first member is stored uncompressed.
  const size_t start = file.starts_with("PK") ? std::min(file.find(kNpyMagic), file.size()) : 0;
  return parse_npy(std::string_view(file).substr(start));
}

std::vector<NamedTensors> parse_input_sets(std::string_view text) {
  Json sets;
  try {
    sets = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("it is not JSON: {}", std::string_view(error.what()).substr(0, 200));
  }
  require(sets.is_array() && std::ranges::all_of(sets, &Json::is_object),
          "it is not a list of inputs by name, as `polygraphy run --save-inputs` writes");
  std::vector<NamedTensors> result;
  for (const Json& set : sets) {
    NamedTensors& tensors = result.emplace_back();
    for (const auto& entry : set.items()) {
      tensors.emplace_back(entry.key(), in_context([&] { return fmt::format("input '{}'", entry.key()); },
                                                   [&] { return tensor_from_json(entry.value()); }));
    }
  }
  return result;
}

}  // namespace

Tensor parse_npy(std::string_view file) {
  require(file.starts_with(kNpyMagic) && file.size() >= 12, "it is not in numpy's format");
  const size_t start = file[6] == 1 ? 10 : 12;
  const size_t length = file[6] == 1 ? load<uint16_t>(file.data() + 8) : load<uint32_t>(file.data() + 8);
  require(length <= file.size() - start, "the array is cut short");
  const std::string_view header = file.substr(start, length);
  const std::string_view data = file.substr(start + length);

  Ints shape;
  for (const std::string_view size : split(header_field(header, "'shape'", '(', ')'), ',')) {
    if (!trimmed(size).empty()) shape.push_back(parse_integer(trimmed(size)).value_or(-1));
  }
  const bool column_major = header_field(header, "'fortran_order'", ':', ',').contains("True");
  const std::string_view type = header_field(header, "'descr'", '\'', '\'');
  require(type.size() > 2 && type[0] != '>', "the element type '{}' is not supported", type);
  const int64_t size = parse_integer(type.substr(2)).value_or(0);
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

std::vector<NamedTensors> read_input_file(const Path& path) {
  return in_context([&] { return path.string(); }, [&] { return parse_input_sets(FileRange::open(path).read().view); });
}

std::vector<NamedTensors> run_data_loader(const Path& script, const std::string& function, size_t most) {
  return in_context([&] { return script.string(); },
                    [&] {
                      require(std::filesystem::is_regular_file(script), "there is no such script");
                      return parse_input_sets(
                          output_of({"python3", "-c", kLoaderDriver, script.string(), function, std::to_string(most)}));
                    });
}

}  // namespace netgraft
