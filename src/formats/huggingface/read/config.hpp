// A JSON file of settings that knows which of its keys were read.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>

#include "ir/tensor.hpp"

namespace netgraft::huggingface {

/// Copies and sections share the record of what was read. A key that is missing or null gives `usual`. Errors name the
/// file and the key.
class Config {
 public:
  Config(std::string_view text, std::string file_name);

  /// Whether it is there and not null.
  bool has(std::string_view key) const;
  /// Whether it is there and null, which for some keys turns off what is usually on.
  bool is_null(std::string_view key) const;
  bool is_list(std::string_view key) const;
  bool flag(std::string_view key, bool usual) const;
  int64_t integer(std::string_view key, int64_t usual) const;
  /// An integer above 0, and small enough that the product of two fits.
  int64_t size(std::string_view key, int64_t usual) const;
  /// It is finite.
  double real(std::string_view key, double usual) const;
  std::string text(std::string_view key, std::string_view usual) const;
  /// One item may stand for a list of it. They are empty by default.
  Ints integers(std::string_view key) const;
  Reals reals(std::string_view key) const;
  Strings texts(std::string_view key) const;
  /// It is empty by default.
  Config section(std::string_view key) const;
  /// Of a file that is a list.
  std::vector<Config> items() const;
  Strings keys() const;
  /// This section with the keys of another one on top.
  Config updated_with(const Config& other) const;

  /// For keys that don't bear on the result.
  void ignore(std::initializer_list<std::string_view> keys) const;
  /// Throws if the key has another value.
  void expect(std::string_view key, bool value) const;
  void expect_text(std::string_view key, std::string_view value) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;
  /// The keys that nobody has read, here and in the sections that were opened, as "section.key". Those that are null or
  /// false, and so turn nothing on, are left out.
  Strings unread_keys() const;

 private:
  struct Document;
  struct Place;
  explicit Config(std::shared_ptr<const Place> place) : place_(std::move(place)) {}

  std::shared_ptr<const Place> place_;
};

}  // namespace netgraft::huggingface
