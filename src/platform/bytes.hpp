#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace netgraft {

/// Immutable bytes, with a share in whatever keeps them alive. They have no particular alignment.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static Bytes owning(std::string content) {
    auto kept = std::make_shared<const std::string>(std::move(content));
    return {.view = *kept, .owner = kept};
  }
  const char* data() const { return view.data(); }
  size_t size() const { return view.size(); }
};

/// Element `index` of a little-endian array that may be unaligned.
template <typename T>
T load(const char* array, size_t index = 0) {
  T value;
  std::memcpy(&value, array + (index * sizeof(T)), sizeof(T));
  return value;
}

template <typename T>
void store(char* array, size_t index, T value) {
  std::memcpy(array + (index * sizeof(T)), &value, sizeof(T));
}

}  // namespace netgraft
