#pragma once

#include <memory>
#include <string>

namespace netgraft {

/// A string that is nearly always empty, and then takes a quarter of the room.
class RareString {
 public:
  RareString() = default;
  RareString(std::string text) {
    if (!text.empty()) text_ = std::make_unique<const std::string>(std::move(text));
  }
  RareString(const RareString& other) : RareString(other.str()) {}
  RareString(RareString&&) = default;
  RareString& operator=(RareString other) {
    text_.swap(other.text_);
    return *this;
  }
  ~RareString() = default;

  bool empty() const { return text_ == nullptr; }
  void clear() { text_.reset(); }
  const std::string& str() const {
    static const std::string none;
    return text_ != nullptr ? *text_ : none;
  }
  operator const std::string&() const { return str(); }

 private:
  std::unique_ptr<const std::string> text_;
};

}  // namespace netgraft
