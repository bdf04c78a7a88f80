// Protobuf's wire format, as far as is needed to keep weights out of protobuf messages.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file_range.hpp"

namespace netgraft::wire {

struct Field {
  uint32_t number = 0;
  bool delimited = false;
  std::string_view content;  ///< Without the length, if delimited.
  std::string_view whole;    ///< From the tag on.
};

/// Each takes its item from the front of `bytes`, and throws if that is malformed or cut short.
uint64_t take_varint(std::string_view& bytes);
Field take_field(std::string_view& bytes);
/// The start of a delimited field whose end may be missing, for recognising a file.
std::optional<Field> peek_field(std::string_view bytes);

/// The tag and the length that a delimited field starts with.
void append_header(std::string& out, uint32_t number, uint64_t size);
/// The fields up to this number, and those after it.
std::pair<std::string_view, std::string_view> split_at(std::string_view message, uint32_t number);

/// Says where the weights are in a message type.
struct Layout {
  struct Child {
    uint32_t number;
    const Layout* layout;
  };
  std::vector<Child> children;
  /// The bytes field that holds the weights, if any.
  uint32_t payload = 0;
  /// Packed fields whose bytes mean the same as the payload's, and are presented as it.
  std::vector<uint32_t> packed_payloads;
};

/// A message with each payload replaced by a short reference into the file. It parses under the original schema.
class Skeleton {
 public:
  Skeleton(FileRange file, const Layout& layout);
  const std::string& bytes() const { return bytes_; }
  /// What a parsed payload field stands for.
  FileRange payload(std::string_view reference) const;

 private:
  void copy(std::string_view message, const Layout& layout, const char* base, int depth);

  FileRange file_;
  std::string bytes_;
};

/// The reverse: a message whose payloads are to be filled in.
struct Piece {
  std::string bytes;
  std::optional<size_t> payload;  ///< Follows the bytes.
};
/// A payload of any other length stands for itself.
inline constexpr size_t kReferenceSize = sizeof(uint64_t);
std::string payload_reference(size_t index);
/// Cuts `skeleton` at its payload references, with the lengths that the real payloads give.
std::vector<Piece> splice(std::string_view skeleton, const Layout& layout,
                          const std::function<uint64_t(size_t)>& payload_size);

}  // namespace netgraft::wire
