// Protobuf's text format, read without a schema, because every fork of Caffe has its own.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.hpp"

namespace netgraft::caffe {

/// `name: value` or `name { fields }`. A list `name: [a, b]` becomes one field for each item.
struct TextField {
  /// A Word is an enumerator or a bool.
  enum class Kind : uint8_t { Integer, Real, String, Word, Message };

  std::string name;
  int line = 0;
  Kind kind = Kind::Message;
  int64_t integer = 0;
  double real = 0;  ///< Set for integers too.
  std::string text;
  std::vector<TextField> fields;

  bool is_number() const { return kind == Kind::Integer || kind == Kind::Real; }
  std::vector<const TextField*> all(std::string_view key) const;
  /// Null if there is none. This and those below throw, with the line, on a repetition or on the wrong kind of value.
  const TextField* find(std::string_view key) const;
  /// An empty message if there is none.
  const TextField& message(std::string_view key) const;
  /// Throws if the message has a field that is not among `keys`.
  void require_only(std::initializer_list<std::string_view> keys) const;
  /// These take strings and words.
  std::string text_of(std::string_view key, std::string_view fallback = "") const;
  Strings texts_of(std::string_view key) const;
  std::optional<int64_t> integer_of(std::string_view key) const;
  Ints integers_of(std::string_view key) const;
  Reals reals_of(std::string_view key) const;
};

/// Returns the file as a message. An error gives the line and column.
TextField parse_prototxt(std::string_view text);
/// Whether this is text in which a layer begins, whatever errors it has.
bool mentions_layers(std::string_view text);

}  // namespace netgraft::caffe
