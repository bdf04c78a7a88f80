#include "ir/tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>

#include "platform/error.hpp"
#include "platform/file_range.hpp"
#include "platform/system.hpp"
#include "support/limits.hpp"

namespace netgraft {

namespace {

/// What most tensors don't have, which matters where there are many small ones.
struct Recipe {
  std::function<void(std::string_view)> verify;
  mutable std::atomic<bool> verified = false;
  Tensor::Fill fill;
  Tensor::FillPart fill_part;
  int64_t row = 1;
  bool needs_whole_operands = false;
  std::vector<Tensor> operands;
  int steps = 0;  ///< How many fills one read runs.
  std::optional<Tensor> untransposed;
  Strings strings;
};

const Recipe kNoRecipe;

}  // namespace

struct Tensor::Content {
  Bytes buffer;
  std::unique_ptr<FileRange> file;
  std::unique_ptr<Recipe> own_recipe;

  const Recipe& recipe() const { return own_recipe != nullptr ? *own_recipe : kNoRecipe; }
  Recipe& edit_recipe() {
    if (own_recipe == nullptr) own_recipe = std::make_unique<Recipe>();
    return *own_recipe;
  }
};

namespace {

constexpr uint64_t kLargestEagerResult = 16 << 10;
/// Bounds both the recursion and the repeated work of a chain of deferred tensors.
constexpr int kMostDeferredSteps = 32;
/// In elements. The pieces of a chain of kernels stay in the cache.
constexpr int64_t kPiece = 256 << 10;

Bytes filled(uint64_t size, const Tensor::Fill& fill) {
  auto buffer = std::make_shared_for_overwrite<char[]>(size);
  // Smaller buffers are recycled by the allocator.
  if (size >= kLargestParallelTensor) prefer_huge_pages(buffer.get(), size);
  if (size > 0) fill(buffer.get());
  return {.view = {buffer.get(), size}, .owner = buffer};
}

int64_t rounded_up(int64_t number, int64_t unit) { return (number + unit - 1) / unit * unit; }

size_t mix(size_t seed, size_t value) { return (seed ^ value) * 0x9e3779b97f4a7c15ULL + (seed >> 29); }

void require_size(DType dtype, const Ints& shape, uint64_t size) {
  const uint64_t needed = byte_size(dtype, shape);
  require(bit_width(dtype) > 0, "a tensor of type {} can't be stored as raw bytes", dtype);
  require(needed == size, "a {} tensor of shape {} takes {} bytes, but there are {}", dtype, shape, needed, size);
}

template <typename Wide>
std::vector<Wide> decoded(const Tensor& tensor) {
  require(is_arithmetic(tensor.dtype()), "a number is needed where there is a tensor of type {}", tensor.dtype());
  std::vector<Wide> values(tensor.count());
  decode(tensor.dtype(), tensor.bytes().data(), values);
  return values;
}

template <typename Wide>
Tensor encoded(DType dtype, Ints shape, std::span<const Wide> values) {
  require(element_count(shape) == std::ssize(values), "{} values don't fill shape {}", values.size(), shape);
  Bytes bytes = filled(byte_size(dtype, shape), [&](char* out) { encode(values, dtype, out); });
  return Tensor::from_bytes(dtype, std::move(shape), std::move(bytes));
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMostElements = INT64_MAX / 128;  // So that a size in bits fits too.
  int64_t count = 1;
  for (const int64_t size : shape) {
    // The strides of an empty tensor must fit as well.
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMostElements) {
      fail("{} is not a possible shape", shape);
    }
  }
  return std::ranges::contains(shape, 0) ? 0 : count;
}

uint64_t byte_size(DType dtype, std::span<const int64_t> shape) {
  return ((element_count(shape) * bit_width(dtype)) + 7) / 8;
}

Tensor::Tensor(DType dtype, Ints shape, std::shared_ptr<const Content> content)
    : dtype_(dtype), shape_(std::move(shape)), content_(std::move(content)) {
  require_rank(rank());
}

Tensor Tensor::from_bytes(DType dtype, Ints shape, Bytes bytes) {
  require_size(dtype, shape, bytes.size());
  auto content = std::make_shared<Content>();
  content->buffer = std::move(bytes);
  return {dtype, std::move(shape), std::move(content)};
}

Tensor Tensor::owning(DType dtype, Ints shape, std::string content) {
  return from_bytes(dtype, std::move(shape), Bytes::owning(std::move(content)));
}

Tensor Tensor::from_file(DType dtype, Ints shape, const FileRange& range,
                         std::function<void(std::string_view)> verify) {
  require_size(dtype, shape, range.size());
  auto content = std::make_shared<Content>();
  content->file = std::make_unique<FileRange>(range);
  if (verify) content->edit_recipe().verify = std::move(verify);
  return {dtype, std::move(shape), std::move(content)};
}

Tensor Tensor::computed(DType dtype, Ints shape, std::span<const Tensor> operands, Fill fill) {
  auto content = std::make_shared<Content>();
  content->edit_recipe().fill = std::move(fill);
  return deferred(dtype, std::move(shape), operands, std::move(content));
}

Tensor Tensor::computed_in_parts(DType dtype, Ints shape, std::span<const Tensor> operands, FillPart fill) {
  auto content = std::make_shared<Content>();
  content->edit_recipe().fill_part = std::move(fill);
  for (const Tensor& operand : operands) {
    if (operand.count() == element_count(shape))
      content->edit_recipe().row = std::max(content->edit_recipe().row, operand.content_->recipe().row);
  }
  return deferred(dtype, std::move(shape), operands, std::move(content));
}

Tensor Tensor::computed_in_rows(DType dtype, Ints shape, const Tensor& operand, int64_t row, FillPart fill) {
  constexpr int64_t kFewestRows = 8;
  if (const int64_t count = element_count(shape); row > count / kFewestRows) {
    return computed(dtype, std::move(shape), {&operand, 1},
                    [operand, count, fill = std::move(fill)](char* out) { fill(out, {&operand, 1}, 0, count); });
  }
  auto content = std::make_shared<Content>();
  content->edit_recipe().fill_part = std::move(fill);
  content->edit_recipe().row = std::max<int64_t>(row, 1);
  content->edit_recipe().needs_whole_operands = true;
  return deferred(dtype, std::move(shape), {&operand, 1}, std::move(content));
}

Tensor Tensor::deferred(DType dtype, Ints shape, std::span<const Tensor> operands, std::shared_ptr<Content> content) {
  require(element_count(shape) <= kMostStoredElements, "a tensor of shape {} has more elements than the limit of {}",
          shape, kMostStoredElements);
  content->edit_recipe().operands.assign(operands.begin(), operands.end());
  content->edit_recipe().steps = 1;
  for (const Tensor& operand : operands) content->edit_recipe().steps += operand.content_->recipe().steps;
  const Tensor tensor(dtype, std::move(shape), std::move(content));
  const bool is_eager =
      tensor.byte_size() <= kLargestEagerResult || tensor.content_->recipe().steps > kMostDeferredSteps;
  return is_eager ? tensor.loaded() : tensor;
}

Tensor Tensor::of_ints(DType dtype, Ints shape, std::span<const int64_t> values) {
  return encoded(dtype, std::move(shape), values);
}

Tensor Tensor::of_reals(DType dtype, Ints shape, std::span<const double> values) {
  return encoded(dtype, std::move(shape), values);
}

Tensor Tensor::of_strings(Ints shape, Strings values) {
  require(element_count(shape) == std::ssize(values), "{} strings don't fill shape {}", values.size(), shape);
  auto content = std::make_shared<Content>();
  content->edit_recipe().strings = std::move(values);
  return {DType::String, std::move(shape), std::move(content)};
}

Tensor Tensor::list(const Ints& values) { return of_ints(DType::Int64, {std::ssize(values)}, values); }
Tensor Tensor::scalar(DType dtype, double value) { return of_reals(dtype, {}, {&value, 1}); }

uint64_t Tensor::byte_size() const {
  uint64_t size = netgraft::byte_size(dtype_, shape_);
  for (const std::string& text : content_->recipe().strings) size += text.size();
  return size;
}

Bytes Tensor::bytes() const {
  require(dtype_ != DType::String, "numbers are needed where there is a tensor of strings");
  if (content_->recipe().fill) return filled(byte_size(), content_->recipe().fill);
  if (content_->recipe().fill_part) {
    const Tensor ready = piece_count() > 1 ? ready_for_parts() : *this;
    return filled(byte_size(), [&](char* out) {
      for (int64_t index = 0; index < piece_count(); ++index) {
        const auto [first, length] = piece(index);
        content_->recipe().fill_part(out + offset_of(first), ready.content_->recipe().operands, first, length);
      }
    });
  }
  if (!content_->file) return content_->buffer;
  Bytes bytes = content_->file->read();
  if (content_->recipe().verify && !content_->recipe().verified) {
    content_->recipe().verify(bytes.view);
    content_->recipe().verified = true;
  }
  return bytes;
}

Tensor Tensor::loaded() const { return from_bytes(dtype_, shape_, bytes()); }

Tensor Tensor::ready_for_parts() const {
  if (!content_->recipe().fill_part) return content_->recipe().fill || content_->recipe().verify ? loaded() : *this;
  auto content = std::make_shared<Content>();
  content->edit_recipe().fill_part = content_->recipe().fill_part;
  content->edit_recipe().row = content_->recipe().row;
  for (const Tensor& operand : content_->recipe().operands) {
    const bool is_read_in_parts = !content_->recipe().needs_whole_operands && operand.count() >= count();
    content->edit_recipe().operands.push_back(is_read_in_parts ? operand.ready_for_parts() : operand.loaded());
  }
  return {dtype_, shape_, std::move(content)};
}

uint64_t Tensor::offset_of(int64_t element) const { return ((element * bit_width(dtype_)) + 7) / 8; }

int64_t Tensor::piece_count() const { return count() == 0 ? 0 : ((count() - 1) / piece(0).second) + 1; }

std::pair<int64_t, int64_t> Tensor::piece(int64_t index) const {
  const int64_t length = rounded_up(kPiece, content_->recipe().row);
  return {index * length, std::min(length, count() - (index * length))};
}

Bytes Tensor::part(int64_t first, int64_t count) const {
  if (content_->file && !content_->recipe().verify)
    return content_->file->part(offset_of(first), offset_of(count)).read();
  const int64_t start = content_->recipe().fill_part ? first - (first % content_->recipe().row) : 0;
  const int64_t length = std::min(rounded_up(first + count, content_->recipe().row), this->count()) - start;
  const auto fill_rows = [&](char* out) {
    content_->recipe().fill_part(out, content_->recipe().operands, start, length);
  };
  const Bytes around = content_->recipe().fill_part ? filled(offset_of(length), fill_rows) : bytes();
  return {.view = around.view.substr(offset_of(first - start), offset_of(count)), .owner = around.owner};
}

void Tensor::stream(const Consume& consume) const {
  if (piece_count() <= 1) return consume(bytes().view, 0);
  const Tensor ready = ready_for_parts();
  for (int64_t index = 0; index < piece_count(); ++index) {
    const auto [first, length] = piece(index);
    consume(ready.part(first, length).view, offset_of(first));
  }
}

void Tensor::stream_in_parallel(const Consume& consume) const {
  if (byte_size() <= kLargestParallelTensor) return stream(consume);
  const Tensor ready = ready_for_parts();
  parallel_for(piece_count(), [&](size_t index) {
    const auto [first, length] = piece(static_cast<int64_t>(index));
    consume(ready.part(first, length).view, offset_of(first));
  });
}

void Tensor::stream_reals(const std::function<void(std::span<const double>, int64_t)>& consume) const {
  require(is_arithmetic(dtype_), "a number is needed where there is a tensor of type {}", dtype_);
  stream([&](std::string_view piece, uint64_t offset) {
    Reals values(piece.size() / offset_of(1));
    decode(dtype_, piece.data(), values);
    consume(values, static_cast<int64_t>(offset / offset_of(1)));
  });
}

Ints Tensor::ints() const { return decoded<int64_t>(*this); }
Reals Tensor::reals() const { return decoded<double>(*this); }

const Strings& Tensor::strings() const {
  require(dtype_ == DType::String, "strings are needed where there is a tensor of type {}", dtype_);
  return content_->recipe().strings;
}

std::optional<double> Tensor::uniform_value() const {
  if (!is_arithmetic(dtype_) || count() == 0) return std::nullopt;
  const Bytes content = bytes();
  const size_t width = bit_width(dtype_) / 8;
  if (content.view.substr(width) != content.view.substr(0, content.size() - width)) return std::nullopt;
  double value = 0;
  decode(dtype_, content.data(), {&value, 1});
  return value;
}

Tensor Tensor::reshaped(Ints shape) const {
  require(element_count(shape) == count(), "shape {} can't be reshaped to {}", shape_, shape);
  return {dtype_, std::move(shape), content_};
}

Tensor Tensor::as_transposition_of(const Tensor& source) const {
  if (!is_deferred()) return *this;
  const Recipe& own = content_->recipe();
  auto content = std::make_shared<Content>();
  content->own_recipe.reset(new Recipe{.fill = own.fill,
                                       .fill_part = own.fill_part,
                                       .row = own.row,
                                       .needs_whole_operands = own.needs_whole_operands,
                                       .operands = own.operands,
                                       .steps = own.steps,
                                       .untransposed = source});
  return {dtype_, shape_, std::move(content)};
}

std::optional<Tensor> Tensor::untransposed() const {
  const std::optional<Tensor>& source = content_->recipe().untransposed;
  // A reshaped tensor shares its content.
  return source && shape_ == Ints{source->shape()[1], source->shape()[0]} ? source : std::nullopt;
}

bool Tensor::is_deferred() const { return content_->recipe().fill || content_->recipe().fill_part; }

size_t Tensor::fingerprint() const {
  constexpr size_t kSample = 256;
  const std::hash<std::string_view> hash;
  size_t seed = std::to_underlying(dtype_);
  for (const int64_t size : shape_) seed = mix(seed, size);
  for (const std::string& text : content_->recipe().strings) seed = mix(seed, hash(text));
  for (const Tensor& operand : content_->recipe().operands) seed = mix(seed, operand.fingerprint());
  const Bytes stored = content_->file ? content_->file->read() : content_->buffer;
  if (stored.size() <= kLargestEagerResult) return mix(seed, hash(stored.view));
  return mix(seed, hash(stored.view.substr(stored.size() / 2, kSample)));
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (content_ == other.content_) return true;
  return dtype_ == DType::String ? strings() == other.strings() : bytes().view == other.bytes().view;
}

}  // namespace netgraft
