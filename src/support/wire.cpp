#include "support/wire.hpp"

#include <algorithm>
#include <climits>

#include "platform/error.hpp"

namespace netgraft::wire {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
constexpr int kDeepestNesting = 100;  // Protobuf's own limit.
constexpr size_t kPaddedLength = 5;

void append_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void append_tag(std::string& out, uint32_t number) { append_varint(out, (uint64_t{number} << 3) | kDelimited); }

void append_fixed(std::string& out, uint64_t value) { out.append(reinterpret_cast<const char*>(&value), sizeof value); }

const Layout* child_of(const Layout& layout, const Field& field) {
  if (!field.delimited) return nullptr;
  const auto found = std::ranges::find(layout.children, field.number, &Layout::Child::number);
  return found == layout.children.end() ? nullptr : found->layout;
}

/// A repeated field may come in several runs. Only a single run is one stretch of the file.
bool is_sole_packed_payload(const Layout& layout, const Field& field, std::string_view message) {
  if (!std::ranges::contains(layout.packed_payloads, field.number)) return false;
  int runs = 0;
  while (!message.empty() && runs < 2) {
    const uint32_t number = take_field(message).number;
    if (number == field.number || number == layout.payload) ++runs;
  }
  return runs == 1;
}

class Splicer {
 public:
  explicit Splicer(const std::function<uint64_t(size_t)>& payload_size) : payload_size_(payload_size) {}

  std::vector<Piece> run(std::string_view skeleton, const Layout& layout) {
    walk(skeleton, layout, true);
    return std::move(pieces_);
  }

 private:
  /// Returns the real size of the message.
  uint64_t walk(std::string_view message, const Layout& layout, bool emit) {
    uint64_t total = 0;
    while (!message.empty()) {
      const Field field = take_field(message);
      const Layout* child = child_of(layout, field);
      if (child == nullptr && (field.number != layout.payload || field.content.size() != kReferenceSize)) {
        total += field.whole.size();
        if (emit) pieces_.back().bytes += field.whole;
        continue;
      }
      const size_t index = child != nullptr ? 0 : load<uint64_t>(field.content.data());
      const uint64_t size = child != nullptr ? walk(field.content, *child, false) : payload_size_(index);
      std::string header;
      append_header(header, field.number, size);
      total += header.size() + size;
      if (!emit) continue;
      pieces_.back().bytes += header;
      if (child != nullptr) {
        walk(field.content, *child, true);
      } else {
        pieces_.back().payload = index;
        pieces_.emplace_back();
      }
    }
    return total;
  }

  const std::function<uint64_t(size_t)>& payload_size_;
  std::vector<Piece> pieces_{1};
};

std::optional<uint64_t> try_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 10); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace

uint64_t take_varint(std::string_view& bytes) {
  if (!bytes.empty() && static_cast<uint8_t>(bytes[0]) < 0x80) {
    const auto small = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    return small;
  }
  const auto value = try_varint(bytes);
  if (!value) fail("the file is truncated or corrupt: a number is cut short");
  return *value;
}

Field take_field(std::string_view& bytes) {
  const std::string_view start = bytes;
  const uint64_t tag = take_varint(bytes);
  require(tag >= 8 && tag <= UINT32_MAX, "the file is corrupt: it has an impossible field number");
  uint64_t size = 0;
  switch (tag & 7) {
    case kVarint: {
      std::string_view rest = bytes;
      take_varint(rest);
      size = bytes.size() - rest.size();
      break;
    }
    case kFixed64:
      size = 8;
      break;
    case kFixed32:
      size = 4;
      break;
    case kDelimited:
      size = take_varint(bytes);
      break;
    default:
      fail("the file is corrupt: it has a field of unknown wire type");
  }
  require(size <= bytes.size(), "the file is truncated or corrupt: a field needs {} bytes, but {} are left", size,
          bytes.size());
  const std::string_view content = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return {.number = static_cast<uint32_t>(tag >> 3),
          .delimited = (tag & 7) == kDelimited,
          .content = content,
          .whole = start.substr(0, start.size() - bytes.size())};
}

std::optional<Field> peek_field(std::string_view bytes) {
  const std::string_view start = bytes;
  const auto tag = try_varint(bytes);
  if (!tag || *tag < 8 || *tag > UINT32_MAX || ((*tag & 7) != kVarint && (*tag & 7) != kDelimited)) return std::nullopt;
  const std::string_view number = bytes;
  const auto value = try_varint(bytes);
  if (!value) return std::nullopt;
  const bool delimited = (*tag & 7) == kDelimited;
  const std::string_view content = delimited ? bytes.substr(0, *value) : number.substr(0, number.size() - bytes.size());
  return Field{.number = static_cast<uint32_t>(*tag >> 3),
               .delimited = delimited,
               .content = content,
               .whole = start.substr(0, content.data() + content.size() - start.data())};
}

void append_header(std::string& out, uint32_t number, uint64_t size) {
  append_tag(out, number);
  append_varint(out, size);
}

std::pair<std::string_view, std::string_view> split_at(std::string_view message, uint32_t number) {
  std::string_view after = message;
  for (std::string_view rest = message; !rest.empty(); after = rest) {
    if (take_field(rest).number > number) break;
  }
  return {message.substr(0, message.size() - after.size()), after};
}

Skeleton::Skeleton(FileRange file, const Layout& layout) : file_(std::move(file)) {
  const Bytes content = file_.read();
  copy(content.view, layout, content.data(), 0);
}

void Skeleton::copy(std::string_view message, const Layout& layout, const char* base, int depth) {
  require(depth < kDeepestNesting, "its messages nest more than {} deep", kDeepestNesting);
  for (std::string_view rest = message; !rest.empty();) {
    const Field field = take_field(rest);
    if (const Layout* child = child_of(layout, field)) {
      // The length is known only afterwards. Protobuf accepts one padded to five bytes.
      append_tag(bytes_, field.number);
      const size_t slot = bytes_.size();
      bytes_.append(kPaddedLength, '\0');
      copy(field.content, *child, base, depth + 1);
      const size_t size = bytes_.size() - slot - kPaddedLength;
      require(size <= INT_MAX, "its graph takes more than 2 GB even without weights");
      for (size_t i = 0; i < kPaddedLength; ++i) {
        bytes_[slot + i] = static_cast<char>(((size >> (7 * i)) & 0x7f) | (i + 1 < kPaddedLength ? 0x80 : 0));
      }
    } else if (field.delimited && (field.number == layout.payload || is_sole_packed_payload(layout, field, message))) {
      const auto offset = static_cast<uint64_t>(field.content.data() - base);
      append_tag(bytes_, layout.payload);
      append_varint(bytes_, 2 * sizeof(uint64_t));
      append_fixed(bytes_, offset);
      append_fixed(bytes_, field.content.size());
      file_.note_visit(field.whole.data());
    } else {
      bytes_ += field.whole;
    }
  }
}

FileRange Skeleton::payload(std::string_view reference) const {
  ensure(reference.size() == 2 * sizeof(uint64_t), "a payload outside the layout was looked up");
  return file_.part(load<uint64_t>(reference.data(), 0), load<uint64_t>(reference.data(), 1));
}

std::string payload_reference(size_t index) {
  std::string reference;
  append_fixed(reference, index);
  return reference;
}

std::vector<Piece> splice(std::string_view skeleton, const Layout& layout,
                          const std::function<uint64_t(size_t)>& payload_size) {
  return Splicer(payload_size).run(skeleton, layout);
}

}  // namespace netgraft::wire
