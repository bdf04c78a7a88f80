// netgraft as a C++ library: load any model as ONNX, edit it, and save it. docs/cpp.md is the guide.
// It needs C++20. Failures throw netgraft::api::Error. Use it from one thread at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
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
};

struct SaveOptions {
  /// As --overwrite: replace files that weren't named and that no earlier result owns.
  bool overwrite = false;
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
  void save_paddle(const std::filesystem::path& folder, const SaveOptions& options = {}) const;

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

std::string version();

}  // namespace netgraft::api
