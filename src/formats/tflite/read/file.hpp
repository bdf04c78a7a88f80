// A verified FlatBuffer, whose indices and offsets are checked as they are followed.
#pragma once

#include <ranges>

#include "formats/tflite/schema_generated.h"
#include "ir/type.hpp"
#include "platform/error.hpp"
#include "platform/file_range.hpp"

namespace netgraft::tflite {

/// A list that the file leaves out is empty.
template <typename T>
auto items_of(const flatbuffers::Vector<T>* list) {
  return std::views::iota(0U, list != nullptr ? list->size() : 0) |
         std::views::transform([list](uint32_t index) { return list->Get(index); });
}

template <typename T>
Ints ints_of(const flatbuffers::Vector<T>* list) {
  Ints numbers(list != nullptr ? list->size() : 0);
  // Old files don't align their 64-bit numbers.
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = load<T>(reinterpret_cast<const char*>(list->Data()), i);
  return numbers;
}

template <typename T>
auto item_at(const flatbuffers::Vector<T>* list, int64_t index, std::string_view what) {
  const int64_t count = list != nullptr ? list->size() : 0;
  require(index >= 0 && index < count, "it names {} {}, but there are {}", what, index, count);
  return list->Get(static_cast<uint32_t>(index));
}

inline std::string text_of(const flatbuffers::String* text) { return text != nullptr ? text->str() : ""; }

class File {
 public:
  /// Throws if it is damaged.
  explicit File(FileRange range);

  const fb::Model& model() const { return *model_; }
  const FileRange& whole() const { return range_; }
  const fb::Subgraph& subgraph(int64_t index) const { return *item_at(model_->subgraphs(), index, "the subgraph"); }
  /// Empty for a tensor that is no constant.
  FileRange buffer(int64_t index) const;
  /// Bytes inside the FlatBuffer, or those at `offset` if that is above 1.
  FileRange bytes(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const;
  /// A builtin operator's, in capitals, or a custom one's own.
  std::string operator_name(const fb::Operator& op) const;
  bool is_custom(const fb::Operator& op) const;

 private:
  FileRange range_;
  Bytes content_;
  const fb::Model* model_;
};

}  // namespace netgraft::tflite
