#include "formats/tensorflow/read/bundle.hpp"

#include <crc32c/crc32c.h>
#include <snappy.h>

#include <algorithm>
#include <bit>

#include "analysis/kernels/kernels.hpp"
#include "formats/tensorflow/read/messages.hpp"
#include "formats/tensorflow/read/schema.pb.h"
#include "platform/error.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace netgraft::tensorflow {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

uint32_t masked(uint32_t checksum) { return std::rotr(checksum, 15) + 0xa282ead8U; }
uint32_t checksum_of(std::string_view bytes) { return masked(crc32c::Crc32c(bytes.data(), bytes.size())); }

/// A fuzzer can't forge checksums, and would get no further than this.
bool agree([[maybe_unused]] uint32_t computed, [[maybe_unused]] uint32_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return computed == stored;
#endif
}

std::string_view take(std::string_view& bytes, uint64_t size) {
  require(size <= bytes.size(), "the file is corrupt: an entry runs past its end");
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

/// The index is a LevelDB table: blocks of sorted entries, each found by a handle of offset and size.
std::string block_at(const FileRange& file, std::string_view handle) {
  const uint64_t offset = wire::take_varint(handle);
  const size_t size = file.part(offset, wire::take_varint(handle)).size();
  const Bytes block = file.part(offset, size + 5).read();
  require(agree(checksum_of(block.view.substr(0, size + 1)), load<uint32_t>(block.data() + size + 1)),
          "the file is corrupt: a block's checksum is wrong");
  if (block.view[size] == 0) return std::string(block.view.substr(0, size));
  std::string plain;
  require(block.view[size] == 1 && snappy::IsValidCompressedBuffer(block.data(), size) &&
              snappy::Uncompress(block.data(), size, &plain),
          "the file is corrupt: a block doesn't decompress");
  return plain;
}

Entries entries_of(std::string_view block) {
  const uint64_t restarts = block.size() < 4 ? 0 : load<uint32_t>(block.data() + block.size() - 4);
  std::string_view rest = take(block, block.size() - (4 * (restarts + 1)));
  Entries entries;
  uint64_t key_bytes = 0;
  for (std::string key; !rest.empty();) {
    const uint64_t shared = wire::take_varint(rest);
    const uint64_t added = wire::take_varint(rest);
    const uint64_t size = wire::take_varint(rest);
    require(shared <= key.size(), "the file is corrupt: a key continues one that isn't there");
    require_modest_growth(block.size(), key_bytes += shared);
    key.resize(shared);
    key += take(rest, added);
    entries.emplace_back(key, take(rest, size));
  }
  return entries;
}

std::map<std::string, std::string> read_table(const FileRange& file) {
  constexpr size_t kFooterSize = 48;
  const Bytes footer = file.part(file.size() - std::min(file.size(), kFooterSize), kFooterSize).read();
  require(footer.view.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"),
          "the file is truncated, or not a checkpoint index");
  std::string_view handles = footer.view;
  wire::take_varint(handles);
  wire::take_varint(handles);
  std::map<std::string, std::string> table;
  for (const auto& [last_key, handle] : entries_of(block_at(file, handles))) {
    for (auto& entry : entries_of(block_at(file, handle))) table.insert(table.end(), std::move(entry));
  }
  return table;
}

/// As many leading ones as there are bytes, and then the number in two's complement.
void append_ordered(std::string& key, int64_t number) {
  const int length = (std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number)) / 7) + 1;
  for (int i = 0; i < length; ++i) {
    const int ones = std::clamp(length - (8 * i), 0, 8);
    key += static_cast<char>((number >> std::min(63, 8 * (length - 1 - i))) ^ (0xff00 >> ones));
  }
}

std::string key_of_slice(const std::string& name, const proto::BundleEntry::Slice& slice) {
  std::string key(1, '\0');
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key += {'\0', '\1'};
  if (slice.extent_size() > 0) key += '\1';
  key += static_cast<char>(slice.extent_size());
  for (const auto& extent : slice.extent()) {
    append_ordered(key, extent.start());
    append_ordered(key, extent.has_length() ? extent.length() : -1);
  }
  return key;
}

/// The lengths, their checksum, and then the contents. The entry's checksum takes the lengths at a fixed width.
Tensor strings_from(std::string_view bytes, Ints shape, uint32_t expected_checksum) {
  std::vector<uint64_t> lengths;
  uint32_t checksum = 0;
  for (int64_t i = element_count(shape); i > 0; --i) {
    const uint64_t& length = lengths.emplace_back(wire::take_varint(bytes));
    checksum = crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(&length), length <= UINT32_MAX ? 4 : 8);
  }
  checksum = crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  require(agree(masked(checksum), expected_checksum), "the file is corrupt: the checksum is wrong");
  take(bytes, 4);
  Strings strings;
  for (const uint64_t length : lengths) strings.emplace_back(take(bytes, length));
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

/// A piece of a larger tensor, and the index of its first element there.
struct Piece {
  Tensor tensor;
  Ints start;
};

bool overlap(const Piece& a, const Piece& b) {
  for (size_t axis = 0; axis < a.start.size(); ++axis) {
    const int64_t end = std::min(a.start[axis] + a.tensor.shape()[axis], b.start[axis] + b.tensor.shape()[axis]);
    if (end <= std::max(a.start[axis], b.start[axis])) return false;
  }
  return true;
}

void paste(const Piece& piece, const Ints& strides, char* whole) {
  const Ints& shape = piece.tensor.shape();
  const int64_t width = bit_width(piece.tensor.dtype()) / 8;
  const int64_t run = shape.empty() ? 1 : shape.back();
  const Bytes bytes = piece.tensor.bytes();
  for (int64_t first = 0; first < piece.tensor.count(); first += run) {
    int64_t offset = 0;
    for (int64_t axis = std::ssize(shape) - 1, rest = first; axis >= 0; rest /= shape[axis--]) {
      offset += (piece.start[axis] + (rest % shape[axis])) * strides[axis];
    }
    std::copy_n(bytes.data() + (first * width), run * width, whole + (offset * width));
  }
}

Tensor part_of(const Tensor& whole, std::string_view slice) {
  const auto extents = split(split(slice, ' ').back(), ':');
  require(std::ssize(extents) == whole.rank() && bit_width(whole.dtype()) > 0, "the slice '{}' doesn't fit it", slice);
  Ints shape = whole.shape();
  const Ints strides = row_major_strides(shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (extents[axis] == "-") continue;
    const auto numbers = split(extents[axis], ',');
    const int64_t start = parse_integer(numbers.front()).value_or(-1);
    const int64_t length = parse_integer(numbers.back()).value_or(-1);
    require(start >= 0 && length >= 0 && length <= shape[axis] - start, "the slice '{}' doesn't fit it", slice);
    shape[axis] = length;
    offset += start * strides[axis];
  }
  return strided(whole, shape, strides, offset);
}

}  // namespace

Bundle::Bundle(Path prefix) : prefix_(std::move(prefix)) {
  std::string index = prefix_.string() + ".index";
  require(prefix_.filename() != "variables" || std::filesystem::exists(index),
          "{}: No such file. A SavedModel keeps its weights in the folder variables/, beside saved_model.pb; copy the "
          "whole SavedModel",
          index);
  in_context([&] { return index; },
             [&] {
               entries_ = read_table(FileRange::open(index));
               proto::BundleHeader header;
               require(entries_.contains("") && header.ParseFromString(entries_[""]),
                       "the file is corrupt: it has no header");
               require(header.endianness() == 0, "it was saved on a big-endian machine, which is not supported");
               shard_count_ = header.num_shards();
             });
}

void Bundle::find(const std::string& key, const std::string& name, proto::BundleEntry& entry) const {
  const auto found = entries_.find(key);
  require(found != entries_.end() && entry.ParseFromString(found->second),
          "{}.index has no tensor '{}'; it may belong to another model", prefix_.string(), name);
}

Tensor Bundle::stored(const proto::BundleEntry& entry, const std::string& name) {
  const std::string file = fmt::format("{}.data-{:05}-of-{:05}", prefix_.string(), entry.shard_id(), shard_count_);
  std::string place = fmt::format("{}: tensor '{}'", file, name);
  return in_context([&] { return place; },
                    [&] {
                      if (!shards_.contains(entry.shard_id())) shards_.emplace(entry.shard_id(), FileRange::open(file));
                      const FileRange range = shards_.at(entry.shard_id()).part(entry.offset(), entry.size());
                      const DType dtype = dtype_from(entry.dtype());
                      if (dtype == DType::String)
                        return strings_from(range.read().view, sizes_from(entry.shape()), entry.crc32c());
                      return Tensor::from_file(dtype, sizes_from(entry.shape()), range,
                                               [place, sum = entry.crc32c()](std::string_view bytes) {
                                                 require(agree(checksum_of(bytes), sum),
                                                         "{}: the file is corrupt: the checksum is wrong", place);
                                               });
                    });
}

Tensor Bundle::assembled(const proto::BundleEntry& entry, const std::string& name) {
  const DType dtype = dtype_from(entry.dtype());
  const Ints shape = sizes_from(entry.shape());
  require(bit_width(dtype) > 0, "'{}' is saved in slices, which is not supported for type {}", name, dtype);
  std::vector<Piece> pieces;
  int64_t count = 0;
  for (const auto& slice : entry.slices()) {
    proto::BundleEntry part;
    find(key_of_slice(name, slice), name, part);
    Piece piece{.tensor = stored(part, name)};
    bool fits = piece.tensor.dtype() == dtype && piece.tensor.rank() == std::ssize(shape) &&
                slice.extent_size() == piece.tensor.rank();
    for (int axis = 0; fits && axis < slice.extent_size(); ++axis) {
      const int64_t start = piece.start.emplace_back(slice.extent(axis).start());
      fits = start >= 0 && start <= shape[axis] - piece.tensor.shape()[axis];
    }
    require(fits && std::ranges::none_of(pieces, [&](const Piece& other) { return overlap(piece, other); }),
            "{}.index is corrupt: the slices of '{}' don't fit together", prefix_.string(), name);
    count += piece.tensor.count();
    pieces.push_back(std::move(piece));
  }
  require(count == element_count(shape), "{}.index holds only a part of '{}'", prefix_.string(), name);
  Tensors operands;
  for (const Piece& piece : pieces) operands.push_back(piece.tensor);
  return Tensor::computed(dtype, shape, operands, [pieces, strides = row_major_strides(shape)](char* out) {
    for (const Piece& piece : pieces) paste(piece, strides, out);
  });
}

Tensor Bundle::read(const std::string& key, std::string_view slice) {
  proto::BundleEntry entry;
  find(key, key, entry);
  const Tensor whole = entry.slices().empty() ? stored(entry, key) : assembled(entry, key);
  return slice.empty() ? whole : part_of(whole, slice);
}

}  // namespace netgraft::tensorflow
