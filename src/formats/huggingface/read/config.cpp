#include "formats/huggingface/read/config.hpp"

#include <unordered_set>

#include "support/encoding.hpp"
#include "support/model_json.hpp"

namespace netgraft::huggingface {

struct Config::Document {
  std::string name;
  ModelJson root;
  std::unordered_set<const ModelJson*> read;
  std::unordered_set<const ModelJson*> opened;
};

struct Config::Place {
  std::shared_ptr<Document> document;
  /// The last that has a key decides it.
  std::vector<const ModelJson*> objects;
  /// Such as "text_config."
  std::string path;

  const ModelJson* find(std::string_view key) const {
    const ModelJson* found = nullptr;
    for (const ModelJson* object : objects) {
      if (!object->contains(key)) continue;
      found = &object->at(key);
      document->read.insert(found);
    }
    return found;
  }

  template <typename T>
  T get(std::string_view key, T usual) const {
    const ModelJson* value = find(key);
    if (value == nullptr || value->is_null()) return usual;
    return in_context([&] { return fmt::format("{}: the key '{}{}'", document->name, path, key); },
                      [&] { return reading_json("it has the wrong type", [&] { return value->get<T>(); }); });
  }

  template <typename T>
  std::vector<T> list(std::string_view key) const {
    const ModelJson* value = find(key);
    if (value == nullptr || value->is_null() || value->is_array()) return get(key, std::vector<T>());
    return {get(key, T())};
  }

  void add_unread(const ModelJson& object, const std::string& prefix, Strings& keys) const {
    for (const auto& [key, value] : object.items()) {
      if (document->opened.contains(&value)) add_unread(value, prefix + key + ".", keys);
      if (!document->read.contains(&value) && !value.is_null() && value != false) keys.push_back(prefix + key);
    }
  }
};

Config::Config(std::string_view text, std::string file_name) {
  constexpr size_t kLargestConfig = 100'000'000;
  require(text.size() <= kLargestConfig, "it has {} bytes, and the limit is {}", text.size(), kLargestConfig);
  const auto document =
      std::make_shared<Document>(std::move(file_name), parse_model_json(without_byte_order_mark(text)));
  require(document->root.is_structured(), "it holds no JSON object");
  place_ = std::make_shared<Place>(document, std::vector<const ModelJson*>{&document->root});
}

bool Config::has(std::string_view key) const { return place_->find(key) != nullptr && !is_null(key); }
bool Config::is_null(std::string_view key) const {
  return place_->find(key) != nullptr && place_->find(key)->is_null();
}
bool Config::is_list(std::string_view key) const { return has(key) && place_->find(key)->is_array(); }
int64_t Config::integer(std::string_view key, int64_t usual) const { return place_->get(key, usual); }
std::string Config::text(std::string_view key, std::string_view usual) const {
  return place_->get(key, std::string(usual));
}
Ints Config::integers(std::string_view key) const { return place_->list<int64_t>(key); }
Reals Config::reals(std::string_view key) const { return place_->list<double>(key); }
Strings Config::texts(std::string_view key) const { return place_->list<std::string>(key); }

bool Config::flag(std::string_view key, bool usual) const {
  return has(key) && place_->find(key)->is_number() ? real(key, 0) != 0 : place_->get(key, usual);
}

int64_t Config::size(std::string_view key, int64_t usual) const {
  constexpr int64_t kLargestSize = int64_t{1} << 28;
  const int64_t value = integer(key, usual);
  if (value < 1 || value > kLargestSize) refuse(key, fmt::format("it must be from 1 to {}", kLargestSize));
  return value;
}

double Config::real(std::string_view key, double usual) const {
  const double value = place_->get(key, usual);
  if (!std::isfinite(value)) refuse(key, "it must be a finite number");
  return value;
}

Config Config::section(std::string_view key) const {
  Place inner{.document = place_->document, .path = fmt::format("{}{}.", place_->path, key)};
  if (has(key)) {
    if (!place_->find(key)->is_object()) refuse(key, "it must be an object");
    inner.objects = {place_->find(key)};
    inner.document->opened.insert(inner.objects[0]);
  }
  return Config(std::make_shared<Place>(inner));
}

std::vector<Config> Config::items() const {
  require(place_->objects.at(0)->is_array(), "{} must be a list", place_->document->name);
  std::vector<Config> all;
  for (const ModelJson& item : *place_->objects[0])
    all.push_back(Config(std::make_shared<Place>(place_->document, std::vector{&item})));
  return all;
}

Strings Config::keys() const {
  Strings all;
  for (const ModelJson* object : place_->objects) {
    for (const auto& entry : object->items()) all.push_back(entry.key());
  }
  return all;
}

Config Config::updated_with(const Config& other) const {
  Place both = *place_;
  std::ranges::copy(other.place_->objects, std::back_inserter(both.objects));
  if (place_->objects.empty()) both.path = other.place_->path;
  return Config(std::make_shared<Place>(both));
}

void Config::ignore(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) place_->find(key);
}

void Config::expect(std::string_view key, bool value) const {
  if (flag(key, value) != value) refuse(key, fmt::format("only {} is supported", value));
}

void Config::expect_text(std::string_view key, std::string_view value) const {
  if (text(key, value) != value) refuse(key, fmt::format("only '{}' is supported", value));
}

void Config::refuse(std::string_view key, std::string_view reason) const {
  const ModelJson* value = place_->find(key);
  fail("{}: the key '{}{}' is {:.80}, but {}", place_->document->name, place_->path, key,
       value != nullptr ? value->dump(-1, ' ', true, ModelJson::error_handler_t::replace) : "missing", reason);
}

Strings Config::unread_keys() const {
  Strings keys;
  for (const ModelJson* object : place_->objects) place_->add_unread(*object, place_->path, keys);
  return keys;
}

}  // namespace netgraft::huggingface
