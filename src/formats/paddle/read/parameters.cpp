#include "formats/paddle/read/parameters.hpp"

#include <algorithm>

#include "formats/paddle/read/program_desc.pb.h"
#include "platform/confined.hpp"
#include "platform/error.hpp"

namespace netgraft::paddle {
namespace {

class Records {
 public:
  explicit Records(const Path& path) : file_(FileRange::open(path)), content_(file_.read()) {
    require(!is_pickle(content_.view),
            "it is a pickle, such as the .pdparams that paddle.save writes; a program needs the .pdiparams that was "
            "exported with it");
  }

  uint64_t left() const { return file_.size() - position_; }

  Tensor next() {
    require(left() > 0, "the file ends before it");
    file_.note_visit(content_.data() + position_);
    const auto outer_version = number<uint32_t>();
    require(outer_version == 0, "there is no tensor record at byte {}", position_ - sizeof(outer_version));
    // The offsets of sequences, which mean nothing in a parameter.
    for (auto levels = number<uint64_t>(); levels > 0; --levels) take(number<uint64_t>());
    require(number<uint32_t>() == 0, "its record has an unknown version");
    const auto length = number<uint32_t>();
    proto::TensorDesc desc;
    require(length <= INT32_MAX && desc.ParseFromArray(content_.data() + take(length), static_cast<int>(length)) &&
                desc.has_data_type(),
            "its record is damaged");
    const DType dtype = dtype_from_code(desc.data_type());
    require(dtype != DType::Undefined, "its element type {} is unknown", desc.data_type());
    const Ints shape(desc.dims().begin(), desc.dims().end());
    const uint64_t size = byte_size(dtype, shape);
    return Tensor::from_file(dtype, shape, file_.part(take(size), size));
  }

 private:
  /// Returns where the bytes start.
  uint64_t take(uint64_t size) {
    require(size <= left(), "the file is cut short: {} more bytes are needed, and {} are left", size, left());
    return std::exchange(position_, position_ + size);
  }

  template <typename T>
  T number() {
    return load<T>(content_.data() + take(sizeof(T)));
  }

  FileRange file_;
  Bytes content_;
  uint64_t position_ = 0;
};

/// Paddle changed its mind about whether one number has rank 0 or 1, and state that only training sizes has no shape.
bool fits(const Tensor& tensor, const Type& declared) {
  if (tensor.dtype() != declared.dtype) return false;
  const Shape& shape = declared.shape.value_or(Shape());
  if (shape.empty() || product(shape) == 0) return tensor.count() <= 1 || tensor.dtype() == DType::UInt8;
  if (tensor.rank() == 0) return shape == Shape{1};
  return std::ranges::equal(shape, tensor.shape(), [](Dim a, int64_t b) { return !a.differs_from(b); });
}

Tensor read_parameter(Records& records, const Program& program, const std::string& name) {
  return in_context([&] { return fmt::format("variable '{}'", name); },
                    [&] {
                      Tensor tensor = records.next();
                      const Type declared = program.type_of(name);
                      require(fits(tensor, declared),
                              "the file holds {} where the program has {}; are they from the same export?",
                              Type::of(tensor).to_string(), declared.to_string());
                      return tensor;
                    });
}

Parameters read_records(const Program& program, const std::set<std::string>& names, const Path& file) {
  return in_context([&] { return fmt::format("parameter file {}", file.string()); },
                    [&] {
                      Records records(file);
                      Parameters parameters;
                      for (const std::string& name : names) parameters[name] = read_parameter(records, program, name);
                      require(records.left() == 0, "{} bytes are left over after {}; are they from the same export?",
                              records.left(),
                              names.empty() ? "a program with no parameters"
                                            : fmt::format("the last variable, '{}'", *names.rbegin()));
                      return parameters;
                    });
}

}  // namespace

Parameters read_combined(const Program& program, const Path& file) {
  return read_records(program, program.parameters, file);
}

Parameters read_separate(const Program& program, const Path& folder, const Path& model, bool may_lack_some) {
  Parameters parameters;
  for (const std::string& name : program.parameters) {
    const auto file = confined_path(folder, name, model);
    require(file.has_value(), "variable '{}' names a file outside the model's folder", name);
    if (may_lack_some && !std::filesystem::exists(*file)) continue;
    require(std::filesystem::exists(*file), "variable '{}' has no file in {}", name, folder.string());
    parameters.merge(read_records(program, {name}, *file));
  }
  return parameters;
}

bool has_separate_files(const Program& program, const Path& folder, const Path& model) {
  return std::ranges::any_of(program.parameters, [&](const std::string& name) {
    const auto file = confined_path(folder, name, model);
    std::error_code ignored;
    return file && std::filesystem::is_regular_file(*file, ignored);
  });
}

bool is_pickle(std::string_view content) {
  return content.size() > 2 && content[0] == '\x80' && content[1] >= 2 && content[1] <= 5;
}

}  // namespace netgraft::paddle
