// netgraft as a C++ library: run any of its commands, or load a model as ONNX, edit it, and save it. docs/cpp.md is the
// guide.
// It needs C++20. Failures throw netgraft::api::Error. Use it from one thread at a time.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace netgraft {
class Node;
class Value;
}  // namespace netgraft

namespace netgraft::api {

struct UnsupportedOperator {
  std::string op;
  int count = 0;
  /// The name of one such node.
  std::string example;
};

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  /// Empty unless that is the reason.
  std::vector<UnsupportedOperator> unsupported;
};

using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

class Node;
struct Access;

/// A tensor in a graph. Values and nodes are handles: they hold until their model is simplified or destroyed, or until
/// the translator that got them returns.
class Value {
 public:
  /// An optional input that is left out.
  Value() = default;
  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const Value&) const = default;

  std::string name() const;
  /// As NumPy names it: "float32".
  std::string dtype() const;
  /// Nothing if the rank is unknown. An open size is -1.
  std::optional<std::vector<int64_t>> shape() const;
  bool is_constant() const;
  /// These throw unless it is constant.
  std::vector<double> reals() const;
  std::vector<int64_t> ints() const;
  std::optional<Node> producer() const;

 private:
  friend struct Access;
  netgraft::Value* value_ = nullptr;
};

class Node {
 public:
  bool operator==(const Node&) const = default;

  std::string op() const;
  std::string name() const;
  std::vector<Value> inputs() const;
  std::vector<Value> outputs() const;
  /// Those of the types in Attribute.
  Attributes attributes() const;

 private:
  friend struct Access;
  explicit Node(netgraft::Node* node) : node_(node) {}
  netgraft::Node* node_;
};

/// Adds ONNX nodes. Each is checked and typed as it is made, and folded if it is constant.
class Builder {
 public:
  int opset() const;
  Value op(const std::string& op, const std::vector<Value>& inputs, const Attributes& attributes = {});
  std::vector<Value> op_n(const std::string& op, const std::vector<Value>& inputs, size_t output_count,
                          const Attributes& attributes = {});
  Value constant(const std::string& dtype, const std::vector<int64_t>& shape, const std::vector<double>& values);
  /// An int64 vector.
  Value ints(const std::vector<int64_t>& values);

 private:
  friend struct Access;
  struct State;
  std::shared_ptr<State> state_;
};

/// A node of the source model, with its operands already in ONNX.
struct SourceNode {
  std::string op;
  std::string name;
  std::vector<Value> inputs;
  Attributes attributes;
};

/// Returns the node's outputs. The builder speaks opset 23, or for an ONNX input that model's own.
using Translator = std::function<std::vector<Value>(const SourceNode& node, Builder& builder)>;

/// A flag of the command line without its dashes, and its values: {"fp16"}, {"batch-size", 8} or
/// {"outputs", {"boxes", "scores"}}. docs/flags.md lists them.
struct Option {
  Option(std::string flag) : name(std::move(flag)) {}
  Option(std::string flag, std::string value) : name(std::move(flag)), values{std::move(value)} {}
  Option(std::string flag, std::initializer_list<const char*> list)
      : name(std::move(flag)), values(list.begin(), list.end()) {}
  Option(std::string flag, std::vector<std::string> list) : name(std::move(flag)), values(std::move(list)) {}
  template <typename Number>
    requires(std::is_arithmetic_v<Number> && !std::is_same_v<Number, bool>)
  Option(std::string flag, Number value) : name(std::move(flag)) {
    std::array<char, 64> digits{};
    values.emplace_back(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  }

  std::string name;
  std::vector<std::string> values;
};

class Options {
 public:
  Options() = default;
  Options(std::initializer_list<Option> list) : list_(list) {}
  void add(Option option) { list_.push_back(std::move(option)); }
  const std::vector<Option>& list() const { return list_; }

 private:
  std::vector<Option> list_;
};

/// What a command prints, without and with --json.
struct Report {
  std::string text;
  std::string json;
  /// False if values were compared, and differ.
  bool passed = true;
};

/// The commands of the same names.
Report convert(const std::filesystem::path& model, const std::filesystem::path& output, const Options& options = {});
Report inspect(const std::filesystem::path& model, const Options& options = {});
Report run(const std::filesystem::path& model, const Options& options = {});
/// `other` is empty if the options have stored results.
Report compare(const std::filesystem::path& model, const std::filesystem::path& other, const Options& options = {});
Report ops(const Options& options);
/// `edit` is "extract", "sanitize" or another command of `netgraft surgeon`. Only "merge" takes a second model.
Report surgeon(const std::string& edit, const std::vector<std::filesystem::path>& models,
               const std::filesystem::path& output, const Options& options = {});

/// These mean what the flags of `netgraft convert` do.
struct LoadOptions {
  std::string format;
  std::filesystem::path weights;
  std::optional<int> opset;
  std::vector<std::string> input_shapes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::filesystem::path> op_libraries;
  bool optimize = true;
  /// By the source's operator. They outrank netgraft's own.
  std::map<std::string, Translator> translators;
  /// With new input shapes, takes the model as it stands.
  bool keep_constants = false;
  /// Any others that don't concern the file to be written, or a check.
  Options options;
};

struct SaveOptions {
  /// As --overwrite: replace files that weren't named and that no earlier result owns.
  bool overwrite = false;
  /// As --to. Empty for ONNX.
  std::string format;
  /// Those of that format.
  Options options;
};

/// An ONNX model. Its weights stay in the source's files, which must not change while it lives.
class Model {
 public:
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  int opset() const;
  std::vector<Value> inputs() const;
  std::vector<std::pair<std::string, Value>> outputs() const;
  /// In dependency order, without those inside If and Loop.
  std::vector<Node> nodes() const;

  /// A builder for just after `node`, and one for the end of the graph.
  Builder after(Node node);
  Builder at_end();
  /// Whatever reads `old_value` and stands after `new_value` reads that instead. Outputs keep their names.
  void replace(Value old_value, Value new_value);
  void add_output(const std::string& name, Value value);
  void remove_output(const std::string& name);
  /// Of an input or an output.
  void rename(const std::string& old_name, const std::string& new_name);
  void simplify();

  /// These leave out what no output needs, and check the result before it replaces any file. They refuse to replace a
  /// file that load() read, except that save() may replace an ONNX source.
  void save(const std::filesystem::path& file, const SaveOptions& options = {}) const;
  void save_paddle(const std::filesystem::path& folder, SaveOptions options = {}) const {
    options.format = "paddle";
    save(folder, options);
  }

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

std::string version();

}  // namespace netgraft::api
